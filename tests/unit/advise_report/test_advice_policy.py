import pytest
import yaml
from advice_samples import build_run, row, run_of, steps
from cpuburst.policy.decide import decide
from cpuburst.policy.parse import parse_policy
from cpuburst.policy.pods import Container, Pod

LONG = "a" * 52


def deployment(name, template="7c5ddbdf54", suffix="x2k9p"):
    return f"{name}-{template}-"[:58] + suffix, {"pod-template-hash": template}


def stateful(name):
    return name, {"statefulset.kubernetes.io/pod-name": name, "controller-revision-hash": "x"}


def daemon(name, suffix="x2k9p"):
    return f"{name}-"[:58] + suffix, {"pod-template-generation": "1", "controller-revision-hash": "x"}


def job(name, suffix="x2k9p"):
    return f"{name}-"[:58] + suffix, {"job-name": name}


# Kind, name, a pod of today, and one after a rollout. The names are as alike as they can be.
WORKLOADS = [
    ("Deployment", "web", deployment("web"), deployment("web", "6b8f9c4d5", "qqqqq")),
    ("Deployment", "web-a", deployment("web-a", "66b8f9c4"), deployment("web-a", "5b8f9c4")),
    ("Deployment", LONG, deployment(LONG), deployment(LONG, "6b8f9c4d5")),
    ("StatefulSet", "web", stateful("web-0"), stateful("web-12")),
    ("StatefulSet", "web-0", stateful("web-0-1"), stateful("web-0-2")),
    ("DaemonSet", "web", daemon("web"), daemon("web", "bbbbb")),
    ("DaemonSet", "web-7c5ddbdf55", daemon("web-7c5ddbdf55"), daemon("web-7c5ddbdf55", "bbbbb")),
    ("CronJob", "web", job("web-29123456"), job("web-29123999")),
    ("CronJob", LONG, job(f"{LONG}-29123456"), job(f"{LONG}-29999999")),
    ("Job", "web-migrate", job("web-migrate"), job("web-migrate", "bbbbb")),
    ("Pod", "web-debug", ("web-debug", {}), ("web-debug", {})),
]


def policy_of(run):
    return parse_policy(yaml.safe_load(run["policy_yaml"])["burst_policy"])


def decision(policy, name, labels, namespace="shop", container="app"):
    pod = Pod("uid", namespace, name, labels, {}, containers=(Container(container, "id", 20_000, 100_000),))
    return decide(policy, pod)[0]


@pytest.mark.parametrize("wanted", range(len(WORKLOADS)))
def test_a_rule_survives_a_rollout_and_matches_no_other_workload(wanted):
    today = [pod for _kind, _name, pod, _later in WORKLOADS]
    run = run_of(
        *(row(name, "burst" if n == wanted else "idle", labels) for n, (name, labels) in enumerate(today))
    )
    assert (run["workloads"][0]["kind"], run["workloads"][0]["name"]) == WORKLOADS[wanted][:2]
    policy = policy_of(run)
    for index, (_kind, _name, *pods) in enumerate(WORKLOADS):
        assert [decision(policy, *pod).granted for pod in pods] == [index == wanted] * 2
    assert not decision(policy, *today[wanted], namespace="other").granted
    assert not decision(policy, *today[wanted], container="sidecar").granted


def test_replicas_are_grouped_across_nodes_and_the_neediest_decides():
    (one, labels), (two, _labels) = deployment("web"), deployment("web", suffix="bbbbb")
    run = build_run(
        {
            "a": steps(row(one, "burst", labels), row("etcd-a", uid="1" * 32), hostname="a"),
            "b": steps(row(two, "scaling", labels), row("etcd-b.lan", uid="2" * 32), hostname="B"),
        },
        [],
    )
    web, etcd = run["workloads"]
    assert (web["replicas"], web["node"], web["verdicts"]) == (2, "b", {"burst": 1, "scaling": 1})
    assert (etcd["kind"], etcd["name"], etcd["replicas"]) == ("StaticPod", "etcd", 2)
    assert decision(policy_of(run), one, labels).lending.max_quota_percent == web["max_quota_percent"] > 100


