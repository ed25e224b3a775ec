"""The task containerd_nri_config under a real ansible-playbook, on files in a scratch folder."""

import json
import os
import subprocess
import sys
from pathlib import Path

from containerd_fakes import CONFIGS, nri_table

CHECKOUT = Path(__file__).parents[3]


def test_check_mode_edit_refusal_and_undo_show_no_other_line(tmp_path):
    original = (CONFIGS / "05-kubespray.toml").read_text()
    for name in ("checked", "edited", "restored"):
        (tmp_path / name).write_text(original)
    binary = tmp_path / "containerd"
    binary.write_text("#!/bin/sh\necho containerd github.com/containerd/containerd v1.6.20 abc\n")
    binary.chmod(0o755)

    def task(name, keywords=(), **arguments):
        return {
            "cpuburst.node.containerd_nri_config": {"path": str(tmp_path / name), **arguments},
            **dict(keywords),
        }

    tasks = [
        task("checked", {"check_mode": True}, containerd_version="1.7.22"),
        task("edited", containerd_version="1.7.22"),
        task("restored", containerd_version="1.7.22"),
        task("restored", state="absent"),
        task("checked", {"environment": {"PATH": f"{tmp_path}:{os.environ['PATH']}"}}),
    ]
    playbook = tmp_path / "play.yml"
    playbook.write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
    output = subprocess.run(
        [Path(sys.executable).with_name("ansible-playbook"), "-vvv", "--diff", playbook],
        cwd=CHECKOUT,
        # Debug output includes the module's raw reply, as -vvv does over SSH.
        env={**os.environ, "ANSIBLE_DEBUG": "1", "ANSIBLE_NO_TARGET_SYSLOG": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    ).stdout

    assert "changed=4" in output
    assert "containerd-too-old: containerd v1.6.20" in output
    assert "+  disable = false" in output
    assert "FAKE-CANARY" not in output
    assert "sandbox_image" not in output
    assert (tmp_path / "checked").read_text() == (tmp_path / "restored").read_text() == original
    assert nri_table((tmp_path / "edited").read_text()) == {"disable": False}
