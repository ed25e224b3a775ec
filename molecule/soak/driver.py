"""Plays a schedule on a node, and keeps what the tests will judge."""

from __future__ import annotations

import json
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from lab import cgroups
from lab.cluster import Cluster, Pod
from lab.expectations import Journal, agent_status
from lab.manifests import Manifest
from lab.waiting import wait_for
from soak import blame, faults, oracle, policies
from soak.footprint import Footprint, footprint
from soak.schedule import FAULTS, Round, Schedule, Step, shape_of
from soak.shapes import FOREIGN_BURST, UNUSED_LIMIT, manifest

UNITS = ("cpuburst-agent.service", "cpuburst.path", "cpuburst.timer")
# Kubelet comes back to some failures only at its next sync, up to 90 s later.
SETTLE_S = 180


class Soak:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._node = cluster.node
        self._began = time.monotonic()
        self._policy = policies.FIRST
        self._leaving: set[str] = set()
        self._foreign_cgroup: str | None = None
        self._past_specs: defaultdict[str, list[oracle.Quotas]] = defaultdict(list)
        self.journal = Journal(self._node)
        self.pods: dict[str, Pod] = {}
        self.done: Counter[str] = Counter()
        self.endings: set[blame.Ending] = set()
        self.run_was_full: list[blame.Span] = []
        self.left_by_platform: set[str] = set()
        self.settling_s: list[float] = []
        self.spared_agent: list[Footprint] = []

    def say(self, text: str) -> None:
        print(
            f"[soak {time.monotonic() - self._began:6.1f} {time.strftime('%T')}] {text}\n", end="", flush=True
        )

    def play(self, schedule: Schedule) -> None:
        faults.inflict(self._cluster, Step(0, "policy", self._policy))
        for step in schedule.residents:
            self._do_pod_work(step)
        self._give_foreign_burst()
        self.wait_for_a_raised_quota()
        for number, each in enumerate(schedule.rounds, 1):
            self._play_round(each)
            began = time.monotonic()
            self._settle()
            self.settling_s.append(time.monotonic() - began)
            agent = wait_for(lambda: footprint(self._node), what="the agent")
            self.say(f"checkpoint {number} passed after {self.settling_s[-1]:.0f} s; {agent}")
            if each.spares_the_agent:
                self.spared_agent.append(agent)
        if any(each.startswith("busy:") for each in self.left_by_platform):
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
        problems = [f"{name} is not gone" for name in self._leaving if name in found]
        pods = [found[name] for name in self.pods]
        commands = [cgroups.read_command(pod["metadata"]["uid"]) for pod in pods]
        outputs = self._node.sh("; echo @; ".join(commands)).split("@")
        for pod, output in zip(pods, outputs):
            name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
            running = self.pods[name].container_ids()
            if len(running) < len(pod["spec"]["containers"]):
                problems.append(f"{name} is not running: {pod['status'].get('containerStatuses')}")
                continue
            share = policies.share_of(self._policy, namespace) if installed else policies.Share()
            values = self._wrong_values(pod, cgroups.parse(output.strip(), running), share)
            problems += [f"{name}: {problem}" for problem in values]
        return problems

    def _wrong_values(self, pod: Manifest, live: cgroups.PodCgroups, share: policies.Share) -> list[str]:
        wanted = oracle.quotas_of_spec(pod)
        resizing = [] if self._kubelet_lost_track(pod) else list(oracle.unfinished_resize(pod))
        wrong = list(oracle.wrong_values(pod, live, share, wanted, self._foreign_cgroup))
        if resizing or not wrong or not live.pod.path.endswith(".slice"):
            return resizing + wrong
        # Kubelet never returns to a pod's quota if a restart cut its resize short, and a reload
        # makes systemd forget what it could not save to a full /run. There, runc also fails a resize
        # after it has made it, so kubelet sees nothing to do in a resize back to the old limit.
        known = oracle.quotas_known_to_systemd(self._node, live)
        if self._resize_met_full_run(pod):
            # The kernel can keep what systemd forgot.
            known |= oracle.quotas_left_by_a_resize(live, self._past_specs[pod["metadata"]["name"]])
        if any(oracle.wrong_values(pod, live, share, known, self._foreign_cgroup)):
            return [*wrong, f"the platform accounts for the quotas {known}"]
        self.left_by_platform.add(f"{pod['metadata']['name']}: {known} for limits of {wanted}")
        return []

    def _resize_met_full_run(self, pod: Manifest) -> bool:
        ids = self.pods[pod["metadata"]["name"]].container_ids().values()
        journal = self.journal.read("--unit=containerd")
        return any(blame.update_met_full_run(each, journal, self.run_was_full) for each in ids)

    def _kubelet_lost_track(self, pod: Manifest) -> bool:
        """Without the reply to an update, it sees nothing to do in a resize back to the old limit."""
        names = oracle.misreported_containers(pod)
        if not names:
            return False
        ids, journal = self.pods[pod["metadata"]["name"]].container_ids(), self.journal.read("--unit=kubelet")
        return all(name in ids and blame.lost_reply_to_update(ids[name], journal) for name in names)

    def _play_round(self, this: Round) -> None:
        """Each kind of fault has a thread, so faults overlap with each other and with pod work."""
        began = time.monotonic()
        with ExitStack() as stack:
            lanes = {kind: stack.enter_context(ThreadPoolExecutor(1)) for kind in FAULTS}
            # A kill would cut a freeze short.
            lanes["kill-agent"] = lanes["freeze-agent"]
            started = []
            for step in this.steps:
                time.sleep(max(0, began + step.at - time.monotonic()))
                if step.kind in lanes:
                    started.append(lanes[step.kind].submit(self._do_fault, step))
                else:
                    self._do_pod_work(step)
                    self.done[step.kind] += 1
        self.done.update(fault.result() for fault in started)

    def _do_fault(self, step: Step) -> str:
        self.say(str(step))
        output = faults.inflict(self._cluster, step)
        if step.kind == "policy":
            self._policy = step.subject
        elif step.kind == "fill-run":
            began, ended = map(float, output.split())
            self.run_was_full.append((began, ended))
        self.say(f"  {step.kind} is over")
        return step.kind

    def _do_pod_work(self, step: Step) -> None:
        self.say(str(step))
        name = step.subject
        if step.kind == "create":
            self.pods[name] = self._cluster.apply(manifest(name, shape_of(name), step.millicores), wait=False)
        elif step.kind == "delete":
            self._look_at_pods()
            self._leaving.add(name)
            self.pods.pop(name).delete(wait=False)
        else:
            self.pods[name].resize({key: f"{milli}m" for key, milli in step.millicores.items()})
            resized = manifest(name, shape_of(name), step.millicores)
            self._past_specs[name].append(oracle.quotas_of_spec(resized))

    def _look_at_pods(self) -> dict[str, Manifest]:
        """Also notes containers that ended, before a pod's deletion takes the evidence away."""
        on_node = f"--field-selector=spec.nodeName={self._node.name}"
        listed = json.loads(self._cluster.kubectl("get", "pods", "--all-namespaces", on_node, "-o=json"))
        found = {pod["metadata"]["name"]: pod for pod in listed["items"]}
        self.endings.update(ending for name in self.pods for ending in blame.endings(found[name]))
        return found

    def _own_problems(self) -> list[str]:
        states = self._node.run(f"systemctl is-active {' '.join(UNITS)}").stdout.split()
        if states != ["active"] * len(UNITS):
            return [f"{UNITS} are {states}"]
        nri, dead = agent_status(self._node)["nri"], footprint(self._node).dead_cgroup_files
        problems = [f"NRI is {nri}"] * (nri != "connected")
        return problems + [f"the agent holds {dead} files of removed cgroups"] * (dead > 0)

    def _settle(self) -> None:
        wait_for(
            lambda: self.pod_problems() or self._own_problems(),
            SETTLE_S,
            until=lambda problems: not problems,
            what=f"the node to be as policy {self._policy!r} says",
            interval=1.5,
        )
