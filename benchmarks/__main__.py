"""Measure, write docs/benchmarks/results.json and draw its plots. A part replaces only its own key."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from lab.binaries import DEFAULT_KUBERNETES
from lab.commands import progress
from lab.errors import LabError
from lab.fleet import temporary_guests
from lab.target import Target

from benchmarks import hardware, plots, spikes
from benchmarks.store import FULL, QUICK, Store

# These need no guest.
NATIVE = ("cost", "review")
# In this order, as a long spike must find no loan in place.
SPIKES = ("long_spikes", "short_spikes")
# These keep raw samples, which `summarise` turns into results.
SAMPLED = (*SPIKES, "neighbours", "jvm_start", "neighbours_with_agent", "starts")
# These do not fit into the hour of a whole run. The last two install the product their own way, and the last
# fills the node.
ON_REQUEST = ("neighbours_with_agent", "starts", "reaction", "guest_cost")
# Each is a module here.
PARTS = (*NATIVE, *SPIKES, "neighbours", "jvm_start", "top_up_cost", *ON_REQUEST)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "parts", metavar="PART", nargs="*", help=f"{', '.join(PARTS)}; by default all but the last four"
    )
    parser.add_argument("--kept", action="store_true", help="use the guest of `make up`, not a fresh one")
    parser.add_argument("--quick", action="store_true", help="a short trial, written to .cache/bench-quick")
    parser.add_argument("--redo", action="store_true", help="only redo statistics and plots from the samples")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is called {', '.join(sorted(unknown))}; there are {', '.join(PARTS)}")
    chosen = options.parts or set(PARTS) - set(ON_REQUEST)
    options.parts = [part for part in PARTS if part in chosen]
    return options


def module(part: str) -> Any:
    return importlib.import_module(f"benchmarks.{part}")


def publish(store: Store, part: str, result: dict[str, Any]) -> None:
    store.merge(part, result)
    plots.draw(part, result, store.published)
    if part in SAMPLED:
        for each in result["targets"]:
            print(f"{each['verdict']:<10}{part}, {each['target']}: {each['figure']} (limit {each['limit']})")


def redo(store: Store, parts: Sequence[str]) -> None:
    found = {part: samples for part in parts if (samples := store.samples(part))}
    if not found:
        raise LabError(f"{store.raw} has no samples of {', '.join(parts)}")
    for part, samples in found.items():
        publish(store, part, module(part).summarise(samples))


def measure_on_guest(store: Store, parts: Sequence[str], target: Target, quick: bool) -> None:
    node = hardware.guest(target)
    store.merge("guest", node)
    shapes = {part: module(part).SHAPE for part in parts if part in SPIKES}
    spike_samples = spikes.measure(target, shapes, quick) if shapes else {}
    for part in parts:
        progress(f"Measuring {part}")
        if part in SAMPLED:
            store.save_samples(part, spike_samples.get(part) or module(part).measure(target, quick))
            redo(store, [part])
        else:
            publish(store, part, module(part).measure(target))
        store.note_machine(part, hardware.host() | {"accelerator": node["accelerator"]})


def guest(kept: bool) -> AbstractContextManager[Target]:
    return (
        nullcontext(Target.from_environment())
        if kept
        else temporary_guests(["trixie-stock"], DEFAULT_KUBERNETES)
    )


def main() -> None:
    options = parse_arguments()
    store = QUICK if options.quick else FULL
    if options.redo:
        redo(store, options.parts)
        return
    store.merge("host", hardware.host())
    for part in (part for part in options.parts if part in NATIVE):
        progress(f"Measuring {part}")
        publish(store, part, module(part).measure())
        store.note_machine(part, hardware.host())
    if on_guest := [part for part in options.parts if part not in NATIVE]:
        with guest(options.kept) as target:
            measure_on_guest(store, on_guest, target, options.quick)
    progress(f"Results are in {store.published}")


if __name__ == "__main__":
    try:
        main()
    except LabError as error:
        sys.exit(f"error: {error}")
