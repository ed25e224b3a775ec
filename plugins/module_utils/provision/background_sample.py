"""A sample that runs as a unit of its own, so that it needs no controller and goes on after a reboot."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence

from ansible.module_utils.basic import AnsibleModule

from ..cpuburst.util.errors import BadInput
from ..cpuburst.util.paths import NodePaths
from . import artefact
from .files import Files
from .gpus import reload_risk
from .units import PLAIN_PATH, Units

UNIT = "cpuburst-advise.service"
_FOLDER = "/var/lib/cpuburst-advise"

# The same for every sample, so systemd needs no reload to start the next.
_UNIT_TEXT = """\
# Written by the playbook cpuburst.node.advise, which removes it when the sample is collected or cancelled.
[Unit]
Description=Samples CPU use for cpuburst.node.advise
StartLimitIntervalSec=0
# Stopped before these, so that a shutdown is not taken for the end of the pods.
After=containerd.service crio.service kubelet.service

[Service]
EnvironmentFile={folder}/arguments
ExecStart={python} {folder}/cpuburst advise --save={folder}/sample.json $ARGUMENTS
StandardOutput=null
Restart=on-failure
RestartSec=10
# Bad input stays bad.
RestartPreventExitStatus=2
MemoryMax=512M
LimitCORE=0

# To tell Go by the program of another user's process.
CapabilityBoundingSet=CAP_SYS_PTRACE CAP_DAC_READ_SEARCH
NoNewPrivileges=yes
ProtectSystem=strict
ReadWritePaths={folder}
ProtectControlGroups=yes
ProtectKernelTunables=yes
ProtectHome=yes
PrivateDevices=yes
PrivateNetwork=yes
RestrictAddressFamilies=AF_UNIX

[Install]
WantedBy=multi-user.target
"""


class BackgroundSample:
    def __init__(self, module: AnsibleModule, paths: NodePaths, files: Files, units: Units) -> None:
        self._module = module
        self._paths = paths
        self._files = files
        self._units = units
        self._folder = paths.at(_FOLDER)
        self._link = units.file(f"multi-user.target.wants/{UNIT}")
        self.path = f"{self._folder}/sample.json"

    def start(self, packed_sources: bytes, options: Sequence[str]) -> None:
        """`options` are those of `cpuburst advise`, each as `--name=value`."""
        if not self._units.systemd_runs():
            raise BadInput("", "sampling in the background needs systemd")
        python = os.fsdecode(artefact.shebang()[2:]).strip()
        for word in (*python.split(" ", 1), *options):
            if not re.fullmatch(rf"[-A-Za-z0-9_.=:]*({PLAIN_PATH})?", word):
                raise BadInput(repr(word), "has characters that a systemd unit cannot hold")
        if not self._module.check_mode:
            os.makedirs(self._folder, 0o700, exist_ok=True)
            os.makedirs(os.path.dirname(self._link), 0o755, exist_ok=True)
        self._files.put(f"{self._folder}/cpuburst", artefact.build(packed_sources), shown=False)
        self._files.put(f"{self._folder}/arguments", f'ARGUMENTS="{" ".join(options)}"\n'.encode())
        unit = _UNIT_TEXT.format(python=python, folder=self._folder)
        self._files.put(self._units.file(UNIT), unit.encode())
        self._files.link(self._link, self._units.file(UNIT))
        self._units.change("restart", [UNIT])

    def remove(self) -> None:
        places = (self._link, self._units.file(UNIT), self._folder)
        if not any(map(os.path.lexists, places)):
            return
        self._files.link(self._link, None)
        self._units.retire([UNIT])
        self._files.put(self._units.file(UNIT), None)
        if os.path.isdir(self._folder):
            self._files.changed.append(self._folder)
            if not self._module.check_mode:
                shutil.rmtree(self._folder)
        # systemd forgets a stopped unit by itself, unless it has started it at a boot.
        if self._units.is_loaded(UNIT) and not reload_risk(self._paths):
            self._units.reload()
