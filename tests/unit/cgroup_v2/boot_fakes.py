"""A node in a folder, with stand-ins for systemctl, update-grub and grubby."""

import subprocess

from ansible_collections.cpuburst.node.plugins.module_utils.boot.system import BootRefusal, System
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.util.paths import NodePaths

KEY = "systemd.unified_cgroup_hierarchy"
MOUNTS = {
    "v2": "cgroup2 /sys/fs/cgroup cgroup2 rw 0 0\n",
    "hybrid": "tmpfs /sys/fs/cgroup tmpfs ro 0 0\ncgroup2 /sys/fs/cgroup/unified cgroup2 rw 0 0\n"
    "cgroup /sys/fs/cgroup/memory cgroup rw 0 0\n",
    "v1": "tmpfs /sys/fs/cgroup tmpfs ro 0 0\ncgroup /sys/fs/cgroup/memory cgroup rw 0 0\n",
}
# The variables are read by a real shell, in grub-mkconfig's order.
MAKE_CONFIG = """
for file in etc/default/grub etc/default/grub.d/*.cfg; do [ ! -e "$file" ] || . "./$file"; done
cat >boot/grub/grub.cfg <<END
### BEGIN /etc/grub.d/10_linux ###
	linux	/vmlinuz ro $GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT
	linux	/vmlinuz ro single $GRUB_CMDLINE_LINUX
### END /etc/grub.d/10_linux ###
### BEGIN /etc/grub.d/20_memtest86+ ###
	linux	/memtest86+x64.bin
### END /etc/grub.d/20_memtest86+ ###
END
"""


class FakeNode(System):
    def __init__(self, root, program):
        super().__init__(NodePaths(str(root)))
        self.root, self.programs, self.systemd = root, {"systemctl", program}, 252
        self.failing = lambda arguments: False
        self.write("/proc/sys/kernel/osrelease", "6.1.0-30-amd64")
        self.write("/run/systemd/system/.keep", "")
        self.write("/sys/fs/cgroup/cgroup.controllers", "cpuset cpu io memory pids")
        self.boot("hybrid", "ro")

    def write(self, path, text):
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def boot(self, mode, arguments):
        self.write("/proc/self/mounts", MOUNTS[mode])
        self.write("/proc/cmdline", f"BOOT_IMAGE=/vmlinuz {arguments}")
        for file in self.root.glob("run/cpuburst*"):
            file.unlink()

    def snapshot(self):
        files = (file for top in ("boot", "etc", "var") for file in (self.root / top).rglob("*"))
        return {str(file): file.read_text() for file in files if file.is_file()}

    def find(self, program):
        return program if program in self.programs else None

    def run(self, program, *arguments):
        assert program in self.programs
        if program == "systemctl":
            return f"systemd {self.systemd} ({self.systemd}.1-1)\n+PAM\n"
        if self.failing(arguments):
            raise BootRefusal("command-failed", f"{program} failed")
        return self.run_loader(*arguments)


class DebianNode(FakeNode):
    def __init__(self, root):
        super().__init__(root, "update-grub")
        self.write("/boot/grub/grub.cfg", "")
        self.set_arguments(f"{KEY}=0")

    def set_arguments(self, arguments):
        self.write("/etc/default/grub", f'GRUB_CMDLINE_LINUX_DEFAULT="quiet {arguments}"\n')
        self.run_loader()

    def next_boot(self):
        return self.read("/boot/grub/grub.cfg").splitlines()[1]

    def run_loader(self):
        subprocess.run(["sh", "-c", MAKE_CONFIG], cwd=self.root, check=True)
        return ""


class RedHatNode(FakeNode):
    """Each kernel's arguments are a file in /boot. The newest is the default."""

    def __init__(self, root):
        super().__init__(root, "grubby")
        self.set_arguments(f"{KEY}=0")

    def set_arguments(self, arguments):
        for kernel in ("/boot/vmlinuz-1", "/boot/vmlinuz-2"):
            self.write(kernel, f"ro quiet {arguments}".strip())

    def next_boot(self):
        return self.read(self.kernels()[0])

    def kernels(self):
        return sorted((f"/boot/{file.name}" for file in self.root.glob("boot/vmlinuz-*")), reverse=True)

    def run_loader(self, *arguments):
        if arguments == ("--default-kernel",):
            return self.kernels()[0] + "\n"
        if arguments == ("--info=ALL",):
            entries = [
                f'kernel="{name}"\nargs="{self.read(name)}"\nroot="/dev/sda"' for name in self.kernels()
            ]
            return "".join(f"index={n}\n{entry}\n" for n, entry in enumerate([*entries, "non linux entry"]))
        options = dict(argument.split("=", 1) for argument in arguments)
        (option, word), chosen = options.popitem(), options.pop("--update-kernel")
        assert chosen in ("ALL", *self.kernels())
        for kernel in self.kernels() if chosen == "ALL" else [chosen]:
            kept = [old for old in self.read(kernel).split() if old.split("=")[0] != word.split("=")[0]]
            self.write(kernel, " ".join(kept + {"--args": [word], "--remove-args": []}[option]))
        return ""
