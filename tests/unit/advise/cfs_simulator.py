"""CFS bandwidth control for a container in its pod, in steps of 2 ms. Shares no logic with the advice."""

import random
from collections import defaultdict

from cpuburst.advise.trace import Trace
from cpuburst.node.cgroup.controller import Counters

STEP_US = 2_000


class Level:
    def __init__(self, quota, burst, period, phase):
        self.quota, self.burst, self.period, self.phase = quota, burst, period, phase
        self.runtime = quota + burst
        self.periods = self.throttled = self.throttled_us = self.waited_us = self.usage = self.bursts = 0
        self.usage_at_refill = 0

    def refill(self):
        used, self.usage_at_refill = self.usage - self.usage_at_refill, self.usage
        # The kernel's timer stops for an idle group, and counts throttling when the period ends.
        self.periods += bool(used or self.waited_us)
        self.throttled += self.waited_us > 0
        self.bursts += used > self.quota
        self.throttled_us += self.waited_us
        self.waited_us = 0
        self.runtime = min(self.runtime + self.quota, self.quota + self.burst)

    def counters(self):
        return Counters(self.periods, self.throttled, int(self.throttled_us), self.bursts, int(self.usage))


def spikes(work_us, every_us, seconds, seed=0, spread=0.0, steady_us=0):
    """Work by the step at which it arrives. `steady_us` is a load per 100 ms beside the spikes."""
    chance, arrivals = random.Random(seed), defaultdict(float)
    for due in range(chance.randrange(every_us), seconds * 10**6, every_us):
        due += chance.uniform(0, spread) * every_us
        arrivals[int(due // STEP_US)] += work_us * chance.uniform(1 - spread, 1)
    for step in range(0, seconds * 10**6 // STEP_US, 5) if steady_us else ():
        arrivals[step] += steady_us / 10
    return arrivals


def simulate(
    arrivals,
    seconds,
    quota,
    *,
    threads=1,
    burst=0,
    pod_burst=None,
    max_quota=None,
    period=100_000,
    jitter_us=20_000,
    seed=0,
):
    """The container's trace as the sampler would take it. `max_quota` is lent at the first throttling."""
    chance, steps = random.Random(seed), period // STEP_US
    own = Level(quota, burst, period, chance.randrange(steps))
    pod = Level(quota, burst if pod_burst is None else pod_burst, period, chance.randrange(steps))
    trace, pod_trace = Trace(period), Trace(period)
    waiting, readings, next_reading = 0.0, 0, 0
    for step in range(seconds * 10**6 // STEP_US + 1):
        if step % steps == own.phase:
            own.refill()
        if step % steps == pod.phase:
            pod.refill()
        if step >= next_reading:
            trace.add(step * STEP_US / 1e6, [own.counters()])
            pod_trace.add(step * STEP_US / 1e6, [pod.counters()])
            if pod_trace.latest.periods and trace.latest.slots:
                trace.share_throttling(pod_trace)
            if max_quota and trace.lost_periods:
                own.quota = pod.quota = max_quota
            readings += 1
            stall = 8 if chance.random() < 0.01 else 1
            next_reading = (readings * 100_000 + chance.uniform(0, jitter_us) * stall) // STEP_US
        waiting += arrivals.get(step, 0)
        if waiting:
            wanted = min(waiting, threads * STEP_US)
            done = min(wanted, own.runtime, pod.runtime)
            waiting -= done
            for level in (own, pod):
                level.usage += done
                level.runtime -= done
                if done < wanted and level.runtime <= 0:
                    level.waited_us += threads * STEP_US - done
    return trace
