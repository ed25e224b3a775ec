"""We undo what we did, only that, and whatever else is broken."""

import contextlib
import errno
import os
import shutil
from pathlib import Path

import pytest
from cpuburst.reconcile import undo
from cpuburst.util.errors import CpuburstError


@pytest.fixture
def pod(rig):
    rig.set_policy({"match": {"pods": "web"}})
    pod = rig.add_pod("web")
    rig.apply()
    assert rig.bursts(pod) == [40_000, 40_000]
    return pod


def test_a_removed_rule_puts_back_what_was_there(each_rig):
    rig = each_rig
    pod, other = rig.add_pod("web"), rig.add_pod("other")
    rig.kernel.set_burst(pod["app"].cgroup, 7_000)
    rig.kernel.set_burst(other["app"].cgroup, 9_000)
    before = rig.kernel.values()
    rig.set_policy({"match": {"pods": "web"}})
    rig.apply()
    assert rig.bursts(pod) == [40_000, 40_000]
    assert rig.row(other["app"])["foreign_burst"]
    rig.set_policy()
    rig.apply()
    assert rig.kernel.values() == before


def test_the_original_is_clamped_to_a_quota_that_has_shrunk(rig):
    pod = rig.add_pod("web")
    rig.kernel.set_burst(pod["app"].cgroup, 30_000)
    rig.set_policy({})
    rig.start_agent(nri=True)
    assert rig.resize(pod, app=100)
    assert rig.disable() == []
    assert rig.bursts(pod) == [0, 10_000]


def test_a_value_that_replaced_ours_is_not_undone(rig, pod):
    rig.kernel.set_burst(pod["app"].cgroup, 1_234)
    rig.disable()
    assert rig.bursts(pod) == [0, 1_234]


@pytest.mark.parametrize(
    "troubles",
    [
        "runtime",
        "policy",
        "disk",
        "lock",
        "runtime policy disk lock",
        "record",
        "record policy-file",
        "record disk",
        "record lock",
    ],
)
def test_disable_works_in_trouble(rig, pod, troubles):
    actions = {
        "runtime": rig.cri.stop,
        "policy": lambda: [os.unlink(path) for path in (rig.paths.policy, rig.paths.last_good_policy)],
        "policy-file": lambda: os.unlink(rig.paths.policy),
        "disk": lambda: setattr(rig, "disk_is_full", True),
        "lock": lambda: stack.enter_context(rig.lock_held()),
        "record": rig.lose_record,
    }
    with contextlib.ExitStack() as stack:
        for trouble in troubles.split():
            actions[trouble]()
        assert rig.disable() == []
    assert rig.bursts(pod) == [0, 0]
    assert rig.status()["state"] == "disabled"


def test_disable_owns_up_when_record_and_runtime_are_both_gone(rig, pod):
    rig.lose_record()
    rig.cri.stop()
    (failure,) = rig.disable()
    assert "burst may be left" in failure
    rig.cri.start()
    rig.enable()
    rig.apply()
    assert (rig.disable(), rig.bursts(pod)) == ([], [0, 0])


def test_disable_is_content_on_a_node_that_we_never_wrote(rig):
    rig.kernel.set_burst(rig.add_pod("web").cgroup, 5_000)
    rig.cri.stop()
    assert (rig.disable(), rig.writes) == ([], [])


def test_disable_undoes_even_if_its_flag_cannot_be_stored(rig, pod, monkeypatch):
    def no_space(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(undo, "_touch", no_space)
    (failure,) = rig.disable()
    assert "will not stay off" in failure
    assert rig.bursts(pod) == [0, 0]


def test_disabled_lasts_until_enable(rig, pod):
    rig.disable()
    assert rig.apply().state == "disabled"
    assert (rig.bursts(pod), rig.row(pod["app"])["reason"]) == ([0, 0], "disabled")
    rig.enable()
    rig.apply()
    assert rig.bursts(pod) == [40_000, 40_000]


@pytest.mark.parametrize("damage", ["", "{", "[]", '{"version": 1}'])
def test_after_a_lost_record_our_own_values_had_the_original_zero(rig, pod, damage):
    rig.write("run/cpuburst/record.json", damage)
    rig.apply()
    rig.set_policy()
    rig.apply()
    assert rig.bursts(pod) == [0, 0]


def test_a_record_of_format_1_still_opens(rig):
    pod = rig.add_pod("web")
    for owner in (pod, pod["app"]):
        rig.kernel.set_quota(owner.cgroup, 119_999)
        rig.kernel.set_burst(owner.cgroup, 40_000)
    os.makedirs(rig.paths.run_dir)
    shutil.copy(Path(__file__).parent / "released/record-indented.json", rig.paths.record)
    assert rig.disable() == []
    assert (rig.quotas(pod), rig.bursts(pod)) == ([40_000, 40_000], [0, 7_000])


def test_a_record_of_a_newer_release_is_refused(rig, pod):
    rig.write("run/cpuburst/record.json", '{"version": 3}')
    with pytest.raises(CpuburstError, match="newer release"):
        rig.apply()


def test_disable_undoes_even_if_root_may_not_write_the_state_folder(rig, pod, monkeypatch):
    """As after `chattr +i`, or under a security policy."""
    real_open = os.open

    def guarded(path, *rest, **named):
        if path == rig.paths.disabled_flag:
            raise PermissionError(errno.EPERM, "Operation not permitted", path)
        return real_open(path, *rest, **named)

    monkeypatch.setattr(os, "open", guarded)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    (failure,) = rig.disable()
    assert "will not stay off" in failure
    assert (rig.apply().state, rig.bursts(pod)) == ("disabled", [0, 0])
