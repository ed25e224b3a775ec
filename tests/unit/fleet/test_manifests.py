"""The pods that rendered manifests stand for."""

import pytest
from ansible_collections.cpuburst.node.plugins.plugin_utils.advise.workloads import pod_match
from cpuburst.advise.workloads import owner_of
from cpuburst.policy.parse import parse_policy
from cpuburst.policy.pod_dump import parse_pods
from cpuburst.util.errors import BadInput
from hypothesis import given
from hypothesis import strategies as st
from policy.policy_samples import JSON_VALUES, places, replaced, seeded

TEMPLATE = {
    "metadata": {"labels": {"app": "web"}, "annotations": {"cpuburst/burst": "50%"}},
    "spec": {"containers": [{"name": "app", "resources": {"limits": {"cpu": "500m"}}}]},
}


def workload(kind, name="web", **spec):
    spec = {"template": TEMPLATE} | spec
    spec = {"jobTemplate": {"spec": spec}} if kind == "CronJob" else spec
    return {"kind": kind, "metadata": {"name": name, "labels": {"chart": "shop"}}, "spec": spec}


def names(*documents):
    return [(pod.name, pod.replicas) for pod in parse_pods(documents).pods]


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (workload("Deployment", replicas="3"), [("web-xxxxxxxxxx-xxxxx", 3)]),
        (workload("Rollout"), [("web-xxxxxxxxxx-xxxxx", 1)]),
        (workload("ReplicaSet", replicas=0), [("web-xxxxx", 0)]),
        (workload("DaemonSet"), [("web-xxxxx", None)]),
        (workload("StatefulSet", replicas=2, ordinals={"start": 5}), [("web-5", 1), ("web-6", 1)]),
        (workload("Job", parallelism=5, completions=2), [("web-xxxxx", 2)]),
        (workload("Job", parallelism=2, completionMode="Indexed"), [("web-0-xxxxx", 1), ("web-1-xxxxx", 1)]),
        (workload("CronJob"), [("web-00000000-xxxxx", 1)]),
    ],
)
def test_a_template_gets_the_names_and_number_of_its_pods(item, expected):
    assert names(item) == expected
    pod = parse_pods([item], "shop").pods[0]
    assert (pod.namespace, pod.labels["app"], pod.containers[0].limit_us) == ("shop", "web", 50_000)
    assert "chart" not in pod.labels and pod.annotations == {"cpuburst/burst": "50%"}


@pytest.mark.parametrize("name", ["web", "w" * 50])
@pytest.mark.parametrize(
    ("kind", "suffix", "labels"),
    [
        ("Deployment", "-7d4b9c6f5-", {"pod-template-hash": "7d4b9c6f5"}),
        ("Rollout", "-6cf78c66c5-", {"rollouts-pod-template-hash": "6cf78c66c5"}),
        ("DaemonSet", "-", {"pod-template-generation": "4"}),
        ("StatefulSet", "-2", {"statefulset.kubernetes.io/pod-name": "{name}-2"}),
        ("Job", "-", {"job-name": "{name}"}),
        ("CronJob", "-29012345-", {"batch.kubernetes.io/job-name": "{name}-29012345"}),
    ],
)
def test_the_rule_that_advise_writes_for_a_live_pod_matches_its_template(name, kind, suffix, labels):
    live = name + suffix if kind == "StatefulSet" else (name + suffix)[:58] + "k2j9z"
    row = {
        "pod": live,
        "pod_uid": "u",
        "labels": {key: each.format(name=name) for key, each in labels.items()},
    }
    (rule,) = parse_policy({"rules": [{"match": pod_match(owner_of(row, []), [row], True)}]}).rules
    own, other = parse_pods([workload(kind, name), workload(kind, "api")]).pods
    assert rule.match.selects_pod(own) and not rule.match.selects_pod(other)


@pytest.mark.parametrize(("manual", "has_label"), [(True, False), ("True", False), ("false", True)])
def test_a_job_with_its_own_selector_gets_no_labels(manual, has_label):
    (pod,) = parse_pods([workload("Job", manualSelector=manual, parallelism=2.0)]).pods
    assert ("job-name" in pod.labels, pod.replicas) == (has_label, 2)


def test_other_kinds_are_passed_over_in_silence():
    others = [
        {"Pulled": "registry.invalid/shop:1", "Digest": "sha256:0"},
        {"kind": "Service", "spec": {}},
        {"kind": "Menu", "items": ["soup"]},
        {"kind": "Job", "apiVersion": "batch.volcano.sh/v1alpha1", "spec": {"tasks": []}},
    ]
    dump = parse_pods([*others, workload("Job") | {"apiVersion": "batch/v1"}])
    assert ([pod.workload for pod in dump.pods], dump.unreadable) == (["Job/web"], [])


def test_a_rollout_takes_the_place_of_the_deployment_that_it_refers_to():
    rollout = workload("Rollout", "new", template=None, replicas=4, workloadRef={"name": "web"})
    assert names(workload("Deployment"), rollout) == [("new-xxxxxxxxxx-xxxxx", 4)]
    with pytest.raises(BadInput, match="workloadRef: names no Deployment of this file"):
        names(rollout)


def test_what_kubectl_get_all_lists_three_times_counts_once():
    def live(item, uid, owner):
        own = {"name": uid, "uid": uid, "namespace": "shop", "ownerReferences": [{"uid": owner}]}
        return item | {"metadata": own}

    owners = [live(workload("Deployment"), "d", "chart"), live(workload("ReplicaSet"), "r", "d")]
    assert names(owners) == [("d-xxxxxxxxxx-xxxxx", 1)]
    assert names([*owners, live(TEMPLATE, "p", "r")]) == [("p", 1)]


def test_the_items_of_a_list_from_the_api_have_its_kind():
    assert names({"kind": "DaemonSetList", "items": [workload(None)]}) == [("web-xxxxx", None)]


@pytest.mark.parametrize(
    ("replicas", "cause"), [(10**9, "over the limit of 10,000"), ("two", "whole number")]
)
def test_replicas_that_cannot_be_are_refused(replicas, cause):
    with pytest.raises(BadInput, match=rf"spec\.replicas: .*{cause}"):
        names(workload("StatefulSet", replicas=replicas))


CHART = [
    workload("StatefulSet", ordinals={"start": 1}),
    workload("CronJob", parallelism=2),
    workload("Deployment"),
    workload("Rollout", template=None, workloadRef={"name": "web"}),
]


@seeded
@given(st.sampled_from(list(places(CHART))), JSON_VALUES)
def test_any_value_in_any_place_of_a_chart(path, value):
    try:
        assert all(each.containers for each in parse_pods([replaced(CHART, path, value)]).pods)
    except BadInput as error:
        assert error.cause.isprintable()
