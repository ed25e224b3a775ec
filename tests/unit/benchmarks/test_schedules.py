import itertools
import random

import pytest

from benchmarks import arms, long_spikes, neighbours, schedule, short_spikes, spikes

SHAPES = [short_spikes.SHAPE, long_spikes.SHAPE]


def test_a_spike_keeps_its_rate_throughout():
    times = schedule.spike(random.Random(0), 500, 1000, 80)
    assert [sum(start <= time < start + 100 for time in times) for start in range(500, 1500, 100)] == [8] * 10


@pytest.mark.parametrize("shape", SHAPES)
def test_the_seed_decides_the_schedule(shape):
    one, again, other = (shape.block(random.Random(seed), 0) for seed in (1, 1, 2))
    assert one == again != other


@pytest.mark.parametrize("shape", SHAPES)
def test_all_arms_get_the_same_spikes_and_never_at_once(shape):
    block = shape.block(random.Random(0), 3)
    offsets = [[time - spike[0] for spike in own for time in spike] for own in block.values()]
    assert offsets == [pytest.approx(offsets[0])] * len(arms.ARMS)
    for earlier, later in itertools.pairwise(sorted(spike for own in block.values() for spike in own)):
        assert later[0] - earlier[-1] > 100


def test_each_arm_comes_first_in_turn():
    blocks = [long_spikes.SHAPE.block(random.Random(0), number) for number in range(len(arms.ARMS))]
    assert tuple(min(block, key=block.get) for block in blocks) == arms.ARMS


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("http_ms", [0.05, 1.2, 15])
def test_a_spike_takes_its_cpu_time_whatever_http_costs(shape, http_ms):
    def spike_ms(work_ms):
        return sum(schedule.whole_ms(work_ms, number) + http_ms for number in range(shape.requests_per_spike))

    overhead_ms = shape.overhead_ms(5, used_ms=shape.spikes_per_block * spike_ms(5))
    assert spike_ms(shape.work_ms([overhead_ms, overhead_ms, 900])) == pytest.approx(
        shape.spike_cpu_ms, abs=0.5
    )


def test_long_spikes_take_twice_the_limit_for_a_second():
    shape = long_spikes.SHAPE
    assert (shape.spike_ms, shape.spike_cpu_ms) == (1000, 2 * arms.LIMIT_MILLICORES)


def test_every_long_spike_comes_after_the_last_loan_has_ended():
    # As the order rotates, an arm's next spike comes one turn early.
    rest_ms = (len(arms.ARMS) - 1) * long_spikes.SHAPE.turn_ms - long_spikes.SHAPE.spike_ms
    assert rest_ms > 1000 * spikes.LOAN_ENDS_AFTER_S


def test_short_spikes_need_burst_and_leave_two_periods_to_refill_it():
    shape = short_spikes.SHAPE
    assert arms.QUOTA_US < 1000 * shape.spike_cpu_ms < 2 * arms.QUOTA_US
    for earlier, later in itertools.pairwise(shape.block(random.Random(0), 0)[arms.BURST]):
        assert later[0] - earlier[-1] > 200


def test_the_neighbour_is_measured_after_its_warm_up_and_the_filler_its_work():
    design = neighbours.Design()
    times = neighbours.arrivals(design, random.Random(0), filler_cores=0.5)
    counted = [time for window in times.neighbour[1:] for time in window]
    assert len(counted) == design.windows * design.neighbour_requests_per_window
    assert design.warm_up_ms <= min(counted) < max(counted) <= design.block_ms
    assert len(times.filler[0]) * design.filler_work_ms == pytest.approx(design.block_ms / 2, rel=0.01)
