"""Nodes that are set up otherwise: an older kubelet, crun, another period than 100 ms."""

import json

from lab.expectations import bursts, status_of, wait_for_burst
from lab.resizing import resize_and_wait
from lab.waiting import wait_for

CONFIG = "/var/lib/kubelet/config.yaml"


def test_a_downsize_finishes_from_1_33_and_preflight_has_no_warning(node, cluster):
    pod = cluster.pod("web", limit="800m")
    wait_for_burst(pod, 80_000)
    minor = int(json.loads(cluster.kubectl("version", "-o=json"))["serverVersion"]["minor"])
    assert node.json("cpuburst preflight --json")["warnings"] == []
    if minor >= 33:
        resize_and_wait(pod, {"app": 200})


def test_crun_gets_burst_on_both_of_its_levels(cluster):
    pod = cluster.pod("crun", limit="300m", spec={"runtimeClassName": "crun"})
    cgroups = wait_for(pod.cgroups, until=lambda now: now.container.child and now.container.child.burst)
    levels = [cgroups.pod, cgroups.container, cgroups.container.child]
    assert [(level.quota, level.burst) for level in levels] == [(30_000, 30_000)] * 3


def test_burst_follows_a_period_of_50_ms(node, cluster):
    original = node.sh(f"cat {CONFIG}") + "\n"
    gated = original.replace("featureGates: {", 'featureGates: {"CustomCPUCFSQuotaPeriod": true, ')
    node.put(CONFIG, gated + "cpuCFSQuotaPeriod: 50ms\n")
    node.sh("systemctl restart kubelet")
    try:
        pod = cluster.pod("short", limit="400m")
        now = wait_for(pod.cgroups, until=lambda now: now.container.burst and now.pod.burst)
        assert (now.container.period, bursts(now)) == (50_000, {"pod": 20_000, "app": 20_000})
        assert status_of(node, pod)["period_us"] == 50_000
    finally:
        node.put(CONFIG, original)
        node.sh("systemctl restart kubelet")
