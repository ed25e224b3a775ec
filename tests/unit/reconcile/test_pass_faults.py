"""A pass in the face of bad input, a missing runtime, refused writes and its own death."""

import errno
import itertools
import logging

import pytest
from cpuburst import cli
from cpuburst.util.errors import BadInput, LockBusy, RuntimeUnavailable
from fakes.rig import Killed, Rig


def test_a_broken_policy_leaves_the_last_good_one_in_force_and_is_logged_once(rig, caplog):
    rig.set_policy({"burst": "50%"})
    rig.apply()
    rig.write("etc/cpuburst/policy.json", "{")
    pod = rig.add_pod("web")
    rig.apply()
    rig.apply()
    assert rig.bursts(pod) == [20_000, 20_000]
    assert not rig.status()["policy"]["valid"]
    assert caplog.text.count("the last good policy stays in force") == 1


def test_a_released_policy_that_the_controller_now_refuses_stays_in_force_with_a_warning(rig):
    rig.set_policy({"burst": "50%"}, exclude_namespaces=["kube-system", "cattle-.*"])
    pod = rig.add_pod("web", namespace="cattle-system")
    rig.apply()
    policy = rig.status()["policy"]
    assert (rig.bursts(pod), policy["valid"]) == ([20_000, 20_000], True)
    assert ["did you mean 'cattle-*'?" in warning for warning in policy["warnings"]] == [True]


def test_without_any_good_policy_nothing_is_written(rig):
    rig.write("etc/cpuburst/policy.json", "{")
    rig.add_pod("web")
    with pytest.raises(BadInput):
        rig.apply()
    assert rig.writes == []


def test_with_the_runtime_down_nothing_changes(rig):
    rig.set_policy({})
    pod = rig.add_pod("web")
    rig.apply()
    rig.cri.stop()
    rig.set_policy()
    with pytest.raises(RuntimeUnavailable, match="nothing was changed"):
        rig.apply()
    assert rig.bursts(pod) == [40_000, 40_000]


def test_a_node_without_runtime_and_pods_is_waiting(rig):
    rig.set_policy({})
    rig.cri.stop()
    assert rig.apply().state == "waiting"


def test_a_runtime_that_knows_none_of_the_pods_is_reported(rig):
    rig.set_policy({})
    rig.add_pod("web")
    rig.pods.clear()
    assert "lists no pods" in rig.apply().warnings[0]


def test_nothing_is_written_unrecorded(rig):
    rig.set_policy({})
    rig.add_pod("web")
    with rig.lock_held(), pytest.raises(LockBusy):
        rig.apply()
    rig.disk_is_full = True
    assert "No space left" in rig.apply().failures[0]
    assert rig.writes == []


def test_a_refused_write_is_reported_and_stops_no_other(rig, caplog):
    rig.set_policy({})
    pod, other = rig.add_pod("web"), rig.add_pod("other")

    def refuse(target):
        if target == pod["app"].cgroup:
            raise OSError(errno.EINVAL, "Invalid argument")

    rig.before_write = refuse
    rig.apply()
    (failure,) = rig.apply().failures
    assert rig.status()["failures"] == [failure]
    assert caplog.text.count("burst 40000 was refused") == 1
    assert rig.bursts(other) == [40_000, 40_000]


def test_an_unreadable_cgroup_is_not_taken_for_one_without_a_limit(rig):
    rig.set_policy({})
    pod = rig.add_pod("web")
    (rig.kernel.mount / pod["app"].cgroup / "cpu.max").write_text("some nonsense")
    assert "its cgroup was not found" in rig.apply().warnings[0]


def test_a_cgroup_that_vanishes_mid_pass_is_normal(rig):
    rig.set_policy({})
    pod = rig.add_pod("web")
    rig.once_before_write(pod.cgroup, lambda: rig.remove_pod(pod))
    assert rig.apply().failures == []


def test_names_from_pods_cannot_steer_a_terminal_or_forge_a_log_line(rig, capsys):
    rig.set_policy({}, annotations={"namespaces": ["*"]})
    hostile = "a\x1b[2J\n<3>forged\u202e%s"
    rig.add_pod(hostile, {hostile: 400}, namespace=hostile, annotations={"cpuburst/burst": hostile})
    assert cli.main(["apply", "--root", str(rig.root)]) == 0
    logging.getLogger("cpuburst").handlers.clear()
    for text in capsys.readouterr():
        assert "forged" in text
        assert all(line.isprintable() and not line.startswith("<3>") for line in text.split("\n"))


def _first_pass(rig, pod):
    return rig.apply


def _new_policy(rig, pod):
    rig.apply()
    rig.set_policy({"match": {"containers": "a"}, "burst": "25%"})
    return rig.apply


def _raise(rig, pod):
    rig.start_agent()
    rig.demand[pod["a"].id] = 1
    return lambda: rig.run(1.5)


def _release(rig, pod):
    _raise(rig, pod)()
    rig.kill_agent()
    return rig.release


def _disable(rig, pod):
    _raise(rig, pod)()
    return rig.disable


@pytest.mark.parametrize("options", [{"reset_bug": True}, {"cgroup_version": 1}], ids=["reset bug", "v1"])
@pytest.mark.parametrize("prepare", [_first_pass, _new_policy, _raise, _release, _disable])
@pytest.mark.parametrize("recovers", [True, False], ids=["next pass", "undo at once"])
def test_killed_at_each_write_in_turn(prepare, options, recovers):
    for fatal in itertools.count():
        with Rig(**options) as rig:
            rig.set_policy({"max_quota": "300%"})
            pod = rig.add_pod("web", {"a": 400, "b": 100})
            rig.kernel.set_burst(pod["b"].cgroup, 7_000)
            originals = rig.kernel.values()
            if not _is_killed(rig, prepare(rig, pod), fatal):
                break
            rig.kill_agent()
            if recovers:
                rig.enable()
                assert rig.apply().failures == []
                wanted = [10_000, 10_000, 7_000] if prepare is _new_policy else [50_000, 40_000, 10_000]
                assert (rig.bursts(pod), rig.quotas(pod)) == (wanted, [50_000, 40_000, 10_000])
            assert rig.disable() == []
            assert rig.kernel.values() == originals
    assert fatal >= 3


def _is_killed(rig, work, fatal):
    writes = itertools.count()

    def count(target):
        if next(writes) >= fatal:
            raise Killed

    rig.before_write = count
    try:
        work()
    except Killed:
        return True
    finally:
        rig.before_write = lambda target: None
    return False


def test_a_malformed_annotation_is_logged_once_however_often_the_container_crashes(rig, caplog):
    rig.set_policy({}, annotations={"namespaces": "*"})
    pod = rig.add_pod("web", annotations={"cpuburst/burst": "lots"})
    for _crash in range(3):
        rig.apply()
        rig.stop(pod, "app")
        rig.apply()
        rig.start(pod, "app")
    assert caplog.text.count("the rules apply instead") == 1
