"""Plays a schedule on a node, and keeps what the tests will judge."""

from __future__ import annotations

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from lab import cgroups
from lab.cluster import Cluster, Pod
from lab.expectations import Journal, agent_status
from lab.manifests import Manifest
from lab.waiting import wait_for
from soak import arms, broken_helper, faults, logs, oracle, policies, verdict
from soak.clock import GuestClock
from soak.endings import Ending, endings_of
from soak.footprint import Footprint, footprint
from soak.schedule import FAULTS, Round, Schedule, Step, shape_of
from soak.shapes import FOREIGN_BURST, UNUSED_LIMIT, manifest
from soak.timeline import Fault, Resizes

UNITS = ("cpuburst-agent.service", "cpuburst.path", "cpuburst.timer")
# Kubelet comes back to some failures only at its next sync, up to 90 s later.
SETTLE_S = 180


class Soak:
    def __init__(self, cluster: Cluster, arm: str) -> None:
        self._arm = arm
        self._has_helper = arm != arms.CONTROL
        self._cluster = cluster
        self._node = cluster.node
        self._began = time.monotonic()
        self._policy = policies.FIRST
        self._leaving: set[str] = set()
        self._foreign_cgroup: str | None = None
        self._clock = GuestClock(self._node)
        self._specs: dict[str, oracle.Quotas] = {}
        self._resizes = Resizes()
        self._known_to_systemd: dict[str, oracle.Quotas] = {}  # By the pod's cgroup.
        self._excused_at_last_look: list[str] = []
        self.journal = Journal(self._node)
        self.pods: dict[str, Pod] = {}
        self.done: Counter[str] = Counter()
        self.endings: set[Ending] = set()
        self.faults: list[Fault] = []
        self.excuses: set[str] = set()
        self.problems: list[str] = []  # As the last checkpoint saw them last.
        self.settling_s: list[float] = []
        self.spared_agent: list[Footprint] = []

    def say(self, text: str) -> None:
        print(
            f"[soak {time.monotonic() - self._began:6.1f} {time.strftime('%T')}] {text}\n", end="", flush=True
        )

    def play(self, schedule: Schedule) -> None:
        if self._arm == arms.NO_RESIZE_HANDLING:
            broken_helper.install(self._node)
        if self._has_helper:
            faults.write_policy(self._node, self._policy)
        elif self._node.run("command -v cpuburst").rc == 0:
            raise AssertionError("the control needs a node without cpuburst")
        for step in schedule.residents:
            self._do_pod_work(step)
        self._give_foreign_burst()
        if self._has_helper:
            self.wait_for_a_raised_quota()
        for number, each in enumerate(schedule.rounds, 1):
            self._play_round(each)
            began = time.monotonic()
            self._settle()
            self.settling_s.append(time.monotonic() - began)
            self.say(f"checkpoint {number} passed after {self.settling_s[-1]:.0f} s")
            if self._has_helper:
                agent = wait_for(lambda: footprint(self._node), what="the agent")
                self.say(str(agent))
                if each.spares_the_agent:
                    self.spared_agent.append(agent)
        if self._has_helper:
            self._leave_uninstall_something_to_undo()

    def _leave_uninstall_something_to_undo(self) -> None:
        if any(each.startswith("busy:") for each in self._excused_at_last_look):
            self.say("uninstall must have a raised quota to take back, and only a right quota is raised")
            self._do_pod_work(Step(0, "resize-up", "busy", {"app": UNUSED_LIMIT}))
            self._settle()
        # containerd's restart can replace the container, and uninstall must have a burst to restore.
        if self.pods["legacy"].cgroups().container.path != self._foreign_cgroup:
            self.say("the foreign burst went with its container, so the new one gets it")
            last = self._policy
            self._enforce(policies.FIRST)
            self._give_foreign_burst()
            self._enforce(last)

    def _enforce(self, policy: str) -> None:
        self._do_fault(Step(0, "policy", policy))
        self._settle()

    def _give_foreign_burst(self) -> None:
        cgroup = self.pods["legacy"].wait_running().cgroups().container
        self._node.sh(f"echo {FOREIGN_BURST} >{cgroup.burst_file}")
        self._foreign_cgroup = cgroup.path
        self._settle()

    def wait_for_a_raised_quota(self) -> None:
        busy = self.pods["busy"]
        wait_for(lambda: (busy.cgroups().container.quota or 0) % 2, 120, what="a raised quota", interval=1)

    def pod_problems(self, *, installed: bool = True) -> list[str]:
        found = self._look_at_pods()
        self._excused_at_last_look = []
        problems = [f"{name} is not gone" for name in self._leaving if name in found]
        pods = [found[name] for name in self.pods]
        commands = [cgroups.read_command(pod["metadata"]["uid"]) for pod in pods]
        outputs = self._node.sh("; echo @; ".join(commands)).split("@")
        for pod, output in zip(pods, outputs):
            name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
            running = oracle.running_ids(pod)
            if len(running) < len(pod["spec"]["containers"]):
                problems.append(f"{name} is not running: {pod['status'].get('containerStatuses')}")
                continue
            share = policies.share_of(self._policy, namespace) if installed else policies.Share()
            live = cgroups.parse(output.strip(), running)
            judged = verdict.judge(pod, live, share, self._foreign_cgroup, partial(self._evidence, live))
            problems += [f"{name}: {problem}" for problem in judged.problems]
            self._excused_at_last_look += [f"{name}: {excuse}" for excuse in judged.excuses]
        return problems

    def note_excuses(self) -> None:
        """Only a look that decides counts: earlier ones can catch a pod in mid-change."""
        for excuse in self._excused_at_last_look:
            self.say(f"excused {excuse}")
        self.excuses.update(self._excused_at_last_look)

    def _evidence(self, live: cgroups.PodCgroups) -> verdict.Evidence:
        # Uninstall reloads systemd, which then forgets a quota that it could not save on a full /run.
        earlier = self._known_to_systemd.get(live.pod.path, {})
        now = oracle.quotas_known_to_systemd(self._node, live)
        known = self._known_to_systemd[live.pod.path] = {name: now[name] or earlier.get(name) for name in now}
        return verdict.Evidence(self.faults, self._resizes, self.journal.read(logs.SELECTION), known)

    def _play_round(self, this: Round) -> None:
        """Each kind of fault has a thread, so faults overlap with each other and with pod work."""
        self._clock.synchronize()
        began = time.monotonic()
        with ExitStack() as stack:
            lanes = {kind: stack.enter_context(ThreadPoolExecutor(1)) for kind in FAULTS}
            # A kill would cut a freeze short.
            lanes["kill-agent"] = lanes["freeze-agent"]
            started = []
            for step in this.steps:
                time.sleep(max(0, began + step.at - time.monotonic()))
                # A resize that is done must be known as done before the next fault begins.
                self._look_at_pods()
                if step.kind not in lanes:
                    self._do_pod_work(step)
                    self.done[step.kind] += 1
                elif step.kind in arms.faults_of(self._arm):
                    started.append(lanes[step.kind].submit(self._do_fault, step))
        self.done.update(fault.result() for fault in started)

    def _do_fault(self, step: Step) -> str:
        self.say(str(step))
        fault = faults.inflict(self._cluster, step, self._clock)
        if step.kind == "policy":
            self._policy = step.subject
        self.faults.append(fault)
        self.say(f"  over: {fault}")
        return step.kind

    def _do_pod_work(self, step: Step) -> None:
        self.say(str(step))
        name = step.subject
        if step.kind == "delete":
            self._leaving.add(name)
            self.pods.pop(name).delete(wait=False)
            return
        pod = manifest(name, shape_of(name), step.millicores)
        if step.kind == "create":
            self.pods[name] = self._cluster.apply(pod, wait=False)
        else:
            self._resizes.ask(name, self._specs[name], oracle.quotas_of_spec(pod), self._clock.now())
            self.pods[name].resize({key: f"{milli}m" for key, milli in step.millicores.items()})
        self._specs[name] = oracle.quotas_of_spec(pod)

    def _look_at_pods(self) -> dict[str, Manifest]:
        """Also notes resizes and containers that ended, before a pod's deletion takes the evidence away."""
        on_node = f"--field-selector=spec.nodeName={self._node.name}"
        listed = json.loads(self._cluster.kubectl("get", "pods", "--all-namespaces", on_node, "-o=json"))
        found = {pod["metadata"]["name"]: pod for pod in listed["items"]}
        for name in self.pods:
            self.endings.update(endings_of(found[name]))
            if oracle.kubelet_is_done(found[name]):
                self._resizes.finish(name, self._clock.now())
        return found

    def _own_problems(self) -> list[str]:
        states = self._node.run(f"systemctl is-active {' '.join(UNITS)}").stdout.split()
        if states != ["active"] * len(UNITS):
            return [f"{UNITS} are {states}"]
        nri, dead = agent_status(self._node)["nri"], footprint(self._node).dead_cgroup_files
        problems = [f"NRI is {nri}"] * (nri != "connected")
        return problems + [f"the agent holds {dead} files of removed cgroups"] * (dead > 0)

    def _check(self) -> list[str]:
        self.problems = self.pod_problems(installed=self._has_helper)
        if self._has_helper and not self.problems:
            self.problems = self._own_problems()
        return self.problems

    def _settle(self) -> None:
        what = f"policy {self._policy!r}" if self._has_helper else "each pod's spec"
        try:
            wait_for(
                self._check,
                SETTLE_S,
                until=lambda problems: not problems,
                what=f"the node to be as {what} says",
                interval=1.5,
            )
        finally:
            self.note_excuses()
