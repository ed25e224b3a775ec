"""Does each fault to the node, and ends it again."""

from __future__ import annotations

import json

from lab.cluster import Cluster
from lab.expectations import POLICY_FILE
from lab.node import Node, Result
from lab.waiting import wait_for
from soak import policies
from soak.clock import PRINT_TIME, GuestClock
from soak.schedule import Step
from soak.timeline import Fault, Span

FILLER = "/run/lab-filler"
# To kill, 0 would mean our own process group.
FIND_AGENT = 'pid=$(systemctl show --value --property=MainPID cpuburst-agent) && [ "$pid" -gt 0 ]'


def write_policy(node: Node, policy: str) -> None:
    node.put(POLICY_FILE, json.dumps(policies.document(policy)))


def inflict(cluster: Cluster, step: Step, clock: GuestClock) -> Fault:
    """Returns only once the fault has happened. One fault can prevent another for a while."""
    if step.kind == "policy":
        began = clock.now()
        write_policy(cluster.node, step.subject)
        return Fault(step.kind, Span(began, clock.now()))
    # Failed attempts count, as a restart that fails has still stopped the unit.
    times: list[float] = []

    def attempt() -> Result:
        result = cluster.node.run(_timed_command(cluster, step))
        times.extend(map(float, result.stdout.split()))
        return result

    wait_for(attempt, 120, until=lambda result: result.rc == 0, what=str(step), interval=2)
    return Fault(step.kind, Span(times[0], times[-1]))


def _timed_command(cluster: Cluster, step: Step) -> str:
    """Prints when it began and ended."""
    if step.kind == "fill-run":
        return _fill_command(step.seconds)
    return f"{PRINT_TIME}; ({_command(cluster, step)}) >&2; status=$?; {PRINT_TIME}; exit $status"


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
    }[step.kind]


def _fill_command(seconds: int) -> str:
    """Tops up each second, as others free space. Fails unless it took all."""
    free = "$(stat -f -c %a /run)"
    return (
        f'[ "$(stat -f -c %T /run)" = tmpfs ] || exit; trap "rm -f {FILLER}" EXIT;'
        f" fallocate -l $(( ({free} - 256) * $(stat -f -c %S /run) )) {FILLER} || exit;"
        f" {PRINT_TIME};"
        f" for _ in $(seq {seconds}); do cat /dev/zero >>{FILLER}; [ {free} = 0 ] && full=1; sleep 1; done;"
        f' {PRINT_TIME}; [ -n "$full" ]'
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
