"""Stands in for a node's Python: `node_python.py ROOT PAYLOAD` runs the module on the node in that folder."""

import pickle
import runpy
import subprocess
import sys
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.util.paths import NodePaths
from install_fakes import Systemd


def run_command(_module, command, **_options):
    if command[0] == "systemctl":
        saved = root / "systemd.pickle"
        systemd = pickle.loads(saved.read_bytes()) if saved.exists() else Systemd(root / "etc/systemd/system")
        answer = systemd.run(command[1], command[2:], None)
        saved.write_bytes(pickle.dumps(systemd))
        return answer
    if not Path(command[0]).is_relative_to(root):
        return 127, "", f"{command[0]} is not on this node"
    done = subprocess.run([*command, f"--root={root}"], capture_output=True, text=True, check=False)
    return done.returncode, done.stdout, done.stderr


if __name__ == "__main__":
    root, sys.argv = Path(sys.argv[1]), sys.argv[2:]
    with (root / "payloads").open("a") as payloads:
        payloads.write(Path(sys.argv[0]).read_text())
    NodePaths.__init__.__defaults__ = (str(root),)
    AnsibleModule.run_command = run_command
    runpy.run_path(sys.argv[0], run_name="__main__")
