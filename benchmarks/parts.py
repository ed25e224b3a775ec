"""The benchmark's parts. As a program, inside the sandbox, it prints each one's results as a line of JSON."""

from __future__ import annotations

import fcntl
import json
import os
import runpy
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import advice, cost, load, neighbours, node, shares, spikes, starts
from benchmarks.cgroups import CPUS, Cgroup
from benchmarks.estimates import Row
from benchmarks.plan import Plan
from plugins.module_utils.cpuburst.policy.schema import DEFAULT_SUSTAINED_CEILING_PERCENT

# Of the machine, for all that is not the benchmark.
MOST_OTHER_PERCENT = 8
_WAIT_FOR_QUIET_S = 30
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


class Part(NamedTuple):
    title: str
    measure: Callable[[node.Node], list[Row]]


PARTS = {
    "headline": Part("A spiky service, a neighbour and a runaway", neighbours.headline),
    "short": Part("One request of 45 ms", spikes.short),
    "spikes_idle": Part("Spikes of 1 s on an idle node", partial(spikes.long, busy=0, aim=1.1)),
    "spikes_65": Part("Spikes of 1 s on a node that is 65% busy", partial(spikes.long, busy=0.65, aim=1.1)),
    "spikes_75": Part("Spikes of 1 s on a node that is 75% busy", partial(spikes.long, busy=0.75, aim=1.5)),
    "steep": Part("Steep spikes of 0.3 s", spikes.steep),
    "runaway_quiet": Part("A runaway on a quiet node", partial(neighbours.runaway, busy=0)),
    "runaway_half": Part("A runaway on a half-busy node", partial(neighbours.runaway, busy=0.5)),
    "borrower": Part("A neighbour during a borrower's spikes", neighbours.borrower),
    "start_quiet": Part("A JVM's start on a quiet node", partial(starts.jvm, busy=0)),
    "start_half": Part("A JVM's start on a half-busy node", partial(starts.jvm, busy=0.5)),
    "shares": Part(
        "Runaways share a node", partial(shares.shares, ceiling_percent=DEFAULT_SUSTAINED_CEILING_PERCENT)
    ),
    "ceiling": Part(
        "Runaways share a node with a sustained ceiling of 90%",
        partial(shares.shares, ceiling_percent=90, sustained_ceiling="90%"),
    ),
    "advice": Part("At the limit and rule that advise gives", advice.check),
    "cost_burst": Part("220 containers with burst", partial(cost.agent, arm="burst", aim_percent=0.3)),
    "cost_lending": Part("220 containers that may borrow", partial(cost.agent, arm="us", aim_percent=2)),
    "cost_apply": Part("One pass over 110 pods", cost.apply),
    "cost_timer": Part("The timer beside a healthy agent", cost.timer),
}


def wait_for_quiet(others_s: Callable[[], float]) -> None:
    for _second in range(_WAIT_FOR_QUIET_S):
        others = load.meter(others_s)
        time.sleep(1)
        if (percent := 100 * others() / CPUS) <= MOST_OTHER_PERCENT:
            return
    raise SystemExit(
        f"The machine is too busy to measure: other work takes {percent:.0f}% of it, and at most "
        f"{MOST_OTHER_PERCENT}% may. Stop that work, or pass --force for a trial."
    )


def measure(part: Part, plan: Plan, top: Cgroup, helper: bytes) -> dict[str, Any]:
    def others_s() -> float:
        return load.busy_s() - top.used_s()

    if not plan.force:
        wait_for_quiet(others_s)
    began, others = time.monotonic(), load.meter(others_s)
    with node.running(plan, top, helper) as running:
        rows = part.measure(running)
    return {
        "title": part.title,
        "seconds": round(time.monotonic() - began),
        "other_work_percent": round(max(100 * others() / CPUS, 0), 1),
        "rows": rows,
        "log": (running.root / "log").read_text(),
    }


def main(plan_json: str, cpu: str, cpuacct: str) -> None:
    plan, top = Plan(**json.loads(plan_json)), Cgroup(Path(cpu), Path(cpuacct))
    helper = Path(plan.helper).read_bytes()
    # Whatever else is printed must not end up among the results.
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", node.SCRATCH], check=True)
    os.environ["JDK_JAVA_OPTIONS"] = f"-Djava.io.tmpdir={node.SCRATCH}"
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    # The client must never wait for the pods that it times.
    (top / "client").create(100_000).enter()
    for name in plan.parts:
        part = PARTS.get(name) or Part("A script", runpy.run_path(name)["measure"])
        print(json.dumps([Path(name).stem, measure(part, plan, top, helper)]), file=results, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
