"""A node's report with only some of its pods."""

from __future__ import annotations

from ..policy.pod_filter import PodFilter
from .report import Report


def narrowed(report: Report, only: PodFilter) -> Report:
    """Warnings and failures stay whole, as what is wrong with the node can affect any pod."""
    return report | {
        key: [row for row in report[key] if only.admits(row["namespace"], row["pod"])]
        for key in ("containers", "pods")
    }
