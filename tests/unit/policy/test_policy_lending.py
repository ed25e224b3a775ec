import pytest
from cpuburst.policy.parse import parse_policy
from cpuburst.policy.pods import Container
from cpuburst.policy.schema import DEFAULT_SUSTAINED_CEILING_PERCENT
from cpuburst.policy.values import parse_quota
from cpuburst.util.errors import BadInput
from hypothesis import given
from hypothesis import strategies as st
from policy_samples import decision, one_rule, seeded

STARTUP, MAX_QUOTA = "cpuburst/startup-quota", "cpuburst/max-quota"
LENDING = one_rule(max_quota="200%")


def limited(limit_us, period_us=100_000, **fields):
    return [Container("app", limit_us=limit_us, period_us=period_us, **fields)]


def test_the_defaults():
    found = decision(one_rule())
    assert (
        found.lending.lend_by,
        found.lending.priority,
        found.lending.startup_quota_percent,
        found.lending.startup_s,
    ) == (
        "auto",
        "normal",
        100,
        60,
    )


def test_a_rule_with_every_key():
    document = one_rule(
        max_quota="300%", lend_by="Top-Up", priority=" HIGH", startup_quota="400%", startup_time="1.5m"
    )
    found = decision(document)
    assert (
        found.lending.lend_by,
        found.lending.priority,
        found.startup_quota_us,
        found.lending.startup_s,
    ) == (
        "top-up",
        "high",
        400_000,
        90,
    )
    assert parse_policy(document).warnings == ()


@pytest.mark.parametrize("key", ["max_quota", "startup_quota"])
@pytest.mark.parametrize(
    ("written", "limit_us", "period_us", "percent"),
    [
        ("2000m", 50_000, 100_000, 400),
        (2, 50_000, 100_000, 400),
        ("1.5", 50_000, 100_000, 300),
        (2, 5_000, 10_000, 400),
        ("250m", 50_000, 100_000, 100),
        (64, 1_000, 100_000, 10_000),
    ],
)
def test_cpus_become_a_share_of_the_limit(key, written, limit_us, period_us, percent):
    found = decision(one_rule(**{key: written}), containers=limited(limit_us, period_us))
    assert getattr(found, f"{key}_percent") == percent


@seeded
@given(st.integers(100, 9_000), st.integers(1, 900))
def test_cpus_come_back_whole(limit, more):
    found = decision(one_rule(max_quota=f"{limit + more}m"), containers=limited(limit * 100))
    assert found.max_quota_us == (limit + more) * 100


@pytest.mark.parametrize(
    ("containers", "reason"),
    [
        (limited(50_000), "matched"),
        (limited(200_000), "opted_out"),
        (limited(None), "no_limit"),
        (limited(50_000, limit_from_runtime=False), "limit_unknown"),
    ],
)
def test_a_start_up_boost_without_burst(containers, reason):
    assert decision(one_rule(burst=0, startup_quota=2), containers=containers).reason == reason


def test_nothing_is_lent_on_a_limit_that_the_runtime_did_not_give():
    document = one_rule(max_quota="300%", startup_quota="400%")
    found = decision(document, containers=limited(50_000, limit_from_runtime=False))
    assert (found.granted, found.lending.max_quota_percent, found.lending.startup_quota_percent) == (
        True,
        100,
        100,
    )


@pytest.mark.parametrize(
    ("annotations", "rule", "caps", "expected"),
    [
        ({STARTUP: "400%"}, {}, {}, (100, 100, True)),
        ({STARTUP: "400%"}, {}, {"max_startup_quota": "300%"}, (100, 300, True)),
        ({STARTUP: "400%"}, {}, {"max_startup_quota": 1}, (100, 200, True)),
        ({STARTUP: "1"}, {}, {"max_startup_quota": "300%"}, (100, 200, False)),
        ({MAX_QUOTA: "4000m"}, {}, {"max_quota": "300%"}, (300, 100, True)),
        ({MAX_QUOTA: "150%"}, {}, {"max_quota": "2"}, (150, 100, False)),
        (
            {STARTUP: "400%"},
            {"burst": 0, "startup_quota": "200%"},
            {"max_startup_quota": 9},
            (100, 200, False),
        ),
        ({STARTUP: "none"}, {"startup_quota": "200%", "max_quota": "300%"}, {}, (300, 100, False)),
        ({MAX_QUOTA: "none"}, {"startup_quota": "200%", "max_quota": "300%"}, {}, (100, 200, False)),
        ({"cpuburst/burst": "none"}, {"startup_quota": "200%"}, {}, (100, 100, False)),
        ({"koordinator.sh/cpuBurst": '{"policy": "none"}'}, {"startup_quota": "200%"}, {}, (100, 100, False)),
    ],
)
def test_annotations(annotations, rule, caps, expected):
    document = one_rule(**rule) | {"annotations": {"namespaces": "*", **caps}}
    found = decision(document, annotations=annotations, containers=limited(50_000))
    assert (found.lending.max_quota_percent, found.lending.startup_quota_percent, found.clamped) == expected


@pytest.mark.parametrize("containers", [limited(None), limited(50_000, limit_from_runtime=False)])
def test_asking_for_more_than_the_cap_shows_whatever_is_known_of_the_limit(containers):
    document = {"annotations": {"namespaces": "*"}}
    assert decision(document, annotations={MAX_QUOTA: "300%"}, containers=containers).clamped


def test_an_annotation_alone_gives_a_boost():
    document = {"annotations": {"namespaces": "*", "max_startup_quota": "400%"}}
    found = decision(document, annotations={STARTUP: "300%"})
    assert (found.reason, found.annotation, found.startup_quota_us) == ("annotation", STARTUP, 300_000)
    assert "write 300%" in decision(document, annotations={STARTUP: "300"}).annotation_error
    assert parse_policy(document).scales


