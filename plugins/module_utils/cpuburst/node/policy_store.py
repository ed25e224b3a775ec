"""The policy in force: the node's file or, while that is broken, the last good one."""

from __future__ import annotations

import contextlib
import os

from ..policy.parse import MAX_POLICY_BYTES, load_policy
from ..policy.schema import PolicyInForce
from ..util.errors import BadInput
from ..util.files import read_bytes, read_input, write_atomically
from ..util.paths import NodePaths


class PolicyStore:
    def __init__(self, paths: NodePaths, chosen_file: str | None = None) -> None:
        """A chosen file is a trial: it neither falls back to the last good policy nor becomes it."""
        self._paths = paths
        self.is_trial = chosen_file is not None
        self.path = paths.policy if chosen_file is None else chosen_file
        self._parsed: dict[str, PolicyInForce] = {}

    def load(self) -> PolicyInForce:
        try:
            return self._load(self.path)
        except BadInput as error:
            if not self.is_trial:
                with contextlib.suppress(BadInput):
                    return self._load(self._paths.last_good_policy)._replace(error=str(error))
            raise

    def is_in_force(self, policy: PolicyInForce) -> bool:
        current = self.load()
        return (policy.data, policy.error) == (current.data, current.error)

    def keep_as_last_good(self) -> None:
        """Call with the lock held."""
        try:
            in_force = self.load()
        except BadInput:
            return
        if not (self.is_trial or in_force.error or read_bytes(self._paths.last_good_policy) == in_force.data):
            write_atomically(self._paths.last_good_policy, in_force.data, 0o644)

    def _load(self, path: str) -> PolicyInForce:
        # A pipe, as in `--policy <(...)`, can be read only once.
        known = self._parsed.get(path)
        if known and os.path.exists(path) and not os.path.isfile(path):
            return known
        data = read_input(path, MAX_POLICY_BYTES)
        if known is None or known.data != data:
            try:
                known = self._parsed[path] = PolicyInForce(load_policy(data), path, data)
            except BadInput as error:
                raise BadInput(path, str(error)) from None
        return known
