"""In-place resize, which burst would block if nobody made room."""

import json
import re

import pytest
from lab.expectations import (
    Journal,
    agent_status,
    quotas,
    stopped,
    wait_for_burst,
    wait_for_nri,
    wait_for_quota,
)
from lab.manifests import OVERHEAD_CLASS, container
from lab.resizing import resize_conditions, run_every_resize
from lab.waiting import wait_for

SETTINGS = "/etc/cpuburst/node.json"
FAILED_ATTEMPT = r"(?i)UpdateContainerResources.*failed|failed to set cgroup config|ResizePodInPlace"


@pytest.fixture
def without_nri(node):
    """The agent looks for the socket where there is none, as on a node with NRI off."""
    original = node.sh(f"cat {SETTINGS}") + "\n"
    node.put(SETTINGS, json.dumps(json.loads(original) | {"nri_socket": "/run/no-nri.sock"}))
    wait_for_nri(node, "off")
    yield
    node.put(SETTINGS, original)
    wait_for_nri(node)


def test_control_without_our_handling_the_resize_sticks(node, cluster):
    pod = cluster.pod("control", namespace="dev", limit="800m")
    cgroups, journal = pod.cgroups(), Journal(node)
    node.sh(f"echo 80000 | tee {cgroups.pod.burst_file} {cgroups.container.burst_file}")
    pod.resize("200m")
    wait_for(lambda: [each for each in resize_conditions(pod) if each.get("reason") == "Error"])
    wait_for(lambda: re.search(FAILED_ATTEMPT, journal.read("--unit=kubelet")), what="a failed attempt")
    assert quotas(pod.cgroups()) == {"pod": 80_000, "app": 80_000}


def test_with_nri_no_attempt_fails_even_while_apply_runs_in_a_loop(node, cluster):
    wait_for_nri(node)
    journal = Journal(node)
    node.sh("systemd-run --unit=lab-loop sh -c 'while :; do cpuburst apply --quiet; done'")
    try:
        run_every_resize(cluster)
    finally:
        node.sh("systemctl stop lab-loop")
    assert re.findall(FAILED_ATTEMPT + ".*", journal.read("--unit=kubelet")) == []


@pytest.mark.usefixtures("without_nri")
def test_without_nri_the_agent_alone_lets_every_resize_finish(node, cluster):
    with stopped(node, "cpuburst.path", "cpuburst.timer", "cpuburst.service"):
        run_every_resize(cluster)


def test_the_path_unit_alone_lets_every_resize_finish(node, cluster):
    with stopped(node, "cpuburst-agent"):
        run_every_resize(cluster)


def test_a_pod_quota_that_our_burst_kept_kubelet_from_writing_is_finished(node, cluster):
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(OVERHEAD_CLASS))
    common = {"namespace": "prod", "limit": "800m", "wait": False}
    init = container("init", limit="300m", command="true")
    pod_quotas = [
        (cluster.pod("overhead", spec={"runtimeClassName": "overhead"}, **common), 105_000, 45_000),
        (cluster.pod("initialised", init_containers=[init], **common), 80_000, 30_000),
    ]
    for pod, _before, _after in pod_quotas:
        wait_for_burst(pod.wait_running(), 80_000)
    # As if we had made room in the container in time, and in the pod too late.
    with stopped(node, "cpuburst.path", "cpuburst.timer", "cpuburst.service", "cpuburst-agent"):
        for pod, before, _after in pod_quotas:
            node.sh(f"echo 0 >{pod.cgroups().container.burst_file}")
            pod.resize("200m")
            wait_for_quota(pod, {"pod": before, "app": 20_000})
            wait_for(lambda pod=pod: not resize_conditions(pod), 120, what="kubelet to think that it is done")
            assert pod.cgroups().pod.quota == before
    for pod, _before, after in pod_quotas:
        wait_for_quota(pod, {"pod": after, "app": 20_000})
        wait_for_burst(pod, 20_000)


@pytest.mark.usefixtures("without_nri")
def test_every_reset_is_repaired_and_only_a_rival_is_blamed(node, cluster):
    pod = cluster.pod("drifting", namespace="prod", limit="400m")
    wait_for_burst(pod, 40_000)
    file = pod.cgroups().container.burst_file

    def spoil(value):
        """Returns once the agent has put the burst back."""
        node.sh(f"echo {value} >{file}; timeout 30 sh -c 'until grep -qx 40000 {file}; do sleep 0.1; done'")

    with stopped(node, "cpuburst.path", "cpuburst.timer", "cpuburst.service"):
        repairs = agent_status(node)["repairs"]
        for _reset in range(8):
            spoil(f"$(($(cat {file}) / 1000))")
        wait_for(lambda: agent_status(node)["repairs"] == repairs + 8)
        assert agent_status(node)["contested"] == []

        for _rewrite in range(5):
            spoil(12_345)
        wait_for(lambda: agent_status(node)["contested"] == ["prod/drifting"])
        assert "keeps rewriting the burst of prod/drifting" in node.sh("cpuburst status")
