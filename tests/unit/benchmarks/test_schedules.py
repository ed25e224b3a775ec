import itertools
import random

import pytest

from benchmarks import long_spikes, neighbours, schedule, short_spikes

HTTP_US = 2500
SHAPES = [short_spikes.SHAPE, long_spikes.SHAPE]


def test_a_spike_keeps_its_rate_throughout():
    times = schedule.spike(random.Random(0), 500, 1000, 80)
    assert [sum(start <= time < start + 100 for time in times) for start in range(500, 1500, 100)] == [8] * 10


@pytest.mark.parametrize("shape", SHAPES)
def test_the_seed_decides_the_schedule(shape):
    assert shape.block(random.Random(1)) == shape.block(random.Random(1)) != shape.block(random.Random(2))


@pytest.mark.parametrize("shape", SHAPES)
def test_every_arm_gets_1000_requests(shape):
    assert shape.rounds * sum(map(len, shape.block(random.Random(0)))) >= 1000


def test_short_spikes_need_burst_and_leave_two_periods_to_refill_it():
    shape = short_spikes.SHAPE
    assert shape.quota_us < (1000 * shape.work_ms + HTTP_US) * shape.requests_per_spike < 2 * shape.quota_us
    for seed in range(20):
        for earlier, later in itertools.pairwise(shape.block(random.Random(seed))):
            assert later[0] - earlier[-1] > 200


def test_the_neighbour_gets_1000_requests_after_its_warm_up_and_the_filler_its_work():
    design = neighbours.Design()
    times = neighbours.arrivals(design, random.Random(0), filler_cores=0.5)
    counted = [time for window in times.neighbour[1:] for time in window]
    assert design.rounds * len(counted) >= 1000
    assert design.warm_up_ms <= min(counted) < max(counted) <= design.block_ms
    assert len(times.filler[0]) * design.filler_work_ms == pytest.approx(design.block_ms / 2, rel=0.01)
