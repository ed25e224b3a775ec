"""A link that makes `sudo cpuburst` work where sudo does not search our folder, as on EL and SUSE."""

from __future__ import annotations

import os
import re

from ..cpuburst.util.files import list_dir, read_text
from ..cpuburst.util.paths import NodePaths
from .files import Files

LINK = "/usr/bin/cpuburst"
_DROP_INS = "/etc/sudoers.d"
_SECURE_PATH = re.compile(r'^[ \t]*Defaults[ \t][^#\n]*?\bsecure_path[ \t]*=[ \t]*"?([^\s",]*)', re.MULTILINE)


def put_link(files: Files, paths: NodePaths, command: str) -> None:
    link, searched = paths.at(LINK), _secure_path(paths)
    is_needed = searched and os.path.dirname(os.path.normpath(command)) not in searched
    is_free = not os.path.lexists(link) or _leads_to_a_helper(link)
    # /usr is read-only on some systems, and the link is only a convenience.
    if is_needed and is_free and link != paths.at(command) and os.access(os.path.dirname(link), os.W_OK):
        files.link(link, command)


def remove_link(files: Files, paths: NodePaths) -> None:
    link = paths.at(LINK)
    if _leads_to_a_helper(link) and os.access(os.path.dirname(link), os.W_OK):
        files.link(link, None)


def _leads_to_a_helper(link: str) -> bool:
    return os.path.islink(link) and os.path.basename(os.readlink(link)) == os.path.basename(LINK)


def _secure_path(paths: NodePaths) -> list[str]:
    """Empty where sudo keeps the caller's path. The last setting wins, and sudo skips backups of drop-ins."""
    names = sorted(name for name in list_dir(paths.at(_DROP_INS)) if not re.search(r"\.|~$", name))
    sources = ["/usr/etc/sudoers", "/etc/sudoers", *(f"{_DROP_INS}/{name}" for name in names)]
    found = _SECURE_PATH.findall("\n".join(read_text(paths.at(path)) for path in sources))
    return [os.path.normpath(folder) for folder in found[-1].split(":")] if found else []
