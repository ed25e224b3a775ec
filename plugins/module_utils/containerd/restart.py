"""Changes the config of a running runtime, restarts it, checks the outcome and rolls back.

That runs detached and under a lock, so it finishes when the SSH connection drops, and the next run waits.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import shlex
import time
from collections.abc import Callable, Iterator
from typing import Any

from ..cpuburst.node.runtime.cri import Cri
from ..cpuburst.node.runtime.discovery import listener_pid
from ..cpuburst.util.errors import RuntimeUnavailable
from . import binary
from .files import write_change
from .messages import Change, Daemon, NriRefusal, RestartOrder
from .unit import Unit, restartable_unit

_POLL_SECONDS = 1
_SETTLE_SECONDS = 5
_ROLLBACK_ATTEMPTS = 3
# k0s stops containerd 3 s after a change, and starts it again 5 s later.
_WATCHER_SECONDS = 30

LOCK = "/run/cpuburst-containerd-restart.lock"

_LOCK_WAIT_SECONDS = 600


class _Unhealthy(Exception):
    pass


def write_checked(daemon: Daemon, change: Change) -> None:
    """Keeps the change only if the runtime's own parser takes it, as the next start may be unattended."""
    write_change(change)
    try:
        _require_accepted(daemon)
    except NriRefusal:
        write_change({"path": change["path"], "before": change["after"], "after": change["before"]})
        raise


def restart(daemon: Daemon, change: Change | None, order: RestartOrder) -> str:
    """Returns a sentence on the containers, or refuses."""
    if listener_pid(daemon["socket"]) != daemon["pid"]:
        raise NriRefusal("changed-meanwhile", "something else just restarted the runtime. Run again.")
    unit = restartable_unit(daemon)
    cri = Cri(daemon["socket"])
    try:
        before = cri.running_container_ids()
    except RuntimeUnavailable as error:
        raise NriRefusal(
            "no-runtime", f"the runtime was left alone, as it lists no containers: {error}"
        ) from None
    if change and not order["watched"]:
        write_checked(daemon, change)
    else:
        _require_accepted(daemon)
    is_restarted = bool(change and order["watched"] and _write_watched(change, cri))
    try:
        after = _restart_and_wait(unit, cri, order["timeout"], is_restarted=is_restarted)
        _require_nri_as_ordered(cri, order)
        _require_same_containers(cri, before, after)
    except _Unhealthy as symptom:
        raise _roll_back(unit, cri, order, str(symptom)) from None
    restarted = daemon["name"] if is_restarted else unit.name
    return f"{len(before & after)} of {len(before)} containers ran through the restart of {restarted}."


def _require_accepted(daemon: Daemon) -> None:
    if not binary.accepts_config(daemon):
        raise NriRefusal(
            "config-rejected",
            f"{daemon['name']} would not start, so it was not restarted and its file is as it was. "
            f"See why with `{shlex.join(binary.check_command(daemon))}`.",
        )


def _write_watched(change: Change, cri: Cri) -> bool:
    """Writes a file that the platform watches. Returns whether it then began to restart the runtime."""
    old = listener_pid(cri.socket_path)
    write_change(change)
    deadline = time.monotonic() + _WATCHER_SECONDS
    while time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        if listener_pid(cri.socket_path) != old:
            return True
    return False


def _restart_and_wait(unit: Unit, cri: Cri, timeout: float, *, is_restarted: bool) -> set[str]:
    """Returns the running containers once one process has served CRI for a while."""
    cri.close()
    if not is_restarted and not unit.restart(timeout):
        raise _Unhealthy(f"{unit.name} did not start")
    _wait_for_containers(cri, timeout)
    pid = listener_pid(cri.socket_path)
    time.sleep(_SETTLE_SECONDS)
    if listener_pid(cri.socket_path) != pid:
        raise _Unhealthy("the runtime did not stay up")
    if not unit.start_dependents(timeout):
        raise _Unhealthy(f"{', '.join(unit.running_dependents)} did not start again")
    return _wait_for_containers(cri, timeout)


