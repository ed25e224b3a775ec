"""Where things are on a node."""

from __future__ import annotations

import os


class NodePaths:
    """Every node path, under one root so that a captured tree can stand in for the node."""

    def __init__(self, root: str = "/") -> None:
        self.root = os.path.abspath(root).rstrip("/")
        self.cgroups = self.at("/sys/fs/cgroup")
        self.container_logs = self.at("/var/log/containers")
        self.journal_socket = self.at("/run/systemd/journal/socket")

        self.config_dir = self.at("/etc/cpuburst")
        self.policy = self.config_dir + "/policy.json"
        self.settings = self.config_dir + "/node.json"

        self.state_dir = self.at("/var/lib/cpuburst")
        self.last_good_policy = self.state_dir + "/last-good-policy.json"
        self.disabled_flag = self.state_dir + "/disabled"
        self.no_lending_flag = self.state_dir + "/lending-disabled"
        self.nri_stub_files = self.state_dir + "/nri-stub-files"

        self.run_dir = self.at("/run/cpuburst")
        self.disabled_until_reboot_flag = self.run_dir + "/disabled"
        self.no_lending_until_reboot_flag = self.run_dir + "/lending-disabled"
        self.lock = self.run_dir + "/lock"
        self.record = self.run_dir + "/record.json"
        self.ledger = self.run_dir + "/loans.json"
        self.resizes = self.run_dir + "/resizes"
        self.agent_lock = self.run_dir + "/agent.lock"
        self.agent_status = self.run_dir + "/agent.json"
        self.heartbeat = self.run_dir + "/heartbeat"
        self.nri_stubs = self.run_dir + "/nri-stubs"
        self.nri_pause = self.run_dir + "/nri-pause"
        self.last_success = self.run_dir + "/last-success"
        self.metrics = self.run_dir + "/metrics.prom"
        self.readings = self.run_dir + "/readings.json"
        self.event_budget = self.run_dir + "/event-budget.json"
        self.live_metadata = self.run_dir + "/pod-metadata.json"

    def at(self, node_path: str) -> str:
        return self.root + node_path

    def is_disabled(self) -> bool:
        return os.access(self.disabled_flag, os.F_OK) or os.access(self.disabled_until_reboot_flag, os.F_OK)

    def is_lending_disabled(self) -> bool:
        return any(
            os.access(flag, os.F_OK) for flag in (self.no_lending_flag, self.no_lending_until_reboot_flag)
        )
