"""The demo claims only what its two pods show."""

import math

import pytest
from lab import demo
from lab.errors import LabError

CONTROL = demo.Measurement([120] * demo.REQUESTS, 0, 50, 50)


def treated(faster, others_ms, burst_us=40_000):
    return demo.Measurement([70] * faster + [others_ms] * (demo.REQUESTS - faster), burst_us, 0, 0)


def test_a_clear_lead_is_stated_without_a_warning():
    assert demo.conclusion(CONTROL, treated(58, 300)).endswith("faster than the control in 58 of 60 turns.")


@pytest.mark.parametrize(
    ("faster", "words"),
    [(50, "too noisy to tell about the p90"), (41, "may be chance"), (19, "may be chance"), (18, "report")],
)
def test_a_worse_figure_never_goes_without_comment(faster, words):
    assert words in demo.conclusion(CONTROL, treated(faster, 246))


def test_noise_is_no_excuse_for_a_pod_without_burst():
    with pytest.raises(LabError, match="no burst"):
        demo.conclusion(CONTROL, treated(30, 246, burst_us=0))


def test_chance_gives_a_clear_lead_in_fewer_than_1_of_500_runs():
    ways = sum(math.comb(demo.REQUESTS, faster) for faster in range(demo.CLEAR_LEAD, demo.REQUESTS + 1))
    assert ways / 2**demo.REQUESTS < 1 / 500
