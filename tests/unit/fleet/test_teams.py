"""Joining the platform's policy, a group's extra rules and the teams' files into one policy."""

import fnmatch
import itertools
import json
import re

import pytest
import yaml
from ansible_collections.cpuburst.node.plugins.plugin_utils.validate.joining import join
from ansible_collections.cpuburst.node.plugins.plugin_utils.validate.notes import Source
from ansible_collections.cpuburst.node.plugins.plugin_utils.validate.team_files import read_team_file
from ansible_collections.cpuburst.node.plugins.plugin_utils.validate.teams import (
    Team,
    common_name,
    open_to_teams,
)
from cpuburst.policy.decide import decide
from cpuburst.policy.diagnostics import MOST_DIAGNOSTICS
from cpuburst.policy.matching import Globs
from cpuburst.policy.parse import load_policy, parse_policy
from cpuburst.policy.pods import Container, Pod
from hypothesis import given, settings
from hypothesis import strategies as st
from lab.paths import CHECKOUT

GRANTS = {
    "payments": {"namespaces": ["pay", "pay-*"], "max_quota": "300%", "max_startup_quota": "400%"},
    "search": {"namespaces": "search"},
}
INCLUDE = {"include": "teams"}
API = "rules:\n  - name: api\n    match: {containers: app}\n    max_quota: 200%\n"


