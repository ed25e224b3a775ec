import json
from pathlib import Path

import pytest
from cpuburst.policy.decide import decide
from cpuburst.policy.parse import load_policy, parse_policy
from cpuburst.policy.pods import Container
from cpuburst.util.errors import BadInput
from hypothesis import given
from hypothesis import strategies as st
from policy_samples import JSON_VALUES, decision, one_rule, places, pod, replaced, seeded

# Nodes keep such files across upgrades: never edit this one.
VERSION_1 = Path(__file__).with_name("version-1.json").read_bytes()


def refusal(document):
    with pytest.raises(BadInput) as caught:
        load_policy(document) if isinstance(document, bytes) else parse_policy(document)
    return caught.value


def expression(**fields):
    return {"labels": {"matchExpressions": [{"key": "app", **fields}]}}


def test_a_version_1_file_keeps_its_meaning():
    policy = load_policy(VERSION_1)
    pods = [
        pod(containers=[Container("istio-proxy", limit_us=100_000)]),
        pod("gateway-1", labels={"app": "gateway", "tier": "edge"}),
        pod(labels={"app": "db"}),
        pod(),
        pod(namespace="infra-dns"),
        pod(namespace="team-a", annotations={"cpuburst/burst": "100%", "cpuburst/max-quota": "900%"}),
    ]
    assert [
        (d.rule, d.burst_us, d.max_quota_us, d.lending.budget_s) for p in pods for d in decide(policy, p)
    ] == [
        ("mesh-sidecars", 0, None, None),
        ("gateway", 100_000, 300_000, 60),
        ("by-map", 40_000, None, None),
        ("rules[3]", 25_000, None, None),
        (None, None, None, None),
        ("rules[3]", 80_000, 200_000, None),
    ]
    assert (policy.node_threshold_percent, policy.warnings) == (60, ())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_open(encoding):
    assert len(load_policy(VERSION_1.decode().replace("\n", "\r\n").encode(encoding)).rules) == 4


@pytest.mark.parametrize(
    ("written", "burst_us"),
    [
        ("100%", 100_000),
        ("29%", 29_000),
        (" 12.5 % ", 12_500),
        ("40ms", 40_000),
        ("40 MS", 40_000),
        (".04s", 40_000),
        ("500us", 500),
        ("500\u00b5s", 500),
        ("2s", 100_000),
        (0, 0),
        ("0", 0),
        ("0%", 0),
        ("0ms", 0),
    ],
)
def test_burst_values(written, burst_us):
    assert decision(one_rule(burst=written)).burst_us == burst_us


@pytest.mark.parametrize(
    ("written", "seconds"), [("500ms", 0.5), ("60s", 60), ("5 m", 300), ("1H", 3600), ("Unlimited", None)]
)
def test_budget_values(written, seconds):
    assert decision(one_rule(max_quota="200%", quota_budget=written)).lending.budget_s == seconds


@pytest.mark.parametrize(
    ("document", "place", "cause"),
    [
        ([], "", "must be a map"),
        ({}, "rules", "is missing"),
        ({"burst_policy": {"rules": []}}, "burst_policy", "the variable's name"),
        ({"rule": []}, "rule", "did you mean 'rules'?"),
        ({"rules": None}, "rules", "write `rules: []`"),
        ({"rules": [], "version": 2}, "version", "reads version 1"),
        ({"rules": [], "version": True}, "version", "reads version 1"),
        ({"rules": [], "excludeNamespaces": []}, "excludeNamespaces", "did you mean 'exclude_namespaces'?"),
        ({"rules": [], "exclude_namespaces": None}, "exclude_namespaces", "is empty"),
        ({"rules": [], "node_threshold": 50}, "node_threshold", "needs a unit"),
        ({"rules": [], "node_threshold": "101%"}, "node_threshold", "between 1% and 100%"),
        ({"annotations": {}}, "annotations.namespaces", "is missing"),
        ({"annotations": True}, "annotations", "must be a map"),
        ({"annotations": {"namespaces": "*", "max_burst": "200%"}}, "annotations.max_burst", "over 100%"),
        ({"rules": ["all"]}, "rules[0]", "must be a map"),
        ({"rules": [{"name": "a"}]}, "rules[0].match", "write `match: all`"),
        ({"rules": one_rule()["rules"] * 2}, "rules[1].name", "already the name of rules[0]"),
    ],
)
def test_mistakes_in_the_document(document, place, cause):
    error = refusal(document)
    assert error.place == place
    assert cause in error.cause


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("name", 7, "must be text"),
        ("name", " ", "must be text"),
        ("match", {}, "missing or empty"),
        ("match", "*", "write `match: all`"),
        ("brust", "1%", "did you mean 'burst'?"),
        ("colour", "red", "expected one of name, match"),
        ("burst", 50, "needs a unit"),
        ("burst", 0.5, "needs a unit"),
        ("burst", "101%", "over 100%"),
        ("burst", "-5%", "not a value like"),
        ("burst", "12,5%", "not a value like"),
        ("burst", False, "not a value like"),
        ("burst", None, "not a value like"),
        ("burst", "200m", "millicores"),
        ("burst", "4 days", "unknown unit"),
        ("max_quota", "3x", "not a percentage"),
        ("max_quota", "99%", "between 100% and 10000%"),
        ("quota_budget", 0, "never scales"),
        ("quota_budget", 60, "needs a unit"),
        ("quota_budget", "60%", "unknown unit"),
    ],
)
def test_mistakes_in_a_rule(key, value, cause):
    error = refusal(one_rule(**{key: value}))
    assert error.place == f"rules[0].{key}"
    assert cause in error.cause


