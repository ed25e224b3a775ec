"""A sample in a file, which a later process continues."""

from __future__ import annotations

import json
import os
import signal

from .. import VERSION
from ..policy.pods import PodFilter
from ..util.errors import BadInput
from ..util.files import MIB, decode_json, read_input, write_atomically
from .sampler import Report, Saving

_MOST_BYTES = 256 * MIB


def read_sample(path: str) -> Report | None:
    if not os.path.lexists(path):
        return None
    data = read_input(path, _MOST_BYTES)
    try:
        report = decode_json(data)
    except BadInput as error:
        raise BadInput(path, str(error)) from None
    if not (isinstance(report, dict) and {"version", "seen", "counts", "containers"} <= report.keys()):
        raise BadInput(path, "is not a sample that `cpuburst advise --save` wrote")
    return report


def saving_to(path: str, seconds: int, only: PodFilter) -> Saving:
    """From now on SIGTERM and SIGINT end the sampling in good order."""
    earlier = read_sample(path)
    if earlier and (earlier["version"], earlier["seconds"], earlier["only"]) != (
        VERSION,
        seconds,
        list(only),
    ):
        raise BadInput(path, "holds a sample of another duration, filter or release; name another file")
    signals = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _frame: signals.append(number))
    return Saving(
        earlier, lambda report: write_atomically(path, json.dumps(report).encode()), lambda: bool(signals)
    )