def test_a_start_up_boost_needs_the_agent_and_the_kernels_burst():
    policy = parse_policy(one_rule(burst=0, startup_quota="200%"))
    assert policy.scales and policy.depends_on_burst
    assert not parse_policy(one_rule()).scales


@pytest.mark.parametrize(
    ("keys", "ceiling"), [({}, 90), ({"node_threshold": "95%"}, 95), ({"node_ceiling": "70%"}, 70)]
)
def test_the_nodes_ceiling(keys, ceiling):
    assert parse_policy(LENDING | keys).node_ceiling_percent == ceiling


@pytest.mark.parametrize(
    ("keys", "threshold", "sustained"),
    [
        ({}, None, DEFAULT_SUSTAINED_CEILING_PERCENT),
        ({"node_ceiling": "20%"}, None, 20),
        ({"sustained_ceiling": "70%"}, None, 70),
        ({"sustained_ceiling": "95%"}, None, 90),
        ({"node_threshold": "30%"}, 30, 90),
        ({"node_threshold": "80%", "sustained_ceiling": "60%"}, 80, 60),
    ],
)
def test_the_ceiling_of_sustained_loans(keys, threshold, sustained):
    policy = parse_policy(LENDING | keys)
    assert (policy.node_threshold_percent, policy.sustained_ceiling_percent) == (threshold, sustained)


@pytest.mark.parametrize(
    ("asked", "cap", "quota_us", "clamped"),
    [
        ("Unlimited ", "unlimited", 10**9, False),
        ("unlimited", "300%", 3_000, True),
        ("500m", "unlimited", 50_000, False),
    ],
)
def test_unlimited_is_beyond_any_node_and_can_be_capped(asked, cap, quota_us, clamped):
    document = {"annotations": {"namespaces": "*", "max_quota": cap}}
    found = decision(document, annotations={MAX_QUOTA: asked}, containers=limited(1_000))
    assert (found.max_quota_us, found.clamped) == (quota_us, clamped)


def test_the_first_matching_cap_counts():
    caps = [{"namespaces": "team-a", "cpus": 0}, {"namespaces": ["team-*"], "cpus": "1500m"}]
    policy = parse_policy(LENDING | {"namespace_caps": caps})
    assert [policy.namespace_cap(name) for name in ("team-a", "team-b", "prod")] == [0, 1.5, None]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (one_rule(max_quota=300), "rules[0].max_quota: 300 needs a unit: write 300%"),
        (one_rule(max_quota=0), "write 100% to lend nothing"),
        (one_rule(startup_quota="2Gi"), "rules[0].startup_quota: '2Gi' is not a percentage"),
        (one_rule(startup_quota="50%"), "between 100% and 10000%"),
        (one_rule(startup_time=90), "rules[0].startup_time: 90 needs a unit"),
        (one_rule(startup_time="2h"), "between 1s and 1h"),
        (
            one_rule(lend_by="top_up"),
            "rules[0].lend_by: 'top_up' is not a way to lend; did you mean 'top-up'?",
        ),
        (one_rule(priority=1), "rules[0].priority: 1 is not a priority; expected one of low, normal, high"),
        (LENDING | {"node_ceiling": 90}, "node_ceiling: 90 needs a unit"),
        (LENDING | {"namespace_caps": {"a": 2}}, "namespace_caps: must be a list"),
        (LENDING | {"namespace_caps": [{"namespaces": "a"}]}, "namespace_caps[0].cpus: is missing"),
        (LENDING | {"namespace_caps": [{"namespaces": "a", "cpus": "50%"}]}, "not a number of CPUs"),
        (
            {"annotations": {"namespaces": "*", "max_startup_quota": 400}},
            "annotations.max_startup_quota: 400",
        ),
    ],
)
def test_mistakes(document, message):
    with pytest.raises(BadInput) as caught:
        parse_policy(document)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("document", "place"),
    [
        (one_rule(lend_by="top-up", startup_quota="200%"), "rules[0].lend_by"),
        (one_rule(priority="high"), "rules[0].priority"),
        (one_rule(startup_time="9s", max_quota="200%"), "rules[0].startup_time"),
        (one_rule() | {"node_ceiling": "80%"}, "node_ceiling"),
        (one_rule() | {"namespace_caps": [{"namespaces": "a", "cpus": 1}]}, "namespace_caps"),
        (LENDING | {"node_ceiling": "40%", "node_threshold": "60%"}, "node_threshold"),
        (LENDING | {"sustained_ceiling": "95%"}, "sustained_ceiling"),
        (one_rule() | {"sustained_ceiling": "40%"}, "sustained_ceiling"),
    ],
)
def test_keys_without_effect(document, place):
    (warning,) = parse_policy(document).warnings
    assert warning.startswith(f"{place}: has no effect")


def test_a_rules_keys_govern_what_annotations_switch_on():
    document = one_rule(startup_time="9s", priority="low")
    document["annotations"] = {"namespaces": "*", "max_startup_quota": "200%"}
    found = decision(document, annotations={STARTUP: "200%"})
    assert (found.lending.startup_s, found.lending.priority, parse_policy(document).warnings) == (
        9,
        "low",
        (),
    )


@pytest.mark.parametrize(
    ("quota", "cap", "is_within"),
    [
        ("300%", "300%", True),
        ("301%", "300%", False),
        ("2000m", 2, True),
        ("2001m", 2, False),
        ("100%", "500m", True),
        ("200%", 4, False),
        (64, "unlimited", True),
        ("unlimited", "10000%", False),
        ("500m", "300%", False),
    ],
)
def test_comparing_quotas(quota, cap, is_within):
    assert parse_quota(quota, "").is_within(parse_quota(cap, "")) == is_within
