"""The parts of the lab that decide whether a scenario passes."""

from __future__ import annotations

import subprocess
from pathlib import Path

import pytest
from lab import cgroups, paths
from lab.errors import LabError
from lab.node import inventory_hosts
from lab.playbook import parse_recap
from lab.runner import require_scenarios
from lab.target import Target
from lab.waiting import WaitTimeout, wait_for


def read_tree(root: Path, files: dict[str, str]) -> cgroups.PodCgroups:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    command = cgroups.read_command("12-34").replace("/sys/fs/cgroup", str(root))
    return cgroups.parse(subprocess.check_output(["sh", "-c", command], text=True), {"app": "abc"})


def test_cgroup_v2_with_crun(tmp_path: Path) -> None:
    pod = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod12_34.slice"
    scope = f"{pod}/cri-containerd-abc.scope"
    found = read_tree(
        tmp_path,
        {
            f"{pod}/cpu.max": "max 100000",
            f"{scope}/cpu.max": "20000 50000",
            f"{scope}/cpu.max.burst": "7",
            f"{scope}/cpu.stat": "nr_periods 9\nnr_throttled 3",
            f"{scope}/container/cpu.max": "20000 50000",
        },
    )
    app = found.container
    assert found.pod.quota is None
    assert (app.quota, app.period, app.burst, app.throttled) == (20000, 50000, 7, 3)
    assert app.child is not None and app.child.quota == 20000


def test_cgroup_v1_without_burst(tmp_path: Path) -> None:
    pod = "cpu/kubepods/pod12-34"
    found = read_tree(
        tmp_path,
        {
            f"{pod}/cpu.cfs_quota_us": "-1",
            f"{pod}/cpu.cfs_period_us": "100000",
            f"{pod}/abc/cpu.cfs_quota_us": "40000",
            f"{pod}/abc/cpu.cfs_period_us": "100000",
        },
    )
    assert found.pod.quota is None
    assert (found.container.quota, found.container.burst, found.container.child) == (40000, None, None)


def test_a_missing_cgroup_is_not_an_empty_answer(tmp_path: Path) -> None:
    with pytest.raises(AssertionError, match="pod has no cgroup"):
        read_tree(tmp_path, {})
    with pytest.raises(AssertionError, match="container app"):
        read_tree(tmp_path, {"kubepods/pod12-34/cpu.max": "max 100000"})


def test_wait_for_returns_the_accepted_value() -> None:
    assert wait_for(iter([3, 2, 0]).__next__, until=lambda value: value == 0, interval=0) == 0


def test_wait_for_reports_what_it_saw_last() -> None:
    def not_yet() -> None:
        raise AssertionError("no cgroup")

    with pytest.raises(WaitTimeout, match="last seen: 41"):
        wait_for(lambda: 41, 0, until=lambda value: value == 42)
    with pytest.raises(WaitTimeout, match="last seen: no cgroup"):
        wait_for(not_yet, 0)


def test_recap_is_read_per_host() -> None:
    output = "ok: [a]\nPLAY RECAP ***\na    : ok=3  changed=1  \nb.example : ok=0  changed=0\n"
    assert parse_recap(output) == {"a": {"ok": 3, "changed": 1}, "b.example": {"ok": 0, "changed": 0}}


def test_an_empty_inventory_is_refused(tmp_path: Path) -> None:
    inventory = tmp_path / "inventory.yml"
    inventory.write_text("all: {hosts: {}}")
    with pytest.raises(LabError, match="names no host"):
        inventory_hosts(Target(inventory, tmp_path / "kubeconfig"))


def test_a_scenario_without_tests_is_refused(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(paths, "SCENARIOS", tmp_path)
    (tmp_path / "hollow").mkdir()
    for name in ("molecule.yml", "converge.yml"):
        (tmp_path / "hollow" / name).touch()
    with pytest.raises(LabError, match=r"has no .*test_"):
        require_scenarios(["hollow"])
