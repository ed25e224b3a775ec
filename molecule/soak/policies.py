"""The policies that the soak switches between, as a table that the oracle can read without a parser."""

from __future__ import annotations

from typing import Any, NamedTuple

EXCLUDED = "kube-system"
# Every policy gives it burst, so a value shrunk there can never pass for someone else's.
ALWAYS_COVERED = "prod"


class Share(NamedTuple):
    """In percent of the limit."""

    burst: int = 0
    max_quota: int = 100


# By namespace. The rule for the excluded namespace must have no effect.
POLICIES = {
    "first": {"prod": Share(100), "scaled": Share(100, 300), "batch": Share(100), EXCLUDED: Share(100)},
    "half": {"prod": Share(50), "scaled": Share(50, 200), "legacy": Share(50), EXCLUDED: Share(50)},
    "wide": {"prod": Share(80), "scaled": Share(100, 250), "batch": Share(30), "legacy": Share(100)},
    "narrow": {"prod": Share(100)},
}
FIRST = "first"
# These leave uninstall a raised quota to take back and a foreign burst to restore.
LAST = ("half", "wide")


def share_of(policy: str, namespace: str) -> Share:
    return Share() if namespace == EXCLUDED else POLICIES[policy].get(namespace, Share())


def document(policy: str) -> dict[str, Any]:
    # By default, young pods get nothing but top-ups.
    lend_by = {} if policy == "wide" else {"lend_by": "raise"}
    rules = [
        {"match": {"namespaces": namespace}, "burst": f"{share.burst}%", "max_quota": f"{share.max_quota}%"}
        | lend_by
        for namespace, share in POLICIES[policy].items()
    ]
    # The faults alone keep an emulated node busy.
    ceilings = {"node_ceiling": "95%", "sustained_ceiling": "95%"}
    return {"rules": rules, "exclude_namespaces": [EXCLUDED], **ceilings}
