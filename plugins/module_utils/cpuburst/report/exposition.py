"""Prometheus's text format."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from ..util.text import printable

# A value of None is unknown, and is left out.
Samples = Iterable[tuple[Mapping[str, str], "float | None"]]
# The name without `cpuburst_`, the description, and the samples.
Family = tuple[str, str, Samples]


def one(value: float | None) -> Samples:
    return [({}, value)]


def exposition(families: Iterable[Family]) -> str:
    return "".join(line + "\n" for family in families for line in _family(*family))


def _family(short_name: str, description: str, samples: Samples) -> Iterator[str]:
    name = "cpuburst_" + short_name
    yield f"# HELP {name} {description}"
    yield f"# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}"
    for labels, value in samples:
        if value is not None:
            pairs = ",".join(f'{key}="{_escaped(text)}"' for key, text in labels.items())
            yield f"{name}{pairs and '{' + pairs + '}'} {float(value):.15g}"


def _escaped(label_value: str) -> str:
    return printable(label_value).replace("\\", "\\\\").replace('"', '\\"')
