"""Nodes' samples, made by the helper's own code from made-up traces."""

import functools
import json
import sys
from pathlib import Path

from cpuburst.advise.limits import replay
from cpuburst.advise.trace import Trace
from cpuburst.advise.verdict import Setting, classify
from cpuburst.advise.watch import container_row
from cpuburst.node.cgroup.controller import Counters
from cpuburst.policy.pods import Container, Pod

# The controller's code spans plugin folders, so it is imported under the collection's name.
sys.path.append(str(Path(__file__).parents[3] / "collections"))

from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.util.errors import BadInput
from ansible_collections.cpuburst.node.plugins.plugin_utils.advise import job, page
from ansible_collections.cpuburst.node.plugins.plugin_utils.advise.run import build_run

__all__ = ["BadInput", "build_run", "job", "page"]

# Milliseconds used in each period, against a quota of 20.
_PATTERNS = {
    "burst": [20, 10, 0, 0, 0],
    "scaling": [20] * 7 + [10] + [0] * 9,
    "limit": [20],
    "calm": [5, 15, 0],
    "idle": [0],
    "quiet": [2, 3, 1],
}


@functools.cache
def _judged(kind):
    trace, used, throttled = Trace(100_000), 0, 0
    for period in range(301):
        trace.add(period / 10, [Counters(period, throttled, throttled * 80_000, 0, used * 1000)])
        now = _PATTERNS[kind][period % len(_PATTERNS[kind])]
        used, throttled = used + now, throttled + (now == 20)
    return trace, classify(trace, Setting(20_000, 8))


def row(
    name, kind="burst", labels=None, namespace="shop", container="app", uid=None, annotations=None, **advised
):
    pod = Pod(uid or f"uid-{name}", namespace, name, labels or {}, annotations or {})
    trace, advice = _judged(kind)
    advice = advice._replace(**advised)
    return container_row(pod, Container(container, "id"), advice, "container", trace, 20_000, 0) | {
        **replay(trace, Setting(20_000, 8), advice)._asdict(),
        "request_millicores": 200,
        "running": 1,
        "started_at": 0,
        "seen": [[0, 30]],
    }


def steps(*rows, hostname="node-1", **fields):
    sample = {"hostname": hostname, "started_at": 0, "seconds": 30, "cpus": 8, "busy_percent": 20}
    sample |= {"node_threshold_percent": None, "over_node_threshold": False, "lending_keys": None}
    sample |= {"too_busy_for": None, "is_finished": True, "seen": [[0, 30]], "only": ["", ""]}
    sample |= {"kernel_has_burst": True, "warnings": [], "containers": rows, **fields}
    return [{"path": "/run/scratch"}, {"advice": json.loads(json.dumps(sample))}]


def run_of(*rows):
    return build_run({"node-1": steps(*rows)}, ["kube-system"])
