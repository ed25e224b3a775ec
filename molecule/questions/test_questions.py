"""The evidence for docs/how-it-works.md: a node without the product, and burst by hand."""

import json
import re
from pathlib import PurePosixPath

import pytest
from lab.expectations import bursts, quotas, wait_for_quota
from lab.manifests import OVERHEAD_CLASS, container
from lab.paths import CHECKOUT
from lab.resizing import resize_conditions
from lab.waiting import wait_for

WRITE_OWN_BURST = (
    "cd /sys/fs/cgroup; file=cpu.max.burst; [ -d cpu ] && cd cpu && file=cpu.cfs_burst_us;"
    " echo 10000 >$file; echo burst $(cat $file); echo pods $(find . -name '*kubepods*' | wc -l)"
)
BOTH_LEVELS = {"pod": 20_000, "app": 20_000}


def set_burst(pod, *, of_pod, of_app):
    now = pod.cgroups()
    pod.cluster.node.sh(
        f"echo {of_pod} >{now.pod.burst_file} && echo {of_app} >{now.containers['app'].burst_file}"
    )


@pytest.fixture(scope="module")
def pods(node, module_cluster):
    assert node.run("command -v cpuburst").rc != 0, "the product would repair what these tests look for"
    module_cluster.kubectl("apply", "-f", "-", stdin=json.dumps(OVERHEAD_CLASS))
    arguments = {
        "web": {"limit": "400m", "command": ["workload", "serve"]},
        "changing": {"limit": "400m"},
        "overhead": {"request": "250m", "limit": "500m", "spec": {"runtimeClassName": "overhead"}},
        "half-limited": {"containers": [container("app", limit="300m"), container("free")]},
        "helpers": {
            "init_containers": [
                container("init", limit="900m", command=WRITE_OWN_BURST),
                container(
                    "sidecar",
                    limit="300m",
                    command=f"{WRITE_OWN_BURST}; exec workload",
                    restartPolicy="Always",
                ),
            ],
            "containers": [container("app", limit="200m")],
        },
    }
    made = {name: module_cluster.pod(name, wait=False, **given) for name, given in arguments.items()}
    return {name: pod.wait_running() for name, pod in made.items()}


def test_request_limit_and_overhead_become_weight_and_quota(node, pods):
    now = pods["overhead"].cgroups()
    assert quotas(now) == {"pod": 75_000, "app": 50_000}
    assert (now.pod.period, now.container.period) == (100_000, 100_000)
    file = "cpu.weight" if node.cgroup_mode == "v2" else "cpu.shares"
    weights = node.sh(f"cat {now.pod.path}/{file} {now.container.path}/{file}").split()
    # Newer runtimes turn 256 shares into a weight of 35.
    assert weights in ([["20", "10"], ["20", "35"]] if file == "cpu.weight" else [["512", "256"]])


def test_the_biggest_init_container_can_decide_the_pods_quota(pods):
    assert quotas(pods["helpers"].cgroups()) == {"pod": 90_000, "sidecar": 30_000, "app": 20_000}


def test_one_container_without_a_limit_leaves_the_pod_without_a_quota(pods):
    assert quotas(pods["half-limited"].cgroups()) == {"pod": None, "app": 30_000, "free": None}


def test_the_kernel_keeps_burst_within_the_quota(node, pods):
    file = pods["overhead"].cgroups().container.burst_file
    refused = node.run(f"/bin/echo 50001 >{file}")
    assert "Invalid argument" in refused.stderr
    assert node.sh(f"echo 50000 >{file} && cat {file}") == "50000"


@pytest.mark.parametrize("helper", ["init", "sidecar"])
def test_an_unprivileged_container_cannot_write_its_burst(pods, helper):
    output = wait_for(lambda: pods["helpers"].logs(helper), until=lambda text: "pods " in text)
    assert "Read-only file system" in output
    assert {"burst 0", "pods 0"} <= set(output.splitlines())


def test_burst_on_the_container_alone_moves_the_throttling_to_the_pod(pods):
    def throttled(of_pod):
        set_burst(pods["web"], of_pod=of_pod, of_app=40_000)
        before = pods["web"].cgroups()
        pods["web"].load(ms=55, count=40, every_ms=350)
        after = pods["web"].cgroups()
        return {
            "pod": after.pod.throttled - before.pod.throttled,
            "app": after.container.throttled - before.container.throttled,
        }

    alone, both = throttled(of_pod=0), throttled(of_pod=40_000)
    print(f"throttled periods: {alone} with burst on the container, {both} with burst on both")
    assert alone["pod"] >= 10
    assert alone["app"] <= alone["pod"] / 4
    assert both["pod"] + both["app"] <= alone["pod"] / 4


@pytest.mark.parametrize("action", ["daemon-reload", "restart containerd", "restart kubelet"])
def test_burst_survives_systemctl(node, pods, cluster, action):
    pod = pods["web"]
    set_burst(pod, of_pod=20_000, of_app=20_000)
    before = pod.container_ids()
    node.sh(f"systemctl {action}")
    # Once a new pod runs, kubelet, containerd and systemd are all at work again.
    cluster.pod("witness", limit="500m")
    assert pod.container_ids() == before
    assert bursts(pod.cgroups()) == BOTH_LEVELS


def test_a_restarted_container_loses_its_burst_and_the_pod_keeps_its_own(node, pods):
    pod = pods["changing"]
    set_burst(pod, of_pod=20_000, of_app=20_000)
    first = pod.container_ids()["app"]
    node.sh(f"kill $(cat {pod.cgroups().container.path}/cgroup.procs)")
    wait_for(lambda: pod.container_ids().get("app", first) != first, 120, what="the restart")
    assert bursts(pod.cgroups()) == {"pod": 20_000, "app": 0}


@pytest.mark.parametrize("millicores", [800, 300], ids=["up", "down"])
def test_a_resize_that_stays_above_the_burst_leaves_it_as_it_was(pods, millicores):
    pod = pods["changing"]
    set_burst(pod, of_pod=20_000, of_app=20_000)
    pod.resize(f"{millicores}m")
    wait_for_quota(pod, 100 * millicores)
    wait_for(lambda: not resize_conditions(pod), what="kubelet to finish the resize")
    assert bursts(pod.cgroups()) == BOTH_LEVELS


@pytest.mark.parametrize("version", ["v2", "v1"])
def test_the_manuals_commands_verify_by_hand(node, pods, version):
    if (node.cgroup_mode == "v2") != (version == "v2"):
        pytest.skip(f"the node's cgroups are {node.cgroup_mode}")
    page = (CHECKOUT / "docs" / "troubleshooting.md").read_text()
    [commands] = re.findall(rf"### cgroup {version}\n\n```sh\n(.*?)```", page, re.DOTALL)
    pod = pods["web"]
    set_burst(pod, of_pod=30_000, of_app=20_000)
    now = pod.cgroups()
    output = node.sh(f"set -e; uid={pod.uid}\n{commands}")
    print(output)
    expected = set()
    for folder, level in ((".", now.pod), (f"./{PurePosixPath(now.container.path).name}", now.container)):
        if version == "v2":
            values = {"cpu.max": "40000 100000", "cpu.max.burst": level.burst}
        else:
            values = {"cpu.cfs_quota_us": 40000, "cpu.cfs_period_us": 100000, "cpu.cfs_burst_us": level.burst}
        expected |= {f"{folder}/{file}:{value}" for file, value in values.items()}
        assert f"{folder}/cpu.stat:nr_throttled " in output
        assert node.run(f"test -e {level.path}/cpu.burst").rc == 1
    assert expected <= set(output.splitlines())
