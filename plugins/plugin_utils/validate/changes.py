"""What differs from an earlier run, which is usually one on the main branch."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...module_utils.cpuburst.policy.parse import load_policy
from ...module_utils.cpuburst.policy.schema import Policy
from ...module_utils.cpuburst.policy.values import PRIORITIES
from ...module_utils.cpuburst.util.errors import BadInput
from ...module_utils.cpuburst.util.files import MIB, decode_json, read_input
from ..fleet.hosts import count
from .cluster import Cluster, Placed, offer, terms_of
from .edits import Edit, edits

MAX_BASELINE_BYTES = 512 * MIB
_NO_HELPER = '{"rules":[]}'
# The variable that puts a host into each state. Of two states, the first one here names the change.
_SETTINGS = {
    "absent": ("burst_state", "absent"),
    "unmanaged": ("burst_policy_manage", "false"),
    "report": ("burst_mode", "report"),
    "enforce": ("burst_mode", "enforce"),
}
_USUAL = {"burst_state": "present", "burst_policy_manage": "true"}


class Setup(NamedTuple):
    """What the inventory gives a host."""

    # The mode of a valid host, or else its result: `absent`, `unmanaged` or `invalid`.
    state: str
    # None where nobody can tell.
    policy: str | None


def setups(document: Mapping[str, Any]) -> dict[str, Setup]:
    """From the JSON of a run."""
    texts = {each["hash"]: json.dumps(each["policy"], sort_keys=True) for each in document["policies"]}
    return {
        row["host"]: Setup(row["mode"], texts[row["policy_hash"]])
        if row["result"] == "valid"
        else Setup(row["result"], _NO_HELPER if row["result"] == "absent" else None)
        for row in document["hosts"]
    }


def read_baseline(path: str) -> dict[str, Setup] | None:
    """None for the JSON of release 0.1.0, which does not hold the policies."""
    data = read_input(path, MAX_BASELINE_BYTES)
    try:
        document = decode_json(data)
        if any("hash" in each and "policy" not in each for each in document["policies"]):
            return None
        baseline = setups(document)
        for text in {setup.policy for setup in baseline.values() if setup.policy}:
            # As a node reads it, since an earlier release may have accepted more.
            load_policy(text.encode())
    except BadInput as error:
        raise BadInput(path, str(error)) from None
    except (KeyError, TypeError):
        raise BadInput(path, "is not the cpuburst_json_file of a run of validate") from None
    return baseline


def changes(
    before: Mapping[str, Setup], after: Mapping[str, Setup], cluster: Cluster | None
) -> dict[str, Any]:
    """Both policies are applied to today's pods, so that pods which came or went since are no change."""
    hosts_of_step: dict[tuple[str, str], list[str]] = {}
    hosts_of_pair: dict[tuple[Setup, Setup], list[str]] = {}
    for host, new in after.items():
        old = before.get(host, Setup("new", None))
        if old.state != new.state and new.state != "invalid":
            hosts_of_step.setdefault((old.state, new.state), []).append(host)
        if old.policy and new.policy and old != new:
            hosts_of_pair.setdefault((old, new), []).append(host)

    moves = _moves(hosts_of_pair, cluster) if cluster else {}
    rows = sorted(
        map(_move_row, moves, moves.values()), key=lambda row: (not row["lost"], -row["containers"])
    )
    for step, hosts in hosts_of_step.items():
        rows.append(_row("hosts", None, _host_step(len(hosts), *step)) | {"hosts": hosts})
    hosts_of_edit: dict[Edit, list[str]] = {}
    for (old, new), hosts in hosts_of_pair.items():
        # For a host that gets or loses the helper, every rule would be listed.
        if old.policy and new.policy and "absent" not in (old.state, new.state):
            for edit in edits(json.loads(old.policy), json.loads(new.policy)):
                hosts_of_edit.setdefault(edit, []).extend(hosts)
    rows += [_row(*edit) | {"hosts": hosts} for edit, hosts in hosts_of_edit.items()]
    return {"changes": rows, "losses": _losses(moves) if cluster else None}


def _row(code: str, rule: str | None, text: str) -> dict[str, Any]:
    message = f"{rule}: {text}" if rule else text
    return {"code": code, "rule": rule, "message": message, "hosts": None, "containers": None, "lost": []}


def _subject(number: int, noun: str) -> str:
    return f"{count(number, noun)} {'goes' if number == 1 else 'go'}"


