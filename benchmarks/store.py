"""Where results go: summaries and plots in one folder, and raw samples in another."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab.paths import CHECKOUT


@dataclass(frozen=True)
class Store:
    published: Path
    raw: Path

    def results(self) -> dict[str, Any]:
        file = self.published / "results.json"
        return dict(json.loads(file.read_text())) if file.exists() else {}

    def merge(self, key: str, value: object) -> None:
        text = json.dumps(self.results() | {key: value}, indent=2)
        # One line for each innermost list or object of numbers keeps the file short.
        text = re.sub(r'[\[{]\n(?:\s*(?:"\w+": )?(?:[-\d.]+|null),?\n)+\s*[\]}]', _on_one_line, text)
        self.published.mkdir(parents=True, exist_ok=True)
        (self.published / "results.json").write_text(text + "\n")

    def note_machine(self, part: str, machine: dict[str, object]) -> None:
        """`host` and `guest` describe the last run, and a part that it left out may come from elsewhere."""
        self.merge("measured_on", self.results().get("measured_on", {}) | {part: machine})

    def save_samples(self, part: str, samples: object) -> None:
        self.raw.mkdir(parents=True, exist_ok=True)
        (self.raw / f"{part}.json").write_text(json.dumps(samples))

    def samples(self, part: str) -> dict[str, Any] | None:
        file = self.raw / f"{part}.json"
        return dict(json.loads(file.read_text())) if file.exists() else None


def _on_one_line(match: re.Match[str]) -> str:
    return json.dumps(json.loads(match[0]))


FULL = Store(CHECKOUT / "docs/benchmarks", CHECKOUT / ".cache/bench/samples")
QUICK = Store(CHECKOUT / ".cache/bench-quick", CHECKOUT / ".cache/bench-quick/samples")
