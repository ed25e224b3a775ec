"""What `status` and the journal say about loans and refusals, and what outlives a restart."""

import json

import pytest
from cpuburst.lending.ledger import read_ledger
from cpuburst.reconcile import undo
from cpuburst.report.render import node_text

RULE = {"max_quota": "300%"}


def hungry(rig, *rules, names=("web",), steps=1, **keys):
    rig.set_policy(*rules or [RULE], **keys)
    pods = [rig.add_pod(name) for name in names]
    rig.start_agent()
    rig.run(1.5)
    rig.demand.update({pod["app"].id: 2 for pod in pods})
    rig.run(2.2, steps)
    return pods[0]


def account(rig, pod):
    return rig.row(pod["app"])["lending"]


def test_what_is_booked_is_what_was_used_above_the_limit(rig):
    pod = hungry(rig, RULE | {"quota_budget": "10s"})
    rig.demand.clear()
    rig.run(1.1)
    borrowed = rig.used_us[pod["app"].id] / 1e6 - 2.2 * 0.4
    assert borrowed > 1.5
    mine = account(rig, pod)
    assert mine["borrowed_cpu_seconds"] == pytest.approx(borrowed, abs=0.001)
    assert (mine["loan_cpus"], mine["budget_cpu_seconds"], mine["refused_seconds"]) == (0.8, 8, 0)
    assert "800m" in node_text(rig.status())


@pytest.mark.parametrize(
    ("reason", "rules", "keys"),
    [
        ("node_busy", [RULE], {"node_threshold": "5%"}),
        ("node_busy", [RULE], {"node_threshold": "20%", "node_ceiling": "20%"}),
        ("budget_spent", [RULE | {"quota_budget": "1s"}], {}),
        ("cap", [RULE], {"namespace_caps": [{"namespaces": "*", "cpus": 1}]}),
        (
            "priority",
            [{"match": {"pods": "web"}, **RULE}, {"max_quota": "5000%", "priority": "high"}],
            {"node_threshold": "50%"},
        ),
    ],
)
def test_each_refusal_has_its_reason_and_its_seconds(make_rig, reason, rules, keys):
    rig = make_rig(cpus=3 if reason == "priority" else 8)
    pod = hungry(rig, *rules, names=("web", "other"), **keys)
    rig.run(2)
    before = account(rig, pod)
    rig.run(5)
    after = account(rig, pod)
    assert after["refused"] == reason
    assert after["refused_seconds"] - before["refused_seconds"] == pytest.approx(5, abs=1.1)


@pytest.mark.parametrize("restart", ["agent", "container"])
def test_a_spent_budget_stays_spent_over_a_restart(rig, restart):
    pod = hungry(rig, RULE | {"quota_budget": "1s"})
    borrowed = account(rig, pod)["borrowed_cpu_seconds"]
    if restart == "agent":
        rig.kill_agent()
        rig.start_agent()
    else:
        rig.stop(pod, "app")
        rig.apply()
        rig.run(2)
        rig.demand[rig.start(pod, "app").id] = 2
        rig.apply()
    assert rig.cpus_used(4, pod["app"], steps=1) == [pytest.approx(0.4)]
    after = account(rig, pod)
    assert (after["refused"], after["borrowed_cpu_seconds"]) == ("budget_spent", borrowed)


def test_a_container_that_sits_at_its_limit_unthrottled_gets_a_loan(rig):
    rig.set_policy(RULE)
    capped, modest = rig.add_pod("capped"), rig.add_pod("modest")
    rig.demand.update({capped["app"].id: 0.39, modest["app"].id: 0.3})
    rig.start_agent()
    rig.run(2)
    assert [rig.quota(pod["app"]) for pod in (capped, modest)] == [119_999, 40_000]


def test_no_loan_is_booked_for_a_container_whose_quota_someone_else_has_set(rig):
    pod = hungry(rig)
    rig.kernel.set_quota(pod["app"].cgroup, 70_000)
    rig.run(4)
    mine = account(rig, pod)
    assert (mine["loan_cpus"], mine["refused"], rig.quotas(pod)) == (0, "cannot_raise", [40_000, 70_000])


def test_cpus_that_kubelet_has_given_away_are_not_lent_and_their_owner_borrows_none(rig):
    rig.set_policy({"max_quota": "1000%"}, sustained_ceiling="90%")
    pod, owner = rig.add_pod("web"), rig.add_pod("pinned")
    state = {"policyName": "static", "defaultCpuSet": "0-1", "entries": {owner.uid: {"app": "2-7"}}}
    rig.write("var/lib/kubelet/cpu_manager_state", json.dumps(state))
    rig.demand.update({pod["app"].id: 8, owner["app"].id: 8})
    rig.start_agent()
    rig.run(4)
    assert 1 < account(rig, pod)["loan_cpus"] <= 0.9 * 2
    assert (account(rig, owner)["loan_cpus"], account(rig, owner)["refused"]) == (0, "cannot_raise")