@pytest.fixture
def joined(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "teams").mkdir()

    def run(files, inventories=(), **variables):
        for name, content in files.items():
            text = yaml.safe_dump({"rules": content}) if isinstance(content, list) else content
            (tmp_path / "teams" / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        parts = {
            "burst_policy": {"rules": [INCLUDE]},
            "burst_teams": GRANTS,
            "burst_teams_dir": str(tmp_path / "teams"),
        }
        return join(parts | variables, lambda _place: Source(), inventories)

    return run


def rules_of(result):
    assert result.mistakes == []
    return json.loads(result.text)["rules"]


def only_mistake(result):
    assert result.text is None
    (mistake,) = result.mistakes
    return str(mistake)


def test_extra_rules_come_first_and_teams_where_they_are_included(joined):
    policy = {"rules": [{"name": "mesh", "match": {"containers": "proxy"}}, INCLUDE, {"match": "all"}]}
    result = joined(
        {"payments.yml": API, "search.yaml": [{"match": "all"}], "README.md": "Ask us."},
        burst_policy=policy,
        burst_extra_rules=[{"name": "trial", "match": {"namespaces": "edge"}}],
    )
    assert rules_of(result) == [
        {"name": "trial", "match": {"namespaces": "edge"}},
        {"name": "mesh", "match": {"containers": "proxy"}},
        {
            "name": "payments/api",
            "match": {"namespaces": ["pay", "pay-*"], "containers": "app"},
            "max_quota": "200%",
        },
        {"name": "search/rules[0]", "match": {"namespaces": ["search"]}},
        {"name": "rules[2]", "match": "all"},
    ]
    assert result.origins["payments/api"] == (("teams/payments.yml", 2), "payments")
    assert policy["rules"][1:] == [INCLUDE, {"match": "all"}]


def test_a_policy_without_teams_keeps_its_text():
    policy = {"rules": [{"match": "all"}], "version": 1}
    text = join({"burst_policy": policy}, lambda _place: Source()).text
    assert text == json.dumps(policy, indent=2, sort_keys=True) + "\n"


@pytest.mark.parametrize(
    "match", ["all", " All ", {"containers": "*"}, {"namespaces": "pay-*"}, {"namespaces": [" pay-eu "]}]
)
def test_a_rule_reaches_no_other_namespace(joined, match):
    policy = load_policy(joined({"payments.yml": [{"name": "x", "match": match}]}).text.encode())

    def rule_in(namespace):
        pod = Pod("uid", namespace, "web", {}, {}, containers=(Container("app"),))
        return decide(policy, pod)[0].rule

    assert [rule_in(each) for each in ("pay-eu", "search", "payroll")] == ["payments/x", None, None]


@pytest.mark.parametrize(
    ("team", "rule", "message"),
    [
        ("payments", {"match": {"namespaces": "*"}}, "match.namespaces: '*' is neither a namespace of"),
        ("payments", {"match": {"namespaces": ["pay", "search"]}}, "match.namespaces[1]: 'search' is nei"),
        ("payments", {"match": {"namespaces": "pay-e*"}}, "nor one of its globs (pay, pay-*)"),
        ("payments", {"match": {"namespaces": None}}, "match.namespaces: is empty"),
        ("payments", {"match": {}}, "match: is missing or empty"),
        ("payments", {"max_quota": "10000%"}, "max_quota: 10000% is over the team's max_quota of 300%"),
        ("payments", {"max_quota": "2000m"}, "for some limits; write it in the same unit"),
        ("payments", {"startup_quota": "500%"}, "500% is over the team's max_startup_quota of 400%"),
        ("payments", {"startup_quota": "200%", "startup_time": "10m"}, "600s is over the team's max_start"),
        ("payments", {"max_quota": "200%", "priority": "High"}, "high is over the team's max_priority of"),
        ("search", {"max_quota": "101%"}, "101% is over the team's max_quota of 100%"),
        ("search", INCLUDE, "include: unknown key"),
    ],
)
def test_what_exceeds_the_grant_is_refused(joined, team, rule, message):
    mistake = only_mistake(joined({f"{team}.yml": [{"name": "x", "match": "all"} | rule]}))
    assert mistake.startswith(f"teams/{team}.yml:")
    assert f": rule {team}/x: rules[0]." in mistake
    assert message in mistake


def test_a_default_over_the_grant_is_lowered_to_it(joined):
    grant = GRANTS["payments"] | {"max_priority": "low", "max_startup_time": "20s"}
    result = joined(
        {"payments.yml": [{"match": "all", "startup_quota": "400%"}]}, burst_teams={"payments": grant}
    )
    (rule,) = rules_of(result)
    assert (rule["priority"], rule["startup_time"]) == ("low", "20s")


def test_annotations_that_lead_around_a_grant_get_a_warning(joined):
    policy = {"rules": [INCLUDE], "annotations": {"namespaces": "*", "max_quota": "200%"}}
    (warning,) = joined({}, burst_policy=policy).warnings
    assert str(warning).endswith("ask for 200%, which is over the max_quota in burst_teams of search")


def lending_of(result, namespace, annotations, labels=None):
    pod = Pod(
        "uid",
        namespace,
        "web",
        labels or {},
        annotations,
        containers=(Container("app", limit_us=50_000, period_us=100_000, limit_from_runtime=True),),
    )
    lending = decide(load_policy(result.text.encode()), pod)[0].lending
    return lending.startup_quota_percent, lending.priority, lending.startup_s


ANNOTATIONS = {"namespaces": "*", "max_quota": "200%", "max_startup_quota": "400%"}
BOOST = {"cpuburst/startup-quota": "400%"}
MODEST = {"payments": GRANTS["payments"] | {"max_priority": "low", "max_startup_time": "20s"}}
GENEROUS = {"priority": "high", "startup_time": "1h"}


@pytest.mark.parametrize(
    ("own", "platform"),
    [([], []), ([{"match": "all"}], []), ([], [{"match": {"labels": "tier=edge"}} | GENEROUS])],
    ids=["defaults", "a rule of the team that lends nothing", "a rule of the platform"],
)
def test_annotations_are_held_to_the_teams_priority_and_startup_time(joined, own, platform):
    policy = {"rules": [INCLUDE, *platform], "annotations": ANNOTATIONS}
    result, labels = joined({"payments.yml": own}, burst_policy=policy, burst_teams=MODEST), {"tier": "edge"}
    assert lending_of(result, "pay-eu", BOOST, labels) == (400, "low", 20)
    assert lending_of(result, "pay-eu", {"cpuburst/max-quota": "200%"}, labels)[1] == "low"
    assert lending_of(result, "shop", BOOST, labels) == (
        (400, "high", 3600) if platform else (400, "normal", 60)
    )
    assert "grants" not in ANNOTATIONS


def test_what_the_platform_gives_a_team_by_name_keeps_its_terms(joined):
    rule = {"match": {"namespaces": "pay"}, "startup_quota": "300%"} | GENEROUS
    result = joined(
        {}, burst_policy={"rules": [rule, INCLUDE], "annotations": ANNOTATIONS}, burst_teams=MODEST
    )
    assert result.warnings == []
    assert lending_of(result, "pay", {}) == (300, "high", 3600)
    assert lending_of(result, "pay", {"cpuburst/startup-quota": "200%"}) == (200, "high", 3600)
    assert lending_of(result, "pay", BOOST) == (400, "low", 20)


def test_a_grant_that_annotations_cannot_exceed_leaves_the_policy_as_written(joined):
    result = joined({}, burst_policy={"rules": [INCLUDE], "annotations": ANNOTATIONS})
    assert json.loads(result.text)["annotations"] == ANNOTATIONS


@pytest.mark.parametrize(
    ("rule", "teams"),
    [
        ({"match": {"labels": "runtime=java"}, "startup_quota": "400%"}, "search"),
        ({"match": {"containers": "app"}, "max_quota": "unlimited"}, "payments, search"),
        (
            {"match": {"namespaces": "*", "pods": "api-*"}, "max_quota": "200%"} | {"priority": "high"},
            "payments, search",
        ),
        ({"match": {"labels": "runtime=java", "namespaces": "shop"}, "max_quota": "400%"}, None),
        ({"match": {"labels": "runtime=java"}}, None),
        ({"match": "all", "max_quota": "400%"}, None),
    ],
)
def test_a_rule_of_the_platform_that_any_team_can_take(joined, rule, teams):
    warnings = joined({}, burst_policy={"rules": [INCLUDE, rule]}).warnings
    assert [(each.code, each.place) for each in warnings] == [
        ("over_grant", "burst_policy.rules[1].match")
    ] * bool(teams)
    assert all(f"the grant of {teams};" in each.cause for each in warnings)


def test_a_grant_can_be_unlimited(joined):
    rules = [{"match": "all", "max_quota": quota, "lend_by": "auto"} for quota in ("unlimited", "900%", "4")]
    result = joined({"a.yml": rules}, burst_teams={"a": {"namespaces": "a", "max_quota": "unlimited"}})
    assert len(rules_of(result)) == 3
    result = joined({"a.yml": rules[:1]}, burst_teams={"a": {"namespaces": "a", "max_quota": "4"}})
    assert only_mistake(result).endswith("unlimited is over the team's max_quota of 4000m")


def test_control_characters_in_a_name_are_spelled_out(joined):
    result = joined({"payments.yml": [{"name": "a\x1b[2J\r\x00b", "match": "all"}]})
    shown = r"payments/a\x1b[2J\r\x00b"
    assert [rule.name for rule in load_policy(result.text.encode()).rules] == [*result.origins] == [shown]
    assert [(each.rule, each.place) for each in result.warnings] == [(shown, "rules[0].name")]


def many(count, rule="{match: all}"):
    return f"rules:\n- &rule {rule}\n" + "- *rule\n" * (count - 1)


def matching_pods(count, length=60):
    return f"{{match: {{pods: [{', '.join(['a' * length] * count)}]}}}}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (many(1001), "1: rules: has 1,001 rules; the limit for the whole policy is 1,000"),
        (many(1000), "1: rules: are the largest part (100%) of a policy that has 1,001 rules; the limit is"),
        (
            many(150, matching_pods(100)),
            "1: rules: are the largest part (100%) of a policy that is larger than",
        ),
        (many(900, matching_pods(1000, 1)), "with any aliases filled in, is over the limit of 1 MiB"),
        ("rules: &all [*all]", "1: has an alias inside"),
        ("".join(f"key{each}: 1\n" for each in range(800)), "1: key0: unknown key, as are 799 more"),
        (API + "    burst: {{ burst }}", "5: has a list or a map as a key"),
        (API + "    burst: !!bool x", "5: 'x' is not a valid bool"),
        (API + "    burst: !!int ''", "5: '' is not a valid int"),
        (API + "    burst: !!timestamp x", "5: 'x' is not a valid timestamp"),
        (API + "    burst: 2024-13-01", "5: '2024-13-01' is not a valid timestamp"),
        (API + "    burst: 0x" + "f" * 5000, "is not a valid int"),
    ],
    ids=range(12),
)
def test_a_teams_mistake_names_its_file(joined, text, message):
    mistake = only_mistake(joined({"payments.yml": text, "search.yml": [{"match": "all"}]}))
    assert mistake.startswith("teams/payments.yml:")
    assert message in mistake


