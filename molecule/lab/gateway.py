"""A container image with an HTTP gateway in Go, built once with each of two releases from Debian."""

from __future__ import annotations

import shutil
from pathlib import Path

from lab import archives
from lab.binaries import unpack
from lab.cache import cached
from lab.commands import run
from lab.paths import FILES

IMAGE = "localhost/cpuburst-gateway:lab"
# From 1.25, Go sizes itself by the CPU limit.
RELEASES = ("1.24", "1.25")


def program(release: str) -> str:
    """Its argument is the URL of the service behind it."""
    return f"/bin/gateway-{release}"


def image_file() -> Path:
    source = FILES / "gateway.go"

    def build(folder: Path) -> None:
        root = folder / "root"
        unpack("trixie", ",".join(f"golang-{release}-go" for release in RELEASES), root, backports=True)
        shutil.copy(source, root)
        programs = {program(release).lstrip("/"): _compile(root, release) for release in RELEASES}
        layer = archives.tar(programs, {}, ("bin",))
        (folder / "image.tar").write_bytes(archives.image_archive(IMAGE, layer, program(RELEASES[-1])))
        shutil.rmtree(root)

    recipe = "".join(Path(file).read_text() for file in (source, archives.__file__))
    return cached("gateway", recipe + repr((IMAGE, RELEASES)), build) / "image.tar"


def _compile(root: Path, release: str) -> bytes:
    # The release that go.mod names decides whether the runtime follows the CPU limit.
    (root / "go.mod").write_text(f"module gateway\ngo {release}\n")
    go_root = root / f"usr/lib/go-{release}"
    settings = ("CGO_ENABLED=0", f"GOROOT={go_root}", f"GOCACHE={root / 'cache'}")
    run("env", *settings, go_root / "bin/go", "build", "-buildvcs=false", "-ldflags=-s", cwd=root)
    return (root / "gateway").read_bytes()
