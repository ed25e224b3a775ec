"""Beside a healthy agent the oneshot ends at once. At any doubt it makes the pass, and shows how it went."""

import os
import subprocess
import sys
from pathlib import Path

import cpuburst
import pytest
from cpuburst.cli import main
from cpuburst.node.heartbeat import agent_is_healthy

UNIT = Path(__file__).parents[3] / "roles/burst/templates/cpuburst.service.j2"


def oneshot_arguments(rig):
    [command] = [line for line in UNIT.read_text().splitlines() if line.startswith("ExecStart=")]
    return [*command.partition("/cpuburst ")[2].split(), "--linger", "0", "--root", str(rig.root)]


@pytest.fixture
def calm(rig):
    rig.set_policy({})
    rig.add_pod("web")
    rig.start_agent(nri=True)
    rig.sleep(2)
    assert agent_is_healthy(rig.paths)
    return rig


def refuse_a_write(rig):
    rig.before_write = lambda target: target.startswith("kubepods") and os.close(-1)
    rig.on_event = lambda *event: None
    rig.add_pod("new")
    rig.sleep(3)


DOUBTS = {
    "policy": lambda rig: rig.set_policy(),
    "settings": lambda rig: rig.write("etc/cpuburst/node.json", "{}"),
    "disable": lambda rig: rig.disable(),
    "frozen agent": lambda rig: os.utime(rig.paths.heartbeat, (0, 0)),
    "dead agent": lambda rig: rig.kill_agent(),
    "failed pass": lambda rig: (rig.cri.stop(), rig.sleep(125)),
    "refused write": refuse_a_write,
    "broken settings": lambda rig: (rig.write("etc/cpuburst/node.json", "{"), rig.sleep(3)),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_doubt_leaves_the_pass_to_the_oneshot(calm, doubt):
    DOUBTS[doubt](calm)
    assert not agent_is_healthy(calm.paths)


def test_the_agent_vouches_for_a_new_policy_once_it_has_applied_it(calm):
    calm.set_policy({"burst": "50%"})
    calm.sleep(3)
    assert (agent_is_healthy(calm.paths), calm.bursts(calm.pods[0])) == (True, [20_000, 20_000])


@pytest.mark.parametrize("agent_has_seen_it_for_s", [0, 3])
def test_the_oneshot_fails_on_a_broken_policy_beside_an_agent_on_nri(calm, agent_has_seen_it_for_s):
    calm.write("etc/cpuburst/policy.json", '{"rules": 1}')
    calm.sleep(agent_has_seen_it_for_s)
    assert main(oneshot_arguments(calm)) == 2


def test_apply_by_hand_always_makes_a_pass(calm):
    calm.cri.calls.clear()
    assert main(["apply", "--quiet", "--linger", "0", "--root", str(calm.root)]) == 0
    assert calm.cri.calls["ListContainers"] == 1


def test_the_units_command_loads_no_policy_code_and_asks_no_runtime(calm):
    calm.cri.calls.clear()
    # The agent's silence would begin to count on a slow machine.
    os.utime(calm.paths.heartbeat, (0, os.path.getmtime(calm.paths.heartbeat) + 4))
    done = subprocess.run(
        [sys.executable, "-S", "-X", "importtime", "-m", "cpuburst", *oneshot_arguments(calm)],
        env={"PYTHONPATH": Path(cpuburst.__file__).parents[1]},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "cpuburst.node.heartbeat" in done.stderr
    assert ("cpuburst.policy" in done.stderr, calm.cri.calls) == (False, {})
