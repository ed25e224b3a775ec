"""The collection as a user gets it: installed by ansible-galaxy, away from the checkout."""

from __future__ import annotations

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from lab import paths, pythons
from lab.errors import LabError

# Each series of ansible-core, with a Python that it runs on. Each has a file in tests/sanity.
ANSIBLE_PYTHONS = {"2.18": "3.11", "2.22": "3.14"}
OLDEST_ANSIBLE, NEWEST_ANSIBLE = ANSIBLE_PYTHONS


@dataclass(frozen=True)
class Controller:
    """One version of ansible-core, with `home` as its only place for collections."""

    version: str
    home: Path

    @property
    def collection(self) -> Path:
        return self.home / "collections" / "ansible_collections" / "cpuburst" / "node"

    def run(
        self,
        program: str,
        *arguments: str | Path,
        cwd: Path | None = None,
        allowed_codes: tuple[int, ...] = (0,),
    ) -> str:
        # ansible-test's validate-modules needs the last two.
        requirements = (f"ansible-core=={self.version}.*", "antsibull-docs-parser", "voluptuous")
        tools = pythons.environment(f"ansible-{self.version}", ANSIBLE_PYTHONS[self.version], *requirements)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
        inherited.pop("PYTHONPATH", None)
        done = subprocess.run(
            [tools / program, *arguments],
            cwd=cwd or self.home,
            env={
                **inherited,
                "PATH": os.pathsep.join([str(tools), os.environ.get("PATH", os.defpath)]),
                "ANSIBLE_HOME": str(self.home),
                "ANSIBLE_COLLECTIONS_PATH": str(self.home / "collections"),
                "ANSIBLE_NOCOLOR": "1",
            },
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode not in allowed_codes:
            raise LabError(
                f"{program} {self.version} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
            )
        return done.stdout

    def install_from_tarball(self) -> None:
        self.run("ansible-galaxy", "collection", "install", "--offline", self.build_tarball())

    def build_tarball(self) -> Path:
        """As `make dist` does. A checkout need not have a remote, and this tarball is never published."""
        options = ("--repository", "https://example.com/cpuburst/node", "--output", str(self.home))
        self.run("python", paths.CHECKOUT / "tools" / "package.py", *options)
        return next(self.home.glob("*.tar.gz"))

    def install_from_git(self) -> None:
        """Gets the last commit, not the working tree."""
        self.run("ansible-galaxy", "collection", "install", "--offline", f"git+file://{paths.CHECKOUT}")
