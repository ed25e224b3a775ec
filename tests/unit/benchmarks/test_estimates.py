import random

import pytest

from benchmarks import estimates, verdicts


@pytest.fixture(autouse=True)
def fewer_draws(monkeypatch):
    monkeypatch.setattr(estimates, "RESAMPLES", 200)


def singles(values):
    return [[value] for value in values]


def width(estimate):
    return estimate["high"] - estimate["low"]


def test_percentiles_are_nearest_rank():
    summary = estimates.describe(singles(range(200, 0, -1)))
    assert (summary["p50_ms"]["value"], summary["p99_ms"]["value"], summary["samples"]) == (100, 198, 200)


def test_the_interval_of_a_median_has_the_width_that_theory_gives():
    # For 400 uniform samples over 1000: 2 * 1.96 * 1000 / (2 * sqrt(400)).
    median = estimates.describe(singles(2.5 * step for step in range(400)))["p50_ms"]
    assert median["low"] < 500 < median["high"]
    assert width(median) == pytest.approx(98, rel=0.25)


def test_requests_that_move_together_count_as_one():
    spikes = [[level] * 25 for level in range(1, 41)]
    apart = singles(value for spike in spikes for value in spike)
    assert width(estimates.describe(spikes)["p50_ms"]) > 3 * width(estimates.describe(apart)["p50_ms"])


def test_a_ratio_draws_the_same_groups_from_both_arms():
    chance = random.Random(0)
    floor = [[chance.uniform(1, 100) for _ in range(5)] for _ in range(30)]
    doubled = [[2 * value for value in group] for group in floor]
    assert estimates.describe(doubled, floor)["p99_ratio"] == {"value": 2, "low": 2, "high": 2}
    with pytest.raises(ValueError, match="paired"):
        estimates.describe(doubled[1:], floor)


@pytest.mark.parametrize(
    ("low", "value", "high", "wanted"),
    [
        (0.92, 1, 1.04, "met"),
        (0.7, 0.9, 0.95, "not shown"),
        (0.78, 0.8, 1, "not shown"),
        (1.1, 2, 3, "missed"),
    ],
)
def test_a_wide_interval_meets_no_target_that_asks_for_a_narrow_one(low, value, high, wanted):
    judged = verdicts.interval_at_most("", {"value": value, "low": low, "high": high}, 1.05)
    assert verdicts.narrow_enough(judged, 0.1)["verdict"] == wanted


@pytest.mark.parametrize(
    ("before", "after", "wanted"), [(100, 1, "met"), (99, 1, "missed"), (0, 0, "missed")]
)
def test_a_fall_needs_something_to_fall_from(before, after, wanted):
    assert verdicts.down_by("", before, after, 99)["verdict"] == wanted


def test_a_geometric_mean_has_the_interval_of_students_t():
    # In powers of 2, the mean is 1 and the margin 4.303 / sqrt(3).
    assert estimates.geometric_mean([1, 2, 4]) == {"value": 2, "low": 0.36, "high": 11.19}


@pytest.mark.parametrize(
    ("low", "high", "at_least", "at_most"),
    [(2.1, 3, "met", "missed"), (1, 1.9, "missed", "met"), (1.9, 2.1, "not shown", "not shown")],
)
def test_an_interval_that_holds_the_target_shows_nothing(low, high, at_least, at_most):
    figure = {"value": (low + high) / 2, "low": low, "high": high}
    assert verdicts.interval_at_least("", figure, 2)["verdict"] == at_least
    assert verdicts.interval_at_most("", figure, 2)["verdict"] == at_most
