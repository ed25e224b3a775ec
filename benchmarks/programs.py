"""Builds the services, and the helper as the role installs it."""

from __future__ import annotations

import runpy
import shutil
from pathlib import Path

from lab.binaries import unpack
from lab.cache import cached
from lab.commands import run, tool
from lab.errors import LabError
from lab.paths import CHECKOUT

FILES = Path(__file__).parent / "files"
HELPER, BUILDER = "plugins/module_utils/cpuburst", "plugins/module_utils/provision/artefact.py"
# From 1.25, Go sizes itself by the CPU limit.
GO_RELEASES = {"go": "1.25", "go_old": "1.24"}
TOMCAT = "/usr/share/tomcat10/lib/*:/usr/share/tomcat10/bin/tomcat-juli.jar"


def services() -> dict[str, list[str]]:
    """By runtime, the command that lacks only a port."""
    go, java = (
        cached("bench-go", _recipe("service.go"), _go),
        cached("bench-jvm", _recipe("Service.java"), _jvm),
    )
    commands = {runtime: [str(go / runtime), "serve"] for runtime in GO_RELEASES}
    return commands | {"jvm": [tool("java"), "-XX:-UsePerfData", "-cp", f"{java}:{TOMCAT}", "Service"]}


def helper(source: str, folder: Path) -> tuple[Path, str]:
    """The program and its name, from a checkout's folder or from a revision of this one."""
    checkout = Path(source)
    if checkout.is_dir():
        name = run("git", "describe", "--always", "--dirty", cwd=checkout)
    else:
        name = run("git", "rev-parse", "--short", "--verify", f"{source}^{{commit}}", cwd=CHECKOUT)
        run("git", "archive", f"--output={folder}/source.tar", source, HELPER, BUILDER, cwd=CHECKOUT)
        run("tar", "-xf", "source.tar", cwd=folder)
        checkout = folder
    if not (checkout / HELPER).is_dir():
        raise LabError(f"--helper: {source} has no {HELPER}")
    # Each revision knows its own entry point.
    builder = runpy.run_path(str(checkout / BUILDER))
    (folder / "cpuburst").write_bytes(builder["build"](builder["pack_sources"](str(checkout / HELPER))))
    return folder / "cpuburst", name.strip()


def _recipe(name: str) -> str:
    return (FILES / name).read_text() + repr((GO_RELEASES, TOMCAT))


def _go(folder: Path) -> None:
    root = folder / "root"
    unpack("trixie", ",".join(f"golang-{each}-go" for each in GO_RELEASES.values()), root, backports=True)
    module = root / "service"
    module.mkdir()
    shutil.copy(FILES / "service.go", module)
    for runtime, release in GO_RELEASES.items():
        # The release that go.mod names decides whether the runtime follows the CPU limit.
        (module / "go.mod").write_text(f"module service\ngo {release}\n")
        go = root / f"usr/lib/go-{release}"
        settings = ("CGO_ENABLED=0", f"GOROOT={go}", f"GOCACHE={root / 'cache'}")
        run("env", *settings, go / "bin/go", "build", "-buildvcs=false", "-o", folder / runtime, cwd=module)
    shutil.rmtree(root)


def _jvm(folder: Path) -> None:
    run("javac", "-cp", TOMCAT, "-d", folder, FILES / "Service.java")
