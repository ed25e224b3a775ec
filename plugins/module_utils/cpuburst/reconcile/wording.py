"""The sentence for each finding's code. Nothing reads these back."""

from __future__ import annotations

from collections.abc import Iterable

from .findings import Finding

SENTENCES = {
    "write_failed": "{}: {}: {}",
    "record_unsaved": "{}",
    "record_lost": "the record is lost, so burst may be left, or a quota raised, in {} and {} more: {}",
    "flag_unsaved": "{}: {}; the node will not stay off after a reboot",
    "pass_unfinished": (
        "the pods kept changing while the runtime was asked, so some were left to the next pass"
    ),
    "policy_broken": "{}; the last good policy stays in force",
    "last_good_unsaved": "{} cannot be written: {}",
    "no_kernel_burst": "the policy asks for burst, which this kernel does not have",
    "runtime_lists_no_pods": (
        "the runtime lists no pods, yet there are pod cgroups: is it the one kubelet uses?"
    ),
    "runtime_slow": "the runtime is slow to tell containers' limits, so some pods are left to the next pass",
    "unknown_allocation_format": (
        "kubelet's allocation file has a format that this release does not know, so pods get burst"
        " only while the agent is on NRI; upgrade the collection"
    ),
    "no_resize_signal": (
        "kubelet can resize pods in place, and nothing would tell us in time, so they get no burst"
        " until the agent is on NRI; see docs/nodes.md"
    ),
    "raises_withheld": (
        "kubelet can resize pods in place without telling us in time, and on cgroup v1 a raise could block"
        " that, so no quota is raised; use `lend_by: top-up`"
    ),
    "resize_stuck": (
        "{}: its resize has not finished after {} minutes, and it may not borrow until then;"
        " `kubectl describe pod` shows what kubelet waits for"
    ),
    "bad_annotation": "{}: {}; the rules apply instead",
    "cgroup_not_found": "{}: a container matches, but its cgroup was not found",
    "wrong_pod_quota": (
        "{}: the pod's quota of {} us does not fit its containers' limits; resize it again or recreate it"
    ),
    "wrong_container_quota": (
        "{}/{}: its quota of {} us is not its limit of {} us, so it is not scaled;"
        " resize it again or recreate it"
    ),
    "scaling_needs_agent": ("the policy asks for lending, which needs the agent, and that is not running"),
    "top_ups_fail": (
        "{}/{}: top-ups give it nothing on this kernel, so it has no start-up boost,"
        " and can borrow only with `lend_by: auto` or `raise`"
    ),
    "nri_pending": (
        "our NRI registration is pending, and until a container has stopped, none on this node can start,"
        " stop or be resized; see docs/troubleshooting.md"
    ),
    "nri_deferred": "the agent stays off NRI, and the path unit serves: {}",
    "undo_unconfirmed": "the record was lost, and values of ours may be left; `cpuburst disable` names them",
    "node_unreadable": "{}",
}


def sentence(finding: Finding) -> str:
    return SENTENCES[finding.code].format(*finding.details)


def warnings(findings: Iterable[Finding]) -> list[str]:
    return [sentence(finding) for finding in findings if not finding.is_failure]


def failures(findings: Iterable[Finding]) -> list[str]:
    return [sentence(finding) for finding in findings if finding.is_failure]
