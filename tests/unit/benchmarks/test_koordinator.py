import pytest

from benchmarks.koordinator import next_quota


@pytest.mark.parametrize(
    ("quota", "throttled", "node_load", "wanted"),
    [
        (1000, True, 0.1, 1200),
        (2900, True, 0.1, 3000),
        (2000, False, 0.1, 2000),
        (2000, True, 0.47, 2000),
        (2000, True, 0.5, 1600),
        (1100, False, 0.9, 1000),
    ],
    ids=["rises", "ceiling", "stays when quiet", "cooling", "overload", "floor"],
)
def test_the_models_steps(quota, throttled, node_load, wanted):
    assert next_quota(quota, 1000, throttled, node_load) == wanted