def test_what_gets_no_rule_is_explained():
    run = run_of(
        row("dns", namespace="kube-system"),
        row("*"),
        row("x\nburst_state: absent\u2028evil: 1"),
        row("job", labels={"job-name": "{{ 7 * 7 }}"}),
        row("full", "limit"),
    )
    assert yaml.safe_load(run["policy_yaml"]) == {
        "burst_policy": {"version": 1, "exclude_namespaces": ["kube-system"], "rules": []}
    }
    assert "kube-system/Pod/dns/app: its namespace is excluded" in run["policy_yaml"]
    assert run["policy_yaml"].count("not valid in Kubernetes") == 3
    assert "shop/Pod/full/app: raise the limit to 1250m" in run["policy_yaml"]


def test_names_that_yaml_would_read_as_other_types_stay_text():
    assert decision(policy_of(run_of(row("no", namespace="123"))), "no", {}, "123").granted


def test_the_most_throttled_get_the_rules_that_fit():
    run = run_of(*(row(f"p{n}") for n in range(1001)), row("worst", "scaling"))
    assert run["rules"] == 1000
    assert run["workloads"][0]["rule"] == "shop/Pod/worst/app"
    assert run["policy_yaml"].count("the policy is full") == 2


def test_nodes_that_cannot_follow_the_advice_are_noted():
    run = build_run({"old": steps(row("a", "scaling"), kernel_has_burst=False, too_busy_for="all")}, [])
    assert ["No burst" in run["notes"][0], "node_threshold" in run["notes"][1]] == [True, True]


def test_ansibles_own_string_types_are_written_as_text():
    class Unsafe(str):
        pass

    assert (
        "exclude_namespaces: [infra]" in build_run({"a": steps(row("web"))}, [Unsafe("infra")])["policy_yaml"]
    )


def test_a_rule_has_all_the_keys_that_its_replicas_need():
    (one, labels), (two, _labels) = deployment("web"), deployment("web", suffix="bbbbb")
    lending = {"max_quota_percent": 900, "lend_by": "top-up", "priority": "high", "quota_budget_s": 0.5}
    start = {"verdict": "startup", "reason": "slow_start", "startup_quota_percent": 400, "startup_s": 90}
    run = run_of(row(one, "scaling", labels, **lending), row(two, "calm", labels, **start))
    given = decision(policy_of(run), one, labels)
    assert (
        given.lending.max_quota_percent,
        given.lending.lend_by,
        given.lending.priority,
        given.lending.budget_s,
    ) == (
        900,
        "top-up",
        "high",
        0.5,
    )
    assert (given.lending.startup_quota_percent, given.lending.startup_s) == (400, 90)
    assert not policy_of(run).warnings


def test_a_boost_is_kept_for_a_container_that_needs_nothing_else():
    run = run_of(row("web", "idle", startup_quota_percent=400, startup_s=20))
    assert decision(policy_of(run), "web", {}).lending.startup_s == 20
    assert "Kept: it has a start-up boost" in run["policy_yaml"]


def test_a_refused_loan_is_left_to_the_reader():
    run = run_of(row("web", "scaling", reason="cap", refused="cap", max_quota_percent=300))
    assert decision(policy_of(run), "web", {}).lending.max_quota_percent == 300
    assert "#   shop/Pod/web/app: raise its namespace's cap" in run["policy_yaml"]


def test_the_lending_keys_of_most_nodes_are_kept():
    keys = {
        "node_threshold": "70%",
        "node_ceiling": "80%",
        "namespace_caps": [{"namespaces": "t-*", "cpus": 2}],
    }
    found = {"odd": {}, "new": None, "newer": None, "newest": None, "a": keys, "b": keys}
    run = build_run({host: steps(row("web"), lending_keys=each) for host, each in found.items()}, [])
    policy = policy_of(run)
    assert (policy.node_threshold_percent, policy.node_ceiling_percent, policy.namespace_cap("t-1")) == (
        70,
        80,
        2,
    )
    assert run["notes"] == [
        "Their ceilings, node_threshold or namespace_caps differ from this policy's: odd."
    ]
