"""`why` on a fake node whose workloads run on a fake clock."""

import json

import pytest
from ansible_collections.cpuburst.node.plugins.plugin_utils.fleet.why import why as fleet_why
from cpuburst.cli import main
from cpuburst.lending.accounts import REFUSALS
from cpuburst.policy.decide import GRANTED, REASONS
from cpuburst.reconcile import undo
from cpuburst.report.causes import CAUSES
from cpuburst.report.why import parse_pod, why, why_text
from cpuburst.util.errors import BadInput, CpuburstError
from test_fleet_playbooks import fleet  # noqa: F401

WEB = parse_pod("default/web", "POD")


def spikes(rig, *owners, used_us=10_000):
    """Five seconds, in which these run out of quota in every fifth period."""

    def sleep(seconds):
        for period in range(50):
            rig.now += seconds / 50
            for owner in owners:
                rig.kernel.account(owner.cgroup, used_us, throttled=period % 5 == 0)

    return sleep


def ask(rig, sleep=None):
    answer = why(rig.process(), WEB, 5, sleep or rig.run)
    return [row["cause"] for row in answer["containers"]], why_text(json.loads(json.dumps(answer)))


def test_the_whole_answer(each_rig):
    rig, pod = each_rig, each_rig.add_pod("web", {"app": 400, "proxy": 100})
    rig.set_policy({"name": "services", "match": {"containers": "app"}})
    rig.apply()
    writes = list(rig.writes)
    assert ask(rig, spikes(rig, pod, pod["app"]))[1].splitlines() == [
        "default/web was throttled in the last 5 s.",
        "The pod as a whole has a quota of 500m and a burst of 40ms."
        " It used 100m, and was throttled in 10 of 50 periods.",
        "",
        "Container app follows the rule services."
        " It has a limit of 400m and a burst of 40ms, and may not borrow.",
        "It used 100m, and was throttled in 10 of 50 periods.",
        "Cause: Its spikes are too long for burst, which saves up one period's quota at most.",
        "What to change: Add a max_quota to the rule services. `cpuburst advise` works out how much.",
        "",
        "Container proxy matches no rule. It has a limit of 100m and no burst, and may not borrow.",
        "It used 0m, and did not run out of quota.",
        "Cause: It waits whenever its pod is throttled, but is not seen to cause that.",
        "What to change: Start with the pod's busiest container.",
    ]
    assert rig.writes == writes


@pytest.mark.parametrize("level", ["container", "pod"])
@pytest.mark.parametrize(
    ("rule", "keys", "cause"),
    [
        ({"match": {"namespaces": "prd"}}, {}, "no_rule"),
        ({}, {"exclude_namespaces": ["default"]}, "excluded"),
        ({"burst": 0}, {}, "opted_out"),
        ({"burst": "50%"}, {}, "burst_too_small"),
        ({}, {}, "spikes_too_long"),
        ({"max_quota": "200%"}, {}, "agent_not_running"),
    ],
)
def test_spikes_are_blamed_on_what_the_policy_gives_at_either_level(rig, level, rule, keys, cause):
    pod = rig.add_pod("web")
    rig.set_policy(rule, **keys)
    rig.apply()
    assert ask(rig, spikes(rig, pod if level == "pod" else pod["app"]))[0] == [cause]


def test_the_node_is_blamed_where_it_does_not_apply_the_policy(rig):
    sleep = spikes(rig, rig.add_pod("web")["app"])
    rig.set_policy({})
    assert ask(rig, sleep)[0] == ["not_applied"]
    rig.write("etc/cpuburst/node.json", '{"mode": "report"}')
    assert ask(rig, sleep)[0] == ["report_mode"]
    rig.disable()
    assert ask(rig, sleep)[0] == ["disabled"]


def test_burst_is_not_proposed_to_a_container_that_is_always_busy(rig):
    rig.demand[rig.add_pod("web")["app"].id] = 1
    rig.set_policy({"burst": 0})
    assert ask(rig)[0] == ["limit_too_low"]