def test_a_mistake_that_aliases_repeat_is_not_listed_without_end(joined):
    result = joined({"search.yml": many(900, "{match: {namespaces: [a, b], pods: [A, B]}}")})
    assert len(result.mistakes) == 2 * MOST_DIAGNOSTICS + 1


def test_a_file_is_parsed_once_for_all_hosts_and_again_when_it_changes(joined, tmp_path):
    first = rules_of(joined({"payments.yml": API}))
    assert read_team_file(tmp_path / "teams/payments.yml") is read_team_file(tmp_path / "teams/payments.yml")
    assert rules_of(joined({})) == first != rules_of(joined({"payments.yml": API.replace("200", "250")}))


def test_every_mistake_has_its_file_line_and_rule(joined):
    files = {
        "payments.yml": API + "  - name: web\n    match: all\n    brust: 50%\n  - {name: api, match: all}\n",
        "search.yml": "# Ours.\nrules:\n  - name: index\n    match:\n      pods: Index-*\n    burst: lots\n",
    }
    assert [(*note.source, note.rule, note.place) for note in joined(files).mistakes] == [
        ("teams/payments.yml", 7, "payments/web", "rules[1].brust"),
        ("teams/payments.yml", 8, "payments/api", "rules[2].name"),
        ("teams/search.yml", 5, "search/index", "rules[0].match.pods"),
        ("teams/search.yml", 6, "search/index", "rules[0].burst"),
    ]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"paymnets.yml": API}, "teams/paymnets.yml: 'paymnets' has no entry in burst_teams; did you mean"),
        ({"payments.yml.txt": API}, "is not read; a team's rules belong in payments.yml"),
        ({"Payments.YML": API}, "is not read; a team's rules belong in payments.yml"),
        ({"payments.yaml": API, "payments.yml": API}, "the team has payments.yaml too"),
        ({"payments.yml": API + "exclude_namespaces: []\n"}, "payments.yml:5: exclude_namespaces: unknown"),
        ({"payments.yml": API + API}, "payments.yml:5: duplicate key 'rules'"),
        ({"payments.yml": API + "---\n" + API}, "has 2 YAML documents"),
        ({"payments.yml": "- match: all\n"}, "payments.yml:1: must be a map of rules"),
        ({"payments.yml": "rules:\n\t- match: all\n"}, "payments.yml:2: not YAML"),
        ({"payments.yml": API.replace("name: ", "name:\xa0")}, "line 2 has a no-break space"),
        ({"payments.yml": "rules: " + "[" * 5000}, "is nested too deeply"),
        ({"payments.yml": "#" * 1_100_000}, "larger than the limit"),
    ],
)
def test_a_file_that_would_be_lost_or_misread_is_refused(joined, files, message):
    assert message in only_mistake(joined(files))


