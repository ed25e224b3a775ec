"""The review of an inventory: each rule's reach, what changes, and how that is shown."""

import json
import re

import pytest
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.util.errors import BadInput
from ansible_collections.cpuburst.node.plugins.plugin_utils.validate.render import as_markdown
from ansible_collections.cpuburst.node.plugins.plugin_utils.validate.run import validate
from ansible_collections.cpuburst.node.plugins.plugin_utils.validate.variables import Variables

API = {"name": "api", "match": {"namespaces": "pay"}}
REST = {"name": "rest", "match": "all", "burst": "50%"}


def pod(name, namespace="pay", limit="500m", node="a", **annotations):
    containers = [{"name": "app", "resources": {"limits": {"cpu": limit}}}]
    metadata = {"name": name, "namespace": namespace, "annotations": annotations}
    return {"metadata": metadata, "spec": {"nodeName": node, "containers": containers}}


PODS = [pod("one"), pod("two", limit="1", node="b"), pod("three", "shop")]


def fleet_of(*rules, **policy):
    return {host: {"burst_policy": {"rules": list(rules), **policy}} for host in "ab"}


@pytest.fixture
def review(tmp_path):
    def run(hosts, pods=PODS, baseline=None):
        files = {"pods.json": pods and {"items": pods}, "main.json": baseline}
        for name, document in files.items():
            (tmp_path / name).write_text(json.dumps(document))
        paths = [str(tmp_path / name) if document else None for name, document in files.items()]
        return validate([*hosts], [*hosts], lambda host: Variables(hosts[host], None), None, *paths)

    return run


def test_a_rule_has_its_containers_namespaces_and_the_cpus_it_can_lend(review):
    lending = API | {"max_quota": "200%", "startup_quota": "2500m"}
    annotations = {"namespaces": "*", "max_quota": "150%"}
    pods = [*PODS, pod("asks", "edge", "2", **{"cpuburst/max-quota": "400%"})]
    rules = review(fleet_of(lending, REST, annotations=annotations), pods).document["rules"]
    assert [(row["rule"], row["containers"], row["namespaces"], row["extra_cpus"]) for row in rules] == [
        ("api", 2, ["pay"], 2 + 1.5),
        ("rest", 1, ["shop"], 0),
        ("(annotations)", 1, ["edge"], 1),
    ]
    assert rules[0]["gives"] == "burst 100%, max_quota 200%, startup_quota 2500m"


def test_a_pod_on_no_host_counts_once_for_a_rule_in_two_policies(review):
    hosts = fleet_of(API)
    hosts["b"]["burst_extra_rules"] = [{"match": {"namespaces": "edge"}}]
    assert review(hosts, [pod("pending", node="")]).document["rules"][0]["containers"] == 1


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (fleet_of(API, REST), []),
        (
            fleet_of(API | {"max_quota": "2000m"}, REST),
            ["api: 2 containers go from 100% to 2000m", "api: max_quota was not set, and is 2000m"],
        ),
        (
            fleet_of(API),
            ["rest: 1 container goes from burst 50% to 0% (now: no rule)", "rest: is gone"],
        ),
        (
            fleet_of(REST, API),
            ["rest: 2 containers go from burst 100% to 50% (before: api)", "rest: now comes before api"],
        ),
        (fleet_of(API | {"name": "pay"}, REST), ["pay: is new", "api: is gone"]),
        (
            fleet_of(API, REST, exclude_namespaces=["shop"]),
            [
                "rest: 1 container goes from burst 50% to 0% (now: no rule)",
                'exclude_namespaces was not set, and is ["shop"]',
            ],
        ),
        (
            fleet_of(API, REST) | {"b": {"burst_state": "absent"}},
            [
                "api: 1 container goes from burst 100% to 0% (now: no rule)",
                "1 host goes from enforce to absent",
            ],
        ),
    ],
)
def test_changes_against_a_baseline(review, after, expected):
    report = review(after, baseline=review(fleet_of(API, REST), pods=None).document)
    assert [row["message"] for row in report.document["changes"]] == expected
    assert ("Nothing changes" in report.text) == (not expected)


