"""What a restart in mid-resize does on a node without the product, which is why the soak excuses it."""

import pytest
from lab.expectations import bursts, quotas, unit_property, wait_for_quota
from lab.resizing import resize_conditions
from lab.waiting import wait_for

# Comes before the real one on the shims' path.
RUNC_WRAPPER = "/usr/local/sbin/runc"


def freeze_after_next_update(node, unit):
    """Holds the unit at the moment when the quota is written and kubelet has not been told."""
    runc, pid = node.sh("command -v runc"), unit_property(node, unit, "MainPID")
    node.put(
        RUNC_WRAPPER,
        f'#!/bin/sh\n{runc} "$@" || exit\ncase " $* " in *" update "*) kill -STOP {pid}; rm "$0";; esac\n',
        mode=0o755,
    )


@pytest.mark.parametrize("unit", ["containerd", "kubelet"])
def test_kubelet_ignores_a_resize_back_after_a_restart_in_mid_resize(node, cluster, unit):
    assert node.run("command -v cpuburst").rc != 0
    pod = cluster.pod("cut-short", limit="400m")
    try:
        freeze_after_next_update(node, unit)
        pod.resize("800m")
        wait_for(lambda: node.run(f"test -e {RUNC_WRAPPER}").rc, what="the update")
        wait_for_quota(pod, 80_000)
        pod.resize("400m")
    finally:
        node.sh(f"rm -f {RUNC_WRAPPER}; kill -KILL {unit_property(node, unit, 'MainPID')}")
        node.sh(f"systemctl restart {unit}")
    # Once a new pod runs, kubelet and containerd are at work again.
    cluster.pod("witness", limit="500m")
    wait_for(
        pod.get,
        180,
        until=lambda now: now["status"]["observedGeneration"] == now["metadata"]["generation"],
        what="kubelet to see the resize back",
    )
    wait_for(lambda: not resize_conditions(pod), 180, what="kubelet to call the resize done")
    assert quotas(pod.cgroups()) == {"pod": 80_000, "app": 80_000}
    assert bursts(pod.cgroups()) == {"pod": 0, "app": 0}