@pytest.mark.parametrize(
    ("match", "place", "cause"),
    [
        ({"namespace": "a"}, "namespace", "did you mean 'namespaces'?"),
        ({"namespaces": []}, "namespaces", "is empty"),
        ({"namespaces": ["a", ""]}, "namespaces[1]", "is empty"),
        ({"namespaces": [2024]}, "namespaces[0]", "put it in quotes"),
        ({"namespaces": "a, b"}, "namespaces", "as a list"),
        ({"namespaces": "Prod"}, "namespaces", "did you mean 'prod'?"),
        ({"pods": "web-[0-9]+"}, "pods", "wildcards"),
        ({"pods": "web-[9-0]"}, "pods", "runs backwards"),
        ({"qos": ["Burstabel"]}, "qos[0]", "did you mean 'Burstable'?"),
        ({"labels": ""}, "labels", "is empty"),
        ({"labels": {}}, "labels", "is empty"),
        ({"labels": ["a=b"]}, "labels", "must be a selector"),
        ({"labels": {"canary": True}}, "labels.canary", "put it in quotes"),
        ({"labels": {"app": {"a": "b"}}}, "labels.app", "must be a string"),
        ({"labels": {"app": []}}, "labels.app", "empty"),
        ({"labels": {"app": ["a", 2]}}, "labels.app[1]", "put it in quotes"),
        ({"labels": {"app": "a,b"}}, "labels.app", "as a list"),
        ({"matchLabels": {"a": "b"}}, "matchLabels", "one level down"),
        ({"labels": {"matchLabels": {}}}, "labels", "is empty"),
        ({"labels": {"matchLabels": ["a"]}}, "labels.matchLabels", "must be a map"),
        ({"labels": {"matchLabels": {"a": "b"}, "c": "d"}}, "labels.c", "unknown key"),
        (expression(operator="In"), "labels.matchExpressions[0].values", "missing or empty"),
        (expression(operator="Exists", values=["a"]), "labels.matchExpressions[0].values", "left out"),
        (expression(operator="Not In"), "labels.matchExpressions[0].operator", "did you mean 'NotIn'?"),
        (expression(), "labels.matchExpressions[0].operator", "is missing"),
        ({"labels": "app=web-*"}, "labels", "no globs"),
        ({"labels": "a=b,"}, "labels", "is not one of"),
        ({"labels": "a in ()"}, "labels", "empty list"),
        ({"labels": "a in (b"}, "labels", "never closed"),
        ({"labels": "a in b)"}, "labels", "unexpected ')'"),
        ({"labels": "a>b"}, "labels", "whole number"),
        ({"labels": "a/b/c"}, "labels", "not a valid label key"),
    ],
)
def test_mistakes_in_a_match(match, place, cause):
    error = refusal(one_rule(match=match))
    assert error.place == f"rules[0].match.{place}"
    assert cause in error.cause


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b'{"rules": [],\n}', "not JSON"),
        (b"rules: []", "line 1, column 1: not JSON"),
        (b'{"rules": "\xff"}', "save it as UTF-8"),
        (b'{"rules": [], "rules": []}', "rules: duplicate key"),
        (b'{"rules": [{"match": {"labels": {"a": "1", "a": "2"}}}]}', "match.labels.a: duplicate key"),
        pytest.param(b"[" * 500_000, "nested too deeply", id="deep"),
        pytest.param(b" " * (1 << 20) + b"{}", "limit of 1 MiB", id="large"),
    ],
)
def test_mistakes_in_a_file(data, message):
    assert message in str(refusal(data))


def test_the_limit_on_rules():
    rules = [{"match": {"pods": f"web-{n}-*"}} for n in range(1001)]
    assert decision({"rules": rules[:1000]}, name="web-999-x").rule == "rules[999]"
    assert "the limit is 1,000" in refusal({"rules": rules}).cause


@pytest.mark.parametrize(
    ("document", "warning"),
    [
        ({"rules": [], "exclude_namespaces": ["infra"]}, "kube-system is no longer excluded"),
        (one_rule(quota_budget="5s"), "rules[0].quota_budget: has no effect"),
        ({"rules": [{"match": "all"}, {"match": {"pods": "a"}}]}, "rules[0].match: matches everything"),
    ],
)
def test_warnings(document, warning):
    (found,) = parse_policy(document).warnings
    assert warning in found


def assert_decides_or_is_refused_in_one_line(load, source):
    try:
        policy = load(source)
    except BadInput as error:
        assert str(error).isprintable() and len(str(error)) < 900
    else:
        assert len(decide(policy, pod("gateway-1", labels={"app": "gateway", "tier": "7"}))) == 1


@seeded
@given(st.sampled_from(list(places(json.loads(VERSION_1)))), JSON_VALUES)
def test_any_value_in_any_place(path, value):
    assert_decides_or_is_refused_in_one_line(parse_policy, replaced(json.loads(VERSION_1), path, value))


@seeded
@given(st.integers(0, len(VERSION_1)), st.integers(0, 9), st.binary(max_size=6))
def test_any_damage_to_a_file(at, cut, inserted):
    assert_decides_or_is_refused_in_one_line(load_policy, VERSION_1[:at] + inserted + VERSION_1[at + cut :])


@pytest.mark.filterwarnings("error")
@seeded
@given(st.text("-.a9z", min_size=1, max_size=7), st.sampled_from(["[{}]", "[!{}]*", "*{}*?*"]))
def test_any_glob(inside, shape):
    assert_decides_or_is_refused_in_one_line(parse_policy, one_rule(match={"pods": shape.format(inside)}))


@seeded
@given(st.lists(st.sampled_from([*"=!<>(), /\n7", "tier", " in ", " notin "]), max_size=9))
def test_any_selector(parts):
    assert_decides_or_is_refused_in_one_line(parse_policy, one_rule(match={"labels": "".join(parts)}))
