"""What a new policy or mode gives to the running containers, and takes from them: as data, and as a diff."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..cpuburst.node.live_metadata import LiveMetadata, refreshed
from ..cpuburst.node.observer import Observer
from ..cpuburst.node.policy_store import PolicyStore
from ..cpuburst.node.settings import Settings, settings_or_defaults
from ..cpuburst.policy.decide import Decision, decide, idle_rules
from ..cpuburst.policy.parse import load_policy
from ..cpuburst.policy.pods import Pod
from ..cpuburst.policy.schema import Policy
from ..cpuburst.reconcile.record import Record
from ..cpuburst.report.render import lending_words, milliseconds
from ..cpuburst.report.status import Report, decision_row
from ..cpuburst.util.errors import BadInput, CpuburstError
from ..cpuburst.util.paths import NodePaths
from ..cpuburst.util.text import printable

_NO_POLICY = b'{"rules": []}'


class Rollout(NamedTuple):
    """Both sides see the same pods, so pods that come and go do not count."""

    pods: list[Pod]
    new: Policy
    # What is enforced: in report mode, nothing.
    before: Policy
    after: Policy


def read_rollout(paths: NodePaths, settings: Settings, policy_text: str | None) -> Rollout:
    """Call before the settings or the policy are written."""
    old = nothing = load_policy(_NO_POLICY)
    with contextlib.suppress(BadInput):
        old = PolicyStore(paths).load().policy
    new = old if policy_text is None else load_policy(policy_text.encode())
    return Rollout(
        _running_pods(paths, settings),
        new,
        before=nothing if settings_or_defaults(paths).only_reports else old,
        after=nothing if settings.only_reports else new,
    )


def grant_changes(paths: NodePaths, settings: Settings, policy_text: str | None) -> dict[str, Any]:
    try:
        pods, new, before, after = read_rollout(paths, settings, policy_text)
    except (CpuburstError, OSError) as error:
        return {"error": str(error)}
    idle = {each.rule: each.cause for each in idle_rules(new, pods)}
    return {
        "changes": list(_changes(before, after, pods)),
        "rules": {rule.name: idle.get(rule.name, "decides") for rule in new.rules} if pods else {},
    }


def removal(paths: NodePaths) -> dict[str, Any]:
    """What uninstalling takes away."""
    return grant_changes(paths, settings_or_defaults(paths), _NO_POLICY.decode())


def _running_pods(paths: NodePaths, settings: Settings) -> list[Pod]:
    listing = Observer(paths, settings).list_pods(Record(paths).load())
    if listing and listing.postponed:
        raise CpuburstError("the runtime was too slow to list every pod")
    metadata = LiveMetadata(paths.live_metadata).read() if settings.api_server else {}
    return [refreshed(pod, metadata) for pod in listing.pods] if listing else []


def _amounts(decision: Decision) -> dict[str, int]:
    return {
        "burst": decision.burst_us or 0,
        "max_quota": decision.max_quota_us or 0,
        "startup_quota": decision.startup_quota_us or 0,
    }


def _changes(before: Policy, after: Policy, pods: Sequence[Pod]) -> Iterator[dict[str, str]]:
    for pod in pods:
        for old, new in zip(decide(before, pod), decide(after, pod)):
            for (what, had), has in zip(_amounts(old).items(), _amounts(new).values()):
                if had == has:
                    continue
                # The rule that gave what is gone is the one to look at.
                giver = new if has else old
                yield {
                    "container": f"{pod.full_name}/{new.container.name}",
                    "change": "lost" if not has else "gained" if not had else "less" if has < had else "more",
                    "what": what,
                    "source": f"annotation {giver.annotation}" if giver.annotation else f"rule {giver.rule}",
                }


def containers_diff(rows: list[Report], rollout: Rollout) -> tuple[str, str]:
    """Before and after, with a line for each container that changes.

    `rows` are the node's report under the new policy.
    """
    terms = {
        old.container.id: [list(lending_words(decision_row(pod, each))) for each in (old, new)]
        for pod in rollout.pods
        for old, new in zip(decide(rollout.before, pod), decide(rollout.new, pod))
    }
    before, after = [], []
    for row in rows:
        had, has = terms.get(row["container_id"], ([], []))
        planned_us = row["planned_burst_us"]
        if planned_us is not None or had != has:
            before.append(_line(row, row["actual_burst_us"], had) + "\n")
            burst_us = row["actual_burst_us"] if planned_us is None else planned_us
            after.append(f"{_line(row, burst_us, has)} ({printable(_why(row))})\n")
    return "".join(before), "".join(after)


def _line(row: Report, burst_us: int | None, terms: list[str]) -> str:
    gets = ", ".join([f"burst {milliseconds(burst_us) or 'none'}", *terms])
    return printable(f"{row['namespace']}/{row['pod']}/{row['container']}: {gets}")


def _why(row: Report) -> str:
    if row["annotation"]:
        return f"annotation {row['annotation']}"
    return f"rule {row['rule']}" if row["rule"] else str(row["reason"]).replace("_", " ")
