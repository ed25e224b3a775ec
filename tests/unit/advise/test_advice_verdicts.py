import random

import pytest
from cfs_simulator import simulate, spikes
from cpuburst.advise.trace import throttled_periods
from cpuburst.advise.verdict import Loans, Setting, classify
from cpuburst.policy.schema import LendingPolicy

SECONDS, CPUS, QUOTA = 20, 16, 20_000


def advise(arrivals, quota=QUOTA, seconds=SECONDS, setting=None, **options):
    trace = simulate(arrivals, seconds, quota, **options)
    return trace, classify(trace, Setting(quota, CPUS, **(setting or {})))


def followed(advice, arrivals, quota, can_burst=True, **options):
    if advice.verdict == "limit":
        return simulate(arrivals, SECONDS, advice.suggested_limit_millicores * 100, **options)
    most = advice.max_quota_percent and quota * advice.max_quota_percent / 100
    return simulate(arrivals, SECONDS, quota, burst=quota * can_burst, max_quota=most, **options)


def random_workload(seed):
    chance = random.Random(seed)
    quota = chance.choice([5_000, 20_000, 40_000, 80_000, 150_000])
    work = quota * chance.choice([1.2, 1.5, 1.8, 2.2, 3, 5, 12]) * chance.uniform(0.95, 1.05)
    load, steady = chance.uniform(0.15, 1.1), chance.choice([0, 0, 0.1, 0.3])
    every = int(min(work / quota / load * 100_000, 4e6))
    arrivals = spikes(work, every, SECONDS, seed, chance.choice([0, 0.1, 0.4]), steady * quota)
    return arrivals, quota, chance.choice([1, 2, 4] if quota < 100_000 else [2, 4, 8])


@pytest.mark.parametrize("seed", range(120))
def test_following_the_advice_removes_the_throttling(seed):
    arrivals, quota, threads = random_workload(seed)
    can_burst = seed % 6 != 0
    before, advice = advise(arrivals, quota, threads=threads, seed=seed, setting={"can_burst": can_burst})
    if advice.verdict == "fine":
        assert before.lost_periods <= 2
        return
    # Another seed: the timers' phases will not be the same again.
    after = followed(advice, arrivals, quota, can_burst, threads=threads, seed=seed + 1000)
    assert after.lost_periods <= max(3, 0.15 * before.lost_periods), advice


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("work_ms", "every_ms", "verdict"),
    [(30, 530, "burst"), (32, 370, "burst"), (150, 1500, "scaling"), (70, 900, "scaling"), (6, 20, "limit")],
)
def test_the_least_remedy_is_named_despite_jitter(work_ms, every_ms, verdict, seed):
    arrivals = spikes(work_ms * 1000, every_ms * 1000, SECONDS, seed)
    assert advise(arrivals, seed=seed, jitter_us=40_000)[1].verdict == verdict


def test_a_steady_load_is_not_counted_into_the_spikes():
    assert advise(spikes(22_000, 830_000, SECONDS, steady_us=8_000))[1].verdict == "burst"


def test_one_thread_cannot_outrun_a_large_quota_and_its_burst():
    arrivals = spikes(250_000, 2_000_000, SECONDS)
    assert advise(arrivals, 80_000)[1].verdict == "burst"
    assert advise(arrivals, 80_000, threads=4)[1].verdict == "scaling"


def test_burst_on_the_container_alone_leaves_throttling_that_only_the_pod_shows():
    trace, advice = advise(
        spikes(36_000, 530_000, SECONDS), burst=QUOTA, pod_burst=0, setting={"burst_us": QUOTA}
    )
    assert trace.throttled_periods == 0 < trace.pod_throttled_periods
    assert (advice.verdict, advice.reason) == ("burst", "more_burst")


def test_burst_is_not_advised_to_who_has_it():
    has_it = {"burst_us": QUOTA, "has_full_burst": True}
    assert advise(spikes(55_000, 730_000, SECONDS), burst=QUOTA, setting=has_it)[1].verdict == "scaling"


def test_what_helps_is_kept():
    setting = {
        "burst_us": QUOTA,
        "has_full_burst": True,
        "lending": LendingPolicy(600),
        "loans": Loans(largest_cpus=1),
    }
    advice = advise(spikes(150_000, 1_500_000, SECONDS), burst=QUOTA, max_quota=119_999, setting=setting)[1]
    assert advice[:4] == ("fine", "helped", True, 600)


def test_living_on_a_raised_quota_needs_a_higher_limit():
    setting = {"lending": LendingPolicy(300), "loans": Loans(largest_cpus=0.4)}
    advice = advise(spikes(6_000, 20_000, SECONDS), max_quota=59_999, setting=setting)[1]
    assert (advice.verdict, advice.reason, advice.suggested_limit_millicores) == ("limit", "borrowing", 400)


@pytest.mark.parametrize(
    ("setting", "verdict", "reason"),
    [
        ({"can_burst": False}, "scaling", "no_kernel_burst"),
        ({"can_burst": False, "can_scale": False}, "limit", "cannot_scale"),
        ({"has_full_burst": True, "lending": LendingPolicy(900)}, "scaling", "not_lent"),
    ],
)
def test_only_what_the_node_can_do_is_advised(setting, verdict, reason):
    assert advise(spikes(32_000, 530_000, SECONDS), setting=setting)[1][:2] == (verdict, reason)


@pytest.mark.parametrize(
    ("arrivals", "seconds", "reason"),
    [
        ({}, SECONDS, "idle"),
        (spikes(2_000, 20_000, SECONDS), SECONDS, "not_throttled"),
        ({500: 45_000}, SECONDS, "rarely_throttled"),
        (spikes(6_000, 20_000, 3), 3, "too_little_data"),
    ],
)
def test_kinds_of_fine_are_told_apart(arrivals, seconds, reason):
    assert advise(arrivals, seconds=seconds)[1][:2] == ("fine", reason)


def test_a_short_period_banks_less():
    assert advise(spikes(30_000, 530_000, SECONDS), 4_000, period=20_000)[1].verdict == "scaling"


def test_the_bank_holds_one_quota_and_fills_only_from_what_is_unused():
    assert throttled_periods([0, 0, 0, 20], 10, 10) == 0
    assert throttled_periods([0, 0, 0, 25], 10, 10) == 1
    assert throttled_periods([20, 10, 15], 10, 10) == 1
