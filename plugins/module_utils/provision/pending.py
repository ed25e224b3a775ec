"""Notes of what an installation has yet to do, for its later steps and for the run after an interrupted one.

A note is made before the change that calls for it. Notes are kept in /run, as a boot settles them all.
"""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..cpuburst.base.paths import NodePaths

# The name of a unit is a note too: that the unit must be restarted.
RELOAD, OLD_METRICS_DIR = "daemon-reload", "old-metrics-dir"


class Pending:
    def __init__(self, module: AnsibleModule, paths: NodePaths, *, systemd_runs: bool) -> None:
        self._folder = Path(paths.pending_dir)
        self._writes = systemd_runs and not module.check_mode
        self.notes = {file.name: file.read_text(encoding="utf-8") for file in self._folder.glob("*")}

    def add(self, name: str, text: str = "") -> None:
        self.notes[name] = text
        if self._writes:
            self._folder.mkdir(0o700, exist_ok=True)
            (self._folder / name).write_text(text, encoding="utf-8")

    def settle(self, *names: str) -> None:
        for name in names:
            if self.notes.pop(name, None) is not None and self._writes:
                os.unlink(self._folder / name)
        if self._writes and not self.notes:
            with contextlib.suppress(FileNotFoundError):
                self._folder.rmdir()
