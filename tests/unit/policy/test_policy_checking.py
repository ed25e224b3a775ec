"""What people really write: regular expressions, selectors from manifests, and several mistakes at once."""

import fnmatch
import itertools
import json
import re
from pathlib import Path

import pytest
from cpuburst.policy.decide import decide
from cpuburst.policy.parse import check_policy, load_policy, parse_policy
from cpuburst.policy.pods import Container
from cpuburst.util.errors import BadInput
from hypothesis import given
from hypothesis import strategies as st
from policy_samples import JSON_VALUES, decision, one_rule, places, pod, replaced, seeded

VERSION_1 = json.loads(Path(__file__).with_name("version-1.json").read_bytes())


def test_every_mistake_is_reported_with_its_rule():
    rules = [
        {
            "name": "api",
            "match": {"pods": ["A", "b", 3], "labels": "a b,c>d", "qos": "x"},
            "brust": 1,
            "priority": 0,
        },
        "all",
        {"match": "all", "burst": 50},
        {"name": "api", "match": "all"},
    ]
    checked = check_policy({"rules": rules, "node_ceiling": 9, "annotations": {"max_quota": "1%"}})
    assert checked.policy is None
    assert [(each.place, each.rule) for each in checked.mistakes] == [
        ("rules[0].brust", "api"),
        ("rules[0].match.pods[0]", "api"),
        ("rules[0].match.pods[2]", "api"),
        ("rules[0].match.labels", "api"),
        ("rules[0].match.labels", "api"),
        ("rules[0].match.qos", "api"),
        ("rules[0].priority", "api"),
        ("rules[1]", None),
        ("rules[2].burst", None),
        ("rules[3].name", "api"),
        ("annotations.namespaces", None),
        ("annotations.max_quota", None),
        ("node_ceiling", None),
    ]


def test_warnings_have_a_place_and_a_rule():
    checked = check_policy(one_rule(match={"namespaces": "all"}, priority="low"))
    assert [(each.place, each.rule) for each in checked.warnings] == [
        ("rules[0].match.namespaces", "only"),
        ("rules[0].priority", "only"),
    ]
    assert checked.policy.warnings == tuple(map(str, checked.warnings))
    assert all(warning.endswith(" (rule only)") for warning in checked.policy.warnings)


EVERY_KEY = VERSION_1 | {
    "namespace_caps": [{"namespaces": ["a"], "cpus": 1}],
    "rules": [
        *VERSION_1["rules"][:2],
        {
            "match": {
                "labels": {
                    "matchLabels": {"a": ["b"]},
                    "matchExpressions": [{"key": "a", "operator": "In", "values": ["b"]}],
                }
            },
            "startup_quota": 2,
        },
    ],
}


@seeded
@given(st.sampled_from(list(places(EVERY_KEY))), JSON_VALUES)
def test_the_first_of_all_mistakes_is_the_one_that_is_raised(path, value):
    document = replaced(EVERY_KEY, path, value)
    checked = check_policy(document)
    try:
        assert parse_policy(document).warnings == checked.policy.warnings
    except BadInput as error:
        assert (checked.policy, str(checked.mistakes[0])) == (None, str(error))


FIELDS = {
    "exclude_namespaces[1]": lambda glob: {"rules": [], "exclude_namespaces": ["kube-system", glob]},
    "annotations.namespaces": lambda glob: {"annotations": {"namespaces": glob}},
    "rules[0].match.namespaces": lambda glob: one_rule(match={"namespaces": glob}),
    "rules[0].match.containers": lambda glob: one_rule(match={"containers": glob}),
    "rules[0].match.pods": lambda glob: one_rule(match={"pods": glob}),
}


@pytest.mark.parametrize("place", FIELDS)
@pytest.mark.parametrize(
    ("glob", "hint"),
    [
        ("cattle-.*", "did you mean 'cattle-*'?"),
        (".*", "did you mean '*'?"),
        ("team-", "ends with"),
        ("-*", "starts"),
    ],
)
def test_a_pattern_that_no_name_matches_is_refused_but_still_loads_on_a_node(place, glob, hint):
    (mistake,) = check_policy(FIELDS[place](glob)).mistakes
    assert mistake.place == place and hint in mistake.cause
    assert load_policy(json.dumps(FIELDS[place](glob)).encode()).warnings == (str(mistake),)


@pytest.mark.parametrize(
    ("key", "glob", "cause"),
    [
        ("namespaces", "^team-.+$", "did you mean 'team-*'?"),
        ("namespaces", "(a|b)", "as a list"),
        ("namespaces", "shop.example", "no namespace's name"),
        ("containers", "c" * 64, "up to 63"),
        ("containers", "?" * 64, "up to 63"),
        ("containers", "c" * 63 + "*", None),
        ("pods", "etcd-node.example.*", None),
        ("pods", "p" * 64, None),
    ],
)
def test_names_have_their_own_rules(key, glob, cause):
    mistakes = check_policy(one_rule(match={key: glob})).mistakes
    assert [cause in each.cause for each in mistakes] == ([True] if cause else [])