@pytest.mark.parametrize(
    ("rule", "keys", "cause", "words"),
    [
        ({}, {}, "loan_used_up", "has 800m on loan (its max_quota is 1200m)"),
        ({"startup_quota": "400%"}, {}, "loan_used_up", "Raise startup_quota in"),
        ({"quota_budget": "1s"}, {}, "budget_spent", "has no loan"),
        ({}, {"namespace_caps": [{"namespaces": "*", "cpus": 0.2}]}, "cap", "has 200m on loan"),
        ({}, {"node_threshold": "1%"}, "node_busy", "node_threshold"),
    ],
)
def test_a_hungry_borrower_hears_what_bounds_its_loan(rig, rule, keys, cause, words):
    rig.set_policy({"max_quota": "300%", **rule}, **keys)
    rig.start_agent(nri=True)
    rig.demand[rig.add_pod("web")["app"].id] = 3
    rig.run(4, 5)
    causes, text = ask(rig, lambda seconds: rig.run(seconds, 5))
    assert (causes, words in text) == ([cause], True), text


def test_a_refusal_that_has_passed_is_still_blamed(rig):
    rig.set_policy({"max_quota": "300%"}, namespace_caps=[{"namespaces": "*", "cpus": 0.2}])
    rig.start_agent(nri=True)
    app = rig.add_pod("web")["app"]
    # A new agent lends nothing before it has seen how busy the node is.
    rig.run(2)

    def one_spike(_seconds):
        rig.demand[app.id] = 3
        rig.run(2, 5)
        rig.demand.clear()
        rig.run(12)

    assert ask(rig, one_spike)[0] == ["cap"]
    assert rig.row(app)["lending"]["refused"] is None


def test_a_runaway_on_a_half_busy_node_hears_of_sustained_ceiling(rig):
    rig.set_policy({"max_quota": "300%"})
    rig.start_agent(nri=True)
    rig.other_load = rig.cpus * 0.6
    rig.demand[rig.add_pod("web")["app"].id] = 3
    rig.run(12, 5)
    causes, text = ask(rig, lambda seconds: rig.run(seconds, 5))
    assert causes == ["node_busy"]
    assert "too long to count as a spike" in text
    assert "raise the policy's sustained_ceiling" in text


def test_nobody_is_told_to_raise_an_unlimited_loan(rig):
    pod = rig.add_pod("web")
    rig.set_policy({"max_quota": "unlimited"})
    rig.start_agent()
    causes, text = ask(rig, spikes(rig, pod["app"]))
    assert (causes, "has no loan (its max_quota is unlimited)" in text) == (["loan_comes_late"], True)


def test_the_brake_on_lending_is_blamed(rig):
    rig.demand[rig.add_pod("web")["app"].id] = 3
    rig.set_policy({"max_quota": "300%"})
    undo.disable_lending(rig.process())
    assert ask(rig)[0] == ["lending_disabled"]


def test_the_command_answers_for_a_pod_of_this_node_and_fails_for_another(rig, monkeypatch, capsys):
    pod = rig.add_pod("web")
    rig.set_policy({"burst": 0})
    monkeypatch.setattr(
        "time.sleep", lambda seconds: rig.kernel.account(pod["app"].cgroup, 0, throttled=True)
    )
    assert main(["why", "default/web", "--duration=1m", f"--root={rig.root}"]) == 0
    assert capsys.readouterr().out.startswith("default/web was throttled in the last 60 s.")
    assert main(["why", "prod/web", f"--root={rig.root}"]) == 1
    assert "no container of pod prod/web runs on this node" in capsys.readouterr().err
    assert main(["why", "web", f"--root={rig.root}"]) == 2


