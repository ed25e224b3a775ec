"""What a pod's annotations ask for, in our spelling or that of another product.

Whoever can create a pod writes these, so every value is bounded before it is parsed.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from ..util.errors import BadInput
from ..util.files import decode_json
from ..util.text import quoted
from .values import NO_BURST, THE_LIMIT, Burst, Quota, parse_burst, parse_quota

MAX_ANNOTATION_LENGTH = 16_384

BURST = "cpuburst/burst"
CONTAINER_BURST = "burst.cpuburst/"
MAX_QUOTA = "cpuburst/max-quota"
STARTUP_QUOTA = "cpuburst/startup-quota"
VOLCANO_ENABLE = "volcano.sh/enable-quota-burst"
VOLCANO_TIME = "volcano.sh/quota-burst-time"


class Request(NamedTuple):
    """A field that is None is left to the next annotation, and at last to the rules."""

    source: str
    burst: Burst | None = None
    max_quota: Quota | None = None
    startup_quota: Quota | None = None
    budget_s: float | None = None
    # Figures without a policy word tune what a rule has switched on, and switch on nothing.
    tunes_only: bool = False


class _Dialect(NamedTuple):
    annotation: str
    policy_key: str
    burst_key: str
    quota_key: str
    budget_key: str
    # Policy word: whether it means burst, and whether scaling. None leaves both to the rules.
    policies: Mapping[str, tuple[bool, bool] | None]
    # Go matches JSON keys to a struct's fields in any letter case, but to a map's keys exactly.
    is_struct: bool = False


_COMMON_POLICIES = {
    "none": (False, False),
    "cpuBurstOnly": (True, False),
    "cfsQuotaBurstOnly": (False, True),
    "auto": (True, True),
}
_KATALYST = _Dialect(
    "katalyst.kubewharf.io/cpu_enhancement",
    "cpu_burst_policy",
    "cpu_burst_percent",
    "cfs_quota_burst_percent",
    "cfs_quota_burst_period_seconds",
    {
        **_COMMON_POLICIES,
        "static": (True, False),
        "dynamic": (True, False),
        "closed": (False, False),
        "default": None,
    },
)
_KOORDINATOR = _Dialect(
    "koordinator.sh/cpuBurst",
    "policy",
    "cpuBurstPercent",
    "cfsQuotaBurstPercent",
    "cfsQuotaBurstPeriodSeconds",
    _COMMON_POLICIES,
    is_struct=True,
)
_DIALECT_DEFAULT_QUOTA_PERCENT = 300


def pod_requests(annotations: Mapping[str, str]) -> list[Request]:
    """Strongest first."""
    requests = [
        _our_burst(annotations, BURST),
        Request(MAX_QUOTA, max_quota=_our_quota(annotations, MAX_QUOTA)),
        Request(STARTUP_QUOTA, startup_quota=_our_quota(annotations, STARTUP_QUOTA)),
        _in_dialect(annotations, _KATALYST),
        _in_dialect(annotations, _KOORDINATOR),
        _volcano(annotations),
    ]
    for key in annotations:
        if key.startswith("cpuburst/") and key not in (BURST, MAX_QUOTA, STARTUP_QUOTA):
            raise BadInput(
                quoted(key), f"unknown annotation; ours are {BURST}, {MAX_QUOTA} and {STARTUP_QUOTA}"
            )
    return [request for request in requests if request]


def container_requests(annotations: Mapping[str, str], container: str) -> list[Request]:
    request = _our_burst(annotations, CONTAINER_BURST + container)
    return [request] if request else []


def _value(annotations: Mapping[str, str], key: str) -> str | None:
    value = annotations.get(key)
    if value is not None and len(value) > MAX_ANNOTATION_LENGTH:
        raise BadInput(key, f"is longer than the limit of {MAX_ANNOTATION_LENGTH:,} characters")
    return None if value is None else value.strip()


def _our_burst(annotations: Mapping[str, str], key: str) -> Request | None:
    value = _value(annotations, key)
    if value is None:
        return None
    if value.lower() == "none":
        return Request(key, NO_BURST, THE_LIMIT, THE_LIMIT)
    return Request(key, parse_burst(value, key, most_percent=math.inf))


def _our_quota(annotations: Mapping[str, str], key: str) -> Quota | None:
    value = _value(annotations, key)
    if value is None:
        return None
    return THE_LIMIT if value.lower() == "none" else parse_quota(value, key, most_percent=math.inf)


def _in_dialect(annotations: Mapping[str, str], dialect: _Dialect) -> Request | None:
    text = _value(annotations, dialect.annotation)
    if text is None:
        return None
    try:
        as_go_reads = functools.partial(_struct, dialect) if dialect.is_struct else dict
        fields = decode_json(text, parse_int=str, parse_float=str, object_pairs_hook=as_go_reads)
        return None if fields is None else _dialect_request(fields, dialect)
    except BadInput as error:
        raise BadInput(dialect.annotation, str(error)) from None


def _struct(dialect: _Dialect, pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Of a repeated key the last counts, except that null leaves a string field as it was."""
    keys = (dialect.policy_key, dialect.burst_key, dialect.quota_key, dialect.budget_key)
    spellings = {key.casefold(): key for key in keys}
    named = [(spellings.get(key.casefold(), key), value) for key, value in pairs]
    return {key: value for key, value in named if value is not None or key != dialect.policy_key}


