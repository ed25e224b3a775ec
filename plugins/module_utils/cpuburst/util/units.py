"""CPU as Kubernetes counts it, and as the kernel does."""

from __future__ import annotations

import re

DEFAULT_PERIOD_US = 100_000
MIN_QUOTA_US = 1_000

_QUANTITY = r"\+?([0-9]{0,64})(?:\.([0-9]{0,64}))?(?:([KMGTPE])i|([numkMGTPE]?)|[eE]([-+]?[0-9]{1,3}))"
_POWERS_OF_TEN = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}


def millicores(quantity: object) -> int | None:
    """A Kubernetes quantity in thousandths, rounded up as kubelet does; None if invalid or negative."""
    found = re.fullmatch(_QUANTITY, str(quantity).strip())
    if not found or not (found[1] or found[2]):
        return None
    whole, fraction, binary, decimal, exponent = found.groups("")
    power = 3 + _POWERS_OF_TEN[decimal] + int(exponent or 0) - len(fraction)
    digits = int(whole + fraction) << (10 * ("KMGTPE".index(binary) + 1) if binary else 0)
    milli: int = -(-digits * 10 ** max(power, 0) // 10 ** max(-power, 0))
    return min(milli, 2**63 - 1)


def quota_us(milli: int, period_us: int) -> int:
    """The quota that kubelet makes of a limit."""
    return max(milli * period_us // 1000, MIN_QUOTA_US)


def holds_limit(quota: int, limit: int, period_us: int) -> bool:
    """Whether a cgroup's quota is this limit, which systemd may have rounded up to a whole percent."""
    return 0 <= quota - limit < max(period_us // 100, 1)
