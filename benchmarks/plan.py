"""What a run is asked to measure, and the arms that it compares."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

ARMS = {
    "no_limit": "No limits",
    "no_limit_again": "No limits, again",
    "limit": "Limits",
    "limit_again": "Limits, again",
    "burst": "Burst alone",
    "us": "cpuburst",
    "us_first": "cpuburst, first spike",
    "raise": "cpuburst, by raise",
    "top_up": "cpuburst, by top-up",
    "koordinator": "A model of Koordinator",
}
UNLIMITED = ("no_limit", "no_limit_again")
RUNTIMES = {"go": "Go 1.25", "go_old": "Go 1.24", "jvm": "JVM"}
_LENDING: dict[str, dict[str, str]] = {
    "us": {},
    "us_first": {},
    "raise": {"lend_by": "raise"},
    "top_up": {"lend_by": "top-up"},
}


@dataclass(frozen=True)
class Plan:
    parts: list[str]
    helper: str
    services: dict[str, list[str]]
    # Empty or 0 for each part's own.
    runtimes: list[str]
    arms: list[str]
    rounds: int
    # More keys for the policy, and for each of its rules that lends.
    policy: dict[str, Any]
    rule: dict[str, Any]
    force: bool

    def choose(self, usual: Sequence[str]) -> list[str]:
        """The first of the usual arms always runs, as the others are measured against it."""
        return list(dict.fromkeys([usual[0], *(self.arms or usual)]))


def namespace(arm: str) -> str:
    return arm.replace("_", "-")


def lends(arm: str) -> bool:
    return arm in _LENDING


def rules(arms: Iterable[str], **loan: str) -> dict[str, dict[str, Any]]:
    """By namespace, for the arms that the agent serves."""
    return {
        namespace(arm): loan | _LENDING[arm] if lends(arm) else {}
        for arm in arms
        if lends(arm) or arm == "burst"
    }
