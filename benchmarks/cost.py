"""What the installed helper costs, natively, on a file tree with a stand-in CRI server."""

from __future__ import annotations

from typing import Any

from lab.commands import progress

from benchmarks.cost_agent import WINDOW_S, measure_answers, measure_empty_answers, measure_footprint
from benchmarks.cost_lending import measure_lending
from benchmarks.cost_pass import Size, measure_passes
from benchmarks.cost_targets import answer_summary, footprint_summary, judge, pass_summary
from benchmarks.cost_together import measure_together
from benchmarks.verdicts import Verdict, interval_at_most, verdict

PODS, ROUNDS, WINDOWS, EVENTS = 110, 20, 8, 1000
USUAL, MANY_PODS, SOME_RULES, MANY_RULES = (
    Size(PODS, 1),
    Size(10 * PODS, 1),
    Size(PODS, 100),
    Size(PODS, 1000),
)


def growth(what: str, small: dict[str, Any], large: dict[str, Any]) -> list[Verdict]:
    figures = {key: round(large[key]["value"] / small[key]["value"], 2) for key in ("cpu_ms", "peak_mib")}
    return [
        verdict(f"{key} at 10 times the {what}", times <= 10, times, 10) for key, times in figures.items()
    ]


def measure() -> dict[str, Any]:
    progress("Timing passes")
    baseline, usages = measure_passes([USUAL, MANY_PODS, SOME_RULES, MANY_RULES], ROUNDS)
    passes = {size: pass_summary(each, baseline) for size, each in usages.items()}
    progress("Watching the agent")
    idle, scalable = (footprint_summary(measure_footprint(PODS, most, WINDOWS)) for most in ("100%", "300%"))
    lending = measure_lending(PODS, WINDOWS)
    progress("Watching the agent and the timer together")
    together = measure_together(PODS)
    progress("Timing answers to NRI")
    alone, beside = (answer_summary(measure_answers(PODS, EVENTS, busy)) for busy in (False, True))
    return {
        "method": {"pods": PODS, "rounds": ROUNDS, "agent_seconds": WINDOWS * WINDOW_S},
        "baseline": pass_summary(baseline, baseline),
        "apply": [size._asdict() | summary for size, summary in passes.items()],
        "agent_idle": idle,
        "agent_scalable": scalable,
        "agent_lending": lending,
        "together": together,
        "nri_answer": alone,
        "nri_answer_beside_passes": beside,
        "nri_answer_with_nothing_to_do": answer_summary(measure_empty_answers(PODS, EVENTS // 5)),
        "targets": [
            *judge(passes[USUAL], idle, scalable, alone),
            interval_at_most("percent of a core, 10 borrowing by top-ups", lending["core_percent"], 5),
            interval_at_most("percent of a core, all our processes", together["core_percent"], 0.3),
            verdict("MiB, all our processes", together["memory_mib"] <= 25, together["memory_mib"], 25),
            *growth("pods", passes[USUAL], passes[MANY_PODS]),
            *growth("rules", passes[SOME_RULES], passes[MANY_RULES]),
        ],
    }
