"""Acts at an exact moment of a container's start or resize, which no timing from outside can hit."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from lab.node import Node
from lab.waiting import wait_for

# Comes before the real one on the shims' path.
_WRAPPER = "/usr/local/sbin/runc"
_BUNDLES = "/run/containerd/io.containerd.runtime.v2.task/k8s.io"


@contextlib.contextmanager
def after_runc(node: Node, verb: str, command: str) -> Iterator[Callable[[], object]]:
    """Runs the command once, when runc has done that to a container and containerd does not know yet.

    Sandboxes do not count. Yields a function that waits until the command has run.
    """
    script = f"""#!/bin/sh
{node.sh("command -v runc")} "$@" || exit
case " $* " in *" {verb} "*) ;; *) exit 0;; esac
for id; do :; done
grep -q 'container-type":"container"' "{_BUNDLES}/$id/config.json" || exit 0
{command}
rm "$0"
"""
    node.put(_WRAPPER, script, mode=0o755)
    try:
        yield lambda: wait_for(lambda: node.run(f"test -e {_WRAPPER}").rc, 180, what=f"runc {verb}")
    finally:
        node.sh(f"rm -f {_WRAPPER}")
