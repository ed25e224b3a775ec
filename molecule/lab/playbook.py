"""Running a playbook as an operator would."""

from __future__ import annotations

import json
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lab import paths
from lab.commands import tool
from lab.errors import LabError
from lab.target import Target


@dataclass(frozen=True)
class PlaybookRun:
    rc: int
    output: str = field(repr=False)
    recap: Mapping[str, Mapping[str, int]]  # Per host: ok, changed, unreachable, failed, skipped...

    @property
    def changed(self) -> int:
        return sum(counts["changed"] for counts in self.recap.values())


def parse_recap(output: str) -> dict[str, dict[str, int]]:
    recap = output.rpartition("PLAY RECAP")[2]
    return {
        host: {key: int(count) for key, count in re.findall(r"(\w+)=(\d+)", counts)}
        for host, counts in re.findall(r"^(\S+)\s+: (ok=.*)$", recap, re.MULTILINE)
    }


def run_playbook(
    target: Target,
    name: str | Path,
    variables: Mapping[str, Any] | None = None,
    *,
    check: bool = False,
    diff: bool = False,
    limit: str | None = None,
    arguments: Sequence[str] = (),
) -> PlaybookRun:
    """Run a collection's playbook or a file. `variables` are extra vars, so they beat all others."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as extra_vars:
        json.dump(dict(variables or {}), extra_vars)
        extra_vars.flush()
        command = [tool("ansible-playbook"), "-i", str(target.inventory), "-e", f"@{extra_vars.name}"]
        command += ["--check"] * check + ["--diff"] * diff + ([f"--limit={limit}"] if limit else [])
        done = subprocess.run(
            [*command, *arguments, str(name)],
            cwd=paths.CHECKOUT,
            env={**target.environment(), "ANSIBLE_FORCE_COLOR": "0", "ANSIBLE_NOCOLOR": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
    return PlaybookRun(done.returncode, done.stdout, parse_recap(done.stdout))


def import_image(target: Target, archive: Path) -> None:
    """Give every node a container image that guests boot without, as few scenarios need it."""
    done = run_playbook(target, paths.SCENARIOS / "shared/image.yml", {"lab_image_file": str(archive)})
    if done.rc:
        raise LabError(f"cannot import {archive}:\n{done.output}")


@dataclass(frozen=True)
class Playbook:
    """`run_playbook` for tests: the output is printed, so that pytest shows it on failure."""

    target: Target

    def __call__(
        self, name: str | Path, vars: Mapping[str, Any] | None = None, **options: Any
    ) -> PlaybookRun:
        result = run_playbook(self.target, name, vars, **options)
        print(result.output)
        return result
