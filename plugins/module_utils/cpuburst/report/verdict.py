"""Judges a node's facts against a policy."""

from __future__ import annotations

from collections.abc import Iterator

from ..policy.schema import Policy
from .status import Report

# Older versions ignore parts of the sandbox, or cannot keep /run/cpuburst between runs.
OLDEST_SYSTEMD = 239


def judge(facts: Report, policy: Policy | None) -> Report:
    """Without a policy, the question is whether the node can burst."""
    problems = [_finding(*finding) for finding in _problems(facts, policy)]
    if facts["disabled"] and facts["systemd"]["running"]:
        verdict, summary = "disabled", "switched off on the node; `cpuburst enable` there switches it on"
    elif problems:
        verdict, summary = "unsupported", " ".join(f"{p['cause']}. {p['remedy']}." for p in problems)
    elif waiting_for := _missing(facts):
        verdict, summary = "waiting", f"{waiting_for}; pods get burst as soon as they run"
    else:
        verdict, summary = "ready", "the node can do what the policy asks"
    warnings = [_finding(*finding) for finding in _warnings(facts, policy)] if not problems else []
    return {"verdict": verdict, "summary": summary, "problems": problems, "warnings": warnings}


def _finding(code: str, cause: str, remedy: str) -> Report:
    return {"code": code, "cause": cause, "remedy": remedy}


def _missing(facts: Report) -> str | None:
    if facts["runtime"]["error"]:
        return str(facts["runtime"]["error"])
    return None if facts["kubelet"]["running"] or facts["pod_cgroups"] else "kubelet is not running"


def _problems(facts: Report, policy: Policy | None) -> Iterator[tuple[str, str, str]]:
    kernel, systemd = facts["kernel"], facts["systemd"]
    needs_burst = policy is None or policy.depends_on_burst
    if not facts["cpu_controller"]:
        yield (
            "no_cpu_controller",
            "The cgroup cpu controller is not available",
            "Mount it under /sys/fs/cgroup, and remove cgroup_disable=cpu from the kernel's command line",
        )
    elif kernel["quota"] is False:
        yield (
            "no_cfs_quota",
            f"Kernel {kernel['release']} has no CFS bandwidth control, so it enforces no CPU limits",
            "Nothing is throttled here; leave the node out",
        )
    elif needs_burst and kernel["burst"] is False:
        yield (
            "no_kernel_burst",
            f"Kernel {kernel['release']} has no CFS burst",
            "Upgrade to Linux 5.14 or later, or give this node's rules a max_quota, which needs no burst",
        )
    elif needs_burst and kernel["burst_switched_off"]:
        yield (
            "burst_switched_off",
            "This kernel has burst, but switched off",
            "Set the sysctl kernel.sched_cfs_bw_burst_enabled to 1",
        )
    if not systemd["running"] and not facts["captured"]:
        yield (
            "no_systemd",
            "systemd is not running",
            "The triggers are systemd units; use a node that boots with it",
        )
    elif (systemd["version"] or OLDEST_SYSTEMD) < OLDEST_SYSTEMD:
        yield (
            "old_systemd",
            f"systemd {systemd['version']} is too old",
            f"Upgrade to {OLDEST_SYSTEMD} or later",
        )
    if facts["runtime"]["error"] and facts["pod_cgroups"]:
        yield (
            "runtime_unreachable",
            f"There are pods on this node, but {facts['runtime']['error']}",
            "Start the runtime, or name its socket in burst_runtime_endpoint",
        )
    if cause := facts["hidden"].get("runtime"):
        yield "runtime_hidden", cause, "Bind-mount its folder elsewhere, and set burst_runtime_endpoint"


def _warnings(facts: Report, policy: Policy | None) -> Iterator[tuple[str, str, str]]:
    kernel = facts["kernel"]
    if (policy is None or policy.bursts) and (not kernel["burst"] or kernel["burst_switched_off"]):
        yield (
            "no_kernel_burst",
            f"Kernel {kernel['release']} shows no working CFS burst",
            "Containers get loans alone, where the policy asks for it",
        )
    if kernel["burst_reset_bug"] == "yes" and facts["cgroup_mode"] == "v2":
        yield (
            "burst_reset_bug",
            f"Kernel {kernel['upstream']} divides burst by 1000 whenever a quota is written",
            "The agent repairs that within 2 s and the timer within 30 s; a kernel update ends it",
        )
    if kernel["sched_ext"]:
        yield (
            "sched_ext",
            f"The sched_ext scheduler {kernel['sched_ext']} runs every task, and may ignore quota and burst",
            "Unless it enforces cpu.max, nothing is throttled here; stop it or leave the node out",
        )
    if cause := facts["hidden"].get("kubelet_root"):
        yield (
            "path_hidden",
            f"{cause}, so pods get burst only while the agent is on NRI",
            "Bind-mount the folder elsewhere, and set burst_kubelet_root",
        )
    if cause := facts["hidden"].get("nri"):
        yield "path_hidden", cause, "Bind-mount its folder elsewhere, and set burst_nri_socket"
    if facts["driver_mismatch"]:
        yield (
            "driver_mismatch",
            f"Kubelet uses the {facts['kubelet']['cgroup_driver']} cgroup driver "
            f"and the runtime {facts['runtime']['cgroup_driver']}",
            "Containers still get burst, but sit outside their pod's cgroup; set both to the same driver",
        )
    for product in facts["rivals"]:
        yield (
            "rival_agent",
            f"{product}'s agent runs here, and can write burst and quota too",
            "Switch its CPU burst feature off first, or the two will overwrite each other",
        )
    if facts["kubelet"]["unknown_allocation_format"]:
        yield (
            "unknown_allocation_format",
            "Kubelet's allocation file has a format that this release does not know,"
            " so pods get burst only while the agent is on NRI",
            "Upgrade the collection",
        )
    elif facts["kubelet"]["resizes_unannounced"] and not facts["resize_signals"]["nri"]:
        yield (
            "no_resize_signal",
            "Kubelet can resize pods in place, and nothing would tell us in time, so pods get no burst",
            "Enable NRI, use Kubernetes 1.33 or later, or switch off the feature gate"
            " InPlacePodVerticalScaling and remove kubelet's file pod_status_manager_state",
        )
