"""Beside a healthy agent, the timer's pass ends at once unless there may be something to do."""

import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import cpuburst
import pytest
from cpuburst.base.errors import RuntimeUnavailable
from cpuburst.node import last_pass
from cpuburst.node.last_pass import pass_is_needless


@pytest.fixture
def calm(rig):
    rig.set_policy({})
    rig.add_pod("web")
    # File times are coarse, and the changes below must show in them.
    time.sleep(0.02)
    rig.start_agent()
    rig.write("run/cpuburst/agent.json", "{}")
    assert pass_is_needless(rig.paths)
    return rig


def fail_a_pass(rig):
    rig.cri.stop()
    with pytest.raises(RuntimeUnavailable):
        rig.apply()


def leave_a_failed_write(rig):
    rig.kernel.set_burst(rig.pods[0].cgroup, 0)
    rig.before_write = lambda target: os.close(-1)
    assert rig.apply().failures


@pytest.mark.parametrize(
    "change",
    [
        lambda rig: rig.set_policy(),
        lambda rig: rig.write("etc/cpuburst/node.json", "{}"),
        lambda rig: rig.start(rig.pods[0], "app"),
        lambda rig: rig.resize(rig.pods[0], app=100),
        lambda rig: rig.disable(),
        lambda rig: os.utime(rig.paths.agent_status, (0, 0)),
        lambda rig: (rig.write("etc/cpuburst/node.json", '{"metrics_dir": "/m"}'), rig.apply()),
        lambda rig: rig.write("run/cpuburst/pass-required", ""),
        lambda rig: rig.write("run/cpuburst/last-pass", "None\t/a/stamp/of/an/earlier/release\n"),
        fail_a_pass,
        leave_a_failed_write,
    ],
    ids=[
        "policy",
        "settings",
        "start",
        "resize",
        "disable",
        "silent agent",
        "metrics",
        "required",
        "older stamp",
        "failed pass",
        "failed write",
    ],
)
def test_any_trigger_or_doubt_makes_a_pass_needed(calm, change):
    change(calm)
    assert not pass_is_needless(calm.paths)


def while_waiting(monkeypatch, action):
    """Each of the oneshot's pauses takes no time, and lets the agent act. Returns the pauses."""
    pauses, now = [], time.monotonic

    def pause(seconds):
        pauses.append(seconds)
        action()

    clock = SimpleNamespace(time=time.time, monotonic=lambda: now() + sum(pauses), sleep=pause)
    monkeypatch.setattr(last_pass, "time", clock)
    return pauses


def test_it_waits_for_an_agent_that_makes_the_passes_even_if_pods_keep_coming(calm, monkeypatch):
    calm.write("run/cpuburst/agent-passes", "")
    pod = calm.add_pod("new")
    pauses = while_waiting(monkeypatch, lambda: (calm.apply(), calm.add_pod("newer")))
    assert pass_is_needless(calm.paths)
    assert (len(pauses), calm.burst(pod)) == (1, 40_000)


@pytest.mark.parametrize(("silent_s", "most_wait_s"), [(0, 3.1), (10, 0)])
def test_a_frozen_agent_delays_a_pass_by_three_seconds_at_most(calm, monkeypatch, silent_s, most_wait_s):
    calm.write("run/cpuburst/agent-passes", "")
    os.utime(calm.paths.agent_passes_flag, (0, time.time() - silent_s))
    calm.add_pod("new")
    pauses = while_waiting(monkeypatch, lambda: None)
    assert not pass_is_needless(calm.paths)
    assert sum(pauses) <= most_wait_s


def test_the_units_command_loads_next_to_nothing_and_asks_no_runtime(calm):
    template = Path(__file__).parents[3] / "roles/burst/templates/cpuburst.service.j2"
    assert "/cpuburst apply --quiet --linger 5\n" in template.read_text()
    arguments = ["apply", "--quiet", "--linger", "5", "--root", calm.root]
    calm.cri.calls.clear()
    # A dead agent's silence would begin to count on a slow machine.
    os.utime(calm.paths.agent_status, (0, os.path.getmtime(calm.paths.agent_status) + 5))
    done = subprocess.run(
        [sys.executable, "-S", "-X", "importtime", "-m", "cpuburst", *arguments],
        env={"PYTHONPATH": Path(cpuburst.__file__).parents[1]},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "cpuburst.node.last_pass" in done.stderr
    assert ("json" in done.stderr, calm.cri.calls) == (False, {})
