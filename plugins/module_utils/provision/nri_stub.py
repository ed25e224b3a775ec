"""Puts our stub among the plugins that the runtime starts, or takes it away with the folders made for it."""

from __future__ import annotations

import contextlib
import inspect
import os
import shutil
from typing import TYPE_CHECKING

from ansible.module_utils.basic import AnsibleModule

from ..cpuburst.util.paths import NodePaths
from .files import Files, content_of

if TYPE_CHECKING:
    from ..cpuburst.node.settings import Settings

# The runtime takes the plugin's place in the order of plugins from its file's name.
NAME = "90-cpuburst"


def put_stub(module: AnsibleModule, files: Files, paths: NodePaths, settings: Settings, folder: str) -> str:
    """An empty `folder` asks for no stub. Returns a warning, if there is one."""
    if folder and not os.path.isabs(folder):
        module.fail_json(msg=f"burst_nri_plugin_dir: {folder!r} must be an absolute path, or empty")
    path = paths.at(os.path.normpath(f"{folder}/{NAME}"))
    is_wanted = bool(folder) and settings.nri != "off" and _runtime_needs_stub(paths, settings)
    if is_wanted is None:
        return ""
    made = _made(paths)
    if not is_wanted or made[-1:] != [path]:
        remove_stub(module, files, paths)
        made = [path]
    if not is_wanted:
        return ""

    existing = os.path.dirname(path)
    while not os.path.exists(existing):
        made.insert(0, existing)
        existing = os.path.dirname(existing)
    content = program(paths)
    is_current = content_of(path) == content
    if not is_current and os.statvfs(existing).f_flag & (os.ST_RDONLY | os.ST_NOEXEC):
        return (
            f"{folder} is mounted read-only or noexec, so after a restart of the runtime the agent stays off"
            " NRI while a pod has a long grace period. Give the runtime another folder for NRI plugins and"
            " set burst_nri_plugin_dir to it, or set that to '' to do without."
        )
    files.put(paths.nri_stub_files, "\n".join(sorted(set(made))).encode(), shown=False)
    if not is_current:
        # An executable draft would have a name that makes the runtime give up NRI, or fail to start.
        files.put(path, content, 0o644, shown=False)
    elif not os.access(path, os.X_OK):
        files.changed.append(path)
    if not module.check_mode and path in files.changed:
        os.chmod(path, 0o755)
    return ""


def remove_stub(module: AnsibleModule, files: Files, paths: NodePaths) -> None:
    if made := _made(paths):
        files.put(made.pop(), None, shown=False)
        for folder in [] if module.check_mode else reversed(made):
            with contextlib.suppress(OSError):  # Others have put plugins there since.
                os.rmdir(folder)
        files.put(paths.nri_stub_files, None, shown=False)


def program(paths: NodePaths) -> bytes:
    from . import artefact, nri_stub_program

    text = f"{inspect.getsource(nri_stub_program)}\n\nmain({paths.nri_stubs!r})\n"
    return artefact.shebang() + text.encode()


def _made(paths: NodePaths) -> list[str]:
    """The folders that we made, outermost first, and then the stub."""
    return (content_of(paths.nri_stub_files) or b"").decode().splitlines()


def _runtime_needs_stub(paths: NodePaths, settings: Settings) -> bool | None:
    """None if that cannot be told.

    Where a registration does not wait for stops, a stub is needless, and one that fails stops the runtime.
    """
    # Imported late: uninstall must also run on a Python that is too old for the helper.
    from ..containerd.binary import installed_version, version_of
    from ..cpuburst.node.runtime.discovery import find_runtime
    from ..cpuburst.node.runtime.versions import nri_obstacle, registration_waits_for_stops
    from ..cpuburst.util.errors import CpuburstError

    try:
        with find_runtime(paths, settings.runtime_endpoint) as cri:
            name, version = cri.version()
    except CpuburstError:
        # In an image, no runtime runs yet.
        crio = shutil.which("crio")
        name, found = ("cri-o", version_of(crio)) if crio else ("containerd", installed_version())
        if paths.root or not found:
            return None
        version = found
    if name not in ("containerd", "cri-o") or nri_obstacle(name, version):
        return False
    return registration_waits_for_stops(name, version)
