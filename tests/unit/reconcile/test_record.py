"""The record's format, its past, and writers that share it."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest
from cpuburst.reconcile import state_format
from cpuburst.reconcile.inputs import ask_runtime
from cpuburst.reconcile.model import Grant, Owned, Phase, PodState, State
from cpuburst.reconcile.state_format import decode_state, encode_state

RELEASED = Path(__file__).with_name("released")


def on_disk(rig):
    return json.loads(Path(rig.paths.record).read_bytes())


@pytest.fixture
def released_node(make_rig):
    """The node on which the first release wrote the files in released/: one pod in each situation."""
    rig = make_rig(driver="cgroupfs")
    raised, resizing = (
        rig.add_pod("raised", {"a": 400, "b": 100}),
        rig.add_pod("resizing", {"a": 800, "b": 200}),
    )
    settling, timed = rig.add_pod("settling", {"app": 900}), rig.add_pod("timed")
    resizing.limits["a"] = 200
    rig.allocate()
    rig.kernel.set_quota(raised.cgroup, 129_999)
    rig.kernel.set_quota(raised["a"].cgroup, 119_999)
    bursts = [50_000, 40_000, 10_000, 40_000, 20_000, 20_000, 90_000, 90_000, 5_000, 5_000]
    owners = [owner for pod in (raised, resizing, settling, timed) for owner in (pod, *pod.running)]
    for owner, burst in zip(owners, bursts):
        rig.kernel.set_burst(owner.cgroup, burst)
    for path in (rig.paths.record, rig.paths.live_metadata, rig.paths.last_good_policy):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(RELEASED / Path(path).name, path)
    return rig


def test_a_released_record_opens_whole():
    document = json.loads((RELEASED / "record.json").read_bytes())
    state = decode_state((RELEASED / "record.json").read_bytes())
    assert (state.lost, state.generation, state.limits) == (False, 5, document["limits"])
    assert [pod.phase for pod in state.pods.values()] == ["steady", "resizing", "settling", "steady"]
    assert [pod.settles_at for pod in state.pods.values()] == [0, 0, pytest.approx(1011.6), 0]
    for uid, new in json.loads(encode_state(state))["pods"].items():
        old = document["pods"][uid]
        assert all(new[key] == old[key] for key in old.keys() - {"cgroups", "grants", "resizing_until"})
        assert new["grants"].keys() == old["grants"].keys()
        for key, grant in old["grants"].items():
            assert (
                new["grants"][key].items()
                >= (grant | {"lend_by": "raise", "startup_quota_percent": 100}).items()
            )
        for cgroup, entry in old["cgroups"].items():
            assert new["claims"][cgroup]["raced_quota"] == entry.pop("doubtful_quota", None)
            assert new["claims"][cgroup].items() >= entry.items()


def test_what_the_release_wrote_is_undone_without_a_runtime(released_node):
    rig = released_node
    rig.cri.stop()
    assert rig.disable() == []
    assert rig.quotas(rig.pods[0]) == [50_000, 40_000, 10_000]
    assert [rig.bursts(pod) for pod in rig.pods] == [[0, 7_000, 0], [0, 0, 0], [0, 0], [0, 0]]


def test_a_pass_goes_on_from_the_releases_record_policy_and_metadata(released_node):
    rig = released_node
    rig.write("etc/cpuburst/node.json", '{"api_server": "https://api.test"}')
    assert rig.apply().failures == []
    assert [rig.burst(pod) for pod in rig.pods] == [50_000, 40_000, 90_000, 20_000]
    assert rig.actuate(rig.pods[1])
    assert on_disk(rig)["version"] == state_format.FORMAT


def test_every_format_has_its_migration():
    assert len(state_format._MIGRATIONS) == state_format.FORMAT - 1


@pytest.mark.parametrize("uid", ["plain", 'a":{\n}},', "ü\u2028", '"version":9'])
def test_any_state_comes_back_as_it_was(uid):
    grant = Grant("app", ("a/b",), 40_000, 100_000, 12.5, 3, 300, 60.0)
    claim = Owned("app", 7, (1, 2), 3, (5,), 9)
    pod = PodState(
        uid, {"1f": grant}, {"a/b": claim}, "a", True, 4, ("app",), {"1f": 2}, "x", Phase.SETTLING, 1.5
    )
    state = State({uid: pod, "other": PodState("", {}, {})}, 5, 3, {"1f": 40_000}, (uid,), True, {uid: 4})
    assert decode_state(encode_state(state)) == state


@pytest.mark.parametrize("kind", [State, PodState, Grant, Owned])
def test_a_record_from_before_or_after_a_field_was_added_opens(rig, kind):
    rig.set_policy({})
    pod = rig.add_pod("web")
    rig.apply()
    document = on_disk(rig)
    entry = document["pods"][pod.uid]
    part = {State: document, PodState: entry, Grant: entry["grants"][pod["app"].id]}.get(
        kind, entry["claims"][pod.cgroup]
    )
    del part[dataclasses.fields(kind)[-1].name]
    part["of_a_later_release"] = [1]
    assert decode_state(json.dumps(document).encode()) == rig.process().record.load()


def test_an_event_for_one_pod_leaves_the_rest_of_the_record_as_it_is(rig):
    rig.set_policy({})
    pod = rig.add_pod("web")
    rig.start_agent(nri=True)
    before = on_disk(rig)
    assert before["limits"] == {pod["app"].id: 40_000}
    other = rig.add_pod("other")
    assert list(on_disk(rig)["pods"]) == [pod.uid, other.uid]
    rig.remove_pod(other)
    assert (on_disk(rig)["pods"], on_disk(rig)["limits"]) == (before["pods"], before["limits"])


def test_a_pass_writes_only_what_differs(rig):
    rig.set_policy({})
    _calm, drifted = rig.add_pod("calm"), rig.add_pod("drifted")
    rig.apply()
    written = []
    rig.before_write = written.append
    rig.apply()
    assert written == []
    rig.kernel.set_burst(drifted.cgroup, 0)
    rig.apply()
    assert (written, rig.bursts(drifted)) == ([drifted.cgroup], [40_000, 40_000])


def test_a_pass_whose_policy_was_replaced_before_it_got_the_lock_writes_nothing(rig):
    rig.set_policy({})
    rig.add_pod("web")
    slower = rig.process()
    listed = ask_runtime(slower, slower.record.load())
    rig.set_policy()
    assert (slower.handle(listed).is_stale, rig.writes) == (True, [])


def test_a_grant_that_came_after_a_passes_look_is_not_overlooked(rig):
    rig.set_policy()
    pod = rig.add_pod("web")
    slower = rig.process()
    listed = ask_runtime(slower, slower.record.load())
    rig.set_policy({})
    rig.apply()
    rig.set_policy()
    assert slower.handle(listed).is_stale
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
