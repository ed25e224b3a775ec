"""A node reached without Ansible, and a containerd under a systemd that exist only in memory."""

from pathlib import Path

import tomllib
from ansible_collections.cpuburst.node.plugins.module_utils.containerd import operations
from ansible_collections.cpuburst.node.plugins.module_utils.containerd.masking import mask, unmask
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.base.errors import RuntimeUnavailable
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.node.runtime.cri import RuntimeVersion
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


def nri_table(text):
    return tomllib.loads(text.removeprefix("\ufeff")).get("plugins", {}).get(NRI, {})


class FakeMachine:
    """Stands in for the CRI client, the sockets, /proc, the clock, systemctl and the containerd binary."""

    socket_path = "/fake/containerd.sock"

    def __init__(self, folder):
        self.config = folder / "etc/config.toml"
        self.config.parent.mkdir()
        self.config.write_bytes((CONFIGS / "02-debian-package.toml").read_bytes())
        self.proc = folder / "proc"
        self.argv = ["containerd", "--config", "etc/config.toml"]
        self.name, self.running_version, self.binary_version = "containerd", "1.7.24~ds1", "1.7.24~ds1"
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
        self.boot()

    def boot(self):
        self.pid += 1
        process = self.proc / str(self.pid)
        process.mkdir(parents=True)
        (process / "cmdline").write_text("\0".join(self.argv) + "\0")
        (process / "cgroup").write_text("0::/system.slice/containerd.service\n")
        (process / "cwd").symlink_to(self.proc.parent)
        (process / "exe").symlink_to("/fake/containerd (deleted)")
        table = nri_table(self.config.read_text())
        enabled = not table.get("disable", self.running_version.startswith("1."))
        self.nri_listeners = {table.get("socket_path", "/var/run/nri/nri.sock"): self.pid} if enabled else {}
        self.up = self.cri_answers = True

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
        if argv == ("/fake/containerd", "--version"):
            return f"containerd github.com/containerd/containerd {self.binary_version} abc\n"
        assert argv == ("/fake/containerd", "--config", str(self.config), "config", "dump")
        return "" if self.accepts_config else None

    def _systemctl(self, verb, *units):
        if verb == "show" and units[-1] == "containerd.service":
            return "".join(f"{k}={v}\n" for k, v in {"MainPID": self.pid, **self.properties}.items())
        if verb == "show":
            return f"SubState={'running' if units[-1] in self.running_units else 'dead'}\n"
        if verb == "reset-failed":
            self.start_limit_hit &= "containerd.service" not in units
            return ""
        if verb == "start":
            self.running_units.update(units)
            return ""
        assert (verb, *units) == ("restart", "containerd.service")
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