def _wait_for_containers(cri: Cri, timeout: float) -> set[str]:
    deadline = time.monotonic() + timeout
    while True:
        try:
            return cri.running_container_ids()
        except RuntimeUnavailable:
            if time.monotonic() >= deadline:
                raise _Unhealthy(f"CRI did not answer within {timeout:g} s") from None
            time.sleep(_POLL_SECONDS)


def _require_nri_as_ordered(cri: Cri, order: RestartOrder) -> None:
    # Both runtimes open the NRI socket before CRI answers, so there is nothing to wait for.
    listens = listener_pid(order["nri_socket"]) == listener_pid(cri.socket_path)
    if listens != order["want_nri"]:
        raise _Unhealthy("NRI still listened" if listens else "NRI did not listen")


def _require_same_containers(cri: Cri, before: set[str], after: set[str]) -> None:
    """Pods end by themselves all the time, but not wholesale, and containerd then knows how they ended."""
    gone = before - after
    try:
        is_harmed = len(gone) * 2 > len(before) or any(cri.lost_track_of(each) for each in gone)
    except RuntimeUnavailable:
        raise _Unhealthy("CRI stopped answering") from None
    if is_harmed:
        raise _Unhealthy(f"only {len(before & after)} of {len(before)} containers still ran")


def _roll_back(unit: Unit, cri: Cri, order: RestartOrder, symptom: str) -> NriRefusal:
    path = order["fallback"]["path"]
    cause, file_outcome = "rolled-back", f"{path} has its old NRI setting again"
    is_restarted = False
    try:
        if order["watched"]:
            is_restarted = _write_watched(order["fallback"], cri)
        else:
            write_change(order["fallback"])
    except NriRefusal as refusal:
        cause, file_outcome = "rollback-failed", f"{path} could not be restored ({refusal})"
    for attempt in range(1, _ROLLBACK_ATTEMPTS + 1):
        try:
            running = _restart_and_wait(
                unit, cri, order["timeout"], is_restarted=is_restarted and attempt == 1
            )
        except _Unhealthy as again:
            daemon_outcome = f"THIS NODE NEEDS ATTENTION: {again} in {attempt} more attempts"
            time.sleep(_SETTLE_SECONDS)
        else:
            daemon_outcome = f"the runtime is up with {len(running)} running containers"
            break
    else:
        cause = "rollback-failed"
    return NriRefusal(
        cause,
        f"after the restart {symptom}. {file_outcome}; {daemon_outcome}. See `journalctl -u {unit.name}`.",
    )


def run_detached(work: Callable[[], object]) -> Any:
    """Returns the result of `work`, which runs in a session of its own with no tie to our terminal."""
    read_end, write_end = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            os.setsid()
            os.close(read_end)
            nowhere = os.open(os.devnull, os.O_RDWR)
            for standard_stream in (0, 1, 2):
                os.dup2(nowhere, standard_stream)
            try:
                outcome = {"result": work()}
            except Exception as error:
                outcome = {"crash": repr(error)}
            with open(write_end, "w", encoding="ascii") as pipe:
                json.dump(outcome, pipe)
        finally:
            os._exit(0)
    os.close(write_end)
    with open(read_end, encoding="ascii") as pipe:
        outcome = json.loads(pipe.read() or '{"crash": "it was killed"}')
    os.waitpid(child, 0)
    if "crash" in outcome:
        raise NriRefusal("interrupted", f"the restart broke off ({outcome['crash']}). Check the runtime.")
    return outcome["result"]


@contextlib.contextmanager
def restart_lock() -> Iterator[None]:
    descriptor = os.open(LOCK, os.O_CREAT | os.O_RDWR, 0o600)
    try:
        if not _try_lock(descriptor, fcntl.LOCK_EX):
            raise _busy()
        try:
            yield
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(LOCK)
    finally:
        os.close(descriptor)


def wait_for_restart() -> None:
    """Halfway through a restart, a node would look as if it had no runtime."""
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    with contextlib.suppress(FileNotFoundError), open(LOCK, "rb") as lock:
        while not _try_lock(lock.fileno(), fcntl.LOCK_SH):
            if time.monotonic() >= deadline:
                raise _busy()
            time.sleep(1)


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _busy() -> NriRefusal:
    return NriRefusal("busy", "another run is restarting the runtime. Run again when it has finished.")
