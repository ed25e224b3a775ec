"""Keeps messages between controller and node out of logs.

`-vvv` prints a module's raw output, and config files hold registry passwords. Secrecy on the wire is
SSH's job: the key travels with the request, as a `no_log` argument.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
from typing import Any

_NONCE_BYTES = 16


def mask(message: object, key: str) -> str:
    nonce = os.urandom(_NONCE_BYTES)
    return base64.b64encode(nonce + _xor(json.dumps(message).encode(), key, nonce)).decode()


def unmask(masked: str, key: str) -> Any:
    raw = base64.b64decode(masked)
    return json.loads(_xor(raw[_NONCE_BYTES:], key, raw[:_NONCE_BYTES]))


def _xor(data: bytes, key: str, nonce: bytes) -> bytes:
    pad = hashlib.shake_256(key.encode() + nonce).digest(len(data))
    return (int.from_bytes(data, "big") ^ int.from_bytes(pad, "big")).to_bytes(len(data), "big")
