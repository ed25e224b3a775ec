"""A node reached without Ansible, and a containerd under a systemd that exist only in memory."""

import os
import syslog
from pathlib import Path

import tomllib
from ansible_collections.cpuburst.node.plugins.module_utils.containerd import (
    binary,
    daemon,
    operations,
    restart,
    unit,
)
from ansible_collections.cpuburst.node.plugins.module_utils.containerd.messages import mask, unmask
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.node.platforms import GENERIC
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.node.runtime.cri import RuntimeVersion
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.util.errors import RuntimeUnavailable
from ansible_collections.cpuburst.node.plugins.plugin_utils.containerd import converging, settings, sources
from ansible_collections.cpuburst.node.plugins.plugin_utils.containerd.node import Node

CONFIGS = Path(__file__).parent / "configs"
NRI = "io.containerd.nri.v1.nri"
HEADER = f'[plugins."{NRI}"]'


def local_node(calls=None):
    def send(operation, arguments):
        if calls is not None:
            calls.append(operation)
        reply = operations.perform(operation, unmask(mask(arguments, "key"), "key"))
        return unmask(mask(reply, "key"), "key")

    return Node(send)


def run(want_nri=True, calls=None, **wishes):
    return converging.converge(local_node(calls), converging.Wishes(want_nri=want_nri, **wishes))


def summary(outcome):
    return outcome.state, outcome.changed


def put(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def nri_table(text):
    return tomllib.loads(text.removeprefix("\ufeff")).get("plugins", {}).get(NRI, {})


class FakeMachine:
    """Stands in for the CRI client, the sockets, /proc, the clock, systemctl and the containerd binary."""

    socket_path = "/fake/containerd.sock"
    platform = GENERIC
    unit = "containerd.service"
    name = "containerd"
    binary = executable = "/fake/containerd"
    # The unit's main process, if that is not the runtime.
    supervisor = None
    environment = ()

    def __init__(self, folder, version="1.7.24~ds1"):
        self.folder = folder
        self.proc = folder / "proc"
        self.running_version = self.binary_version = version
        self.properties = {"KillMode": "process", "RequiredBy": "kubelet.service"}
        self.running_units = {"kubelet.service", "docker.service"}
        self.containers = {"a", "b", "c", "d"}
        self.lost = set()
        self.accepts_config = True
        self.on_start = lambda: None
        self.start_limit_hit = False
        self.restarts = 0
        self.now = 0
        self.pid = 100
        self.install()
        self.boot()

    def install(self):
        self.config = put(self.folder / "etc/config.toml", (CONFIGS / "02-debian-package.toml").read_text())
        self.argv = ["containerd", "--config", "etc/config.toml"]

    def load(self):
        """Does what precedes a start, and returns the NRI settings that the runtime then reads."""
        return nri_table(self.config.read_text())

    def check_commands(self):
        return [("--config", str(self.config), "config", "dump")]

    def add_process(self, pid, argv, cgroup, parent=1):
        process = self.proc / str(pid)
        put(process / "cmdline", "\0".join(argv) + "\0")
        put(process / "comm", Path(argv[0]).name[:15] + "\n")
        put(process / "environ", "\0".join(self.environment))
        put(process / "cgroup", f"0::{cgroup}\n")
        put(process / "status", f"PPid:\t{parent}\n")
        return process

    def boot(self):
        self.pid += 1
        process = self.add_process(self.pid, self.argv, f"/system.slice/{self.unit}", self.supervisor or 1)
        (process / "cwd").symlink_to(self.folder)
        (process / "exe").symlink_to(f"{self.executable} (deleted)")
        table = self.load()
        enabled = not table.get("disable", self.running_version.startswith("1."))
        self.nri_listeners = {table.get("socket_path", "/var/run/nri/nri.sock"): self.pid} if enabled else {}
        self.up = self.cri_answers = True

    def plug_in(self, monkeypatch):
        monkeypatch.setattr(os, "geteuid", lambda: 0)
        monkeypatch.setattr(syslog, "syslog", lambda message: None)
        monkeypatch.setattr(binary, "output_of", self.output_of)
        monkeypatch.setattr(daemon, "PROC", self.proc)
        monkeypatch.setattr(restart, "LOCK", str(self.folder / "lock"))
        monkeypatch.setattr(unit, "SYSTEMD_MARK", str(self.folder))
        monkeypatch.setattr(operations, "find_platform", lambda paths: self.platform)
        monkeypatch.setattr(operations, "find_runtime", lambda paths, endpoint: self)
        monkeypatch.setattr(operations, "run_detached", lambda work: work())
        monkeypatch.setattr(restart, "Cri", lambda socket_path: self)
        monkeypatch.setattr(restart, "time", self)
        for module in (daemon, operations, restart):
            monkeypatch.setattr(module, "listener_pid", self.listener_pid)
        for module in (daemon, operations, converging):
            monkeypatch.setattr(module, "DEFAULT_CONFIG", str(self.folder / "etc/config.toml"))
        for module in (settings, converging):
            monkeypatch.setattr(module, "DEFAULT_PLUGIN_FOLDER", str(self.folder / "plugins"))
        for module in (daemon, sources):
            for name in ("CRIO_CONFIG", "CRIO_DROP_INS"):
                monkeypatch.setattr(module, name, f"{self.folder}{getattr(module, name)}")
        return self

    def close(self):
        """There is no connection to close."""

    def version(self):
        self.running_container_ids()
        return RuntimeVersion(self.name, self.running_version)

    def running_container_ids(self):
        if not (self.up and self.cri_answers):
            raise RuntimeUnavailable("connection refused")
        return set(self.containers)

    def lost_track_of(self, container_id):
        return container_id in self.lost

    def listener_pid(self, path):
        return {self.socket_path: self.pid, **self.nri_listeners}.get(path) if self.up else None

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def output_of(self, *argv, timeout=None):
        if argv[0] == "systemctl":
            return self._systemctl(*argv[1:])
        assert argv[0] == self.binary
        if argv[1:] == ("--version",):
            second_word = "version" if self.name == "cri-o" else "github.com/containerd/containerd"
            return f"{self.argv[0]} {second_word} {self.binary_version} abc\n"
        assert argv[1:] in self.check_commands()
        return "" if self.accepts_config else None

    def _systemctl(self, verb, *units):
        if verb == "show" and units[-1] == self.unit:
            properties = {"MainPID": self.supervisor or self.pid, **self.properties}
            return "".join(f"{key}={value}\n" for key, value in properties.items())
        if verb == "show":
            return f"SubState={'running' if units[-1] in self.running_units else 'dead'}\n"
        if verb == "reset-failed":
            self.start_limit_hit &= self.unit not in units
            return ""
        if verb == "start":
            self.running_units.update(units)
            return ""
        assert (verb, *units) == ("restart", self.unit)
        return self._restart()

    def _restart(self):
        if self.start_limit_hit:
            return None
        self.restarts += 1
        self.boot()
        self.on_start()
        if self.up:
            return ""
        self.start_limit_hit = True
        self.running_units.discard("kubelet.service")
        return None