def test_a_link_is_not_followed(joined, tmp_path):
    (tmp_path / "private.yml").write_text("SECRET: 1")
    (tmp_path / "teams/payments.yml").symlink_to(tmp_path / "private.yml")
    assert only_mistake(joined({})) == "teams/payments.yml: must be a plain file, and not a link or a folder"


@pytest.mark.parametrize("text", ["", "---\n", "# Nothing yet.\n", "rules:\n  # - match: all\n", "rules: []"])
def test_a_file_without_rules_gives_none(joined, text):
    assert rules_of(joined({"payments.yml": text})) == []


@pytest.mark.parametrize(
    "data",
    [
        API.replace("\n", "\r\n").encode("utf-8-sig"),
        API.encode("utf-16"),
        f"---\n{API}---\n".encode(),
        json.dumps(yaml.safe_load(API)).encode(),
    ],
)
def test_a_file_as_people_save_it(joined, data):
    assert joined({"payments.yml": data}).text == joined({"payments.yml": API}).text is not None


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"burst_policy": {"rules": []}}, "burst_policy.rules: lacks `- include: teams`"),
        ({"burst_policy": {"rules": [INCLUDE, INCLUDE]}}, "rules[1].include: the teams' rules are already"),
        ({"burst_policy": {"rules": [INCLUDE | {"burst": 0}]}}, "with no other key beside it"),
        ({"burst_teams_dir": None}, "burst_teams: needs burst_teams_dir"),
        ({"burst_teams_dir": "teams"}, "'teams' is not an absolute path"),
        ({"burst_teams_dir": "/nowhere/teams"}, "cannot be read: No such file"),
        ({"burst_teams_dir": "/repo/group_vars/all"}, "is inside the inventory"),
        ({"burst_teams": ["payments"]}, "burst_teams: must be a map"),
        ({"burst_teams": {"a": {}}}, "burst_teams.a.namespaces: is missing"),
        ({"burst_teams": {"a/b": {"namespaces": "a"}}}, "a team's name is text of"),
        ({"burst_teams": {"a": {"namespaces": "a", "max_qouta": "200%"}}}, "did you mean 'max_quota'?"),
        ({"burst_teams": GRANTS | {"eu": {"namespaces": "*-eu"}}}, "'pay-eu' would belong to payments too"),
        ({"burst_teams": GRANTS | {"eu": {"namespaces": "pay-eu"}}}, "'pay-eu' would belong to payments too"),
        ({"burst_extra_rules": {"match": "all"}}, "burst_extra_rules: must be a list"),
        ({"burst_extra_rules": [{"match": "all", "burst": "x"}]}, "burst_extra_rules[0].burst: 'x'"),
    ],
)
def test_mistakes_of_the_platform(joined, variables, message):
    assert message in only_mistake(joined({}, **variables))


