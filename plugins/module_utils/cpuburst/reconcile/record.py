"""The record: the file under /run that holds the state."""

from __future__ import annotations

import os
import time
from dataclasses import replace

from ..util.files import fingerprint, read_bytes, write_atomically
from ..util.paths import NodePaths
from .model import State
from .state_format import FORMAT, decode_state, encode_state, format_of


class Record:
    def __init__(self, paths: NodePaths, only_reports: bool = False) -> None:
        self._paths = paths
        self._off_switch = paths.settings if only_reports else paths.disabled_flag
        # The file's content, the state in it, and that state with what this process remembers.
        self._seen: tuple[bytes | None, State | None, State] | None = None
        self._polled: object = None

    def load(self) -> State:
        """The same object for as long as the file is the same."""
        return self._read()[2]

    def poll(self) -> State:
        """As `load`, but usually for one stat. Not for a writer, as file times are coarse."""
        current = fingerprint(self._paths.record)
        if self._seen and current == self._polled:
            return self._seen[2]
        state, self._polled = self.load(), current
        return state

    def save(self, state: State) -> None:
        """Call with the lock held. Raises OSError."""
        if state != self._read()[1]:
            data = encode_state(state)
            write_atomically(self._paths.record, data)
            self._seen = data, state, state

    def remember(self, state: State) -> None:
        """A state that could not be saved stands, for this process, until the file changes."""
        self._seen = (*self._read()[:2], state)

    def _read(self) -> tuple[bytes | None, State | None, State]:
        data, seen = read_bytes(self._paths.record), self._seen
        if seen is not None and data == seen[0]:
            return seen
        stored = None if data is None else self._decode(data)
        state = stored or State({}, lost=self._may_have_written())
        if seen and seen[2].pods and (stored is None or stored.lost):
            # A process that outlives the record still knows what it wrote.
            state = replace(seen[2], pods={**seen[2].pods, **state.pods}, lost=True)
        self._seen = seen = data, None if state.lost else stored, state
        return seen

    def _decode(self, data: bytes) -> State:
        """Undoing must work over a newer release's record too, so there it counts as lost."""
        if format_of(data) > FORMAT and self._paths.is_disabled():
            return State({}, lost=True)
        return decode_state(data)

    def _may_have_written(self) -> bool:
        """Since the boot, which empties /run and the cgroups alike. Every pass keeps a last good policy."""
        booted_at = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        was_off = os.path.exists(self._off_switch) and os.path.getmtime(self._off_switch) < booted_at
        return os.path.exists(self._paths.last_good_policy) and not was_off
