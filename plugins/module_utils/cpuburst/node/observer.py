"""Reads the node: its runtime, its cgroups and kubelet's files."""

from __future__ import annotations

import functools
import json
import time
from collections.abc import Iterable
from typing import Callable

from ..policy.pods import Pod
from ..reconcile.model import State
from ..reconcile.observation import Bandwidth, BlindSpot
from ..util.errors import RuntimeUnavailable
from ..util.files import changed_within, is_locked, read_text
from ..util.paths import NodePaths
from .cgroup.controller import CpuController, find_controller
from .cgroup.layout import Layout
from .cgroup.locate import locate
from .kubelet.state_files import ACTUATED, ADMITTED, AllocationFile, CpuManagerFile, ResizeGate
from .listing import Listing, list_pods
from .runtime import nri
from .runtime.cri import Cri, Sandbox
from .runtime.discovery import find_runtime, socket_of
from .settings import Settings

# A healthy agent touches its status every few seconds. The runtime drops one that has frozen.
_AGENT_SEEN_WITHIN_S = 20


class Observer:
    def __init__(
        self,
        paths: NodePaths,
        settings: Settings,
        runtime_endpoint: str | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.paths = paths
        self.settings = settings
        self.clock = clock
        self._chosen_endpoint = runtime_endpoint
        if runtime_endpoint is not None:
            socket_of(runtime_endpoint)
        elif settings.runtime_endpoint:
            runtime_endpoint = paths.at(socket_of(settings.runtime_endpoint))
        self._runtime_endpoint = runtime_endpoint
        kubelet_root = paths.at(settings.kubelet_root)
        self.allocation_file = AllocationFile(kubelet_root)
        self.resize_files = (self.allocation_file.path, kubelet_root + ACTUATED)
        self.pod_triggers = (paths.container_logs, kubelet_root + ADMITTED, *self.resize_files)
        self._resize_gate = ResizeGate(kubelet_root, self.allocation_file)
        self.cpu_manager_file = CpuManagerFile(kubelet_root)
        self._sandboxes: dict[str, Sandbox] = {}

    def with_settings(self, settings: Settings) -> Observer:
        """Shares no cache with this one."""
        return Observer(self.paths, settings, self._chosen_endpoint, self.clock)

    @functools.cached_property
    def controller(self) -> CpuController:
        return find_controller(self.paths)

    def layout(self, only_uid: str = "") -> Layout:
        return Layout(self.controller.mount, self.settings.cgroup_root, only_uid)

    def runtime(self) -> Cri:
        return find_runtime(self.paths, self._runtime_endpoint)

    def agent_is_running(self) -> bool:
        return is_locked(self.paths.agent_lock)

    def blind_spot(self) -> BlindSpot:
        uids = self._resize_gate.unannounced_pods()
        if uids is not None and not uids:
            return BlindSpot()
        return BlindSpot(uids, self._agent_is_on_nri(), not self.controller.unified)

    def _agent_is_on_nri(self) -> bool:
        path = self.paths.agent_status
        if not (self.agent_is_running() and changed_within(path, _AGENT_SEEN_WITHIN_S)):
            return False
        try:
            return bool(json.loads(read_text(path))["nri"] == "connected")
        except (ValueError, LookupError, TypeError):
            return False

    def list_pods(self, state: State) -> Listing | None:
        """None on a node that has neither a runtime nor pods yet."""
        allocations, root = self.allocation_file.read() or {}, self.settings.cgroup_root
        try:
            with self.runtime() as cri:
                return list_pods(cri, self._sandboxes, self.controller, root, state, allocations, self.clock)
        except RuntimeUnavailable as error:
            if self.layout().pods:
                raise RuntimeUnavailable(
                    f"{error}; there are pods on this node, and nothing was changed"
                ) from None
            return None

    def starting_pod(self, event: nri.Event) -> Pod:
        """With that one container. The runtime is waiting for us, so it is not asked."""
        names, layout = {event.container_id: event.container_name}, self.layout(only_uid=event.pod.uid)
        return locate(event.pod, names, self.controller, layout, None, lambda *_cgroup: event.quota_us)

    def bandwidths(self, cgroups: Iterable[str]) -> tuple[dict[str, Bandwidth], dict[str, str]]:
        """Of those that exist, and why the others of them cannot be read."""
        found, unreadable = {}, {}
        for cgroup in cgroups:
            try:
                if live := self.controller.bandwidth(cgroup):
                    found[cgroup] = live
            except OSError as error:
                unreadable[cgroup] = str(error.strerror)
        return found, unreadable
