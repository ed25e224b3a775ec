"""The lender as the agent's loop sees it: when it wants to be called, and what it does when writes fail."""

import errno
import math
import os
import time

import pytest
from cpuburst.lending.driver import Lender
from cpuburst.lending.ledger import read_accounts
from cpuburst.node.cgroup.polling import PollingController
from cpuburst.util.files import take_lock

RULE = {"max_quota": "300%"}
BASE, MOST = [40_000, 40_000], [119_999, 119_999]


@pytest.fixture
def start_lender(rig):
    """It is the only part of the agent that runs."""
    lock, reconciler = take_lock(rig.paths.agent_lock, 0), rig.process()
    reader = PollingController(reconciler.observer.controller)

    def start():
        rig.apply()
        lender = Lender(reconciler, reader)
        lender.follow_policy(reconciler.policies.load().policy)
        run(rig, lender, 1.5)
        return lender

    yield start
    reader.close_files()
    os.close(lock)


def run(rig, lender, seconds):
    """Returns how soon the lender then wants to be called."""
    for _period in range(round(seconds * 10)):
        rig.run(0.1)
        wake_at = lender.tick(rig.now)
    return wake_at - rig.now


def lines(caplog):
    return [record.getMessage() for record in caplog.records if "loan" in record.getMessage()]


@pytest.mark.parametrize(
    ("rule", "pods", "seconds"),
    [
        ({}, 1, math.inf),
        (RULE, 0, 1),
        (RULE, 1, 0.04),
        ({"max_quota": "unlimited"}, 1, 0.02),
        (RULE, 65, 0.1),
    ],
    ids=["burst only", "no borrower yet", "few borrowers", "steep spikes", "many borrowers"],
)
def test_it_asks_to_be_called_no_more_often_than_its_work_needs(rig, start_lender, rule, pods, seconds):
    rig.set_policy(rule)
    for number in range(pods):
        rig.add_pod(f"web-{number}")
    assert run(rig, start_lender(), 0.1) == pytest.approx(seconds)


def test_it_slows_down_again_when_a_boost_has_ended(rig, start_lender):
    rig.set_policy({"startup_quota": "400%", "startup_time": "60s"})
    rig.add_pod("web")["app"].created_at = time.time_ns()
    lender = start_lender()
    assert run(rig, lender, 0.1) < 0.05
    rig.now += 60
    assert run(rig, lender, 0.1) == pytest.approx(1)


@pytest.mark.parametrize(("half_period_us", "quotas"), [(19_000, BASE), (30_000, MOST)])
def test_a_spike_that_straddles_a_round_is_seen_half_a_period_later(
    rig, start_lender, half_period_us, quotas
):
    rig.set_policy(RULE)
    pod = rig.add_pod("web")
    lender = start_lender()
    for used_us in (0, half_period_us, half_period_us):
        assert rig.quotas(pod) == BASE
        rig.now += 0.05
        rig.kernel.account(pod["app"].cgroup, used_us)
        lender.tick(rig.now)
    assert rig.quotas(pod) == quotas


def test_among_many_borrowers_one_that_has_spiked_is_watched_for_ten_minutes(rig, start_lender):
    rig.set_policy({"max_quota": "700%"})
    pod, *_others = [rig.add_pod(f"web-{number}") for number in range(65)]
    lender = start_lender()
    rig.demand[pod["app"].id] = 1
    run(rig, lender, 0.3)
    rig.demand.clear()
    assert (run(rig, lender, 11), rig.quotas(pod)) == (pytest.approx(0.02), BASE)
    rig.now += 0.02
    rig.kernel.account(pod["app"].cgroup, 30_000)
    lender.tick(rig.now)
    assert rig.quotas(pod) == [279_999] * 2
    run(rig, lender, 1)
    rig.now += 600
    assert run(rig, lender, 0.1) == pytest.approx(0.1)


def test_nothing_stays_raised_while_the_nodes_load_is_unknown(rig, start_lender):
    rig.set_policy(RULE)
    pod = rig.add_pod("web")
    rig.demand[pod["app"].id] = 2
    lender = start_lender()
    assert rig.quotas(pod) == MOST
    (rig.root / "proc/stat").unlink()
    rig.now += 0.1
    lender.tick(rig.now)
    assert rig.quotas(pod) == BASE


def test_a_refused_raise_goes_to_the_others_at_once_is_never_booked_and_is_tried_again(
    rig, start_lender, caplog
):
    def refuse(target):
        if target == refused["app"].cgroup:
            raise OSError(errno.EINVAL, "Invalid argument")

    rig.set_policy(RULE, node_threshold="50%", namespace_caps=[{"namespaces": "*", "cpus": 0.8}])
    refused, other = rig.add_pod("refused"), rig.add_pod("other")
    lender = start_lender()
    rig.before_write = refuse
    rig.demand.update({refused["app"].id: 2, other["app"].id: 2})
    run(rig, lender, 0.1)
    assert (rig.quotas(refused), rig.quotas(other)) == (BASE, MOST)
    assert lines(caplog) == ["default/other/app: loan of 0.800 CPUs starts, by raise"]
    rig.before_write = lambda target: None
    run(rig, lender, 29)
    assert read_accounts(rig.paths)[refused.uid, "app"].refused == "cannot_raise"
    run(rig, lender, 1.2)
    assert rig.quotas(refused) == rig.quotas(other) == [79_999] * 2


def test_a_ledger_that_cannot_be_saved_is_reported_while_lending_goes_on(rig, start_lender, caplog):
    rig.set_policy(RULE)
    pod = rig.add_pod("web")
    lender = start_lender()
    assert lender.unsaved is None
    os.unlink(rig.paths.ledger)
    os.mkdir(rig.paths.ledger)
    rig.demand[pod["app"].id] = 2
    run(rig, lender, 3)
    assert (lender.unsaved, rig.quotas(pod)) == (
        f"{rig.paths.ledger} cannot be written: Is a directory",
        MOST,
    )
    assert [record.getMessage() for record in caplog.records].count(lender.unsaved) == 1
    os.rmdir(rig.paths.ledger)
    run(rig, lender, 1.1)
    assert lender.unsaved is None
    assert read_accounts(rig.paths)[pod.uid, "app"].borrowed_s > 2


def test_closing_ends_the_loans_in_the_ledger_and_the_journal(rig, start_lender, caplog):
    rig.set_policy(RULE)
    pod = rig.add_pod("web")
    rig.demand[pod["app"].id] = 2
    start_lender().close()
    account = read_accounts(rig.paths)[pod.uid, "app"]
    assert (account.loan_cpus, account.borrowed_s > 0) == (0, True)
    assert lines(caplog)[-1].startswith("default/web/app: loan ends, after")


def test_called_only_when_it_asks_it_closes_the_last_account_and_then_sleeps(rig, start_lender):
    rig.set_policy(RULE)
    rig.add_pod("web")
    lender = start_lender()
    rig.set_policy({})
    rig.apply()
    lender.follow_policy(rig.process().policies.load().policy)
    for _call in range(5):
        if (wake_at := lender.tick(rig.now)) < math.inf:
            rig.now = wake_at
    assert (wake_at, read_accounts(rig.paths)) == (math.inf, {})
