"""Everything that a pass needs to reach one node."""

from __future__ import annotations

import functools
import time
from typing import Callable

from ..base.paths import NodePaths
from ..node.cgroup.controller import CpuController, find_controller
from ..node.cgroup.layout import Layout
from ..node.kubelet.allocation import ACTUATED, AllocationFile
from ..node.live_metadata import LiveMetadata, refreshed
from ..node.policy_store import PolicyStore
from ..node.runtime.cri import Cri
from ..node.runtime.discovery import find_runtime, socket_of
from ..node.settings import Settings, load_settings
from ..policy.decide import Decision, decide
from ..policy.pods import Pod
from ..policy.schema import Policy
from ..right_of_way import giving_way
from .signals import SignalBoard
from .store import RecordStore, is_locked
from .writer import Writer


class Node:
    def __init__(
        self,
        paths: NodePaths,
        policy_file: str | None = None,
        runtime_endpoint: str | None = None,
        settings: Settings | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.paths = paths
        self.clock = clock
        self.settings = settings or load_settings(paths)
        if runtime_endpoint is not None:
            socket_of(runtime_endpoint)
        elif self.settings.runtime_endpoint:
            runtime_endpoint = paths.at(socket_of(self.settings.runtime_endpoint))
        self.runtime_endpoint = runtime_endpoint
        self.policies = PolicyStore(paths, policy_file)
        self.records = RecordStore(paths)
        self.live_metadata = LiveMetadata(paths.live_metadata)
        kubelet_root = paths.at(self.settings.kubelet_root)
        self.allocation_file = AllocationFile(kubelet_root)
        self.resize_files = (self.allocation_file.path, kubelet_root + ACTUATED)
        self.board = SignalBoard(paths, self.allocation_file, clock)
        self.only_reports = self.settings.mode == "report"
        if self.only_reports:
            # The writer then does nothing but take back what an enforcing past has left.
            self.board.switch_off()

    @functools.cached_property
    def controller(self) -> CpuController:
        return find_controller(self.paths)

    @functools.cached_property
    def writer(self) -> Writer:
        return Writer(self.controller, self.board, self.clock)

    def layout(self, only_uid: str = "") -> Layout:
        return Layout(self.controller.mount, self.settings.cgroup_root, only_uid)

    def runtime(self) -> Cri:
        return find_runtime(self.paths, self.runtime_endpoint)

    def agent_is_running(self) -> bool:
        return is_locked(self.paths.agent_lock)

    def decide(self, policy: Policy, pods: list[Pod]) -> list[tuple[Pod, list[Decision]]]:
        metadata = self.live_metadata.read() if self.settings.api_server else {}
        return [(pod, decide(policy, refreshed(pod, metadata))) for pod in giving_way(pods)]
