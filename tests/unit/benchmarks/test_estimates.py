import random

import pytest

from benchmarks import estimates


@pytest.fixture(autouse=True)
def fewer_draws(monkeypatch):
    monkeypatch.setattr(estimates, "RESAMPLES", 200)


def singles(values):
    return [[value] for value in values]


def figure(statistic, groups):
    return estimates.row("", "us", statistic, "ms", groups)["figure"]


def width(estimate):
    return estimate["high"] - estimate["low"]


def test_percentiles_are_nearest_rank():
    values = singles(range(200, 0, -1))
    assert (figure("median", values)["value"], figure("p99", values)["value"]) == (100, 198)


def test_the_interval_of_a_median_has_the_width_that_theory_gives():
    # For 400 uniform samples over 1000: 2 * 1.96 * 1000 / (2 * sqrt(400)).
    median = figure("median", singles(2.5 * step for step in range(400)))
    assert median["low"] < 500 < median["high"]
    assert width(median) == pytest.approx(98, rel=0.25)


def test_requests_that_move_together_count_as_one():
    spikes = [[level] * 25 for level in range(1, 41)]
    apart = singles(value for spike in spikes for value in spike)
    assert width(figure("median", spikes)) > 3 * width(figure("median", apart))


def test_a_ratio_draws_the_same_groups_from_both_arms():
    chance = random.Random(0)
    floor = [[chance.uniform(1, 100) for _ in range(5)] for _ in range(30)]
    doubled = [[2 * value for value in group] for group in floor]
    assert estimates.row("", "us", "p99", "ms", doubled, floor)["ratio"] == {"value": 2, "low": 2, "high": 2}


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        ([0.95, 1, 1.05], "met"),
        ([1, 1.05, 1.5], "too close to call"),
        ([1.2, 2, 3], "missed"),
        ([0.5, 0.6, 0.7], "missed"),
        ([1, 1], "too few rounds"),
    ],
)
def test_only_a_whole_interval_meets_or_misses_an_aim(values, wanted):
    row = estimates.row(
        "", "us", "mean", "s", singles(10 * each for each in values), singles([10] * len(values))
    )
    assert estimates.verdict(row | {"aim": [0.9, 1.1]}) == wanted
