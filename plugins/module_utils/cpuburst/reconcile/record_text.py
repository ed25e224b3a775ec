"""The record as JSON with one line for each pod, so that a change to one pod parses and encodes no other."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple, cast

from ..base.errors import CpuburstError
from ..right_of_way import giving_way
from .record import FORMAT, PodRecord, Record

_DECODER, _ENCODER = json.JSONDecoder(), json.JSONEncoder(separators=(",", ":"), check_circular=False)


class RecordText(NamedTuple):
    head: str  # All but limits and pods.
    limits: str
    pods: dict[str, str]  # By UID: its line.

    def record(self, uids: Iterable[str] | None = None) -> Record:
        """Damaged pods are left out. With `uids`, so are all others, and the limits."""
        pods = {}
        for uid in giving_way(self.pods if uids is None else uids):
            pod = _decode("{" + self.pods.get(uid, "") + "}").get(uid)
            if isinstance(pod, dict) and pod.keys() >= PodRecord.__annotations__.keys():
                pods[uid] = pod
        limits = _decode(self.limits) if uids is None else {}
        return cast(Record, {**json.loads(self.head), "limits": limits, "pods": pods})

    def replacing(self, uids: Collection[str], record: Record) -> RecordText:
        """Those of these pods that the record lacks are removed. The limits stay."""
        pods = dict(self.pods)
        for uid in set(uids) - record["pods"].keys():
            pods.pop(uid, None)
        for uid, pod in giving_way(record["pods"].items()):
            pods[uid] = _ENCODER.encode({uid: pod})[1:-1]
        head = {key: value for key, value in record.items() if key not in ("limits", "pods")}
        return RecordText(_ENCODER.encode(head), self.limits, pods)

    def with_limits(self, limits: dict[str, int]) -> RecordText:
        return self._replace(limits=_ENCODER.encode(limits))

    def pods_unlike(self, other: RecordText) -> set[str]:
        return {uid for uid in {*self.pods, *other.pods} if self.pods.get(uid) != other.pods.get(uid)}

    def data(self) -> bytes:
        # Joined once, as each copy of a full node's record keeps the runtime waiting.
        lines = list(self.pods.values()) or [""]
        lines[0] = f'{self.head[:-1]},\n"limits":{self.limits},\n"pods":{{\n{lines[0]}'
        lines[-1] += "\n}}"
        return ",\n".join(lines).encode()


EMPTY = RecordText(_ENCODER.encode({"version": FORMAT, "generation": 0, "logged": []}), "{}", {})


def split_record(data: bytes | None) -> RecordText | None:
    """None if the record is lost."""
    try:
        lines = (data or b"").decode().split("\n")
        if lines[2:3] == ['"pods":{'] and lines[-1] == "}}":
            pods = {_DECODER.raw_decode(line)[0]: line.removesuffix(",") for line in lines[3:-1] if line}
            text = RecordText(lines[0][:-1] + "}", lines[1].removeprefix('"limits":')[:-1], pods)
            head = _readable(json.loads(text.head))
        else:
            head = _readable(json.loads(data or b""))
            text = EMPTY.replacing((), head).with_limits(head["limits"])
        return text if {*head, "limits", "pods"} >= Record.__annotations__.keys() else None
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def _readable(head: Any) -> Any:
    if head["version"] > FORMAT:
        raise CpuburstError(f"the record has format {head['version']}, of a newer release than this one")
    return head


def _decode(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
