"""What faults do to a resize or a start on a node without the product, and so what the soak excuses."""

import pytest
from lab.expectations import bursts, quotas, unit_property, wait_for_quota
from lab.resizing import resize_conditions
from lab.runc_hook import after_runc
from lab.waiting import wait_for
from soak.faults import FILLER


@pytest.fixture(autouse=True)
def without_the_product(node):
    assert node.run("command -v cpuburst").rc != 0


def wait_until_kubelet_is_done(pod):
    wait_for(
        pod.get,
        180,
        until=lambda now: now["status"]["observedGeneration"] == now["metadata"]["generation"],
        what="kubelet to see the resize back",
    )
    wait_for(lambda: not resize_conditions(pod), 180, what="kubelet to call the resize done")


def test_a_restart_of_kubelet_fails_a_start_that_is_under_way(node, cluster):
    with after_runc(node, "create", "systemctl restart kubelet"):
        pod = cluster.pod("cut-short", limit="400m")
    (status,) = pod.get()["status"]["containerStatuses"]
    assert status["restartCount"] == 1
    assert "context canceled" in status["lastState"]["terminated"]["message"]


@pytest.mark.parametrize("unit", ["containerd", "kubelet"])
def test_kubelet_ignores_a_resize_back_after_a_restart_in_mid_resize(node, cluster, unit):
    pod = cluster.pod("cut-short", limit="400m")
    pid = unit_property(node, unit, "MainPID")
    try:
        with after_runc(node, "update", f"kill -STOP {pid}") as wait_until_frozen:
            pod.resize("800m")
            wait_until_frozen()
        wait_for_quota(pod, 80_000)
        pod.resize("400m")
    finally:
        node.sh(f"kill -KILL {pid}; systemctl restart {unit}")
    # Once a new pod runs, kubelet and containerd are at work again.
    cluster.pod("witness", limit="500m")
    wait_until_kubelet_is_done(pod)
    assert quotas(pod.cgroups()) == {"pod": 80_000, "app": 80_000}
    assert bursts(pod.cgroups()) == {"pod": 0, "app": 0}


def test_kubelet_ignores_a_resize_back_after_a_full_run_in_mid_resize(node, cluster):
    pod = cluster.pod("cut-short", limit="400m")
    try:
        node.sh(f"fallocate -l $(( ($(stat -f -c %a /run) - 256) * $(stat -f -c %S /run) )) {FILLER}")
        node.run(f"cat /dev/zero >>{FILLER}")
        pod.resize("800m")
        wait_for(
            lambda: any("runc" in each.get("message", "") for each in resize_conditions(pod)),
            180,
            what="runc to fail",
        )
        pod.resize("400m")
        wait_until_kubelet_is_done(pod)
    finally:
        node.sh(f"rm -f {FILLER}")
    assert quotas(pod.cgroups()) == {"pod": 80_000, "app": 80_000}

    # systemd could not save either quota. A new sibling makes it write the old one, but to the pod alone.
    node.sh("systemctl daemon-reload")
    cluster.pod("witness", limit="500m")
    has_systemd_driver = pod.cgroups().pod.path.endswith(".slice")
    assert quotas(pod.cgroups()) == {"pod": 40_000 if has_systemd_driver else 80_000, "app": 80_000}

    pod.resize("600m")
    wait_for_quota(pod, 60_000, timeout=90)
