"""containerd 2 has NRI on by default."""

from pathlib import Path

import pytest
from lab.expectations import unit_property

pytestmark = pytest.mark.only_on("forky")


def test_the_role_changes_nothing(node, playbook):
    def state():
        return node.sh("base64 /etc/containerd/config.toml"), unit_property(node, "containerd", "MainPID")

    before = state()
    run = playbook(
        Path(__file__).with_name("converge.yml"), {"containerd_nri_restart": True}, limit=node.name
    )
    assert "status=enabled/enabled-by-default" in run.output
    assert (run.rc, run.changed) == (0, 0)
    assert state() == before
