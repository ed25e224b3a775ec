"""A container image with a JVM service, Jetty on OpenJDK, built from Debian's packages."""

from __future__ import annotations

import shlex
from pathlib import Path

from lab import archives
from lab.cache import cached
from lab.commands import as_root, run
from lab.paths import FILES

IMAGE = "localhost/cpuburst-jvm:lab"
PROGRAM = "/bin/service"

_BOOTSTRAP = (
    "mmdebstrap",
    "--mode=root",
    "--variant=essential",
    "--architectures=amd64",
    "--keyring=/usr/share/keyrings/debian-archive-keyring.gpg",
    "--dpkgopt=force-unsafe-io",
    "--include=busybox-static,default-jdk-headless,libjakarta-servlet-api-java,libjetty12-java,libslf4j-java",
    "trixie",
    "/dev/null",
    "deb http://deb.debian.org/debian trixie main",
)


def image_file() -> Path:
    source, script = FILES / "Service.java", FILES / "build-jvm.sh"

    def build(folder: Path) -> None:
        layer = folder / "layer.tar"
        hooks = (
            shlex.join(["copy-in", str(source), str(script), "/"]),
            f'chroot "$1" sh /{script.name}',
            shlex.join(["download", "/layer.tar", str(layer)]),
        )
        # Its own mount namespace, so that an interrupted build leaves nothing mounted.
        run(*as_root(), "unshare", "--mount", *_BOOTSTRAP, *(f"--customize-hook={hook}" for hook in hooks))
        (folder / "image.tar").write_bytes(archives.image_archive(IMAGE, layer.read_bytes(), PROGRAM))
        layer.unlink()

    recipe = "".join(Path(file).read_text() for file in (source, script, archives.__file__))
    return cached("jvm", recipe + repr((_BOOTSTRAP, IMAGE, PROGRAM)), build) / "image.tar"