def test_every_short_pattern_is_refused_exactly_if_no_name_matches_it():
    label = "[ab]([-ab]*[ab])?"
    texts = ["".join(chars) for n in range(1, 7) for chars in itertools.product("ab-.", repeat=n)]
    tokens = ["a", "-", ".", "*", "?", "[-.]", "[!a]"]
    for key, grammar in (("namespaces", label), ("pods", rf"{label}(\.{label})*")):
        names = [text for text in texts if re.fullmatch(grammar, text)]
        for glob in ("".join(parts) for n in (1, 2, 3) for parts in itertools.product(tokens, repeat=n)):
            is_valid = not check_policy(one_rule(match={key: glob})).mistakes
            assert is_valid == bool(fnmatch.filter(names, glob)), (key, glob)


@pytest.mark.parametrize("place", FIELDS)
def test_all_is_only_a_name(place):
    (warning,) = parse_policy(FIELDS[place]("all")).warnings
    assert warning.startswith(place) and 'write "*"' in warning


@pytest.mark.parametrize(
    ("labels", "warning"),
    [
        ("app=shop,app=cart", "write 'app in (shop,cart)'"),
        ("app in (a,b),tier=x,app==c", "write 'app in (a,b,c)'"),
        ("app=a,app!=a", "matches nothing"),
        ("app,!app", "matches nothing"),
        ("shard>3,shard<4", "matches nothing"),
        ("app in (a,b),app!=a", None),
        ("app!=a,app!=b,app", None),
        ("shard>1,shard<5,shard!=2,shard!=4", None),
    ],
)
def test_terms_that_contradict_each_other(labels, warning):
    warnings = parse_policy(one_rule(match={"labels": labels})).warnings
    assert [warning in each for each in warnings] == ([True] if warning else [])


def expressions(*items):
    return [dict(zip(("key", "operator", "values"), item)) for item in items]


@pytest.mark.parametrize(
    ("labels", "matched"),
    [
        ({"app": ["web", "db"]}, "web db"),
        ({"matchLabels": {"app": "web"}}, "web"),
        ({"matchLabels": {"app": "web"}, "matchExpressions": None}, "web"),
        ({"matchLabels": {}, "matchExpressions": expressions(("app", "In", ["db", "x"]))}, "db"),
        ({"matchExpressions": expressions(("app", "NotIn", ["db"]))}, "web bare"),
        ({"matchExpressions": expressions(("app", "Exists"), ("canary", "DoesNotExist", []))}, "db"),
        ({"matchLabels": {"app": "db"}, "matchExpressions": expressions(("canary", "Exists"))}, ""),
        ({"matchLabels": "yes"}, "bare"),
    ],
)
def test_selectors_as_manifests_have_them(labels, matched):
    pods = {"web": {"app": "web", "canary": ""}, "db": {"app": "db"}, "bare": {"matchLabels": "yes"}}
    document = one_rule(match={"labels": labels})
    assert [name for name in pods if decision(document, labels=pods[name]).granted] == matched.split()


NAMES = st.sampled_from(["a", "ab", "abc", "b", "ba"])
GLOBS = st.lists(NAMES | st.sampled_from(["*", "a*", "ab*", "*a", "?b*", "[ab]"]), min_size=1, max_size=2)
TERMS = st.sampled_from(["x=1", "x in (1,2)", "x!=1", "x", "!x", "y=2", "y>1", "y notin (2)"])
MATCHES = st.fixed_dictionaries(
    {},
    optional={
        **dict.fromkeys(["namespaces", "pods", "containers"], GLOBS),
        "labels": st.lists(TERMS, min_size=1, max_size=2).map(",".join),
        "qos": st.sampled_from(["Burstable", "Guaranteed"]),
    },
)


@seeded
@given(
    st.lists(MATCHES, max_size=8),
    NAMES,
    NAMES,
    st.dictionaries(st.sampled_from("xy"), st.sampled_from("123")),
)
def test_the_shortcuts_find_what_trying_every_rule_finds(matches, namespace, name, labels):
    policy = parse_policy({"rules": [{"match": match or "all"} for match in matches]})
    tried = pod(name, namespace, labels, containers=[Container("ab"), Container("b")])
    expected = [
        [
            rule.name
            for rule in policy.rules
            if rule.match.selects_pod(tried)
            and (rule.match.containers is None or each.name in rule.match.containers)
        ]
        for each in tried.containers
    ]
    assert [[rule.name for rule in rules] for rules in policy.rules.matching(tried)] == expected
    assert [[each.rule] if each.rule else [] for each in decide(policy, tried)] == [
        names[:1] for names in expected
    ]
