"""Which upstream kernel a node runs, and whether that has the burst reset bug."""

from __future__ import annotations

import re
from typing import NamedTuple

from ...util.files import read_text
from ...util.paths import NodePaths
from ..runtime.versions import parse_version

BURST_SINCE = (5, 14)

# Upstream commit 49217ea147df stopped writes to cpu.max from dividing burst by 1000.
_RESET_FIXED_SINCE = (6, 10)
_RESET_FIXED_IN_STABLE = {(5, 15): 161, (6, 1): 93, (6, 6): 33, (6, 8): 12, (6, 9): 3}

# RHEL, UEK, Alibaba, Anolis, openEuler and SUSE keep one base number and backport onto it.
_FROZEN_BASE = r"\.(el|al|an|oe)[0-9]|-default$|-15[0-9]{4}\."


class Kernel(NamedTuple):
    release: str
    series: tuple[int, int] | None
    upstream: tuple[int, int, int] | None
    backports: bool

    def reset_bug(self, has_burst: bool | None) -> str:
        if has_burst is False or (self.series and self.series >= _RESET_FIXED_SINCE):
            return "no"
        if self.upstream is None or self.upstream[:2] < BURST_SINCE:
            return "unknown"
        fixed_in = _RESET_FIXED_IN_STABLE.get(self.upstream[:2])
        return "no" if fixed_in is not None and self.upstream[2] >= fixed_in else "yes"

    def should_have_burst(self) -> bool | None:
        """For a node on which no cgroup shows it yet."""
        if self.series and self.series >= BURST_SINCE:
            return True
        return None if self.backports or not self.series else False


def read_kernel(paths: NodePaths) -> Kernel:
    banner = read_text(paths.at("/proc/version"))
    release = read_text(paths.at("/proc/sys/kernel/osrelease")) or "".join(banner.split()[2:3])
    return describe_kernel(release, banner, read_text(paths.at("/proc/version_signature")))


def describe_kernel(release: str, banner: str, ubuntu_signature: str) -> Kernel:
    base = parse_version(release)
    if base is None:
        return Kernel(release, None, None, backports=False)
    if re.search(_FROZEN_BASE, release):
        return Kernel(release, base[:2], None, backports=True)
    if not re.match(r"[0-9]+\.[0-9]+\.0-", release):
        return Kernel(release, base[:2], base, backports=False)
    # Ubuntu and older Debian always say x.y.0, and name the real level elsewhere.
    hints = ubuntu_signature.split()[-1:] + re.findall(r"Debian (\S+)", banner.rpartition("#")[2])
    levels = [level for level in map(parse_version, hints) if level and level[:2] == base[:2]]
    return Kernel(release, base[:2], levels[0] if levels else None, backports=False)
