"""The usual container image: busybox and the workload program. It is the sandbox image too."""

from __future__ import annotations

from pathlib import Path

from lab import archives
from lab.binaries import packaged_program
from lab.cache import cached
from lab.commands import run
from lab.paths import FILES

IMAGE = "localhost/cpuburst-workload:lab"
PROGRAM_ON_NODE = "/usr/local/bin/cpuburst-workload"


def workload_files() -> Path:
    """A folder with the static program `workload` and the archive `image.tar`."""
    source = FILES / "workload.c"
    busybox = packaged_program("busybox-static", "busybox")

    def build(folder: Path) -> None:
        program = folder / "workload"
        run("gcc", "-O2", "-Wall", "-static", "-s", "-pthread", "-o", program, source)
        layer = archives.tar(
            {"bin/busybox": busybox.read_bytes(), "bin/workload": program.read_bytes()},
            {f"bin/{name}": "busybox" for name in run(busybox, "--list").split() if name != "busybox"},
            ("bin", "tmp"),
        )
        (folder / "image.tar").write_bytes(archives.image_archive(IMAGE, layer, "/bin/workload"))

    recipe = "".join(Path(file).read_text() for file in (source, __file__, archives.__file__))
    return cached("workload", recipe, build)
