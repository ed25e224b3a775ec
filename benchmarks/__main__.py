"""Measures latency and cost on this machine's own kernel. See docs/development/benchmark.md."""

from __future__ import annotations

import argparse
import dataclasses
import json
import platform
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from lab.commands import as_root, progress
from lab.errors import LabError
from lab.paths import CHECKOUT

from benchmarks import plots, programs, report, sandbox
from benchmarks.cgroups import CPUS
from benchmarks.parts import MOST_OTHER_PERCENT, PARTS
from benchmarks.plan import ARMS, RUNTIMES, Plan

_FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)


def parse(arguments: list[str]) -> argparse.Namespace:
    def some_of(known: dict[str, Any]) -> Any:
        def names(text: str) -> list[str]:
            if unknown := [name for name in text.split(",") if name not in known]:
                raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
            return text.split(",")

        return names

    def part(text: str) -> str:
        if text.endswith(".py") and Path(text).is_file():
            return str(Path(text).resolve())
        if text not in PARTS:
            raise argparse.ArgumentTypeError(f"{text!r} is no .py file, and not one of {', '.join(PARTS)}")
        return text

    def keys(text: str) -> dict[str, Any]:
        return dict(json.loads(text))

    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", type=part, metavar="PART", help=f"a script, or by default: {' '.join(PARTS)}")
    add("--arms", type=some_of(ARMS), default=[], help=f"with commas, some of {' '.join(ARMS)}")
    add("--runtimes", type=some_of(RUNTIMES), default=[], help="for spikes of 1 s: go,go_old,jvm")
    add("--rounds", type=int, choices=range(1, 101), default=0, metavar="N", help="default: each part's own")
    add(
        "--helper",
        default=str(CHECKOUT),
        help="a checkout's folder, or a git revision (default: this checkout)",
    )
    add("--policy", type=keys, default={}, metavar="JSON", help="more top-level keys for the policy")
    add("--rule", type=keys, default={}, metavar="JSON", help="more keys for each rule that lends")
    add("--force", action="store_true", help="run on a busy machine; the results cannot be published")
    add(
        "--out",
        type=Path,
        default=CHECKOUT / ".cache/bench",
        help="a part's results replace its last ones there",
    )
    add("--publish", action="store_true", help="measure nothing, and copy the results in --out to the manual")
    options = parser.parse_args(arguments)
    options.parts = options.parts or list(PARTS)
    return options


def unfit(plan: Plan, part: dict[str, Any]) -> list[str]:
    reasons = {
        "it was run with --force": plan.force,
        "the machine was too busy": part["other_work_percent"] > MOST_OTHER_PERCENT,
        "it did not have the default settings": plan.policy or plan.rule,
        "it did not have its usual arms and rounds": plan.arms or plan.rounds or plan.runtimes,
    }
    return [reason for reason, applies in reasons.items() if applies]


def measure(options: argparse.Namespace, folder: Path) -> int:
    helper, helper_name = programs.helper(options.helper, folder)
    chosen = {
        key: getattr(options, key)
        for key in ("parts", "runtimes", "arms", "rounds", "policy", "rule", "force")
    }
    plan = Plan(helper=str(helper), services=programs.services(), **chosen)
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    setting = {
        "helper": helper_name,
        "cpu": model[1] if model else platform.machine(),
        "cpus": CPUS,
        "kernel": platform.release(),
        "cgroups": "v2" if sandbox.IS_V2 else "v1",
        "python": platform.python_version(),
        "policy": plan.policy,
        "rule": plan.rule,
    }
    inside = sandbox.command(
        sys.executable, "-B", "-m", "benchmarks.parts", json.dumps(dataclasses.asdict(plan))
    )
    options.out.mkdir(parents=True, exist_ok=True)
    progress(f"Measuring {' '.join(plan.parts)}; the results go to {options.out}")
    # However we end, the sandbox sees its input close.
    with subprocess.Popen([*as_root(), *inside], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for line in process.stdout or ():
            name, part = json.loads(line)
            (options.out / f"{name}.log").write_text(part.pop("log"))
            part |= {"setting": setting, "unfit": unfit(plan, part)}
            print(report.terminal(name, part), flush=True)
            _save(_load(options.out) | {name: part}, options.out)
        status = process.wait()
    write_pages(_load(options.out), options.out)
    return status


def publish(source: Path, docs: Path) -> None:
    results = _load(source)
    faults = [f"{name} has not been measured" for name in PARTS if name not in results]
    faults += [f"{name}: {why}" for name, part in results.items() for why in part["unfit"]]
    if faults:
        raise LabError("\n  ".join([f"The results in {source} are unfit to publish:", *faults]))
    (docs / "benchmarks").mkdir(exist_ok=True)
    _save(results, docs / "benchmarks")
    write_pages(results, docs / "benchmarks")
    figures = [
        "![The headline experiment](benchmarks/headline.svg)",
        "",
        report.setting(results["headline"]) + " [Results](benchmarks/results.md) has every arm and plot.",
        "",
        *report.aims(results),
        "",
    ]
    page = docs / "performance.md"
    page.write_text(_FIGURES.sub(lambda _old: "\n".join(figures), page.read_text()))


def write_pages(results: report.Results, folder: Path) -> None:
    titles = {
        name: plots.draw(part, folder / f"{name}.svg") for name, part in results.items() if plots.panels(part)
    }
    (folder / "results.md").write_text(report.markdown(results, titles))


def _load(folder: Path) -> report.Results:
    file = folder / "results.json"
    return dict(json.loads(file.read_text())) if file.exists() else {}


def _save(results: report.Results, folder: Path) -> None:
    ordered = {name: results[name] for name in PARTS if name in results}
    (folder / "results.json").write_text(json.dumps(ordered, indent=1) + "\n")


def main(arguments: list[str]) -> int:
    options = parse(arguments)
    try:
        if options.publish:
            publish(options.out, CHECKOUT / "docs")
            return 0
        with tempfile.TemporaryDirectory() as folder:
            return measure(options, Path(folder))
    except LabError as error:
        print(error, file=sys.stderr)
        return 1


if __name__ == "__main__":
    # An exit waits for the sandbox to tidy up, which neither a default action nor KeyboardInterrupt does.
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _frame: sys.exit(128 + number))
    sys.exit(main(sys.argv[1:]))
