"""What an operator does by hand reaches the journal, as what the units do does."""

import socket

import pytest
from cpuburst.cli import main


@pytest.fixture
def journal(rig):
    path = rig.root / "run/systemd/journal/socket"
    path.parent.mkdir()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(path))

        def after(command):
            assert main([command, "--root", str(rig.root)]) == 0
            entries = []
            with pytest.raises(BlockingIOError):
                while True:
                    lines = listener.recv(4096, socket.MSG_DONTWAIT).decode().splitlines()
                    entries.append(dict(line.split("=", 1) for line in lines))
            assert all(entry["SYSLOG_IDENTIFIER"] == "cpuburst" for entry in entries)
            return [entry["MESSAGE"] for entry in entries]

        yield after


def test_disable_and_enable_and_their_writes_leave_lines(rig, journal):
    rig.set_policy({})
    rig.add_pod("web\nPRIORITY=0", {"app": 400})
    assert journal("enable") == [
        "switched on by `cpuburst enable`",
        "default/web\\nPRIORITY=0 (pod): burst 0 -> 40000 us",
        "default/web\\nPRIORITY=0/app: burst 0 -> 40000 us",
    ]
    assert journal("status") == []
    assert journal("disable") == [
        "switched off by `cpuburst disable`",
        "default/web\\nPRIORITY=0 (pod): burst 40000 -> 0 us",
        "default/web\\nPRIORITY=0/app: burst 40000 -> 0 us",
    ]
