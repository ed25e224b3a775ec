"""The lab's downloads and cache, against a server on the loopback."""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Iterator
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from lab import binaries, paths
from lab.cache import cached
from lab.errors import LabError


@pytest.fixture(autouse=True)
def cache_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(paths, "CACHE", tmp_path / "cache")


@pytest.fixture
def release(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    """The served folder of release 1.2.3, on a machine without micromamba."""
    folder = tmp_path / "site/v1.2.3/bin/linux/amd64"
    folder.mkdir(parents=True)
    for program in binaries.CONDA_PACKAGES:
        (folder / program).write_text(program)
        (folder / f"{program}.sha256").write_text(hashlib.sha256(program.encode()).hexdigest() + "\n")
    handler = partial(SimpleHTTPRequestHandler, directory=str(tmp_path / "site"))
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(binaries, "KUBERNETES_RELEASES", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_without_micromamba_kubernetes_is_downloaded(release: Path) -> None:
    folder = binaries.kubernetes("1.2.3")
    for program in ("kubelet", "kube-apiserver", "kubectl"):
        assert (folder / program).read_text() == program
        assert os.access(folder / program, os.X_OK)


def test_a_corrupt_download_is_refused_and_not_kept(release: Path) -> None:
    (release / "kubectl").write_text("kube")
    with pytest.raises(LabError, match="kubectl has SHA-256"):
        binaries.kubernetes("1.2.3")
    assert not [path for path in paths.CACHE.iterdir() if path.is_dir()]


def test_a_download_without_checksum_is_refused(release: Path) -> None:
    (release / "kubelet.sha256").unlink()
    with pytest.raises(LabError, match=r"cannot download .*kubelet\.sha256"):
        binaries.kubernetes("1.2.3")


def test_each_recipe_is_built_once() -> None:
    builds: list[Path] = []
    first, again, other = (cached("thing", recipe, builds.append) for recipe in ("a", "a", "b"))
    assert first == again != other
    assert len(builds) == 2
