"""Waits and looks that several scenarios share."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from lab.cgroups import PodCgroups
from lab.cluster import Pod
from lab.node import Node
from lab.waiting import wait_for

POLICY_FILE = "/etc/cpuburst/policy.json"


def bursts(cgroups: PodCgroups) -> dict[str, int | None]:
    """By container name, and "pod" for the pod's own cgroup."""
    return {"pod": cgroups.pod.burst} | {name: each.burst for name, each in cgroups.containers.items()}


def quotas(cgroups: PodCgroups) -> dict[str, int | None]:
    return {"pod": cgroups.pod.quota} | {name: each.quota for name, each in cgroups.containers.items()}


def _by_name(wanted: int | Mapping[str, int]) -> dict[str, int]:
    return {"pod": wanted, "app": wanted} if isinstance(wanted, int) else dict(wanted)


def wait_for_burst(pod: Pod, wanted: int | Mapping[str, int], timeout: float = 60) -> None:
    """A number stands for a pod with the one container "app"."""
    values = _by_name(wanted)
    wait_for(lambda: bursts(pod.cgroups()), timeout, until=values.__eq__, what=f"burst {values} on {pod}")


def wait_for_quota(pod: Pod, wanted: int | Mapping[str, int], timeout: float = 60) -> None:
    values = _by_name(wanted)
    wait_for(lambda: quotas(pod.cgroups()), timeout, until=values.__eq__, what=f"quota {values} on {pod}")


def cpus_used(node: Node, cgroup: str) -> float:
    """Over the next two seconds, by the node's own clock."""
    file, per_second = ("cpu.stat", 1e6) if node.cgroup_mode == "v2" else ("cpuacct.usage", 1e9)
    read = f"head -1 {cgroup}/{file}"
    output = node.sh(f"date +%s.%N; {read}; sleep 2; {read}; date +%s.%N")
    start, first, second, end = map(float, output.replace("usage_usec", "").split())
    return (second - first) / per_second / (end - start)


def status_of(node: Node, pod: Pod, container: str = "app") -> dict[str, Any]:
    rows = node.json("cpuburst status --json")["containers"]
    found = [
        r for r in rows if (r["namespace"], r["pod"], r["container"]) == (pod.namespace, pod.name, container)
    ]
    if len(found) != 1:
        raise AssertionError(f"status has {len(found)} rows for {pod}")
    return dict(found[0])


def agent_status(node: Node) -> dict[str, Any]:
    """Read from its file, which is quicker than the command on an emulated guest."""
    status = dict(node.json("cat /run/cpuburst/agent.json"))
    if str(status["pid"]) != unit_property(node, "cpuburst-agent", "MainPID"):
        raise AssertionError("the status is of an earlier agent")
    return status


def wait_for_nri(node: Node, state: str = "connected") -> None:
    wait_for(lambda: agent_status(node)["nri"], 120, until=state.__eq__, what=f"NRI to be {state}")


def unit_property(node: Node, unit: str, name: str) -> str:
    return node.sh(f"systemctl show --value --property={name} {unit}")


def wait_for_idle_oneshot(node: Node) -> None:
    """The path unit misses what happens in the moment that the oneshot ends."""
    wait_for(
        lambda: unit_property(node, "cpuburst", "ActiveState") != "activating", what="the oneshot to end"
    )


def put_policy(node: Node, policy: Mapping[str, Any] | str) -> None:
    wait_for_idle_oneshot(node)
    node.put(POLICY_FILE, policy if isinstance(policy, str) else json.dumps(policy))


@contextmanager
def other_policy(node: Node, policy: Mapping[str, Any] | str) -> Iterator[None]:
    original = node.sh(f"cat {POLICY_FILE}") + "\n"
    put_policy(node, policy)
    try:
        yield
    finally:
        put_policy(node, original)


@contextmanager
def stopped(node: Node, *units: str) -> Iterator[None]:
    node.sh(f"systemctl stop {' '.join(units)}")
    try:
        yield
    finally:
        node.sh(f"systemctl start {' '.join(units)}")


class Journal:
    """What has been logged since this was made."""

    def __init__(self, node: Node) -> None:
        self._node = node
        # Not a cursor: with a filter, older versions of journalctl skip the first line after it.
        self._since = node.sh("date +%s.%6N")

    def read(self, selection: str = "--identifier=cpuburst") -> str:
        # A busy journald can be seconds behind.
        return self._node.sh(
            f"journalctl --sync; journalctl --quiet --output=cat --since=@{self._since} {selection}"
        )


def parse_metrics(text: str) -> dict[str, float]:
    """By series, without our prefix. A label's value may have spaces."""
    samples = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
    return {series.removeprefix("cpuburst_"): float(value) for series, _space, value in samples}