def _host_step(hosts: int, old: str, new: str) -> str:
    if old not in _SETTINGS:
        key, value = _SETTINGS[new]
        origin = "not in the baseline" if old == "new" else "invalid in the baseline"
        return f"{_subject(hosts, 'host')} from {origin} to {key} {value}"
    key = next(_SETTINGS[state][0] for state in _SETTINGS if state in (old, new))
    was, now = (_SETTINGS[state][1] if _SETTINGS[state][0] == key else _USUAL[key] for state in (old, new))
    return f"{_subject(hosts, 'host')} from {key} {was} to {now}"


class _Share(NamedTuple):
    """What one key gives one container."""

    word: str
    # More is better for the container. None for a key that has no better and worse.
    amount: float | None


class _Move(NamedTuple):
    old_rule: str | None
    new_rule: str | None
    # Each key with its old and its new value.
    steps: tuple[tuple[str, str, str], ...]
    lost: tuple[str, ...]


# By key, as a pod that is on no host yet is seen under every policy.
_Moves = dict[_Move, dict[object, Placed]]


def _moves(hosts_of_pair: Mapping[tuple[Setup, Setup], Sequence[str]], cluster: Cluster) -> _Moves:
    moves: _Moves = {}
    for pair, hosts in hosts_of_pair.items():
        # Report mode gives nothing. Where it stays on, the changes are a preview, and nothing is lost.
        is_preview = all(setup.state == "report" for setup in pair)
        texts = [setup.policy if setup.state == "enforce" or is_preview else _NO_HELPER for setup in pair]
        for (was, old), (now, new) in zip(*(_outcomes(text or "", hosts, cluster) for text in texts)):
            # A key that only one side has follows from a quota that is listed itself.
            keys = [key for key in new if key in old and _differ(old[key], new[key])]
            if keys and now.replicas:
                steps = tuple((key, old[key].word, new[key].word) for key in keys)
                lost = tuple(key for key in keys if (new[key].amount or 0) < (old[key].amount or 0))
                move = _Move(was.decision.rule, now.decision.rule, steps, () if is_preview else lost)
                moves.setdefault(move, {})[now.key] = now
    return moves


def _differ(old: _Share, new: _Share) -> bool:
    return old.word != new.word if old.amount is None else old.amount != new.amount


def _outcomes(
    text: str, hosts: Sequence[str], cluster: Cluster
) -> Iterator[tuple[Placed, dict[str, _Share]]]:
    policy = load_policy(text.encode())
    by_rule = {rule.name: rule.terms for rule in policy.rules}
    words_of = functools.cache(offer)
    for each in cluster.containers(policy, hosts):
        decision, lending = each.decision, each.decision.lending
        amounts = {
            "burst": decision.burst_us or 0,
            "max_quota": decision.max_quota_us or 0,
            "startup_quota": decision.startup_quota_us or 0,
            "quota_budget": lending.budget_s or math.inf,
            "startup_time": lending.startup_s,
            "priority": PRIORITIES.index(lending.priority),
        }
        words = words_of(terms_of(decision, by_rule.get(decision.rule or "")))
        shares = {key: _Share(word, amounts.get(key)) for key, word in words.items()}
        borrows = decision.max_quota_us or decision.startup_quota_us
        yield each, shares | _bounds(policy, each.pod.namespace) if borrows else shares


def _bounds(policy: Policy, namespace: str) -> dict[str, _Share]:
    """What holds a borrower back, apart from its rule."""
    bounds = {
        "node_ceiling": (policy.node_ceiling_percent, "%"),
        "sustained_ceiling": (policy.sustained_ceiling_percent, "%"),
        "node_threshold": (policy.node_threshold_percent, "%"),
        "namespace_caps": (policy.namespace_cap(namespace), " CPUs"),
    }
    return {
        key: _Share("none", math.inf) if value is None else _Share(f"{value:g}{unit}", value)
        for key, (value, unit) in bounds.items()
    }


def _move_row(move: _Move, containers: Mapping[object, Placed]) -> dict[str, Any]:
    number = sum(each.replicas for each in containers.values())
    steps = " and ".join(f"from {key} {old} to {new}" for key, old, new in move.steps)
    text = f"{_subject(number, 'container')} {steps}"
    if move.old_rule != move.new_rule:
        text += f" (before: {move.old_rule or 'no rule'})" if move.new_rule else " (now: no rule)"
    row = _row("containers", move.new_rule or move.old_rule or "annotations", text)
    return row | {"containers": number, "lost": list(move.lost)}


def _losses(moves: _Moves) -> dict[str, Any]:
    losers = {
        key: each for move, containers in moves.items() if move.lost for key, each in containers.items()
    }
    return {
        "containers": sum(each.replicas for each in losers.values()),
        "namespaces": sorted({each.pod.namespace for each in losers.values()}),
        "keys": sorted({key for move in moves for key in move.lost}),
    }
