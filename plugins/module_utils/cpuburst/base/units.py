"""CPU as Kubernetes counts it, and as the kernel does."""

from __future__ import annotations

import re

DEFAULT_PERIOD_US = 100_000
MIN_QUOTA_US = 1_000

_QUANTITY_MILLI = {"n": (1, 10**6), "u": (1, 10**3), "m": (1, 1), "": (10**3, 1), "k": (10**6, 1)}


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
