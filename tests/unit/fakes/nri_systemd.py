"""systemd's descriptor store, with `cpuburst agent` as a real process under it."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import cpuburst

from .nri_runtime import PATIENCE_S


class AgentService:
    def __init__(self, root):
        self._root = root
        self._notes = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._notes.bind(str(root / "notify"))
        self._notes.setblocking(False)
        self._store = {}
        self.helper = root / "cpuburst-launcher"
        self.helper.write_text("from cpuburst.cli import run\nrun()\n")
        self.process = None

    def stored(self):
        while True:
            try:
                note, descriptors, _flags, _address = socket.recv_fds(self._notes, 256, 1)
            except BlockingIOError:
                return list(self._store)
            values = dict(line.split("=") for line in note.decode().splitlines())
            if "FDSTORE" in values:
                assert not self._store, "FileDescriptorStoreMax is 1"
                self._store[values["FDNAME"]] = socket.socket(fileno=descriptors[0])
            elif "FDSTOREREMOVE" in values:
                self._store.pop(values["FDNAME"]).close()

    def start(self):
        environment = {
            "NOTIFY_SOCKET": self._notes.getsockname(),
            "PYTHONPATH": Path(cpuburst.__file__).parents[1],
        }
        script, link = 'exec "$@"', None
        for name in self.stored():
            script, link = (
                f"export LISTEN_PID=$$ LISTEN_FDS=1 LISTEN_FDNAMES={name}; {script} 3<&0",
                self._store[name],
            )
        command = ["/bin/sh", "-c", script, "-", sys.executable, self.helper, "agent", "--root", self._root]
        self.process = subprocess.Popen(command, stdin=link, env=os.environ | environment)

    def kill(self):
        self.process.kill()
        self.process.wait(PATIENCE_S)

    def close(self):
        if self.process:
            self.kill()
        for name in self.stored():
            self._store[name].close()
        self._notes.close()