def _dialect_request(fields: object, dialect: _Dialect) -> Request | None:
    if not isinstance(fields, dict):
        raise BadInput("", f"must be a JSON object, not {quoted(fields)}")
    word = fields.get(dialect.policy_key)
    switches = None
    if word not in (None, ""):
        spellings = {name.lower(): name for name in dialect.policies}
        if not isinstance(word, str) or word.strip().lower() not in spellings:
            raise BadInput(dialect.policy_key, f"{quoted(word)} is not one of {', '.join(dialect.policies)}")
        switches = dialect.policies[spellings[word.strip().lower()]]

    # A figure for something that is switched off cannot spoil the switch.
    bursts, scales = switches or (True, True)
    burst = _number(fields.get(dialect.burst_key), dialect.burst_key, least=0) if bursts else 0
    quota = _number(fields.get(dialect.quota_key), dialect.quota_key, least=100) if scales else 100
    budget = _number(fields.get(dialect.budget_key), dialect.budget_key, least=-1) if scales else None
    if budget == 0:
        quota = 100
    if switches:
        burst = 100 if burst is None else burst
        quota = quota or _DIALECT_DEFAULT_QUOTA_PERCENT
    elif burst is None and quota is None and budget is None:
        return None
    return Request(
        dialect.annotation,
        None if burst is None else Burst(burst),
        None if quota is None else Quota(quota),
        None if scales else THE_LIMIT,
        budget if budget and budget > 0 else None,
        tunes_only=not switches,
    )


def _volcano(annotations: Mapping[str, str]) -> Request | None:
    enable = _value(annotations, VOLCANO_ENABLE)
    if enable is None:
        return None
    if enable.lower() in ("false", "f", "0"):
        return Request(VOLCANO_ENABLE, NO_BURST)
    if enable.lower() not in ("true", "t", "1"):
        raise BadInput(VOLCANO_ENABLE, f"{quoted(enable)} is neither true nor false")
    time_us = _number(_value(annotations, VOLCANO_TIME), VOLCANO_TIME, least=0)
    return Request(VOLCANO_ENABLE, Burst(time_us=int(time_us)) if time_us else Burst())


def _number(value: object, place: str, least: int) -> float | None:
    if value is None:
        return None
    if not isinstance(value, str) or not re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]{1,9})?", value.strip()):
        raise BadInput(place, f"{quoted(value)} is not a number")
    if float(value) < least:
        raise BadInput(place, f"{quoted(value)} is below {least}")
    return float(value)
