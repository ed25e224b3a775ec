"""Brings systemd in line with the wanted units, with no reload and no restart that is not needed."""

from __future__ import annotations

from collections.abc import Mapping

from .files import Files, content_of
from .pending import RELOAD, Pending
from .units import AGENT, ALL_UNITS, PATH, TIMER, Units


def triggers_in(wanted: Mapping[str, bytes]) -> list[str]:
    return [name for name in (PATH, TIMER, AGENT) if name in wanted]


def reload_causes(units: Units, pending: Pending, wanted: Mapping[str, bytes]) -> list[str]:
    """What a reload would be for. Changes nothing."""
    changed = {*_differing(units, wanted), *units.unread()}
    return sorted(changed) or ["a unit of an earlier run"] * (RELOAD in pending.notes)


def write_units(files: Files, units: Units, pending: Pending, wanted: Mapping[str, bytes]) -> None:
    for name in (*_differing(units, wanted), *units.unread()):
        pending.add(RELOAD)
        pending.add(name)
    for name in ALL_UNITS:
        files.put(units.file(name), wanted.get(name))


def start_units(units: Units, pending: Pending, names: list[str]) -> None:
    # The links count from the next boot, and until then we start the units ourselves.
    units.change("enable", [name for name in names if not units.is_enabled(name)], "--no-reload")
    if RELOAD in pending.notes:
        units.reload()
        pending.settle(RELOAD)
    states = units.states()
    units.change(
        "restart", [n for n in names if n in pending.notes or states[n].get("ActiveState") != "active"]
    )
    pending.settle(*ALL_UNITS)


def _differing(units: Units, wanted: Mapping[str, bytes]) -> list[str]:
    return [name for name in ALL_UNITS if content_of(units.file(name)) != wanted.get(name)]