def test_a_host_with_a_mistake_is_not_said_to_have_no_changes(review):
    report = review(fleet_of(API | {"burst": "lots"}), baseline=review(fleet_of(API)).document)
    assert report.failure == "Invalid settings on 2 hosts: a, b"
    assert "Nothing changes" not in report.text + as_markdown(report.document)


def test_the_json_of_the_first_release_is_no_baseline(review):
    old = {"hosts": [], "policies": [{"hash": "5d1f0c7be2a4", "hosts": ["a"], "warnings": []}]}
    document = review(fleet_of(API), baseline=old).document
    assert (document["changes"], document["warnings"][0]["code"]) == (None, "old_baseline")


@pytest.mark.parametrize("baseline", [[1], {"hosts": []}, {"hosts": [1], "policies": []}, {"policies": [1]}])
def test_another_file_is_refused_as_a_baseline(review, baseline):
    with pytest.raises(BadInput, match=r"main\.json: is not the cpuburst_json_file of a run of validate"):
        review(fleet_of(API), baseline=baseline)


@pytest.mark.parametrize("teams", [30, 150])
def test_a_large_review_fits_a_screen_and_a_comment(review, tmp_path, teams):
    grants = {f"t{n}": {"namespaces": f"t{n}"} for n in range(teams)}
    (tmp_path / "teams").mkdir()

    def fleet_with(burst):
        for team in grants:
            rules = [{"name": f"r{n}", "match": {"pods": f"p{n}"}, "burst": burst} for n in range(6)]
            (tmp_path / f"teams/{team}.yml").write_text(json.dumps({"rules": rules}))
        shared = {"burst_teams": grants, "burst_teams_dir": str(tmp_path / "teams")}
        return {"a": shared | {"burst_policy": {"rules": [{"include": "teams"}]}}}

    pods = [pod(name, team) for team in grants for name in ("p0", "p1")]
    baseline = review(fleet_with("50%"), pods).document
    report = review(fleet_with("60%"), pods, baseline)
    assert len(report.document["rules"]) == 6 * teams
    # The action puts an empty line before and after.
    assert len(report.text.splitlines()) + 2 <= 100
    assert re.search(r"^t0/\* .* 1 +2 +t0 +0.0 +6 rules$", report.text, re.MULTILINE)
    assert "t0/r0: 1 container goes from burst 50% to 60%" in report.text
    assert "rule t0/r2: matches nothing" in report.text
    assert len(as_markdown(report.document)) < 65_536


def test_no_mistake_is_left_out_for_want_of_room(review):
    report = review(fleet_of(*({"match": "all", "burst": f"x{n}"} for n in range(120))))
    assert report.text.count("Error: ") == 120


def test_a_name_stays_text_in_markdown(review):
    name = "`a` | <b>@team\n# \x1b"
    lines = as_markdown(review(fleet_of(API | {"name": name}), pods=None).document).splitlines()
    assert lines[-1] == r"| `` `a` \x7c <b>@team\n# \x1b `` |  | `2` |  |  |  | `burst 100%` |"


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"burst_node_name": 123}, "burst_node_name: must be text, not 123; put it in quotes"),
        ({"burst_nri_max_delay": 30.0}, "burst_nri_max_delay: must be a whole number of seconds, not 30.0"),
        ({"burst_preflight_nri": None}, "burst_preflight_nri: must be auto, always or off"),
        ({"burst_preflight_policy": {"rule": []}}, "burst_preflight_policy: rule: unknown key"),
        ({"burst_kubeconfig": True}, "burst_kubeconfig: must be auto, off or a path on the node"),
        ({"burst_kubeconfig": "auto", "burst_agent_enabled": "no"}, "burst_kubeconfig: only the agent can"),
        ({"burst_kubeconfig": False, "burst_agent_enabled": "no"}, ""),
        ({"burst_metrics_dir": False, "burst_kubelet_root": None}, ""),
        ({"burst_policy_a": 1}, ""),
    ],
)
def test_a_value_is_judged_as_the_modules_get_it(review, variables, message):
    (row,) = review({"a": fleet_of(API)["a"] | variables}, pods=None).document["hosts"]
    assert row["error"].startswith(message) if message else row["result"] == "valid"
