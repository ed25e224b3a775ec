"""One container's advice and figures as plain data, of a size that does not depend on the duration."""

from __future__ import annotations

from typing import Any

from ..policy.pods import Container, Pod
from .trace import Trace
from .verdict import VERDICTS, Advice

Row = dict[str, Any]

TIMELINE_POINTS = 100
_MOST_LABELS, _MOST_ANNOTATIONS, _LONGEST_TEXT = 64, 16, 320


def container_row(
    pod: Pod,
    container: Container,
    advice: Advice,
    level: str,
    trace: Trace,
    limit_us: int,
    burst_us: int | None,
    language: str | None = None,
) -> Row:
    of_pod = level == "pod"
    has_chart = trace.periods and advice.reason not in ("idle", "too_little_data")
    return {
        "namespace": pod.namespace,
        "pod": pod.name,
        "pod_uid": pod.uid,
        "container": container.name,
        "container_id": container.id,
        "labels": _shortened(sorted(pod.labels.items())[:_MOST_LABELS]),
        "annotations": _shortened(sorted(pod.annotations.items())[:_MOST_ANNOTATIONS]),
        "language": language,
        "level": level,
        "limit_us": limit_us or None,
        "period_us": trace.period_us if limit_us else None,
        "limit_millicores": round(limit_us * 1000 / trace.period_us) or None,
        "actual_burst_us": burst_us,
        "seconds": round(trace.seconds, 1),
        "periods": trace.periods,
        "mean_millicores": round(sum(trace.used_us) / trace.seconds / 1000) if trace.periods else None,
        "throttled_periods": 0 if of_pod else trace.throttled_periods,
        "pod_throttled_periods": trace.throttled_periods if of_pod else trace.pod_throttled_periods,
        "throttled_us": trace.waited_us,
        "throttled_share": round(trace.lost_periods / max(trace.periods, 1), 4),
        **advice._asdict(),
        "timeline": _timeline(trace) if has_chart else None,
    }


def rank(row: Row) -> tuple[bool, float, int, str, str]:
    """Sorts the most throttled first, but whoever needs something before whoever does not."""
    pressing = VERDICTS.index(row["verdict"])
    return row["verdict"] == "fine", -row["throttled_share"], pressing, row["namespace"], row["container"]


def _shortened(items: list[tuple[str, str]]) -> dict[str, str]:
    return {key[:_LONGEST_TEXT]: value[:_LONGEST_TEXT] for key, value in items}


def _timeline(trace: Trace) -> dict[str, list[int]]:
    count = len(trace.used_us)
    points = min(count, TIMELINE_POINTS)
    parts = [slice(count * n // points, count * (n + 1) // points) for n in range(points)]
    return {
        "peak_millicores": [round(max(trace.used_us[part]) * 1000 / trace.slot_us) for part in parts],
        "throttled_percent": [
            round(100 * sum(trace.held[part]) / (part.stop - part.start)) for part in parts
        ],
    }
