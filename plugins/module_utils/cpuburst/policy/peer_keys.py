"""Settings of Koordinator and Katalyst that get pasted into a policy, and what we call them."""

from __future__ import annotations

_OURS = {
    "cpuburstpercent": "a rule's `burst`, as in 100%",
    "cfsquotaburstpercent": "a rule's `max_quota`, as in 300%",
    "cfsquotaburstperiodseconds": "a rule's `quota_budget`, as in 60s",
    "sharepoolthresholdpercent": "the policy's `node_threshold`, as in 50%",
    **dict.fromkeys(("policy", "cpuburstpolicy"), "a rule with `burst`, `max_quota` or both"),
    **dict.fromkeys(("clusterstrategy", "cpuburstconfig"), "a rule with `match: all`"),
    "nodestrategies": "an inventory group with its own `burst_policy`",
}


def peer_hint(key: str) -> str | None:
    """They spell a key in camel case in settings, and with underscores in annotations."""
    ours = _OURS.get(key.lower().replace("_", "").replace("-", ""))
    return ours and f"this setting of Koordinator or Katalyst becomes {ours}; see docs/migration.md"
