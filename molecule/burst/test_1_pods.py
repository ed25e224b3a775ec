"""Which cgroups get which burst, and what that does for a workload."""

import json

import pytest
from lab.expectations import bursts, quotas, status_of, wait_for_burst
from lab.manifests import OVERHEAD_CLASS, container, pod_manifest
from lab.waiting import wait_for


def throttled_during_load(pod):
    before = pod.cgroups()
    pod.load(ms=55, count=40, every_ms=350)
    after = pod.cgroups()
    return after.container.throttled - before.container.throttled + after.pod.throttled - before.pod.throttled


def test_burst_ends_throttling_at_both_levels(node, web):
    node.sh("cpuburst disable")
    try:
        assert bursts(web.cgroups()) == {"pod": 0, "app": 0}
        without = throttled_during_load(web)
    finally:
        node.sh("cpuburst enable")
    assert bursts(web.cgroups()) == {"pod": 40_000, "app": 40_000}
    with_burst = throttled_during_load(web)
    print(f"throttled periods: {without} without burst, {with_burst} with it")
    assert without >= 20
    assert with_burst <= without / 10


@pytest.fixture(scope="module")
def shapes(node, module_cluster):
    module_cluster.kubectl("apply", "-f", "-", stdin=json.dumps(OVERHEAD_CLASS))
    arguments = {
        "unmatched": {"namespace": "dev", "limit": "300m"},
        "system": {"namespace": "kube-system", "limit": "300m"},
        "besteffort": {},
        "guaranteed": {"limit": "125m", "memory": "32Mi"},
        "overhead": {"limit": "100m", "spec": {"runtimeClassName": "overhead"}},
        "podlevel": {
            "containers": [container("app"), container("second")],
            "spec": {"resources": {"limits": {"cpu": "300m"}, "requests": {"cpu": "10m"}}},
        },
        "sidecars": {
            "init_containers": [
                container("setup", limit="900m", command="true"),
                container("native", limit="100m", restartPolicy="Always"),
            ],
            "containers": [container("app", limit="200m"), container("proxy", limit="150m")],
        },
    }
    pods = {
        name: module_cluster.pod(name, wait=False, **{"namespace": "prod", **given})
        for name, given in arguments.items()
    }
    for pod in pods.values():
        pod.wait_running()
    node.sh("systemctl start cpuburst")
    return pods


def test_a_guaranteed_pods_burst_is_its_limit_even_if_systemd_rounds_the_quota(shapes):
    wait_for_burst(shapes["guaranteed"], 12_500)


def test_pod_overhead_gets_no_burst(shapes):
    wait_for_burst(shapes["overhead"], 10_000)
    assert quotas(shapes["overhead"].cgroups()) == {"pod": 35_000, "app": 10_000}


def test_a_pod_level_limit_caps_the_sum(shapes):
    wait_for_burst(shapes["podlevel"], {"pod": 30_000, "app": 30_000, "second": 30_000})


def test_native_sidecars_count_and_finished_init_containers_do_not(node, shapes):
    wait_for_burst(shapes["sidecars"], {"pod": 30_000, "native": 10_000, "app": 20_000, "proxy": 0})
    assert status_of(node, shapes["sidecars"], "proxy")["reason"] == "opted_out"


@pytest.mark.parametrize(
    ("name", "reason"), [("unmatched", "no_rule"), ("system", "excluded"), ("besteffort", "no_limit")]
)
def test_other_pods_are_untouched_and_status_says_why(node, shapes, name, reason):
    assert bursts(shapes[name].cgroups()) == {"pod": 0, "app": 0}
    assert status_of(node, shapes[name])["reason"] == reason


def test_nothing_but_pods_and_their_containers_is_written(node, shapes, web):
    wait_for_burst(shapes["sidecars"], {"pod": 30_000, "native": 10_000, "app": 20_000, "proxy": 0})
    written = node.sh(
        "grep -rvxl 0 --include=cpu.max.burst --include=cpu.cfs_burst_us /sys/fs/cgroup"
    ).split()
    expected = []
    for pod in (web, *(shapes[name] for name in ("guaranteed", "overhead", "podlevel", "sidecars"))):
        cgroups = pod.cgroups()
        expected += [cgroups.pod, *(each for name, each in cgroups.containers.items() if name != "proxy")]
    assert sorted(path.rpartition("kubepods")[2] for path in written) == sorted(
        each.burst_file.rpartition("kubepods")[2] for each in expected
    )


def test_a_static_pod_gets_burst(node, cluster):
    cluster.ensure_namespace("prod")
    manifest = "/etc/kubernetes/manifests/static.json"
    node.put(manifest, json.dumps(pod_manifest("static", namespace="prod", limit="200m")))
    try:
        mirror = cluster.existing(f"static-{node.name}", "prod")
        wait_for_burst(mirror, 20_000, timeout=180)
    finally:
        node.sh(f"rm {manifest}")
    wait_for(lambda: "static" not in cluster.kubectl("get", "pods", "--namespace=prod"), 120)
