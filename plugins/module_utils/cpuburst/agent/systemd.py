"""Tells systemd that we are ready and still alive, and has it keep a socket for the next agent."""

from __future__ import annotations

import array
import contextlib
import os
import socket

_FIRST_DESCRIPTOR = 3


def notify(message: str, *descriptors: int) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if address:
        rights = (
            [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))] if descriptors else []
        )
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.setblocking(False)
            link.sendmsg([message.encode()], rights, 0, "\0" + address[1:] if address[0] == "@" else address)


def store(name: str, link: socket.socket) -> None:
    """systemd keeps it through a restart or a crash, but not through `systemctl stop`."""
    notify(f"FDSTORE=1\nFDNAME={name}", link.fileno())


def remove_from_store(name: str) -> None:
    notify(f"FDSTOREREMOVE=1\nFDNAME={name}")


def inherited() -> tuple[str, socket.socket] | None:
    """What an earlier agent has stored, with its name."""
    if os.environ.get("LISTEN_PID") != str(os.getpid()):
        return None
    return os.environ["LISTEN_FDNAMES"], socket.socket(fileno=_FIRST_DESCRIPTOR)