@pytest.mark.parametrize("lend_by", ["raise", "top-up"])
def test_disabling_lending_keeps_burst_until_enable(rig, lend_by):
    pod = hungry(rig, RULE | {"lend_by": lend_by}, steps=5)
    assert undo.disable_lending(rig.process()) == []
    assert rig.quotas(pod) == rig.bursts(pod) == [40_000] * 2
    rig.run(1.1)
    assert rig.cpus_used(1, pod["app"]) == [pytest.approx(0.4)]
    assert (rig.status()["lending_disabled"], account(rig, pod)["refused"]) == (True, "disabled")
    assert rig.burst(late := rig.add_pod("late")) == 0
    rig.apply()
    assert rig.burst(late) == 40_000
    rig.enable()
    rig.run(0.3, steps=5)
    assert rig.cpus_used(1, pod["app"]) == [pytest.approx(1.2, rel=0.1)]


def test_the_journal_has_a_loans_start_and_end_once_a_minute(rig, caplog):
    pod = hungry(rig)
    for cpus, seconds in [(0, 11), (2, 1)] * 5:
        rig.demand[pod["app"].id] = cpus
        rig.run(seconds)
    lines = [record.getMessage() for record in caplog.records if ": burst " not in record.getMessage()]
    assert [line.partition(" after")[0] for line in lines] == [
        "default/web/app: loan of 0.800 CPUs starts, by raise",
        "default/web/app: loan ends,",
        "default/web/app: loan of 0.800 CPUs starts, by raise (4 more since the last such line)",
    ]


@pytest.mark.parametrize("text", ["", "[]", '{"accounts": {"a/b": {"spent_s": "x"}}, "closed": {}}'])
def test_a_damaged_ledger_stops_neither_status_nor_lending(rig, text):
    rig.write("run/cpuburst/loans.json", text)
    assert account(rig, hungry(rig))["loan_cpus"] == 0.8


def test_unlimited_is_all_that_the_node_can_spare_and_a_budget_counts_the_whole_node(rig):
    rig.set_policy({"max_quota": "unlimited", "quota_budget": "10s"}, sustained_ceiling="25%")
    pod = rig.add_pod("web", {"app": 10})
    rig.start_agent()
    rig.run(1.5)
    rig.demand[pod["app"].id] = rig.cpus
    rig.run(0.1)
    assert rig.quota(pod["app"]) == pytest.approx(0.9 * rig.cpus * 1e5, rel=0.02)
    rig.run(3)
    assert rig.cpus_used(1, pod["app"]) == [pytest.approx(0.25 * rig.cpus, rel=0.1)]
    assert account(rig, pod)["budget_cpu_seconds"] == pytest.approx(10 * (rig.cpus - 0.01))
    assert all(words in node_text(rig.status()) for words in ("max_quota unlimited", "raise (sustained)"))


@pytest.mark.parametrize("restart", ["agent", "container"])
def test_a_restart_does_not_refill_savings(rig, restart):
    pod = hungry(rig)
    rig.other_load = 5
    rig.run(5)
    if restart == "agent":
        rig.kill_agent()
        rig.start_agent()
    else:
        rig.stop(pod, "app")
        rig.demand[rig.start(pod, "app").id] = 2
    assert rig.cpus_used(3, pod["app"], steps=1) == [pytest.approx(0.4)]
    assert account(rig, pod)["refused"] == "node_busy"


def test_a_ledger_of_the_last_release_opens_whole_and_with_full_savings(rig):
    rig.set_policy(RULE | {"quota_budget": "10s"})
    pod = rig.add_pod("web")
    sums = {"namespace": "default", "pod": "web", "opened_at": 900.5, "loan_cpus": 0.8, "borrowed_s": 12.5}
    rest = {"refused": None, "refused_s": {"cap": 2.0}, "spent_s": 3.0, "exhausted": False, "closes_at": None}
    container = {"container_id": pod["app"].id, "boosted_at": None, "renewed_at": None, "top_ups_fail": False}
    old = sums | rest | container
    ledger = {"version": 1, "accounts": {f"{pod.uid}/app": old}, "closed": {"default": old}}
    rig.write("run/cpuburst/loans.json", json.dumps(ledger))
    rig.start_agent()
    wanted = {"borrowed_cpu_seconds": 12.5, "refused_seconds": 2, "budget_left_cpu_seconds": 5}
    assert account(rig, pod).items() >= (wanted | {"savings_cpu_seconds": 4, "sustained": False}).items()
    assert read_ledger(rig.paths).closed["default"].borrowed_s == 12.5


def test_a_resize_down_and_up_again_does_not_refill_a_budget(rig):
    pod = hungry(rig, RULE | {"quota_budget": "5s"})
    rig.run(3.5)
    for milli in (10, 400):
        pod.limits["app"] = milli
        rig.allocate()
        rig.run(0.3)
        assert rig.actuate(pod)
        rig.run(1.1)
    assert account(rig, pod)["budget_left_cpu_seconds"] < 0.2


def test_with_a_long_period_use_within_the_limit_is_not_booked_as_borrowed(rig):
    rig.set_policy(RULE)
    pod = rig.add_pod("web", period_us=500_000)
    rig.start_agent()
    rig.run(1.5)
    for _period in range(10):
        rig.kernel.account(pod["app"].cgroup, 190_000)
        rig.run(0.5)
    assert (account(rig, pod)["loan_cpus"], account(rig, pod)["borrowed_cpu_seconds"] < 0.2) == (0.8, True)
