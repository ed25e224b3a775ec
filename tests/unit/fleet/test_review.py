"""The review of an inventory: each rule's reach, what changes, and how that is shown."""

import json
import re
from pathlib import Path

import pytest
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.util.errors import BadInput
from ansible_collections.cpuburst.node.plugins.plugin_utils.validate.render import as_markdown
from ansible_collections.cpuburst.node.plugins.plugin_utils.validate.run import Options, validate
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
    def run(hosts, pods=PODS, baseline=None, **options):
        files = {"pods.json": pods and {"items": pods}, "main.json": baseline}
        for name, document in files.items():
            (tmp_path / name).write_text(json.dumps(document))
        paths = [str(tmp_path / name) if document else None for name, document in files.items()]
        return validate(
            [*hosts], [*hosts], lambda host: Variables(hosts[host], None), None, Options(*paths, **options)
        )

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
            ["api: 2 containers go from max_quota 100% to 2000m", "api: max_quota was not set, and is 2000m"],
        ),
        (
            fleet_of(API),
            [
                "rest: 1 container goes from burst 50% to 0% (now: no rule)",
                "rest: is gone, and had burst 50%",
            ],
        ),
        (
            fleet_of(REST, API),
            ["rest: 2 containers go from burst 100% to 50% (before: api)", "rest: now comes before api"],
        ),
        (
            fleet_of(API | {"name": "pay"}, REST),
            ['pay: is new, with match {"namespaces": "pay"}, burst 100%', "api: is gone, and had burst 100%"],
        ),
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
                "1 host goes from burst_state present to absent",
            ],
        ),
    ],
)
def test_changes_against_a_baseline(review, after, expected):
    report = review(after, baseline=review(fleet_of(API, REST), pods=None).document)
    assert [row["message"] for row in report.document["changes"]] == expected
    assert ("Nothing changes" in report.text) == (not expected)


LENDS = API | {"max_quota": "200%"}
EDGE = {"match": {"namespaces": "edge"}, "burst": "10%"}
UNNAMED = {"match": {"namespaces": "pay"}}


def in_mode(mode, hosts):
    return {host: each | {"burst_mode": mode} for host, each in hosts.items()}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (fleet_of(API), fleet_of(API | {"burst": "100 %"}, version=1, exclude_namespaces="kube-system")),
        (fleet_of(API), fleet_of(API | {"match": {"namespaces": ["pay"], "pods": "*"}})),
        (fleet_of(API | {"max_quota": 2}), fleet_of(API | {"max_quota": "2000m"}, node_ceiling="90%")),
        (fleet_of(API), fleet_of(API | {"startup_time": "5m"})),
        (fleet_of(API, EDGE), fleet_of(EDGE, API)),
        (fleet_of(UNNAMED, EDGE), fleet_of(EDGE, UNNAMED)),
    ],
)
def test_another_way_to_say_the_same_is_no_change(review, before, after):
    assert review(after, baseline=review(before).document).document["changes"] == []


def test_a_container_that_gets_the_same_by_other_words_does_not_change(review):
    after = fleet_of(API | {"burst": "50ms", "max_quota": "1000m"})
    document = review(after, [pod("half")], review(fleet_of(LENDS)).document).document
    assert [row["code"] for row in document["changes"]] == ["rule_changed"]


@pytest.mark.parametrize(
    ("after", "containers", "keys"),
    [
        (fleet_of(LENDS | {"match": {"namespaces": "pya"}}), 2, ["burst", "max_quota"]),
        (fleet_of(LENDS | {"max_quota": "1500m"}), 1, ["max_quota"]),
        (fleet_of(LENDS | {"quota_budget": "5s", "priority": "low"}), 2, ["priority", "quota_budget"]),
        (fleet_of(LENDS, sustained_ceiling="5%"), 2, ["sustained_ceiling"]),
        (fleet_of(LENDS, node_threshold="80%"), 2, ["node_threshold"]),
        (fleet_of(LENDS, namespace_caps=[{"namespaces": "pay", "cpus": 1}]), 2, ["namespace_caps"]),
        (in_mode("report", fleet_of(LENDS)), 2, ["burst", "max_quota"]),
        (fleet_of(LENDS, namespace_caps=[{"namespaces": "shop", "cpus": 1}]), 0, []),
        (fleet_of(LENDS | {"max_quota": "unlimited", "lend_by": "top-up"}), 0, []),
    ],
)
def test_a_loss_is_less_of_anything_that_a_container_had(review, after, containers, keys):
    report = review(after, baseline=review(fleet_of(LENDS)).document, fail_on="losses")
    assert report.document["changes"]
    assert (report.document["losses"]["containers"], report.document["losses"]["keys"]) == (containers, keys)
    assert bool(report.failure) == bool(containers)


