"""A folder that stands in for a node, with a model of systemd, on which the installing modules run."""

import base64
import io
import json
import os
import subprocess
import zipfile

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.util.paths import NodePaths
from ansible_collections.cpuburst.node.plugins.module_utils.provision import files
from ansible_collections.cpuburst.node.plugins.modules import burst_install, burst_uninstall

SERVICE, PATH, TIMER, AGENT = "cpuburst.service", "cpuburst.path", "cpuburst.timer", "cpuburst-agent.service"
UNITS = {name: f"# {name}\n" for name in (SERVICE, PATH, TIMER, AGENT)}
POLICY = json.dumps({"rules": [{"match": "all"}]})


def sources(version):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("__main__.py", f"VERSION = {version}\n")
    return base64.b64encode(buffer.getvalue()).decode()


class Exited(BaseException):
    pass


class Interrupted(BaseException):
    pass


class Systemd:
    """It caches UnitFileState, and as in 255 any enable or disable makes every unit ask for a reload."""

    def __init__(self, folder):
        self.folder = folder
        self.loaded, self.file_states, self.running = {}, {}, {}
        self.outdated = False
        self.calls = []

    def link(self, name):
        return self.folder / "multi-user.target.wants" / name

    def on_disk(self, name):
        return (self.folder / name).read_text() if (self.folder / name).exists() else None

    def load(self, name):
        if name not in self.loaded and self.on_disk(name):
            self.loaded[name] = self.on_disk(name)
            self.file_states[name] = "enabled" if self.link(name).is_symlink() else "disabled"
        return self.loaded.get(name)

    def show(self, name):
        is_stale = self.load(name) != self.on_disk(name)
        return (
            f"ActiveState={'active' if name in self.running else 'inactive'}\n"
            f"UnitFileState={self.file_states.get(name, '')}\n"
            f"NeedDaemonReload={'yes' if is_stale or self.outdated else 'no'}\n"
        )

    def run(self, verb, arguments, helper):
        names = [word for word in arguments if not word.startswith("--")]
        if verb == "show":
            return 0, "\n".join(map(self.show, names)), ""
        if verb == "is-enabled":
            return int(not self.link(names[0]).is_symlink()), "", ""
        self.calls.append((verb, *names))
        for name in names:
            if verb == "enable" and not self.link(name).is_symlink():
                self.link(name).parent.mkdir(exist_ok=True)
                self.link(name).symlink_to(self.folder / name)
            elif verb == "disable":
                self.link(name).unlink()
            elif verb == "restart":
                self.running[name] = (self.load(name), helper if name == AGENT else None)
            elif verb == "stop":
                self.running.pop(name, None)
        if verb in ("enable", "disable"):
            assert "--no-reload" in arguments
            self.outdated = True
        if verb == "daemon-reload":
            known, self.loaded, self.file_states, self.outdated = self.loaded, {}, {}, False
            for name in known:
                self.load(name)
        return 0, "", ""


class Machine:
    def __init__(self, root, monkeypatch):
        self.root = root
        self.systemd = Systemd(root / "etc/systemd/system")
        self.changes_left = None
        self.diff_folder = None  # Ansible's temporary folder, in a run with --diff.
        self.written = {}  # Each file, with the units that ran as it was written.
        self._monkeypatch = monkeypatch
        (root / "run/systemd/system").mkdir(parents=True)
        self.write("proc/sys/fs/inotify/max_user_instances", "128")
        self.write("proc/1/cgroup", "0::/init.scope\n")
        real_replace = os.replace

        def replace(draft, path):
            self._count_change()
            self.written[os.path.basename(path)] = set(self.systemd.running)
            real_replace(draft, path)

        monkeypatch.setattr(os, "replace", replace)
        monkeypatch.setattr(files, "OWNER", os.getuid())
        for module in (burst_install, burst_uninstall):
            monkeypatch.setattr(module, "NodePaths", lambda: NodePaths(str(root)))

    def write(self, path, text=""):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def add_gpus(self, sign="usr/bin/nvidia-container-runtime"):
        self.write(sign)
        self.write("proc/77/cgroup", f"0::/kubepods.slice/cri-containerd-{'5e' * 32}.scope\n")

    def snapshot(self):
        content = {path: path.is_file() and path.read_bytes() for path in self.root.rglob("*")}
        return content, list(self.systemd.calls)

    def helper(self):
        path = self.root / "usr/local/bin/cpuburst"
        return zipfile.ZipFile(path).read("__main__.py") if path.exists() else None

    def install(self, check=False, **options):
        given = {"bin_dir": "/usr/local/bin", "policy": POLICY, "settings": {}, "units": UNITS}
        return self.run(burst_install, given | {"sources": sources(1)} | options, check)

    def uninstall(self, **options):
        return self.run(burst_uninstall, options)

    def run(self, program, arguments, check=False, helper=None):
        machine, result = self, {"warnings": [], "failed": False, "changed": False}

        class Module:
            check_mode, _diff, tmpdir = check, machine.diff_folder is not None, machine.diff_folder
            warn = result["warnings"].append

            def __init__(self, argument_spec, supports_check_mode):
                validated = ArgumentSpecValidator(argument_spec).validate(arguments)
                assert validated.error_messages == []
                self.params = validated.validated_parameters

            def exit_json(self, **values):
                result.update(values)
                raise Exited

            def fail_json(self, **values):
                self.exit_json(failed=True, **values)

            def run_command(self, command, **options):
                if command[0] != "systemctl":
                    return (helper or machine.run_helper)(command)
                machine._count_change()
                return machine.systemd.run(command[1], command[2:], machine.helper())

            def set_default_selinux_context(self, path, changed):
                machine._count_change()

        self._monkeypatch.setattr(program, "AnsibleModule", Module)
        try:
            program.main()
        except Exited:
            return result
        raise AssertionError("the module gave no result")

    def run_helper(self, command):
        assert str(self.root / "usr/local/bin/cpuburst") in command
        done = subprocess.run([*command, f"--root={self.root}"], capture_output=True, text=True, check=False)
        return done.returncode, done.stdout, done.stderr

    def _count_change(self):
        if self.changes_left == 0:
            self.changes_left = None
            raise Interrupted
        if self.changes_left:
            self.changes_left -= 1
