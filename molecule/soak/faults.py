"""Does each fault to the node, and ends it again."""

from __future__ import annotations

import json

from lab.cluster import Cluster
from lab.expectations import POLICY_FILE
from lab.waiting import wait_for
from soak import policies
from soak.schedule import Step

FILLER = "/run/lab-filler"
# To kill, 0 would mean our own process group.
FIND_AGENT = 'pid=$(systemctl show --value --property=MainPID cpuburst-agent) && [ "$pid" -gt 0 ]'


def inflict(cluster: Cluster, step: Step) -> str:
    """Returns its output only once the fault has happened. One fault can prevent another for a while."""
    if step.kind == "policy":
        cluster.node.put(POLICY_FILE, json.dumps(policies.document(step.subject)))
        return ""
    return wait_for(
        lambda: cluster.node.sh(_command(cluster, step)),
        120,
        until=lambda _: True,
        what=str(step),
        interval=2,
    )


def _command(cluster: Cluster, step: Step) -> str:
    if step.kind == "shrink":
        return _shrink_command(cluster)
    return {
        "kill-agent": f"{FIND_AGENT} && kill -KILL $pid",
        # The watchdog may have ended it meanwhile.
        "freeze-agent": f"{FIND_AGENT} && kill -STOP $pid && sleep {step.seconds} && (kill -CONT $pid; true)",
        "restart-containerd": "systemctl restart containerd",
        "restart-kubelet": "systemctl restart kubelet",
        "reload": "systemctl daemon-reload",
        "fill-run": _fill_command(step.seconds),
    }[step.kind]


def _fill_command(seconds: int) -> str:
    """Tops up each second, as others free space. Prints when it began and ended; fails unless it took all."""
    free = "$(stat -f -c %a /run)"
    return (
        f'[ "$(stat -f -c %T /run)" = tmpfs ] || exit; trap "rm -f {FILLER}" EXIT;'
        f" fallocate -l $(( ({free} - 256) * $(stat -f -c %S /run) )) {FILLER} || exit;"
        " date +%s.%N;"
        f" for _ in $(seq {seconds}); do cat /dev/zero >>{FILLER}; [ {free} = 0 ] && full=1; sleep 1; done;"
        ' date +%s.%N; [ -n "$full" ]'
    )


def _shrink_command(cluster: Cluster) -> str:
    """What a kernel with the reset bug does. Fails unless some burst shrank."""
    uids = cluster.kubectl(
        "get", "pods", f"--namespace={policies.ALWAYS_COVERED}", "-o=jsonpath={.items[*].metadata.uid}"
    ).split()
    pods = " ".join(f"-o -path '*pod{uid.replace('-', '[-_]')}*'" for uid in uids)
    return (
        f"for file in $(find /sys/fs/cgroup -name 'cpu.*burst*' \\( -false {pods} \\)); do"
        ' read burst <$file && [ "$burst" -gt 0 ] && echo $((burst / 1000)) >$file && shrunk=1;'
        ' done; [ -n "$shrunk" ]'
    )
