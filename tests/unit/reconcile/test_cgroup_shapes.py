"""Which cgroups get burst, and how much."""

import csv
import re
from pathlib import Path

import pytest
from fakes.cri_server import CREATED, FakeContainer
from fakes.node import NodePod

ROWS = list(
    csv.DictReader(Path(__file__).with_name("cgroup-paths.tsv").read_text().splitlines()[1:], delimiter="\t")
)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["setup"])
def test_reported_path(make_rig, row):
    v1_mount, path = re.fullmatch(r"/sys/fs/cgroup/(cpu,cpuacct/|cpu/)?(.*)", row["path"]).groups()
    rig = make_rig(cgroup_version=1 if v1_mount else 2)
    rig.set_policy({})
    uid = row["pod_uid"].strip("-")
    home = re.match(r".*pod[0-9a-f_-]{32,36}(\.slice)?(?=/|$)", path)
    pod = rig.add_pod("web", uid=uid, cgroup=home[0] if home else "", start=False)
    if row["kind"] == "pod":
        path = rig.start(pod, "app").cgroup
    else:
        levels = [path.removesuffix("/container"), path] if path.endswith("/container") else [path]
        rig.start(pod, "app", container_id=row["container_id"], cgroups=levels)
    is_placeholder = "placeholder" in row["setup"]
    if is_placeholder:
        rig.kernel.set_quota(path, None)
    is_ours = row["kind"] != "other" and "seen from the host" not in row["setup"]

    assert rig.apply().failures == []

    if is_ours:
        assert {rig.kernel.burst(level) for level in pod["app"].cgroups} == {40_000}
        assert rig.burst(pod) == (40_000 if home else 0)
        assert rig.row(pod["app"])["qos"] == row["qos"]
    else:
        assert rig.writes == []


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("driver", ["systemd", "cgroupfs"])
def test_only_matching_containers_and_their_pods_are_written(make_rig, version, driver):
    rig = make_rig(cgroup_version=version, driver=driver)
    rig.set_policy({"match": {"qos": ["Guaranteed"]}, "burst": "50%"}, {"match": {"containers": "app"}})
    guaranteed = rig.add_pod("db", qos="Guaranteed")
    burstable = rig.add_pod("web", {"app": 400, "proxy": 100})
    rig.add_pod("dns", namespace="kube-system")
    rig.add_pod("batch", {"app": None}, qos="BestEffort")

    rig.apply()

    assert rig.bursts(guaranteed) == [20_000, 20_000]
    assert rig.bursts(burstable) == [40_000, 40_000, 0]
    assert len(rig.writes) == 4
    rig.apply()
    assert len(rig.writes) == 4


@pytest.mark.parametrize(
    ("limits", "fields", "bursts"),
    [
        ({"app": 100}, {"overhead": 250, "runtime_handler": "crun"}, [10_000, 10_000]),
        ({"a": None, "b": None}, {"pod_limit": 500}, [50_000, 50_000, 50_000]),
        ({"a": 300, "b": None}, {}, [0, 30_000, 0]),
        ({"app": 400}, {"period_us": 20_000}, [8_000, 8_000]),
        ({"app": 1}, {}, [1_000, 1_000]),
        ({"app": 200}, {"init_limits": {"setup": 900}}, [20_000, 20_000]),
    ],
    ids=["overhead", "pod-level limit", "unlimited pod", "short period", "least quota", "finished init"],
)
def test_pod_shapes(each_rig, limits, fields, bursts):
    each_rig.set_policy({})
    pod = each_rig.add_pod("web", limits, **fields)
    result = each_rig.apply()
    assert (each_rig.bursts(pod), result.warnings, result.failures) == (bursts, [], [])


def test_burst_follows_the_limit_that_systemd_rounded_up(rig):
    rig.set_policy({})
    pod = rig.add_pod("web", {"app": 125})
    for owner in (pod, pod["app"]):
        rig.kernel.set_quota(owner.cgroup, 13_000)
    assert rig.apply().warnings == []
    assert rig.bursts(pod) == [12_500, 12_500]


def test_a_workloads_own_child_cgroup_is_left_alone(rig):
    rig.set_policy({})
    pod = rig.add_pod("web")
    rig.kernel.create(pod["app"].cgroup + "/container", 5_000)
    rig.kernel.create(pod["app"].cgroup + "/worker", 40_000)
    rig.apply()
    assert {cgroup for cgroup, *_ in rig.writes} == {pod.cgroup, pod["app"].cgroup}


def test_a_stopped_container_leaves_the_pods_sum(rig):
    rig.set_policy({})
    pod = rig.add_pod("web", {"a": 400, "b": 100})
    rig.apply()
    rig.stop(pod, "a")
    rig.apply()
    assert rig.bursts(pod) == [10_000, 10_000]
    rig.remove_pod(pod)
    rig.apply()
    assert rig.process().record.load().pods == {}


def test_without_limits_from_the_runtime_the_cgroup_gives_burst_but_no_scaling(rig):
    rig.cri.tells_limits = False
    rig.set_policy({"max_quota": "300%"})
    pod = rig.add_pod("web")
    rig.apply()
    assert rig.bursts(pod) == [40_000, 40_000]
    assert rig.row(pod["app"])["max_quota_us"] is None


def test_the_runtime_is_asked_for_each_limit_once(rig):
    rig.set_policy({})
    rig.add_pod("web", {"a": 400, "b": 100})
    rig.apply()
    rig.apply()
    assert rig.cri.calls["ContainerStatus"] == 2


def test_status_gives_each_container_its_reason(rig):
    rig.set_policy(
        {"match": {"pods": "opted*"}, "burst": 0},
        {"match": {"namespaces": "default"}},
        annotations={"namespaces": ["team"]},
    )
    rig.add_pod("matched")
    rig.add_pod("opted_out")
    rig.add_pod("annotation", namespace="team", annotations={"cpuburst/burst": "50%"})
    rig.add_pod("no_rule", namespace="other")
    rig.add_pod("excluded", namespace="kube-system")
    rig.add_pod("no_limit", {"app": None})
    sandboxed = rig.add_pod("sandboxed_runtime", runtime_handler="runsc", start=False)
    rig.start(sandboxed, "app", cgroups=[])
    rig.pods.append(NodePod("cgroup_not_found", containers=[FakeContainer("app", "1f", 40_000)]))
    rig.pods.append(NodePod("not_started", containers=[FakeContainer("app", "2f", state=CREATED)]))

    report = rig.status()

    assert [row["reason"] for row in report["containers"]] == [row["pod"] for row in report["containers"]]
    assert len(report["containers"]) == 8
    assert report["warnings"] == [
        "default/cgroup_not_found: a container matches, but its cgroup was not found"
    ]
    assert rig.writes == []
    assert not (rig.root / "run/cpuburst").exists()


def test_status_says_when_the_kernel_has_no_burst(make_rig):
    rig = make_rig(has_burst=False)
    rig.set_policy({})
    pod = rig.add_pod("web")
    assert rig.apply().warnings == ["the policy asks for burst, which this kernel does not have"]
    assert rig.row(pod["app"])["reason"] == "no_kernel_burst"
