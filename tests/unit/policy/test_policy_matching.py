import pytest
from cpuburst.policy.decide import IdleRule, decide, idle_rules
from cpuburst.policy.parse import parse_policy
from cpuburst.policy.pods import Container
from policy_samples import decision, one_rule, pod

LABELS = {"app": "web", "tier": "edge", "example.com/shard": "7", "blank": ""}


@pytest.mark.parametrize(
    ("match", "matches"),
    [
        (" ALL ", True),
        ({"namespaces": "prod"}, True),
        ({"namespaces": "pro"}, False),
        ({"namespaces": ["dev", "p*"]}, True),
        ({"pods": "web-?"}, True),
        ({"pods": ["*e*-*2", "*e*-*1"]}, True),
        ({"pods": "web-[0-9]"}, True),
        ({"pods": "web-[!1]"}, False),
        ({"pods": "web.1"}, False),
        ({"pods": "eb*"}, False),
        ({"containers": "app"}, True),
        ({"containers": "proxy"}, False),
        ({"qos": "burstable"}, True),
        ({"qos": ["Guaranteed", "BestEffort"]}, False),
        ({"namespaces": "prod", "pods": "db-*"}, False),
        ({"labels": {"app": "web", "blank": ""}}, True),
        ({"labels": {"app": "web", "missing": ""}}, False),
    ],
)
def test_match_keys(match, matches):
    assert decision(one_rule(match=match), labels=LABELS).granted == matches


@pytest.mark.parametrize(
    ("holds", "fails"),
    [
        ("app=web", "app=Web"),
        ("app == web", "app==db"),
        ("app!=db", "app != web"),
        ("missing!=web", "missing=web"),
        ("tier in (api, edge)", "tier in(api)"),
        ("missing notin (a)", "tier notin (api,edge)"),
        ("blank", "missing"),
        ("blank=", "missing="),
        ("! missing", "!blank"),
        ("example.com/shard>6", "example.com/shard>7"),
        ("example.com/shard<8", "app<8"),
        ("app=web, tier in (edge,api), !canary", "app=web,tier in (edge,api),canary"),
    ],
)
def test_selectors(holds, fails):
    assert decision(one_rule(match={"labels": holds}), labels=LABELS).reason == "matched"
    assert decision(one_rule(match={"labels": fails}), labels=LABELS).reason == "no_rule"


def test_the_first_match_wins_for_each_container():
    policy = parse_policy({"rules": [{"match": {"containers": "b"}, "burst": "10%"}, {"match": "all"}]})
    containers = [Container(name, limit_us=50_000) for name in "ab"]
    assert [each.burst_us for each in decide(policy, pod(containers=containers))] == [50_000, 5_000]


def test_exclusion_beats_rules_and_can_be_replaced():
    assert decision(one_rule(), namespace="kube-system").reason == "excluded"
    assert decision(one_rule() | {"exclude_namespaces": []}, namespace="kube-system").reason == "matched"


@pytest.mark.parametrize(
    ("container", "burst", "outcome"),
    [
        (Container("app"), "100%", ("no_limit", None, None)),
        (
            Container("app", limit_us=9000, obstacle="sandboxed_runtime"),
            "1%",
            ("sandboxed_runtime", None, None),
        ),
        (Container("app", limit_us=9000, limit_from_runtime=False), "100%", ("matched", 9000, None)),
        (Container("app", limit_us=9000, limit_from_runtime=False), 0, ("limit_unknown", None, None)),
        (Container("app", limit_us=9000), 0, ("matched", 0, 18_000)),
    ],
)
def test_what_a_container_can_take(container, burst, outcome):
    found = decision(one_rule(burst=burst, max_quota="200%"), containers=[container])
    assert (found.reason, found.burst_us, found.max_quota_us) == outcome


def test_a_time_over_the_limit_is_shown_as_clamped():
    assert [decision(one_rule(burst=time)).clamped for time in ("100ms", "101ms")] == [False, True]


def test_rules_that_decide_nothing():
    matches = {
        "prod": {"namespaces": "prod"},
        "behind": {"pods": "web-*"},
        "partly-behind": {"containers": "app"},
        "system": {"namespaces": "kube-system"},
        "typo": {"namespaces": "prdo"},
    }
    policy = parse_policy({"rules": [{"name": name, "match": match} for name, match in matches.items()]})
    assert idle_rules(policy, [pod(), pod("db", "dev"), pod("dns", "kube-system")]) == [
        IdleRule("behind", "shadowed", ("prod",)),
        IdleRule("system", "excluded"),
        IdleRule("typo", "matches_nothing"),
    ]
