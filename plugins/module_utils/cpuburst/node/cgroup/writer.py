"""Makes one write, and reads it back."""

from __future__ import annotations

import logging

from ...reconcile.targets import Write
from .controller import CpuController, vanished

log = logging.getLogger("cpuburst")


def perform(controller: CpuController, write: Write, is_logged: bool) -> str | None:
    """Returns why it failed. A cgroup that has vanished is no failure."""
    what = f"{write.field} {write.new_us}"
    try:
        before = controller.bandwidth(write.cgroup)
        if before is None or getattr(before, write.field + "_us") == write.new_us:
            return None
        if write.field == "burst":
            controller.write_burst(write.cgroup, write.new_us)
        elif before.quota_us == write.old_us:
            controller.write_quota(write.cgroup, write.new_us, before.period_us)
        else:
            return "its quota keeps changing under us"
        after = controller.bandwidth(write.cgroup)
    except OSError as error:
        return None if vanished(error) else f"{what} was refused: {error.strerror}"
    if after and (found := getattr(after, write.field + "_us")) != write.new_us:
        return f"{what} was written, but reads back as {found}"
    if is_logged and write.old_us != write.new_us:
        log.info("%s: %s %s -> %s us", write.owner, write.field, write.old_us, write.new_us)
    return None
