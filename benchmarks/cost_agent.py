"""What the agent uses while it watches, and how long it keeps the runtime waiting."""

from __future__ import annotations

import contextlib
import multiprocessing
import random
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from fakes.node import FakeNode
from fakes.nri_runtime import NriRuntime
from lab.waiting import wait_for

from benchmarks.cost_node import LIMITS, full_node, helper_command
from benchmarks.cost_targets import Footprint

PERIOD_S = 0.1
# A whole number of the agent's drift checks.
WINDOW_S = 3.0
# Between two NRI events: least and most.
PAUSE_S = (0.02, 0.08)


class Runtime:
    """NRI's other end. It gets a process to itself, or the CRI server's threads would be timed with it."""

    link: NriRuntime

    @classmethod
    def listen(cls, socket_path: Path) -> None:
        cls.link = NriRuntime(socket_path)

    @classmethod
    def connect(cls) -> None:
        cls.link.accept()
        cls.link.synchronize()

    @classmethod
    def answer_ms(cls, *event: Any) -> float:
        cls.link.send_event(*event)
        return float(1000 * cls.link.last_wait_s)


@contextlib.contextmanager
def running_agent(node: FakeNode) -> Iterator[tuple[Path, Callable[..., float]]]:
    """Its folder in /proc, and a way to time its answer to an event."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as runtime:
        runtime.submit(Runtime.listen, node.root / "run/nri/nri.sock").result()
        process = subprocess.Popen(helper_command(node, "agent"), stderr=subprocess.DEVNULL)
        try:
            runtime.submit(Runtime.connect).result()
            wait_for(lambda: all(node.burst(pod) for pod in node.pods))
            yield (
                Path(f"/proc/{process.pid}"),
                lambda *event: runtime.submit(Runtime.answer_ms, *event).result(),
            )
            if process.poll() is not None:
                raise SystemExit(f"the agent exited with {process.returncode}")
        finally:
            process.terminate()
            process.wait()


def cpu_seconds(proc: Path) -> float:
    return sum(int(path.read_text().split()[0]) for path in proc.glob("task/*/schedstat")) / 1e9


def memory_mib(proc: Path, kind: str = "VmRSS") -> float:
    return int((proc / "status").read_text().partition(f"{kind}:")[2].split()[0]) / 1024


def let_pods_work(node: FakeNode, seconds: float, share_of_limit: float) -> None:
    """Counters that stand still would flatter an agent that skips them."""
    for _period in range(round(seconds / PERIOD_S)):
        next_period = time.monotonic() + PERIOD_S
        for pod in node.pods:
            for owner in (pod, *pod.running):
                node.kernel.account(owner.cgroup, round(owner.quota_us * share_of_limit))
        node.account_cpu(PERIOD_S, 1)
        time.sleep(max(next_period - time.monotonic(), 0))


def measure_footprint(pods: int, max_quota: str, windows: int) -> Footprint:
    with full_node(pods) as node:
        node.set_policy({"max_quota": max_quota})
        with running_agent(node) as (proc, _answer_ms):

            def clocks() -> tuple[float, float]:
                return cpu_seconds(proc), time.monotonic()

            let_pods_work(node, WINDOW_S, 0.4)
            marks = [clocks()]
            for _window in range(windows):
                let_pods_work(node, WINDOW_S, 0.4)
                marks.append(clocks())
            rss_mib = memory_mib(proc)
    percents = [100 * (new[0] - old[0]) / (new[1] - old[1]) for old, new in zip(marks, marks[1:])]
    return Footprint(percents, rss_mib)


def measure_empty_answers(pods: int, events: int) -> list[float]:
    """The floor: updates of the cpuset alone, which the agent only reads and answers."""
    pauses, answers = random.Random(0), []
    with full_node(pods) as node, running_agent(node) as (_proc, answer_ms):
        for _event in range(events):
            time.sleep(pauses.uniform(*PAUSE_S))
            answers.append(answer_ms("UpdateContainer", node.pods[0], node.pods[0]["app"], None))
    return answers


def measure_answers(pods: int, events: int, beside_passes: bool) -> list[float]:
    """Milliseconds for each event, while one pod after another is resized and replaced."""
    answers: list[float] = []
    pauses = random.Random(0)
    with full_node(pods) as node, running_agent(node) as (_proc, answer_ms), contextlib.ExitStack() as stack:
        if beside_passes:
            command = helper_command(node, "apply", "--quiet", "--linger", "3600")
            loop = ["sh", "-c", 'trap "kill \\$!; exit" TERM; while :; do "$@" & wait; done', "sh", *command]
            passes = stack.enter_context(subprocess.Popen(loop, stderr=subprocess.DEVNULL))
            stack.callback(passes.terminate)

        def timed(*event: Any) -> None:
            time.sleep(pauses.uniform(*PAUSE_S))
            answers.append(answer_ms(*event))

        node.on_event = timed
        while len(answers) < events:
            node.remove_pod(node.pods[0])
            pod = node.add_pod(f"new-{len(answers)}", LIMITS)
            if not all(node.burst(container) for container in pod.running):
                raise SystemExit("a container started without burst")
            if not node.resize(pod, app=200):
                raise SystemExit("burst blocked a resize")
    return answers
