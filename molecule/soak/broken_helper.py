"""Takes the resize handling out of the installed helper, which has no switch for that."""

from __future__ import annotations

import base64
import io
import zipfile

from lab.expectations import wait_for_nri
from lab.node import Node

HELPER = "/usr/local/bin/cpuburst"
# Each name is read first, since assigning to one that is gone would pass and change nothing.
_PATCH = b"""\
from cpuburst.node.kubelet import state_files
from cpuburst.node.runtime import nri

state_files.AllocationFile.read, nri._EVENT_MASK
state_files.AllocationFile.read = lambda *_, **__: None
nri._EVENT_MASK = 0x20  # StartContainer alone.
"""


def without_resize_handling(helper: bytes) -> bytes:
    shebang, newline, _ = helper.partition(b"\n")
    patched = io.BytesIO()
    patched.write(shebang + newline)
    with zipfile.ZipFile(io.BytesIO(helper)) as old, zipfile.ZipFile(patched, "w") as new:
        # Python would run the old bytecode and never look at the source.
        for name in sorted(set(old.namelist()) - {"__main__.py", "__main__.pyc"}):
            new.writestr(name, old.read(name))
        new.writestr("__main__.py", _PATCH + old.read("__main__.py"))
    return patched.getvalue()


def install(node: Node) -> None:
    draft = f"{HELPER}.patched"
    node.put(draft, without_resize_handling(base64.b64decode(node.sh(f"base64 {HELPER}"))), 0o755)
    node.sh(f"{draft} --help && mv {draft} {HELPER} && systemctl restart cpuburst-agent")
    wait_for_nri(node)
