import json

import pytest
from cpuburst.policy.decide import decide
from cpuburst.policy.parse import parse_policy
from cpuburst.policy.pods import ANNOTATION_PREFIXES, Container
from hypothesis import given
from hypothesis import strategies as st
from policy_samples import JSON_VALUES, decision, pod, seeded

KATALYST, KOORDINATOR = "katalyst.kubewharf.io/cpu_enhancement", "koordinator.sh/cpuBurst"
VOLCANO, VOLCANO_TIME = "volcano.sh/enable-quota-burst", "volcano.sh/quota-burst-time"
BURST, APP_BURST, MAX_QUOTA = "cpuburst/burst", "burst.cpuburst/app", "cpuburst/max-quota"
RULE = {"match": "all", "burst": "30%", "max_quota": "150%"}


def decided(annotations, rule=None, **scope):
    texts = {
        key: value if isinstance(value, str) else json.dumps(value) for key, value in annotations.items()
    }
    scope = {"namespaces": "prod", "max_quota": "400%", **scope}
    return decision({"rules": [rule] if rule else [], "annotations": scope}, annotations=texts)


def percents(found):
    """Burst and maximum quota, as shares of the limit."""
    return (found.burst_us or 0) / 1000, (found.max_quota_us or 100_000) / 1000


@pytest.mark.parametrize(("key", "field"), [(KATALYST, "cpu_burst_policy"), (KOORDINATOR, "policy")])
@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("none", (0, 100)),
        ("cpuBurstOnly", (100, 100)),
        ("cfsQuotaBurstOnly", (0, 300)),
        (" Auto", (100, 300)),
    ],
)
def test_policy_words_of_both_peers(key, field, word, expected):
    found = decided({key: {field: word}}, RULE)
    assert (percents(found), found.annotation) == (expected, key)


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ({KATALYST: {"cpu_burst_policy": "static"}}, (100, 100)),
        ({KATALYST: {"cpu_burst_policy": "dynamic"}}, (100, 100)),
        ({KATALYST: {"cpu_burst_policy": "closed"}}, (0, 100)),
        ({KATALYST: {"cpu_burst_policy": "default"}}, (30, 150)),
        ({KATALYST: {"numa_binding": "true"}}, (30, 150)),
        ({KATALYST: {"cpu_burst_percent": "60"}}, (60, 150)),
        ({KATALYST: {"cpu_burst_policy": "none", "cpu_burst_percent": "lots"}}, (0, 100)),
        ({KOORDINATOR: {"policy": "auto", "cfsQuotaBurstPeriodSeconds": 0}}, (100, 100)),
        ({KOORDINATOR: {"Policy": "none"}}, (0, 100)),
        ({KOORDINATOR: {"POLICY": "auto", "CPUBurstPercent": 5, "cfsquotaburstpercent": 200}}, (5, 200)),
        ({KOORDINATOR: '{"Policy": "auto", "policy": "auto", "Policy": "none", "POLICY": null}'}, (0, 100)),
        ({KOORDINATOR: '{"cpuBurstPercent": 5, "CpuBurstPercent": null}'}, (30, 150)),
        ({KOORDINATOR: "null", BURST: "7%"}, (7, 150)),
        ({KATALYST: {"CPU_Burst_Policy": "closed"}}, (30, 150)),
        ({VOLCANO: "true"}, (100, 150)),
        ({VOLCANO: "True", VOLCANO_TIME: "20000"}, (20, 150)),
        ({VOLCANO: "false"}, (0, 150)),
        ({VOLCANO_TIME: "20000"}, (30, 150)),
        ({BURST: "45ms"}, (45, 150)),
        ({BURST: "0"}, (0, 150)),
        ({BURST: "None"}, (0, 100)),
        ({MAX_QUOTA: "250 %"}, (30, 250)),
        ({MAX_QUOTA: "none"}, (30, 100)),
    ],
)
def test_what_an_annotation_makes_of_a_rule(annotations, expected):
    found = decided(annotations, RULE)
    assert (percents(found), found.annotation_error) == (expected, None)


@pytest.mark.parametrize("spell", [str, int, float])
def test_numbers_may_be_strings_or_numbers(spell):
    figures = {"cpu_burst_percent": 40, "cfs_quota_burst_percent": 250, "cfs_quota_burst_period_seconds": 9}
    found = decided({KATALYST: {"cpu_burst_policy": "auto", **{k: spell(v) for k, v in figures.items()}}})
    assert (percents(found), found.lending.budget_s, found.reason) == ((40, 250), 9, "annotation")


def test_figures_alone_switch_nothing_on():
    assert decided({KOORDINATOR: {"cpuBurstPercent": 50, "cfsQuotaBurstPercent": 200}}).reason == "no_rule"


def test_precedence():
    strongest_first = [
        (APP_BURST, "1%"),
        (BURST, "2%"),
        (KATALYST, {"cpu_burst_policy": "static", "cpu_burst_percent": "3"}),
        (KOORDINATOR, {"policy": "cpuBurstOnly", "cpuBurstPercent": 4}),
        (VOLCANO, "true"),
    ]
    bursts = [percents(decided(dict(strongest_first[n:]), RULE))[0] for n in range(6)]
    assert bursts == [1, 2, 3, 4, 100, 30]


def test_a_weaker_annotation_fills_in_what_a_stronger_one_leaves_open():
    found = decided({MAX_QUOTA: "200%", KOORDINATOR: {"policy": "auto", "cfsQuotaBurstPeriodSeconds": 5}})
    assert (percents(found), found.lending.budget_s) == ((100, 200), 5)


