"""One pass over the node: observe, decide, write."""

from __future__ import annotations

import contextlib
import logging
from typing import NamedTuple

from ..base.errors import RuntimeUnavailable
from ..node.policy_store import PolicyInForce
from ..policy.decide import Decision
from ..policy.pods import Pod
from ..right_of_way import giving_way
from .findings import dormant_keys, find_warnings
from .grants import enter_decisions, withdraw
from .node import Node
from .observe import Observation, observe
from .record import Record
from .resize import is_reallocated
from .signals import is_disabled

log = logging.getLogger("cpuburst")

LOCK_WAIT_S = 10.0


class Pass(NamedTuple):
    state: str  # active, waiting or disabled
    policy: PolicyInForce | None
    decisions: list[tuple[Pod, list[Decision]]]
    warnings: list[str]
    failures: list[str]
    # Some pod changed between our look and our lock, and was left for another pass.
    overtaken: bool = False


def look(node: Node, record: Record) -> Observation | None:
    """None on a node that has neither a runtime nor pods yet."""
    try:
        with node.runtime() as cri:
            allocations = node.allocation_file.read() or {}
            return observe(cri, node.controller, node.settings.cgroup_root, record, allocations)
    except RuntimeUnavailable as error:
        if node.layout().pods:
            raise RuntimeUnavailable(
                f"{error}; there are pods on this node, and nothing was changed"
            ) from None
        return None


def enter(node: Node, record: Record, observation: Observation | None) -> Pass:
    """Decides, and changes the record in memory."""
    in_force = node.policies.load()
    seen = observation or Observation([], set(), record["generation"])
    decisions = node.decide(in_force.policy, seen.pods)
    overtaken = {uid for uid, pod in record["pods"].items() if pod["generation"] > seen.generation}
    for pod, pod_decisions in giving_way(decisions):
        if pod.uid not in overtaken:
            enter_decisions(record, pod, pod_decisions, whole_pod=True)
    agent_is_gone = not node.agent_is_running()
    for uid, entry in record["pods"].items():
        withdraw(record, uid, seen.exited)
        if agent_is_gone:
            entry["lent_us"].clear()
    state = "disabled" if is_disabled(node.paths) else "active" if observation else "waiting"
    return Pass(state, in_force, decisions, [], [], bool(overtaken))


def apply(node: Node) -> Pass:
    if is_disabled(node.paths):
        return Pass("disabled", None, [], [], undo(node))
    text = node.records.peek_text()
    record = text.record()
    # What must not wait for the policy or the runtime, either of which may fail.
    make_room(node, record)
    if _raised_pods(record) and not node.agent_is_running():
        release_quotas(node)
    in_force = node.policies.load()
    try:
        observation = look(node, record)
    except RuntimeUnavailable:
        with node.records.locked(LOCK_WAIT_S, ()), contextlib.suppress(OSError):
            node.policies.keep_as_last_good(in_force)
        raise

    # A rehearsal on our own copy finds the pods that need the lock, for which the runtime may be waiting.
    result = enter(node, record, observation)
    signals = node.board.read()
    due = {
        uid for uid, pod in giving_way(record["pods"].items()) if node.writer.has_work(pod, signals.of(uid))
    }
    due |= text.replacing(text.pods, record).pods_unlike(text)
    limits = runtime_limits(observation)

    warnings = {}
    with node.records.locked(LOCK_WAIT_S, due) as transaction:
        due |= transaction.text.pods_unlike(text)
        transaction.include(due)
        seen = observation and observation._replace(pods=[pod for pod in observation.pods if pod.uid in due])
        final = enter(node, transaction.record, seen)
        transaction.text = transaction.text.with_limits(limits)
        failures = node.writer.settle(transaction, list(transaction.record["pods"]))
        try:
            node.policies.keep_as_last_good(final.policy or in_force)
        except OSError as error:
            warnings["last good"] = f"{node.paths.last_good_policy} cannot be written: {error.strerror}"
    if transaction.error and not failures:
        log.error("%s", transaction.error)
        failures.append(transaction.error)

    unchanged = {uid: pod for uid, pod in record["pods"].items() if uid not in due}
    record = transaction.record
    record["pods"] |= unchanged
    warnings = find_warnings(node, final.policy, result.decisions, record, observation) | warnings
    _log_once(node, warnings, record["logged"], observation)
    return final._replace(decisions=result.decisions, warnings=list(warnings.values()), failures=failures)


def runtime_limits(observation: Observation | None) -> dict[str, int]:
    return {
        container.id: container.limit_us
        for pod in (observation.pods if observation else ())
        for container in pod.containers
        if container.id and container.limit_us and container.limit_from_runtime
    }


def _log_once(node: Node, warnings: dict[str, str], logged: list[str], seen: Observation | None) -> None:
    if set(logged) == warnings.keys() | dormant_keys(logged, seen):
        return
    with node.records.locked_or_not(1, ()) as transaction:
        logged = transaction.record["logged"]
        for key in sorted(warnings.keys() - set(logged)):
            log.warning("%s", warnings[key])
        transaction.record["logged"] = sorted(warnings.keys() | dormant_keys(logged, seen))


def make_room(node: Node, record: Record) -> None:
    """Lowers burst for a resize at once: kubelet is already waiting, and the runtime may be slow."""
    allocations = node.allocation_file.read() or {}
    resizing = [
        uid for uid, pod in giving_way(record["pods"].items()) if is_reallocated(pod, allocations.get(uid))
    ]
    if resizing:
        with node.records.locked_or_not(1, resizing) as transaction:
            node.writer.settle(transaction, resizing)


def undo(node: Node, unrecorded: Observation | None = None) -> list[str]:
    """Call while the node is disabled. Needs no runtime, policy, lock or free space.

    Among `unrecorded` containers, values equal to the policy's are taken to be ours.
    """
    with node.records.locked_or_not(LOCK_WAIT_S) as transaction:
        pods = transaction.record["pods"]
        if unrecorded:
            enter(node, transaction.record, unrecorded)
            signals = node.board.read()._replace(disabled=False)
            for uid, pod in pods.items():
                node.writer.plan(pod, signals.of(uid))
        return node.writer.settle(transaction, list(pods)) if pods else []


def release_quotas(node: Node) -> list[str]:
    """Takes back every raised quota and leaves burst in place. Needs as little as `undo`."""
    with node.records.locked_or_not(2) as transaction:
        for pod in transaction.record["pods"].values():
            pod["lent_us"].clear()
        raised = _raised_pods(transaction.record)
        return node.writer.settle(transaction, raised) if raised else []


def _raised_pods(record: Record) -> list[str]:
    return [uid for uid, pod in record["pods"].items() if any("quotas" in e for e in pod["cgroups"].values())]
