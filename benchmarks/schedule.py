"""Seeded open-loop arrival times, in ms from the start of a block."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def spike(chance: random.Random, start_ms: float, length_ms: float, requests: int) -> list[float]:
    """One request at a random moment in each equal share of the time, so that the rate holds throughout."""
    return [start_ms + (slot + chance.random()) * length_ms / requests for slot in range(requests)]


def spike_starts(chance: random.Random, count: int, every_ms: float, jitter_ms: float) -> list[float]:
    """The jitter keeps spikes out of step with the kernel's periods and the controllers' ticks."""
    return [number * every_ms + chance.uniform(0, jitter_ms) for number in range(count)]


def scattered(chance: random.Random, start_ms: float, length_ms: float, requests: int) -> list[float]:
    """Poisson arrivals, given their number."""
    return sorted(start_ms + chance.uniform(0, length_ms) for _request in range(requests))


def whole_ms(mean_ms: float, number: int) -> int:
    """The work of this request of a stream. The service takes whole ms, so requests share the fraction."""
    return round(mean_ms * (number + 1)) - round(mean_ms * number)


def shuffled(chance: random.Random, items: Sequence[T]) -> list[T]:
    return chance.sample(items, len(items))