@pytest.mark.parametrize(
    ("arguments", "pods"),
    [
        ([], ["api", "web", "web"]),
        (["-n", "default"], ["api", "web"]),
        (["--pod=prod/web"], ["web"]),
        (["-n", "prd"], []),
    ],
)
def test_status_shows_only_what_is_asked_for(rig, capsys, arguments, pods):
    for name, namespace in [("web", "default"), ("api", "default"), ("web", "prod")]:
        rig.add_pod(name, namespace=namespace)
    rig.set_policy({})
    assert main(["status", "--json", f"--root={rig.root}", *arguments]) == 0
    output, errors = capsys.readouterr()
    assert [[row["pod"] for row in json.loads(output)[key]] for key in ("containers", "pods")] == [pods, pods]
    assert ("no container of namespace prd" in errors) == (not pods)


def test_old_throttling_is_not_taken_for_throttling_now(rig):
    spikes(rig, rig.add_pod("web")["app"])(5)
    rig.set_policy({})
    causes, text = ask(rig)
    assert (causes, "was not throttled in the last" in text) == (["not_throttled"], True)
    assert "Since it started, it was throttled in 10 of 50 periods" in text


def test_a_limit_of_the_pod_s_own_is_blamed(rig):
    pod = rig.add_pod("web", {"app": 400, "proxy": 400}, pod_limit=500)
    rig.set_policy({})
    assert ask(rig, spikes(rig, pod))[0] == ["pod_limit", "pod_limit"]


def test_a_container_that_restarts_meanwhile_is_not_called_fine(rig):
    pod = rig.add_pod("web")
    rig.set_policy({})

    def restart(seconds):
        rig.run(seconds)
        rig.stop(pod, "app")
        rig.start(pod, "app")

    assert ask(rig, restart)[0] == ["not_measured"]


def test_another_pod_is_not_watched_and_needs_no_policy(rig):
    rig.add_pod("web", namespace="other")
    rig.add_pod("web-1")
    assert why(rig.process(), WEB, 5, pytest.fail) is None
    rig.add_pod("web")
    with pytest.raises(CpuburstError, match=r"pod default/web runs on this node, but: .*policy.json"):
        ask(rig)


@pytest.mark.parametrize("text", [None, "", "web", "default/", "default/web/app", "default/web-*"])
def test_a_pod_needs_its_whole_name(text):
    with pytest.raises(BadInput, match=r"^POD: .*NAMESPACE/NAME"):
        parse_pod(text, "POD")


def test_every_reason_has_its_sentences():
    assert {*REASONS, *REFUSALS} - set(GRANTED) <= CAUSES.keys()


def test_the_playbook_finds_the_host_past_a_dead_one(rig, fleet):  # noqa: F811
    sleep = spikes(rig, rig.add_pod("web")["app"])
    rig.set_policy({"name": "{{ 6 * 7 }} {key}", "burst": "50%"})
    rig.apply()
    hosts = {
        "dead": fleet.unreachable,
        "other": fleet.answering("other", {"why": {}}),
        "home": fleet.recording("home", {"why": why(rig.process(), WEB, 5, sleep)}),
    }
    code, output, report = fleet.run("why", hosts, "-e", "cpuburst_pod=default/web")
    assert code == 0
    assert "On home: default/web was throttled" in output
    assert "Raise burst to 100% in the rule {{ 6 * 7 }} {key}." in output
    assert [row["host"] for row in report["unanswered"]] == ["dead"]
    assert fleet.calls("home") == [("burst_why", {"pod": "default/web"})]


def test_a_pod_that_no_host_has_fails_and_names_the_hosts_that_could_have_it():
    report = fleet_why({"a": {"why": {}}, "b": {"unreachable": True, "msg": "no route"}}, WEB)
    assert (
        report.failure == "No container of pod default/web runs on the 1 host that answered; 1 gave no answer"
    )
    assert report.text.startswith("b: unreachable: no route\n")


def test_a_container_without_a_limit_is_not_throttled(each_rig):
    rig = each_rig
    rig.add_pod("web", {"app": None})
    rig.set_policy({})
    rig.apply()
    causes, text = ask(rig)
    assert (causes, "Cause" in text) == (["not_throttled"], False)
    assert text.startswith("default/web was not throttled")
