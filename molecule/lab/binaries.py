"""Programs that the lab fetches: Kubernetes, and single files from Debian's packages."""

from __future__ import annotations

import hashlib
import shutil
import tempfile
import urllib.request
from http.client import HTTPException
from pathlib import Path

from lab.cache import cached
from lab.commands import as_root, run
from lab.errors import LabError

DEFAULT_KUBERNETES = "1.34.3"
KUBERNETES_RELEASES = "https://dl.k8s.io/release"
DEBIAN_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
CONDA_PACKAGES = {
    "kubelet": "kubernetes-node",
    "kube-apiserver": "kubernetes-server",
    "kubectl": "kubernetes-client",
}


def kubernetes(version: str) -> Path:
    """A folder with kubelet, kube-apiserver and kubectl."""

    def build(folder: Path) -> None:
        if shutil.which("micromamba"):
            _copy_from_conda_forge(version, folder)
        else:
            for program in CONDA_PACKAGES:
                url = f"{KUBERNETES_RELEASES}/v{version}/bin/linux/amd64/{program}"
                download_program(url, folder / program)

    return cached(f"kubernetes-{version}", repr(CONDA_PACKAGES), build)


def _copy_from_conda_forge(version: str, folder: Path) -> None:
    prefix = folder / "environment"
    packages = [f"{package}=={version}" for package in CONDA_PACKAGES.values()]
    run(
        "micromamba",
        "create",
        "-y",
        "-q",
        "-p",
        prefix,
        "--override-channels",
        "-c",
        "conda-forge",
        *packages,
    )
    for program in CONDA_PACKAGES:
        shutil.copy(prefix / "bin" / program, folder)
    shutil.rmtree(prefix)


def download_program(url: str, target: Path) -> None:
    """Save `url` as an executable if it matches the checksum at `url`.sha256."""
    expected = _fetch(f"{url}.sha256").decode(errors="replace").strip().partition(" ")[0]
    content = _fetch(url)
    actual = hashlib.sha256(content).hexdigest()
    if actual != expected:
        raise LabError(f"{url} has SHA-256 {actual}, but its checksum file says {expected[:64]!r}")
    target.write_bytes(content)
    target.chmod(0o755)


def _fetch(url: str) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=60) as reply:
            return bytes(reply.read())
    except (OSError, HTTPException) as error:
        raise LabError(f"cannot download {url}: {error}") from error


def packaged_program(package: str, program: str) -> Path:
    """One program from an apt package. Unpacked, not installed, since installing starts services."""

    def build(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as name:
            work = Path(name)
            try:
                run("apt-get", "download", package, cwd=work)
            except LabError:
                run(*as_root(), "apt-get", "update")
                run("apt-get", "download", package, cwd=work)
            run("dpkg-deb", "--extract", next(work.glob("*.deb")), work)
            shutil.copy(next(work.glob(f"**/bin/{program}")), folder)

    return cached(package, program, build) / program


def suite_programs(suite: str, package: str, *programs: str) -> list[Path]:
    """Programs from a package of another Debian suite than the host's, each given by its path under /usr."""

    def build(folder: Path) -> None:
        unpack(suite, package, folder / "root")
        for program in programs:
            shutil.copy(folder / "root/usr" / program, folder)
        shutil.rmtree(folder / "root")

    folder = cached(f"{package}-{suite}", repr(programs), build)
    return [folder / Path(program).name for program in programs]


def unpack(suite: str, package: str, root: Path, *, backports: bool = False) -> None:
    """Unpack a Debian package with all that it depends on."""
    options = ("--mode=root", "--variant=extract", "--architectures=amd64", f"--keyring={DEBIAN_KEYRING}")
    suites = (suite, f"{suite}-backports") if backports else (suite,)
    sources = [f"deb http://deb.debian.org/debian {each} main" for each in suites]
    run(*as_root(), "mmdebstrap", *options, f"--include={package}", suite, root, *sources)
    run(*as_root(), "chown", "--recursive", "--no-dereference", f"--reference={root.parent}", root)
