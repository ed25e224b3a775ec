"""Before 1.33 a feature gate lets kubelet resize pods, and only NRI tells us of it."""

from pathlib import Path

import pytest
from lab.control_plane import minor_version
from lab.expectations import bursts, stopped, wait_for_burst, wait_for_nri, wait_for_quota
from lab.target import Target
from lab.waiting import wait_for

CONVERGE = Path(__file__).with_name("converge.yml")
CONFIG = "/var/lib/kubelet/config.yaml"
NO_BURST = {"pod": 0, "app": 0}

pytestmark = pytest.mark.skipif(
    minor_version(Target.from_environment().kubernetes) >= 33, reason="this kubelet announces its resizes"
)


@pytest.fixture(scope="module")
def earlier(node, module_cluster):
    """Opens the gate under a pod that has its burst."""
    pod = module_cluster.pod("earlier", limit="400m")
    wait_for_burst(pod, 40_000)
    original = node.sh(f"cat {CONFIG}") + "\n"
    node.put(
        CONFIG, original.replace("featureGates: {", 'featureGates: {"InPlacePodVerticalScaling": true, ')
    )
    node.sh("systemctl restart kubelet")
    yield pod
    node.put(CONFIG, original)
    node.sh("systemctl restart kubelet")


@pytest.fixture(scope="module")
def web(earlier, module_cluster):
    """Kubelet resizes an earlier pod only by restarting its container."""
    return module_cluster.pod("gated", limit="400m")


def downsize(pod, millicores):
    before = pod.container_ids()
    # The subresource came with 1.32.
    pod.patch({"spec": {"containers": [{"name": "app", "resources": {"limits": {"cpu": f"{millicores}m"}}}]}})
    wait_for_quota(pod, 100 * millicores, timeout=120)
    assert pod.container_ids() == before


def test_a_running_pod_loses_its_burst_when_the_gate_opens(earlier):
    wait_for_burst(earlier, 0)


def test_without_nri_burst_is_withheld_loudly_and_a_downsize_passes(node, web, playbook):
    wait_for(lambda: "they get no burst" in node.run("cpuburst status").stdout, what="the warning")
    warnings = node.json("cpuburst preflight --json")["warnings"]
    assert [each["code"] for each in warnings] == ["no_resize_signal"]
    run = playbook(CONVERGE, limit=node.name)
    assert (run.rc != 0, "Containers get less than the policy says" in run.output) == (True, True)
    # systemd rounds a pod's quota up to 10m, so this is the smallest step that shows.
    downsize(web, 390)
    assert bursts(web.cgroups()) == NO_BURST


def test_with_nri_burst_is_given_and_a_downsize_passes(node, web, playbook):
    with_nri = {"cpuburst_manage_nri": True, "containerd_nri_restart": True}
    assert playbook(CONVERGE, with_nri, limit=node.name).rc == 0
    wait_for_nri(node)
    wait_for_burst(web, 39_000)
    downsize(web, 200)
    wait_for_burst(web, 20_000)


def test_burst_goes_with_the_agent_and_a_downsize_passes(node, web):
    with stopped(node, "cpuburst-agent"):
        assert bursts(web.cgroups()) == NO_BURST
        downsize(web, 100)
    wait_for_burst(web, 10_000)
