"""Builds the tarball for Galaxy, from a copy that names the repository and has no link that leads nowhere."""

from __future__ import annotations

import argparse
import fnmatch
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import yaml

CHECKOUT = Path(__file__).resolve().parents[1]
# Named one by one, as a checkout can also hold somebody's inventory or a dump of pods.
_PACKED = (
    "CHANGELOG.md",
    "LICENSE",
    "README.md",
    "docs",
    "examples",
    "inventories/example",
    "meta",
    "monitoring",
    "playbooks",
    "plugins",
    "roles",
)
# Where the address of a file is known to be REPOSITORY/blob/COMMIT/PATH.
_FORGES = ("github.com", "gitlab.com")
# Code comes first, so that what looks like a link inside it is passed over.
_CODE_OR_LINK = re.compile(
    r"```.*?```|`[^`\n]*`|(?P<image>!?)\[(?P<text>[^\[\]]*)\]\((?!\w+:|#)(?P<target>[^)\s]+)\)", re.DOTALL
)


class PackageError(Exception):
    pass


def web_address(remote: str) -> str:
    """Without the user, password or token that a remote can hold, as the tarball is published."""
    url = urlsplit(re.sub(r"^([^/:]+):(?!//)/?", r"ssh://\1/", remote.strip()))
    if url.scheme not in ("http", "https", "ssh", "git") or not url.hostname or not url.path.strip("/"):
        raise PackageError(
            "Galaxy needs the repository's public address, and neither REPOSITORY nor git's remote `origin` "
            "is one; run `make dist REPOSITORY=https://HOST/OWNER/NAME`"
        )
    is_web = url.scheme.startswith("http")
    host = f"{url.scheme}://{url.netloc.rpartition('@')[2]}" if is_web else f"https://{url.hostname}"
    return host + url.path.rstrip("/").removesuffix(".git")


def stage(checkout: Path, copy: Path, repository: str) -> None:
    galaxy = yaml.safe_load((checkout / "galaxy.yml").read_bytes())
    ignored = [*galaxy["build_ignore"], "*/__pycache__"]
    for part in _PACKED:
        for file in filter(Path.is_file, [checkout / part, *(checkout / part).rglob("*")]):
            path = file.relative_to(checkout)
            if not any(fnmatch.filter(map(str, [path, *path.parents[:-1]]), each) for each in ignored):
                (copy / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, copy / path)
    (copy / "galaxy.yml").write_text(yaml.safe_dump(galaxy | {"repository": repository}))
    commit = _git(checkout, "rev-parse", "HEAD") or "HEAD"
    for page in copy.rglob("*.md"):
        text = _relinked(page.relative_to(copy), checkout, copy, repository, commit)
        page.write_text(text, encoding="utf-8")


def _relinked(page: Path, checkout: Path, copy: Path, repository: str, commit: str) -> str:
    """A link to a file that is not packed leads into the repository, or else becomes plain text."""

    def link(found: re.Match[str]) -> str:
        if not found["target"]:
            return found[0]
        file, mark, anchor = found["target"].partition("#")
        path = os.path.normpath(page.parent / file)
        if not (checkout / unquote(path)).exists():
            raise PackageError(f"{page} links to {file}, which does not exist")
        is_packed = (copy / unquote(path)).exists()
        # Galaxy shows a README on a page of its own, from which no relative link leads anywhere.
        if urlsplit(repository).hostname in _FORGES and (page.name == "README.md" or not is_packed):
            view = "raw" if found["image"] else "blob"
            return f"{found['image']}[{found['text']}]({repository}/{view}/{commit}/{path}{mark}{anchor})"
        return found[0] if is_packed else found["text"]

    return _CODE_OR_LINK.sub(link, (copy / page).read_text(encoding="utf-8"))


def _git(checkout: Path, *arguments: str) -> str:
    """Empty if git does not know. Source that was unpacked inside another repository has no history."""
    command = ["git", f"--git-dir={checkout / '.git'}", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return "" if done.returncode else done.stdout.strip()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repository", metavar="URL", help="by default, git's remote `origin`")
    parser.add_argument("--output", metavar="DIR", type=Path, default=CHECKOUT / "dist")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as copy:
        try:
            remote = options.repository or _git(CHECKOUT, "config", "remote.origin.url")
            stage(CHECKOUT, Path(copy), web_address(remote))
        except PackageError as error:
            print(error, file=sys.stderr)
            return 2
        build = ["ansible-galaxy", "collection", "build", "--force", "--output-path", options.output, copy]
        return subprocess.run(build, stdin=subprocess.DEVNULL, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
