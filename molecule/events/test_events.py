"""Events in `kubectl describe pod`, posted with kubelet's credentials and no RBAC."""

import json
import re

import pytest
from lab.errors import LabError
from lab.expectations import agent_status
from lab.waiting import wait_for


@pytest.fixture(scope="module")
def pods(module_cluster):
    hungry = module_cluster.pod(
        "hungry", namespace="shop", limit="100m", command=("workload", "burn"), wait=False
    )
    typo = module_cluster.pod("typo", namespace="team", limit="100m", annotations={"cpuburst/burst": "lots"})
    return {"hungry": hungry.wait_running(), "typo": typo}


def described(pod, kind, reason):
    def message():
        text = pod.cluster.kubectl("describe", "pod", pod.name, f"--namespace={pod.namespace}")
        return re.search(rf"^ +{kind} +{reason} +\S+ +cpuburst +(.*)$", text, re.MULTILINE)

    found = wait_for(message, 120, what=f"the Event {reason} on {pod}", interval=2)
    print(found[0])
    return found[1]


def test_kubelet_has_only_the_rights_of_a_restricted_node(node, cluster):
    kubelet = [f"--as=system:node:{node.name}", "--as-group=system:nodes"]
    label = ["label", "node", node.name, "node-restriction.kubernetes.io/test=1", "--dry-run=server"]
    with pytest.raises(LabError, match="is not allowed to modify labels"):
        cluster.kubectl(*kubelet, *label)
    with pytest.raises(LabError, match="Forbidden"):
        cluster.kubectl(*kubelet, "get", "events")
    settings = node.json("cat /etc/cpuburst/node.json")
    assert settings["api_certificate_file"] == "/var/lib/kubelet/pki/kubelet-client-current.pem"


def test_a_pod_shows_its_grant(pods):
    assert described(pods["hungry"], "Normal", "CPUBurstGranted") == (
        "Container app has a CPU limit of 100m. By the rule shop, it may save up 10ms of unused CPU time"
        " for spikes."
    )


def test_a_pod_shows_that_its_annotation_is_ignored(pods):
    assert "'lots'" in described(pods["typo"], "Warning", "CPUBurstAnnotationIgnored")


def test_a_starved_pod_shows_what_to_change(pods):
    assert "What to change: Raise its CPU limit" in described(pods["hungry"], "Warning", "CPUThrottled")


@pytest.mark.usefixtures("pods")
def test_the_events_name_the_node_and_the_agent_has_no_complaint(node, cluster):
    events = json.loads(cluster.kubectl("get", "events", "-A", "--field-selector=source=cpuburst", "-o=json"))
    assert {event["source"]["host"] for event in events["items"]} == {node.name}
    assert agent_status(node)["events_error"] is None
