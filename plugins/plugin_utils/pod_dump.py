"""Reads a file of pods or manifests on the controller: JSON or YAML, with one document or several."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from ..module_utils.cpuburst.policy.pod_dump import PodDump, parse_pods
from ..module_utils.cpuburst.util.errors import BadInput
from ..module_utils.cpuburst.util.files import MIB, json_errors, read_input
from .yaml_text import yaml_errors

MAX_DUMP_BYTES = 2048 * MIB

_GAP = re.compile(r"\s*")
_NULLS = ("", "~", "null", "Null", "NULL")


def read_pod_dump(path: str, default_namespace: str = "default") -> PodDump:
    data = read_input("/dev/stdin" if path == "-" else path, MAX_DUMP_BYTES)
    try:
        with json_errors():
            # Files that were joined keep their byte order marks.
            text = data.decode(json.detect_encoding(data)).replace("\ufeff", "")
        del data
        is_json = re.match(r"\s*[{\[]", text)
        with json_errors() if is_json else yaml_errors(text):
            documents = list(_json_documents(text) if is_json else _yaml_documents(text))
        return parse_pods([document for document in documents if document is not None], default_namespace)
    except BadInput as error:
        raise BadInput(path, str(error)) from None


def _json_documents(text: str) -> Iterator[object]:
    decoder, end = json.JSONDecoder(), 0
    while (gap := _GAP.match(text, end)) and gap.end() < len(text):
        document, end = decoder.raw_decode(text, gap.end())
        yield document


def _yaml_documents(text: str) -> list[object]:
    """From the parser's events: `yaml.load` takes several times as long, and gigabytes for a large cluster.

    Every scalar but null stays text, which is all that we read of a pod.
    """
    documents: list[object] = []
    anchors: dict[str, object] = {}
    # The values so far of each collection that is open; a map's are keys and values in turn.
    open_values: list[tuple[str | None, list[Any]]] = [(None, documents)]
    value: object
    for event in yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        if isinstance(event, yaml.ScalarEvent):
            anchor, value = event.anchor, None if not event.style and event.value in _NULLS else event.value
        elif isinstance(event, yaml.CollectionStartEvent):
            open_values.append((event.anchor, []))
            continue
        elif isinstance(event, yaml.SequenceEndEvent):
            anchor, value = open_values.pop()
        elif isinstance(event, yaml.MappingEndEvent):
            anchor, values = open_values.pop()
            *earlier, value = _maps(values, event, is_document=len(open_values) == 1)
            documents += earlier
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise _mistake(event, "an alias has no anchor before it")
            anchor, value = None, anchors[event.anchor]
        else:
            continue
        if anchor:
            anchors[anchor] = value
        open_values[-1][1].append(value)
    return documents


def _maps(values: list[Any], end: yaml.Event, *, is_document: bool) -> list[dict[str, Any]]:
    """`kubectl ... >>file` writes no `---` between lists, so there a repeated key starts the next one."""
    maps: list[dict[str, Any]] = [{}]
    for key, value in zip(values[::2], values[1::2]):
        if not isinstance(key, str):
            raise _mistake(end, "the map that ends here has a key that is not text")
        if key == "<<":
            for merged in value if isinstance(value, list) else [value]:
                if not isinstance(merged, dict):
                    raise _mistake(end, "the map that ends here merges what is not a map")
                maps[-1] = merged | maps[-1]
        elif is_document and key in maps[-1]:
            maps.append({key: value})
        else:
            maps[-1][key] = value
    return maps


def _mistake(event: yaml.Event, problem: str) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type, unused-ignore]
