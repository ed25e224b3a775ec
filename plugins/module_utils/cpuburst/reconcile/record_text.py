"""The record as JSON with one line for each pod, so that a change to one pod parses and encodes no other."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple, cast

from ..errors import CpuburstError
from ..right_of_way import giving_way
from .record import FORMAT, PodRecord, Record

_PODS_BEGIN, _PODS_END = ',"pods":{', "}}"
_DECODER, _ENCODER = json.JSONDecoder(), json.JSONEncoder(separators=(",", ":"), check_circular=False)


class RecordText(NamedTuple):
    head: str  # All but the pods.
    pods: dict[str, str]  # By UID.

    def record(self, uids: Iterable[str] | None = None) -> Record:
        """With only these pods, and without damaged ones."""
        pods = {}
        for uid in giving_way(self.pods if uids is None else uids):
            if uid in self.pods and (pod := _decode(self.pods[uid], PodRecord.__annotations__)):
                pods[uid] = pod
        return cast(Record, {**json.loads(self.head), "pods": pods})

    def replacing(self, uids: Collection[str], record: Record) -> RecordText:
        """Those of these pods that the record lacks are removed."""
        pods = {uid: text for uid, text in self.pods.items() if uid in record["pods"] or uid not in uids}
        for uid, pod in giving_way(record["pods"].items()):
            pods[uid] = _ENCODER.encode(pod)
        return RecordText(_ENCODER.encode({key: v for key, v in record.items() if key != "pods"}), pods)

    def pods_unlike(self, other: RecordText) -> set[str]:
        return {uid for uid in {*self.pods, *other.pods} if self.pods.get(uid) != other.pods.get(uid)}

    def data(self) -> bytes:
        lines = ",".join(f"\n{_ENCODER.encode(uid)}:{text}" for uid, text in self.pods.items())
        return f"{self.head[:-1]}{_PODS_BEGIN}{lines}\n{_PODS_END}".encode()


EMPTY = RecordText(_ENCODER.encode({"version": FORMAT, "generation": 0, "limits": {}, "logged": []}), {})


def split_record(data: bytes | None) -> RecordText | None:
    """None if the record is lost."""
    try:
        lines = (data or b"").decode().split("\n")
        if lines[0].endswith(_PODS_BEGIN) and lines[-1] == _PODS_END:
            text = RecordText(lines[0].removesuffix(_PODS_BEGIN) + "}", dict(map(_split_line, lines[1:-1])))
            head = json.loads(text.head)
            _refuse_newer(head)
        else:
            head = json.loads(data or b"")
            _refuse_newer(head)
            text = EMPTY.replacing((), head)
        return text if {*head, "pods"} >= Record.__annotations__.keys() else None
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def _refuse_newer(head: Any) -> None:
    if head["version"] > FORMAT:
        raise CpuburstError(f"the record has format {head['version']}, of a newer release than this one")


def _split_line(line: str) -> tuple[str, str]:
    uid, end = _DECODER.raw_decode(line)
    return uid, line[end + 1 :].removesuffix(",")


def _decode(text: str, fields: Collection[str]) -> Any:
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) and value.keys() >= set(fields) else None
