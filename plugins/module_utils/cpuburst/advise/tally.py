"""Keeps a sample's rows within bounds, however long it lasts and however many pods come and go."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from .duration import union
from .limits import Replay
from .watch import TIMELINE_POINTS, rank
from .workloads import Row, WorkloadKey, neediest, workload_key

MOST_ROWS = 1000
# The longest are kept, so a workload is never said to have been seen for longer than it was.
_MOST_SPANS = 50
# A flood of short Jobs must not push out the peak of a replica that has since moved to another node.
_LONG_LIVED_S = 1800

_SUMS = (
    *("seconds", "periods", "throttled_periods", "pod_throttled_periods", "throttled_us", "instances"),
    *("spikes", "throttled_periods_with_burst"),
)
_HIGHEST = ("largest_spike_us", "longest_throttled_s", *Replay._fields)
_Key = tuple[WorkloadKey, int]


class ContainerTally:
    """Of a short sample: a row for each container."""

    def __init__(self) -> None:
        self._rows: list[Row] = []
        self.omitted = 0

    def add(self, rows: Iterable[Row], resized: Iterable[Row] = ()) -> None:
        """What a container did under another limit says little about this one."""
        self._rows = sorted([*self._rows, *rows], key=rank)
        self.omitted += len(self._rows[MOST_ROWS:])
        del self._rows[MOST_ROWS:]

    def rows(self) -> list[Row]:
        return self._rows


class WorkloadTally:
    """Of a long sample: a row for each container of a workload, and for each limit that it has had."""

    def __init__(self, hostname: str, started_at: int, seconds: int, earlier: Iterable[Row]) -> None:
        self._hostname = hostname
        self._started_at = started_at
        self._seconds = seconds
        self._rows = {self._key(row): row for row in earlier}
        self._running: dict[str, _Key] = {}  # By container id.
        self.omitted = 0

    def add(self, rows: Iterable[Row], resized: Iterable[Row] = ()) -> None:
        for row in (*resized, *rows):
            key = self._key(row)
            is_new = self._running.pop(row["container_id"], None) != key
            if row["running"]:
                self._running[row["container_id"]] = key
            row |= {"instances": int(is_new), "timeline": self._on_our_scale(row)}
            self._rows[key] = _merged(self._rows[key], row) if key in self._rows else row
        if (excess := len(self._rows) - MOST_ROWS) > 0:
            running = set(self._running.values())

            def worth(key: _Key) -> tuple[bool, bool, bool, float]:
                seconds, is_needy = self._rows[key]["seconds"], self._rows[key]["verdict"] != "fine"
                return key in running, seconds >= _LONG_LIVED_S, is_needy, seconds

            for key in sorted(self._rows, key=worth)[:excess]:
                del self._rows[key]
            self.omitted += excess

    def rows(self) -> list[Row]:
        running = Counter(self._running.values())
        return sorted(({**row, "running": running[key]} for key, row in self._rows.items()), key=rank)

    def _key(self, row: Row) -> _Key:
        return workload_key(row, [self._hostname]), row["limit_millicores"] or 0

    def _on_our_scale(self, row: Row) -> dict[str, Any] | None:
        """A timeline over the whole sample, in which this row fills its own stretch."""
        if not row["timeline"]:
            return None
        wide: dict[str, Any] = {"seconds": self._seconds}
        for name, values in row["timeline"].items():
            points = wide[name] = [0] * TIMELINE_POINTS
            for index, value in enumerate(values):
                at = row["started_at"] - self._started_at + row["seconds"] * (index + 0.5) / len(values)
                point = min(max(int(at * TIMELINE_POINTS / self._seconds), 0), TIMELINE_POINTS - 1)
                points[point] = max(points[point], value)
        return wide


def _merged(old: Row, new: Row) -> Row:
    """The verdict of the neediest stretch, with the figures of all."""
    both = (old, new)
    row = neediest(both)
    for keys, join in ((_SUMS, sum), (_HIGHEST, max)):
        for key in keys:
            values = [each[key] for each in both if each[key] is not None]
            row[key] = join(values) if values else None
    for key, weight in (("mean_millicores", "seconds"), ("throttled_share", "periods")):
        if row[weight]:
            row[key] = sum((each[key] or 0) * each[weight] for each in both) / row[weight]
    spans = sorted(union(old["seen"] + new["seen"]), key=lambda span: span[0] - span[1])
    return row | {
        "started_at": old["started_at"] or new["started_at"],
        "seconds": round(row["seconds"], 1),
        "request_millicores": new["request_millicores"] if new["running"] else old["request_millicores"],
        "seen": sorted(spans[:_MOST_SPANS]),
        "timeline": _overlaid(old["timeline"], new["timeline"]),
    }


def _overlaid(old: dict[str, Any] | None, new: dict[str, Any] | None) -> dict[str, Any] | None:
    if not (old and new):
        return old or new
    return old | {
        name: list(map(max, old[name], new[name])) for name in ("peak_millicores", "throttled_percent")
    }
