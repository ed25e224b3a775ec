"""What differs from an earlier run, which is usually one on the main branch."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...module_utils.cpuburst.policy.parse import parse_policy
from ...module_utils.cpuburst.policy.schema import Terms
from ...module_utils.cpuburst.util.errors import BadInput
from ...module_utils.cpuburst.util.files import MIB, decode_json, read_input
from ..fleet.hosts import count
from .cluster import Cluster, offer, terms_of

MAX_BASELINE_BYTES = 512 * MIB
# Spelt as no real policy's text is.
_NO_HELPER = '{"rules":[]}'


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
            parse_policy(json.loads(text))
    except BadInput as error:
        raise BadInput(path, str(error)) from None
    except (KeyError, TypeError):
        raise BadInput(path, "is not the cpuburst_json_file of a run of validate") from None
    return baseline


def changes(
    before: Mapping[str, Setup], after: Mapping[str, Setup], cluster: Cluster | None
) -> list[dict[str, Any]]:
    """Both policies are applied to today's pods, so that pods which came or went since are no change."""
    hosts_of_step: dict[tuple[str, str], list[str]] = {}
    hosts_of_pair: dict[tuple[str, str], list[str]] = {}
    for host, new in after.items():
        old = before.get(host, Setup("not in the baseline", None))
        if old.state != new.state and new.state != "invalid":
            hosts_of_step.setdefault((old.state, new.state), []).append(host)
        if old.policy and new.policy and old.policy != new.policy:
            hosts_of_pair.setdefault((old.policy, new.policy), []).append(host)

    rows = _container_changes(hosts_of_pair, cluster) if cluster else []
    for (old_state, new_state), hosts in hosts_of_step.items():
        message = f"{_subject(len(hosts), 'host')} from {old_state} to {new_state}"
        rows.append(_row("hosts", None, message) | {"hosts": hosts})
    hosts_of_edit: dict[tuple[str, str | None, str], list[str]] = {}
    for (old_text, new_text), hosts in hosts_of_pair.items():
        # For a host that gets or loses the helper, every rule would be listed.
        if _NO_HELPER not in (old_text, new_text):
            for edit in _edits(json.loads(old_text), json.loads(new_text)):
                hosts_of_edit.setdefault(edit, []).extend(hosts)
    return rows + [_row(*edit) | {"hosts": hosts} for edit, hosts in hosts_of_edit.items()]


def _row(code: str, rule: str | None, text: str) -> dict[str, Any]:
    message = f"{rule}: {text}" if rule else text
    return {"code": code, "rule": rule, "message": message, "hosts": None, "containers": None}


def _subject(number: int, noun: str) -> str:
    return f"{count(number, noun)} {'goes' if number == 1 else 'go'}"


def _container_changes(
    hosts_of_pair: Mapping[tuple[str, str], Sequence[str]], cluster: Cluster
) -> list[dict[str, Any]]:
    # Sets, as a pod on no host of the inventory is seen under every policy.
    moved: dict[tuple[tuple[str | None, Terms], ...], set[tuple[int, str]]] = {}
    for texts, hosts in hosts_of_pair.items():
        for (container, old), (_same, new) in zip(*(_outcomes(text, hosts, cluster) for text in texts)):
            if old[1] != new[1]:
                moved.setdefault((old, new), set()).add(container)
    rows = []
    for ((old_rule, old_terms), (new_rule, new_terms)), containers in moved.items():
        if steps := _steps(offer(old_terms), offer(new_terms)):
            text = f"{_subject(len(containers), 'container')} {steps}"
            if old_rule != new_rule:
                text += f" (before: {old_rule or 'no rule'})" if new_rule else " (now: no rule)"
            row = _row("containers", new_rule or old_rule or "annotations", text)
            rows.append(row | {"containers": len(containers)})
    return sorted(rows, key=lambda row: -row["containers"])


def _outcomes(
    text: str, hosts: Sequence[str], cluster: Cluster
) -> Iterator[tuple[tuple[int, str], tuple[str | None, Terms]]]:
    policy = parse_policy(json.loads(text))
    by_rule = {rule.name: rule.terms for rule in policy.rules}
    for index, decision in cluster.decisions(policy, hosts):
        terms = terms_of(decision, by_rule.get(decision.rule or ""))
        yield (index, decision.container.name), (decision.rule, terms)


def _steps(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    """The highest quota is what most changes are about, and goes without its key."""
    keys = sorted(
        (key for key in new if old.get(key, new[key]) != new[key]), key=lambda key: key != "max_quota"
    )
    return " and ".join(f"from {f'{key} ' * (key != 'max_quota')}{old[key]} to {new[key]}" for key in keys)


def _edits(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[tuple[str, str | None, str]]:
    """Of the policy itself, which also count where no pod is there to feel them yet."""
    yield from (("setting", None, text) for text in _differences(old, new, "rules"))
    old_rules, new_rules = _rules_by_name(old), _rules_by_name(new)
    for name, rule in new_rules.items():
        if name not in old_rules:
            yield "rule_added", name, "is new"
        elif differences := "; ".join(_differences(old_rules[name], rule, "name")):
            yield "rule_changed", name, differences
    yield from (("rule_removed", name, "is gone") for name in old_rules if name not in new_rules)
    old_order, new_order = (
        [name for name in one if name in other]
        for one, other in ((old_rules, new_rules), (new_rules, old_rules))
    )
    for was, now in zip(old_order, new_order):
        if was != now:
            yield "rules_reordered", now, f"now comes before {was}"
            break


def _rules_by_name(document: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    return {
        rule.name: written for rule, written in zip(parse_policy(document).rules, document.get("rules", []))
    }


def _differences(old: Mapping[str, Any], new: Mapping[str, Any], apart_from: str) -> Iterator[str]:
    for key in {**old, **new}:
        if key != apart_from and old.get(key) != new.get(key):
            yield f"{key} was {_shown(old.get(key))}, and is {_shown(new.get(key))}"


def _shown(value: object) -> str:
    if value is None:
        return "not set"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
