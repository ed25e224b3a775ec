"""Decides for the pods in `kubectl get pods -o json`, with no node at hand."""

from __future__ import annotations

import contextlib
import json
import re

from ..policy.decide import decide
from ..policy.pod_dump import PodDump, parse_pods
from ..policy.schema import Policy
from ..util.errors import BadInput
from ..util.files import MIB, decode_json, read_input
from .status import Report, decision_row

MAX_PODS_BYTES = 256 * MIB

_ON_THE_CONTROLLER = "or give it to the playbook cpuburst.node.validate, which reads it"


def explain(policy: Policy, pods_file: str) -> Report:
    dump = _read_dump(pods_file)
    rows = [decision_row(pod, decision) for pod in dump.pods for decision in decide(policy, pod)]
    return {"containers": rows, "unreadable": dump.unreadable}


def _read_dump(pods_file: str) -> PodDump:
    data = read_input("/dev/stdin" if pods_file == "-" else pods_file, MAX_PODS_BYTES)
    try:
        return parse_pods([_one_json_document(data)])
    except BadInput as error:
        raise BadInput(pods_file, str(error)) from None


def _one_json_document(data: bytes) -> object:
    try:
        return decode_json(data)
    except BadInput:
        text = data.decode(json.detect_encoding(data), errors="replace")
        if re.search(r"^(apiVersion|items|kind):", text, re.MULTILINE):
            cause = "is YAML, which a node cannot read; use `kubectl get pods -o json`"
        elif _more_follows(text):
            cause = "holds several JSON documents; use one `kubectl get pods -A -o json`"
        else:
            raise
        raise BadInput("", f"{cause}, {_ON_THE_CONTROLLER}") from None


def _more_follows(text: str) -> bool:
    text = text.replace("\ufeff", "").lstrip()
    with contextlib.suppress(ValueError, RecursionError):
        return text[json.JSONDecoder().raw_decode(text)[1] :].lstrip().startswith("{")
    return False
