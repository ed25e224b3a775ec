"""The one container image: busybox and the workload program. It is the sandbox image too."""

from __future__ import annotations

import hashlib
import io
import json
import tarfile
from pathlib import Path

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
        layer = _tar(
            {"bin/busybox": busybox.read_bytes(), "bin/workload": program.read_bytes()},
            {f"bin/{name}": "busybox" for name in run(busybox, "--list").split() if name != "busybox"},
            ("bin", "tmp"),
        )
        (folder / "image.tar").write_bytes(_image_archive(layer))

    return cached("workload", source.read_text() + Path(__file__).read_text(), build)


def _image_archive(layer: bytes) -> bytes:
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Cmd": ["/bin/workload"], "Env": ["PATH=/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    files = {
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
        "layer.tar": layer,
    }
    return _tar(files, {}, ())


def _tar(files: dict[str, bytes], links: dict[str, str], folders: tuple[str, ...]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name in folders:
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode = tarfile.DIRTYPE, 0o777
            archive.addfile(entry)
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
        for name, target in links.items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
    return buffer.getvalue()
