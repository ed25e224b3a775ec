import itertools
import random

import pytest
from lab.errors import LabError

from benchmarks import long_spikes, neighbours, schedule, short_spikes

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


@pytest.mark.parametrize("shape", SHAPES)
def test_the_service_uses_40_percent_of_its_limit(shape):
    assert 1000 * shape.spike_cpu_ms / shape.every_ms == pytest.approx(0.4 * shape.limit_millicores)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("http_ms", [0.05, 1.2, 2.5])
def test_a_spike_takes_its_cpu_time_whatever_http_costs(shape, http_ms):
    def spike_ms(work_ms):
        return sum(schedule.whole_ms(work_ms, number) + http_ms for number in range(shape.requests_per_spike))

    corrected = shape.corrected_work_ms(5, used_ms=shape.spikes_per_block * spike_ms(5))
    assert spike_ms(corrected) == pytest.approx(shape.spike_cpu_ms, abs=0.5)


def test_a_guest_too_slow_for_the_spike_is_refused():
    with pytest.raises(LabError, match="too slow"):
        short_spikes.SHAPE.corrected_work_ms(1, used_ms=10_000)


def test_long_spikes_take_twice_the_limit_for_a_second():
    shape = long_spikes.SHAPE
    assert (shape.spike_ms, shape.spike_cpu_ms) == (1000, 2 * shape.limit_millicores)


def test_short_spikes_need_burst_and_leave_two_periods_to_refill_it():
    shape = short_spikes.SHAPE
    assert shape.quota_us < 1000 * shape.spike_cpu_ms < 2 * shape.quota_us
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
