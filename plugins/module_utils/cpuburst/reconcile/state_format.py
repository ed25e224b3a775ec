"""The state as the bytes of the record, in this release's format and from every earlier one."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import re
from typing import Any

from ..util.errors import CpuburstError
from ..util.typed_json import DAMAGE, encode, reader
from .model import Phase, PodState, State

FORMAT = 2


def encode_state(state: State) -> bytes:
    """JSON with a line for each pod, so that damage to one line spares the others."""
    head = {"version": FORMAT, **vars(state)}
    del head["pods"]
    lines = ",\n".join(encode({uid: pod})[1:-1] for uid, pod in state.pods.items())
    return f'{encode(head)[:-1]},"pods":{{\n{lines}\n}}}}'.encode()


def format_of(data: bytes) -> int:
    """Also of a damaged record. One that does not say counts as this release's."""
    found = re.search(rb'"version":\s*([0-9]{1,9})', data)
    return int(found[1]) if found else FORMAT


def decode_state(data: bytes) -> State:
    """What cannot be read whole is `lost`, and has the pods that could be read."""
    version = format_of(data)
    if version > FORMAT:
        raise CpuburstError(f"the record has format {version}, of a newer release than this one")

    def pods_in(entries: Any) -> dict[str, PodState]:
        for migrate in _MIGRATIONS[version - 1 :]:
            entries = {uid: migrate(pod) for uid, pod in entries.items()}
        return {uid: reader(PodState)(pod) for uid, pod in entries.items()}

    with contextlib.suppress(*DAMAGE):
        document = json.loads(data)
        head: State = reader(State)(document | {"pods": {}})
        return dataclasses.replace(head, pods=pods_in(document["pods"]))
    pods: dict[str, PodState] = {}
    for line in data.splitlines():
        with contextlib.suppress(*DAMAGE):
            pods |= pods_in(json.loads(b"{%s}" % line.rstrip(b",")))
    return State(pods, max((pod.generation for pod in pods.values()), default=0), lost=True)


def _from_format_1(pod: dict[str, Any]) -> dict[str, Any]:
    # It had no phases, but a deadline that was 0 outside a resize and 1e15 until the containers were done.
    until = pod["resizing_until"]
    phase = Phase.RESIZING if until >= 1e15 else Phase.SETTLING if until else Phase.STEADY
    claims = {key: old | {"raced_quota": old.get("doubtful_quota")} for key, old in pod["cgroups"].items()}
    return pod | {"claims": claims, "phase": phase, "settles_at": until if phase is Phase.SETTLING else 0}


# The first takes a pod from format 1 to 2, and so on.
_MIGRATIONS = (_from_format_1,)