def test_the_folder_may_not_be_one_that_ansible_reads_as_inventory(joined, tmp_path):
    assert "is inside the inventory" in only_mistake(joined({}, inventories=[str(tmp_path)]))
    assert rules_of(joined({}, inventories=[str(tmp_path / "hosts.yml")])) == []


GLOBS = st.lists(st.sampled_from(["a", "b", "-", "*", "?", "[ab]", "[!a]"]), min_size=1, max_size=3).map(
    "".join
)
NAMES = [
    name
    for length in range(1, 6)
    for name in map("".join, itertools.product("abc-", repeat=length))
    if name.strip("-") == name
]


@settings(derandomize=True, database=None, deadline=None)
@given(GLOBS, GLOBS)
def test_two_globs_overlap_exactly_if_some_name_matches_both(first, second):
    found = common_name(first, second)
    candidates = NAMES if found is None else [found]
    assert fnmatch.filter(fnmatch.filter(candidates, first), second) == ([] if found is None else [found])


def test_no_policy_in_the_manual_lends_by_label_alone():
    pages = [CHECKOUT / "README.md", *CHECKOUT.glob("docs/**/*.md"), *CHECKOUT.glob("roles/*/README.md")]
    texts = [block for page in pages for block in re.findall(r"(?s)```yaml\n(.*?)```", page.read_text())]
    texts += [file.read_text() for file in CHECKOUT.glob("examples/**/group_vars/**/*.yml")]
    written = [
        rule
        for text in texts
        if re.search(r"(?m)^burst_(policy|extra_rules):", text) and (variables := yaml.safe_load(text))
        for rule in variables.get("burst_policy", {}).get("rules", [])
        + variables.get("burst_extra_rules", [])
    ]
    rules = [parse_policy({"rules": [rule]}).rules[0] for rule in written if rule != INCLUDE]
    assert any(rule.terms.lends for rule in rules)
    assert [rule.name for rule in rules if open_to_teams(rule, {"any": Team(Globs(["any"]))})] == []
