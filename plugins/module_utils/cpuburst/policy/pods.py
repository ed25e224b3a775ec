"""Pods as the policy sees them, wherever they were observed."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

DEFAULT_PERIOD_US = 100_000
MIN_QUOTA_US = 1_000
QOS_CLASSES = ("Guaranteed", "Burstable", "BestEffort")

# Pods can carry 256 KiB of annotations; only these are ever kept.
ANNOTATION_PREFIXES = (
    "cpuburst/",
    "burst.cpuburst/",
    "katalyst.kubewharf.io/cpu_enhancement",
    "koordinator.sh/cpuBurst",
    "volcano.sh/enable-quota-burst",
    "volcano.sh/quota-burst-time",
    "run.oci.systemd.subgroup",
)

_QUANTITY_MILLI = {"n": (1, 10**6), "u": (1, 10**3), "m": (1, 1), "": (10**3, 1), "k": (10**6, 1)}


class Container(NamedTuple):
    name: str
    id: str | None = None
    limit_us: int | None = None
    period_us: int | None = None
    # False where the limit had to be read from the cgroup, which is no base for scaling.
    limit_from_runtime: bool = True
    # The levels that hold its quota, outermost first.
    cgroups: tuple[str, ...] = ()
    # Why nothing can be written for it: "sandboxed_runtime" or "cgroup_not_found".
    obstacle: str | None = None


class Pod(NamedTuple):
    uid: str
    namespace: str
    name: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    runtime_handler: str = ""
    qos: str | None = None
    cgroup: str | None = None
    containers: tuple[Container, ...] = ()
    # Known only for pods that come from kubectl.
    node_name: str = ""


def is_sandbox_handler(handler: str) -> bool:
    return any(name in handler.lower() for name in ("gvisor", "runsc", "kata", "firecracker", "kuasar"))


def millicores(quantity: object) -> int | None:
    """A Kubernetes CPU quantity, rounded up as kubelet does; None if it is not one."""
    found = re.fullmatch(r"\+?([0-9]{0,12})(?:\.([0-9]{0,9}))?(?:([numk]?)|[eE]([-+]?[0-9]))", str(quantity))
    if not found or not (found[1] or found[2]):
        return None
    fraction, exponent = found[2] or "", int(found[4] or 0)
    times, over = _QUANTITY_MILLI[found[3] or ""]
    numerator: int = int(found[1] + fraction) * times * 10 ** max(exponent, 0)
    denominator: int = over * 10 ** (len(fraction) + max(-exponent, 0))
    return -(-numerator // denominator)


def quota_us(milli: int, period_us: int) -> int:
    """The quota that kubelet makes of a limit."""
    return max(milli * period_us // 1000, MIN_QUOTA_US)


def holds_limit(quota: int, limit: int, period_us: int) -> bool:
    """Whether a cgroup's quota is this limit, which systemd may have rounded up to a whole percent."""
    return 0 <= quota - limit < max(period_us // 100, 1)