def test_a_host_that_stays_in_report_mode_previews_a_change_and_loses_nothing(review):
    baseline = review(in_mode("report", fleet_of(LENDS))).document
    report = review(in_mode("report", fleet_of(API)), baseline=baseline, fail_on="losses")
    assert "2 containers go from max_quota 200% to 100%" in report.text
    assert report.failure is None


def test_the_heading_says_what_a_typo_strips(review):
    typo, baseline = fleet_of(API | {"match": {"namespaces": "pya"}}), review(fleet_of(API)).document
    report = review(typo, baseline=baseline)
    heading = "## CPU burst: 2 containers in `pay` get less burst; 2 hosts: 2 valid; 1 warning\n"
    assert as_markdown(report.document).startswith(heading)
    assert report.text.endswith("2 containers in pay get less burst\n2 hosts: 2 valid")
    assert report.failure is None
    for fail_on in ("losses", "warnings"):
        failure = review(typo, baseline=baseline, fail_on=fail_on).failure
        assert failure == f"2 containers in pay get less burst, and cpuburst_fail_on is {fail_on}"


def test_what_else_fails_a_run(review):
    assert review(fleet_of(API), fail_on="warnings").failure is None
    assert review(fleet_of(API, EDGE), fail_on="warnings").failure.startswith("The report has 1 warning")
    assert "cannot be found" in review(fleet_of(API), fail_on="losses").failure
    baseline = review(fleet_of(API)).document
    assert "cannot be found" in review(fleet_of(API), None, baseline, fail_on="losses").failure
    with pytest.raises(BadInput, match=r"cpuburst_fail_on: .* did you mean 'losses'"):
        review(fleet_of(API), fail_on="loses")


def test_an_unlimited_quota_is_no_number_of_cpus(review):
    report = review(fleet_of(API | {"max_quota": "unlimited"}), baseline=review(fleet_of(LENDS)).document)
    assert re.search(r"^api .* pay +unlimited +burst 100%, max_quota unlimited$", report.text, re.MULTILINE)
    assert "2 containers go from max_quota 200% to unlimited" in report.text


def test_a_baseline_that_release_0_2_0_wrote_opens_whole(review):
    baseline = json.loads((Path(__file__).parent / "released/validate.json").read_text())
    policy = {"rules": [LENDS | {"lend_by": "raise"}, REST], "node_threshold": "60%"}
    hosts = {
        "a": {"burst_policy": policy},
        "b": {"burst_policy": policy, "burst_extra_rules": [EDGE], "burst_mode": "report"},
        "c": {"burst_state": "absent"},
        "d": {"burst_policy_manage": False},
    }
    assert review(hosts, baseline=baseline).document["changes"] == []
    hosts["a"] = fleet_of(API, REST)["a"]
    assert [row["message"] for row in review(hosts, baseline=baseline).document["changes"]] == [
        "api: 1 container goes from max_quota 200% to 100%",
        "node_threshold was 60%, and is not set",
        "api: lend_by was raise, and is not set; max_quota was 200%, and is not set",
    ]


def with_init(item, phase):
    init = {"resources": {"limits": {"cpu": "4"}}}
    parts = [
        init | {"name": "one"},
        init | {"name": "two"},
        init | {"name": "mesh", "restartPolicy": "Always"},
    ]
    return item | {"spec": item["spec"] | {"initContainers": parts}, "status": {"phase": phase}}


@pytest.mark.parametrize(
    ("phase", "containers", "cpus"),
    [("Running", 2, 4.5), ("Pending", 4, 8), ("Succeeded", 0, 0), ("Failed", 0, 0)],
)
def test_only_what_can_run_at_one_time_can_borrow(review, phase, containers, cpus):
    document = review(fleet_of(LENDS), [with_init(pod("one"), phase)]).document
    assert [(row["containers"], row["extra_cpus"]) for row in document["rules"]] == [(containers, cpus)]
    assert document["warnings"] == []


