"""The limit that would have served, against a simulated kernel that shares no code with the replay."""

import random

import pytest
from cfs_simulator import simulate, spikes
from cpuburst.advise.limits import replay
from cpuburst.advise.verdict import Loans, Setting, classify

SECONDS, GENEROUS = 20, 400_000


def replayed(arrivals, quota=GENEROUS, threads=1, seconds=SECONDS, **setting):
    trace, setting = simulate(arrivals, seconds, quota, threads=threads), Setting(quota, 16, **setting)
    return replay(trace, setting, classify(trace, setting))


@pytest.mark.parametrize("seed", range(25))
def test_with_burst_alone_nothing_waits_at_that_limit(seed):
    chance = random.Random(seed)
    work, every = chance.choice([20, 45, 120, 600]) * 1000, chance.randrange(700, 3000) * 1000
    arrivals = spikes(work, every, SECONDS, seed, 0.2, chance.choice([0, 5000, 30_000]))
    threads = chance.choice([1, 2])
    quota = replayed(arrivals, threads=threads).replay_millicores * 100
    assert quota < GENEROUS
    assert simulate(arrivals, SECONDS, quota, burst=quota, threads=threads, seed=seed + 1).lost_periods == 0


def test_loans_lower_the_limit_for_a_spike_and_not_for_what_outlasts_savings():
    spike, plateau = replayed(spikes(900_000, 5_000_000, SECONDS)), replayed({0: 55e6}, seconds=60)
    assert 650 <= spike.replay_with_loans_millicores <= 850
    assert spike.replay_millicores > 1000
    assert plateau.replay_with_loans_millicores > 1000


@pytest.mark.parametrize(
    "setting",
    [
        {"can_scale": False},
        {"can_burst": False},
        {"is_rationed": True},
        {"loans": Loans(node_refusal="node_busy")},
        {"loans": Loans(refused_s={"priority": 1})},
    ],
)
def test_no_loan_is_counted_on_where_it_may_not_come(setting):
    alone, with_loans, may_borrow = replayed(spikes(900_000, 5_000_000, SECONDS), **setting)
    assert (with_loans, may_borrow) == (alone, False)


def test_a_start_is_left_to_the_boost():
    found = replayed({0: 10e6}, quota=200_000, age_s=45)
    assert found.replay_with_loans_millicores == 100 < 1000 < found.replay_millicores


@pytest.mark.parametrize(
    ("language", "limit", "enough"),
    [
        (None, 2000, 100),
        (None, 8000, 400),
        ("jvm", 2000, 1050),
        ("jvm", 1000, 100),
        ("go-automaxprocs", 4000, 2000),
        ("go-1.25", 4000, 200),
    ],
)
def test_a_runtime_keeps_two_threads_and_top_ups_can_reach_the_old_limit(language, limit, enough):
    arrivals = spikes(2_400, 100_000, 5)
    assert (
        replayed(arrivals, limit * 100, seconds=5, language=language).replay_with_loans_millicores == enough
    )