@pytest.mark.parametrize(("asked", "budget_s"), [(10, 10), (600, 60), (-1, 60)])
def test_a_pod_can_shorten_its_rules_budget_but_not_escape_it(asked, budget_s):
    annotation = {KOORDINATOR: {"policy": "auto", "cfsQuotaBurstPeriodSeconds": asked}}
    assert decided(annotation, RULE | {"quota_budget": "60s"}).lending.budget_s == budget_s


@pytest.mark.parametrize(
    ("annotations", "caps", "expected", "clamped"),
    [
        ({KOORDINATOR: {"policy": "cpuBurstOnly", "cpuBurstPercent": 1000}}, {}, (100, 100), True),
        ({BURST: "80%"}, {"max_burst": "20ms"}, (20, 100), True),
        ({BURST: "80ms"}, {"max_burst": "50%"}, (50, 100), True),
        ({BURST: "50%"}, {"max_burst": "50%"}, (50, 100), False),
        ({MAX_QUOTA: "99999%"}, {}, (0, 400), True),
        ({KOORDINATOR: {"policy": "auto"}}, {"max_quota": "100%"}, (100, 100), True),
    ],
)
def test_caps(annotations, caps, expected, clamped):
    found = decided(annotations, **caps)
    assert (percents(found), found.clamped) == (expected, clamped)


def test_annotations_count_only_where_the_policy_allows():
    asking = {BURST: "100%"}
    assert decision({"rules": []}, annotations=asking).reason == "no_rule"
    assert decided(asking, namespaces="team-*").reason == "no_rule"
    assert decided({BURST: "junk"}, namespaces="team-*").annotation_error is None
    everywhere = {"annotations": {"namespaces": "*"}}
    assert decision(everywhere, namespace="kube-system", annotations=asking).reason == "excluded"


def test_a_rule_with_burst_0_is_final():
    found = decided({APP_BURST: "100%", MAX_QUOTA: "200%"}, {"match": "all", "burst": 0})
    assert (found.reason, percents(found)) == ("opted_out", (0, 100))


@pytest.mark.parametrize(
    ("annotations", "cause"),
    [
        ({BURST: "50"}, "needs a unit"),
        ({BURST: "\x1b[2J"}, "'\\x1b[2J' is not a value"),
        ({MAX_QUOTA: "50%"}, "is not at least 100%"),
        ({"cpuburst/max_quota": "200%"}, "unknown annotation"),
        ({KATALYST: "{'cpu_burst_policy': 'auto'}"}, "not JSON"),
        ({KATALYST: []}, "must be a JSON object"),
        ({KATALYST: {"cpu_burst_policy": "always"}}, "is not one of none, cpuBurstOnly"),
        ({KATALYST: {"cpu_burst_policy": ["auto"]}}, "is not one of"),
        ({KOORDINATOR: '{"cpuBurstPercent": NaN}'}, "is not a number"),
        ({KOORDINATOR: '{"cpuBurstPercent": 1e999}'}, "is not a number"),
        ({KOORDINATOR: '{"cpuBurstPercent": ' + "9" * 9000 + "}"}, "is not a number"),
        ({KOORDINATOR: {"cpuBurstPercent": True}}, "is not a number"),
        ({KOORDINATOR: {"cpuBurstPercent": -1}}, "is below 0"),
        ({KOORDINATOR: "[" * 16_000}, KOORDINATOR),
        ({KOORDINATOR: " " * 250_000}, "longer than the limit"),
        ({VOLCANO: "yes"}, "neither true nor false"),
        ({VOLCANO: "true", VOLCANO_TIME: "20ms"}, "is not a number"),
    ],
)
def test_a_malformed_annotation_falls_back_to_the_rules(annotations, cause):
    found = decided(annotations, RULE)
    assert (found.reason, percents(found)) == ("matched", (30, 150))
    assert cause in found.annotation_error
    assert len(found.annotation_error) < 300


def test_one_containers_malformed_annotation_spares_the_others():
    containers = [Container(name, limit_us=100_000) for name in ("app", "proxy")]
    annotated = pod(annotations={APP_BURST: "junk", BURST: "10%"}, containers=containers)
    policy = parse_policy({"rules": [RULE], "annotations": {"namespaces": "*"}})
    assert [each.burst_us for each in decide(policy, annotated)] == [30_000, 10_000]


FIGURES = st.integers(-2, 10**19) | st.sampled_from(["auto", "none", "cfsQuotaBurstOnly"]) | JSON_VALUES
FIELDS = ["policy", "cpuBurstPercent", "cfsQuotaBurstPercent", "cpu_burst_policy", "cpu_burst_percent"]
KEYS = [KATALYST, KOORDINATOR, VOLCANO, VOLCANO_TIME, BURST, APP_BURST, MAX_QUOTA]
VALUES = (
    st.dictionaries(st.sampled_from(FIELDS), FIGURES, max_size=3)
    | st.builds("{}{}".format, st.integers(0, 10**12), st.sampled_from(["", "%", "ms", "s"]))
    | st.just("true")
    | st.text(max_size=9)
)


def test_the_runtime_adapters_keep_every_annotation_that_we_read():
    assert all(key.startswith(ANNOTATION_PREFIXES) for key in KEYS)


@seeded
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=2))
def test_no_annotation_gets_past_the_caps(annotations):
    found = decided(annotations, RULE, max_burst="60%")
    burst, quota = percents(found)
    assert 0 <= burst <= 60 and 100 <= quota <= 400
    assert (found.annotation_error or "").isprintable()