@pytest.mark.parametrize(
    ("first", "second", "counts", "warnings"),
    [
        (("192.0.2.1", {}), ("192.0.2.2", {}), [1, 1], []),
        (("x", {"ansible_host": "192.0.2.1"}), ("y", {"ip": "192.0.2.2"}), [1, 1], []),
        (("W1", {}), ("w2.other.example", {}), [1, 1], []),
        (("w1", {"burst_node_name": "w2.lan"}), ("w2", {"burst_node_name": "w3.lan"}), [1, 1], []),
        (("w1", {}), ("y", {}), [1, 2], ["unknown_node"]),
        (
            ("x", {"ansible_host": "192.0.2.1"}),
            ("y", {"ansible_host": "192.0.2.1"}),
            [3, 3],
            ["unknown_node"],
        ),
    ],
)
def test_a_pod_counts_under_the_policy_of_its_host(review, first, second, counts, warnings):
    hosts = {host: fleet_of(API | {"name": host})["a"] | own for host, own in (first, second)}
    pods = [pod(f"p{n}", node=f"w{n}.lan") | {"status": {"hostIP": f"192.0.2.{n}"}} for n in (1, 2, 3)]
    document = review(hosts, pods).document
    assert [row["containers"] for row in document["rules"]] == counts
    assert [row["code"] for row in document["warnings"]] == warnings
    assert all("w3.lan" in row["cause"] and "burst_node_name" in row["cause"] for row in document["warnings"])


def test_workloads_count_by_their_replicas_and_a_daemon_set_by_hosts(review):
    template = {"template": pod("", node="")}
    items = [
        {"kind": "Deployment", "metadata": {"name": "web"}, "spec": template | {"replicas": 3}},
        {"kind": "DaemonSet", "metadata": {"name": "logs"}, "spec": template},
    ]
    hosts = fleet_of(LENDS)
    hosts["b"]["burst_extra_rules"] = [{"name": "none", "match": {"pods": "logs-*"}, "burst": 0}]
    hosts["c"] = hosts["a"]
    report = review(hosts, items, default_namespace="pay")
    assert [(row["containers"], row["extra_cpus"]) for row in report.document["rules"]] == [(5, 2.5), (1, 0)]
    assert report.document["warnings"] == []
    assert "web-xxxxxxxxxx-xxxxx (3 pods)" in report.text
    assert "for Deployment/web, DaemonSet/logs, so we take 'default'" in review(hosts, items).text


@pytest.mark.parametrize(
    ("namespaces", "excluded", "is_idle"),
    [
        ("kube-system", ["kube-system"], True),
        (["kube-[ab]?", "kube-x*"], ["kube-*"], True),
        (["kube-system", "pay"], ["kube-system"], False),
        ("kube-*", ["kube-system", "kube-?"], False),
        ("[ab]", ["kube-system", "*a*"], False),
    ],
)
def test_a_rule_for_excluded_namespaces_alone_needs_no_dump_to_be_found(
    review, namespaces, excluded, is_idle
):
    hosts = fleet_of({"name": "dns", "match": {"namespaces": namespaces}}, exclude_namespaces=excluded)
    warnings = review(hosts, pods=None).document["warnings"]
    assert [(row["code"], row["rule"]) for row in warnings] == [("no_effect", "dns")] * is_idle


def test_a_peers_keys_are_refused_with_ours(review):
    rule = {"match": "all", "cpuBurstPercent": 100, "cfs_quota_burst_percent": 250}
    mistakes = review(fleet_of(rule, sharePoolThresholdPercent=40)).document["mistakes"]
    assert {row["place"].rpartition(".")[2]: row["cause"].split("`")[1] for row in mistakes} == {
        "cpuBurstPercent": "burst",
        "cfs_quota_burst_percent": "max_quota",
        "sharePoolThresholdPercent": "node_threshold",
    }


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
        ({"burst_events": True}, "burst_events: needs burst_kubeconfig"),
        ({"burst_events": "yes", "burst_kubeconfig": "auto"}, ""),
        ({"burst_metrics_dir": False, "burst_kubelet_root": None}, ""),
        ({"burst_policy_a": 1}, ""),
    ],
)
def test_a_value_is_judged_as_the_modules_get_it(review, variables, message):
    (row,) = review({"a": fleet_of(API)["a"] | variables}, pods=None).document["hosts"]
    assert row["error"].startswith(message) if message else row["result"] == "valid"
