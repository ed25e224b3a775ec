"""Going back from a newer release, whose values only its own helper is sure to know."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..cpuburst import VERSION
from ..cpuburst.reconcile.state_format import FORMAT, format_of
from ..cpuburst.util.files import read_bytes, remove, write_atomically
from ..cpuburst.util.paths import NodePaths
from ..cpuburst.util.text import printable
from .artefact import release_of

# The text tells our flag from an operator's brake, even after an interrupted run.
_PAUSED = b"paused while the role goes back to an older release\n"


def is_newer(paths: NodePaths, command: str) -> bool:
    installed, ours = release_of(read_bytes(command) or b""), tuple(map(int, VERSION.split(".")))
    return installed > ours or (installed == ours and _has_newer_record(paths))


def undo_and_pause(module: AnsibleModule, paths: NodePaths, command: str) -> None:
    """The node stays off until `resume`. A helper that fails is no obstacle, as it may be why we go back."""
    had_brake = os.path.exists(paths.disabled_flag)
    if not paths.is_disabled():
        os.makedirs(paths.run_dir, exist_ok=True)
        Path(paths.disabled_until_reboot_flag).write_bytes(_PAUSED)
    try:
        # Through our own Python, so that a helper which cannot start is a failure like any other.
        code, output, errors = module.run_command([sys.executable, "-IS", command, "disable"])
    finally:
        if not had_brake:
            remove(paths.disabled_flag)
    if code:
        module.warn(
            f"The newer helper could not undo its values, so release {VERSION} takes over those that it"
            f" recognises: {printable((output + errors).strip()[-300:])}"
        )


def resume(paths: NodePaths) -> bool:
    """Call once no process of the newer release runs."""
    if paths.is_disabled() and _has_newer_record(paths):
        # An empty record is a lost one, so the next pass takes over whatever was left.
        write_atomically(paths.record, b"")
    is_paused = read_bytes(paths.disabled_until_reboot_flag) == _PAUSED
    if is_paused:
        remove(paths.disabled_until_reboot_flag)
    return is_paused


def _has_newer_record(paths: NodePaths) -> bool:
    return format_of(read_bytes(paths.record) or b"") > FORMAT
