"""Writers hold the lock for their own pods, and lose nothing of the others'."""

import json
from pathlib import Path

import pytest
from cpuburst.reconcile import passes
from cpuburst.reconcile.writer import Writer


def on_disk(rig):
    return json.loads(Path(rig.paths.record).read_bytes())


@pytest.fixture
def settled(monkeypatch):
    """The pods that were settled, which happens under the lock."""
    seen, settle = [], Writer.settle

    def spy(writer, transaction, uids, **options):
        seen.extend(uids)
        return settle(writer, transaction, uids, **options)

    monkeypatch.setattr(Writer, "settle", spy)
    return seen


@pytest.mark.parametrize("uid", ["plain", 'a":{\n}},', "ü\u2028"])
def test_a_change_to_one_pod_leaves_the_rest_of_the_record_as_it_is(rig, uid):
    rig.set_policy({})
    pod = rig.add_pod("web")
    rig.apply()
    before = on_disk(rig)
    assert before["limits"] == {pod["app"].id: 40_000}
    with rig.process().records.locked(1, [uid]) as transaction:
        assert transaction.record["pods"] == {}
        transaction.record["pods"][uid] = before["pods"][pod.uid]
    assert on_disk(rig) == rig.process().records.peek()
    assert list(on_disk(rig)["pods"]) == [pod.uid, uid]
    with rig.process().records.locked(1, [uid]) as transaction:
        del transaction.record["pods"][uid]
    assert on_disk(rig) == before


def test_a_pass_takes_only_pods_with_work_under_the_lock(rig, settled):
    rig.set_policy({})
    _calm, drifted = rig.add_pod("calm"), rig.add_pod("drifted")
    rig.apply()
    settled.clear()
    rig.kernel.set_burst(drifted.cgroup, 0)
    rig.apply()
    assert (settled, rig.bursts(drifted)) == ([drifted.uid], [40_000, 40_000])


def test_a_pass_that_changes_nothing_writes_nothing(rig, settled):
    rig.set_policy({})
    rig.add_pod("web")
    rig.apply()
    settled.clear()
    written = []
    rig.before_write = written.append
    rig.apply()
    assert (settled, written) == ([], [])


def test_a_grant_that_came_after_the_rehearsal_is_not_overlooked(rig, monkeypatch):
    rig.set_policy()
    pod = rig.add_pod("web")
    after_rehearsal = passes.runtime_limits

    def slower_pass_with_an_older_policy(observation):
        monkeypatch.setattr(passes, "runtime_limits", after_rehearsal)
        rig.set_policy({})
        rig.apply()
        rig.set_policy()
        return after_rehearsal(observation)

    monkeypatch.setattr(passes, "runtime_limits", slower_pass_with_an_older_policy)
    assert rig.apply().overtaken
    rig.apply()
    assert rig.bursts(pod) == [0, 0]


@pytest.mark.parametrize("command", ["apply", "disable"])
def test_a_damaged_line_costs_only_that_pods_history(rig, command):
    rig.set_policy({})
    damaged, whole = rig.add_pod("damaged"), rig.add_pod("whole")
    rig.kernel.set_burst(whole.cgroup, 7_000)
    rig.apply()
    file = Path(rig.paths.record)
    file.write_text(file.read_text().replace('"default/damaged"', "?"))
    if command == "apply":
        rig.apply()
        assert on_disk(rig)["pods"].keys() == {damaged.uid, whole.uid}
    assert rig.disable() == []
    assert (rig.bursts(damaged), rig.bursts(whole)) == ([0, 0], [7_000, 0])
