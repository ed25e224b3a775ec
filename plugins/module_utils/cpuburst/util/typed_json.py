"""Dataclasses to JSON and back, with every value's type checked."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Mapping
from enum import Enum
from typing import Any, Callable, Union, cast, get_args, get_origin

# What reading a damaged file can raise.
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
encode = json.JSONEncoder(separators=(",", ":"), default=vars, check_circular=False).encode


@functools.cache
def reader(kind: Any) -> Callable[[Any], Any]:
    """Makes a value of this type from JSON's, or raises. Unknown keys are passed over."""
    origin, parts = get_origin(kind), get_args(kind)
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        fields = {name: reader(each) for name, each in kind.__annotations__.items()}
        return lambda value: kind(**{key: fields[key](each) for key, each in value.items() if key in fields})
    if origin is Union:
        inner = reader(parts[0])
        return lambda value: None if value is None else inner(value)
    if origin is Mapping:
        inner = reader(parts[1])
        return lambda value: {key: inner(each) for key, each in value.items()}
    if origin is tuple:
        inner = reader(parts[0])
        return lambda value: tuple(map(inner, _checked((list,), value)))
    if issubclass(kind, Enum):
        return cast(Callable[[Any], Any], kind)
    return functools.partial(_checked, (int, float) if kind is float else (kind,))


def _checked(kinds: tuple[type, ...], value: Any) -> Any:
    if type(value) not in kinds:
        raise TypeError(value)
    return value
