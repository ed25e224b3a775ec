"""The answer of the host that runs a pod."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils.cpuburst.policy.pods import PodFilter
from ...module_utils.cpuburst.report.why import why_text
from ...module_utils.cpuburst.util.text import printable
from .hosts import FleetReport, count, lines_by_reason, why_no_answer


def why(results: Mapping[str, Mapping[str, Any]], only: PodFilter) -> FleetReport:
    """`results` are those of the module burst_why, by host."""
    # Several, if the inventory holds several clusters.
    answers = [{"host": host} | result["why"] for host, result in results.items() if result.get("why")]
    unanswered = [
        dict(zip(("host", "state", "reason"), (host, *why_no_answer(result))))
        for host, result in results.items()
        if "why" not in result
    ]
    document = {"answers": answers, "unanswered": unanswered}
    if answers:
        texts = [f"On {printable(answer['host'])}: {why_text(answer)}" for answer in answers]
        return FleetReport(document, "\n\n".join(texts))
    asked = count(len(results) - len(unanswered), "host")
    failure = f"No container of {only} runs on the {asked} that answered"
    if unanswered:
        failure += f"; {len(unanswered)} gave no answer"
    return FleetReport(document, "\n".join([*lines_by_reason(unanswered), failure]), failure)
