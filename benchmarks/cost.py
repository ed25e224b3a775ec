"""What the installed helper costs, natively, on a file tree with a stand-in CRI server. Prints JSON."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from fakes.node import FakeNode

from plugins.module_utils.provision import artefact

HELPER = Path(__file__).parents[1] / "plugins/module_utils/cpuburst"
ROUNDS = 20
AGENT_SECONDS = 30


def cpu_ms(command: Sequence[str | Path]) -> float:
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    _pid, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{command} exited with {process.returncode}")
    return 1000 * (usage.ru_utime + usage.ru_stime)


def install(node: FakeNode) -> tuple[Path, Path]:
    """The helper as the role installs it, and the same without bytecode."""
    sources = artefact.pack_sources(str(HELPER))
    installed, source_only = node.root / "cpuburst", node.root / "source-only.zip"
    installed.write_bytes(artefact.build(sources))
    source_only.write_bytes(sources)
    return installed, source_only


def populate(node: FakeNode, pods: int) -> None:
    for number in range(pods):
        node.add_pod(f"pod-{number}", {"app": 400, "sidecar": 100}, allocate=False)
    node.allocate()
    node.set_policy({})


def one_pass(pods: int) -> dict[str, float]:
    with FakeNode() as node:
        populate(node, pods)
        installed, source_only = install(node)
        arguments = ["apply", "--quiet", "--root", str(node.root)]
        commands: dict[str, list[str | Path]] = {
            "baseline_ms": [sys.executable, "-IS", "-c", "import argparse,json,logging,socket"],
            "apply_ms": [sys.executable, "-IS", installed, *arguments],
            "apply_without_bytecode_ms": [sys.executable, "-IS", source_only, *arguments],
        }
        cpu_ms(commands["apply_ms"])
        rounds = [{name: cpu_ms(command) for name, command in commands.items()} for _round in range(ROUNDS)]
    return {name: round(statistics.median(each[name] for each in rounds), 1) for name in commands}


def agent(pods: int, max_quota: str) -> dict[str, float]:
    with FakeNode() as node:
        populate(node, pods)
        node.set_policy({"max_quota": max_quota})
        command: list[str | Path] = [sys.executable, "-IS", install(node)[0], "agent", "--root", node.root]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            proc = Path(f"/proc/{process.pid}")

            def cpu_ns() -> int:
                return sum(int(path.read_text().split()[0]) for path in proc.glob("task/*/schedstat"))

            time.sleep(3)
            before = cpu_ns()
            time.sleep(AGENT_SECONDS)
            percent = (cpu_ns() - before) / AGENT_SECONDS / 1e7
            rss_kib = int((proc / "status").read_text().partition("VmRSS:")[2].split()[0])
            process.terminate()
    return {"core_percent": round(percent, 2), "rss_mib": round(rss_kib / 1024, 1)}


if __name__ == "__main__":
    results = {
        "pass_110_pods": one_pass(110),
        "pass_1100_pods": one_pass(1100),
        "agent_110_pods": agent(110, "100%"),
        "agent_110_pods_scalable": agent(110, "300%"),
    }
    print(json.dumps(results, indent=2))
