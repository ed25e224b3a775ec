"""A lost record is remembered until the cgroups show that nothing of ours is unaccounted for."""

import os
import time

import pytest
from cpuburst.cli import main

BASE, RAISED = [40_000, 40_000], [119_999, 119_999]


@pytest.fixture
def pod(rig):
    """Its quota is raised, and its container had a burst before ours."""
    rig.set_policy({"max_quota": "300%"})
    pod = rig.add_pod("web")
    rig.kernel.set_burst(pod["app"].cgroup, 7_000)
    rig.start_agent()
    rig.demand[pod["app"].id] = 2
    rig.run(1.5)
    assert rig.quotas(pod) == RAISED
    return pod


@pytest.fixture(params=["deleted", "emptied", "mistyped"])
def lose(request, rig):
    def mistype():
        with open(rig.paths.record) as file:
            rig.write("run/cpuburst/record.json", file.read().replace("[119999]", '"119999"'))

    empty = lambda: rig.write("run/cpuburst/record.json", "")  # noqa: E731
    return {"deleted": rig.lose_record, "emptied": empty, "mistyped": mistype}[request.param]


def test_release_does_not_make_disable_forget_the_loss(rig, pod, lose):
    rig.kill_agent()
    lose()
    rig.cri.stop()
    (failure,) = rig.release()
    assert "the record is lost" in failure
    rig.cri.start()
    assert (rig.disable(), rig.quotas(pod), rig.bursts(pod)) == ([], BASE, [0, 0])


def test_release_finds_a_raised_quota_through_the_runtime(rig, pod, lose):
    rig.kill_agent()
    lose()
    assert (rig.release(), rig.quotas(pod)) == ([], BASE)


@pytest.mark.parametrize("runtime", ["down", "lists nothing"])
def test_disable_fails_every_time_until_the_runtime_tells(rig, pod, lose, runtime):
    rig.kill_agent()
    lose()
    rig.cri.stop() if runtime == "down" else rig.pods.clear()
    for _attempt in range(3):
        (failure,) = rig.disable()
        assert "the record is lost" in failure
    rig.cri.start() if runtime == "down" else rig.pods.append(pod)
    assert (rig.apply().failures, rig.quotas(pod), rig.bursts(pod)) == ([], BASE, [0, 0])
    rig.cri.stop()
    assert rig.disable() == []


def test_a_pass_that_sees_no_pods_does_not_make_the_loss_good(rig, pod, lose):
    rig.kill_agent()
    lose()
    rig.pods.clear()
    rig.apply()
    rig.pods.append(pod)
    assert (rig.disable(), rig.quotas(pod)) == ([], BASE)


def test_values_of_an_earlier_policy_are_reported_and_not_guessed_at(rig, pod, lose):
    rig.kill_agent()
    lose()
    rig.set_policy()
    (failure,) = rig.disable()
    assert (pod.cgroup in failure, rig.quotas(pod)) == (True, RAISED)


@pytest.mark.parametrize("release_first", [False, True])
def test_a_live_agent_keeps_its_own_copy(rig, pod, lose, release_first):
    lose()
    rig.cri.stop()
    if release_first:
        rig.release()
    rig.run(0.3)
    rig.kill_agent()
    assert (rig.disable(), rig.quotas(pod), rig.bursts(pod)) == ([], BASE, [0, 7_000])


def test_a_container_that_starts_after_the_loss_does_not_make_our_burst_an_original(rig):
    rig.set_policy({})
    pod = rig.add_pod("web", {"a": 400, "b": 100})
    rig.apply()
    rig.stop(pod, "b")
    rig.lose_record()
    rig.apply()
    assert (rig.disable(), rig.bursts(pod)) == ([], [0, 0])


def test_a_node_that_has_been_off_since_it_booted_has_lost_nothing(rig):
    rig.set_policy({})
    rig.apply()
    rig.disable()
    os.utime(rig.paths.disabled_flag, (0, time.time() - time.monotonic() - 10**7))
    rig.lose_record()
    pod = rig.add_pod("web")
    rig.kernel.set_burst(pod["app"].cgroup, 40_000)
    assert (rig.apply().failures, rig.disable(), rig.writes) == ([], [], [])


NEWER = ['{"version": 3}', '{"version":3,"pods":{\n"cut short']


@pytest.mark.parametrize("text", NEWER)
@pytest.mark.parametrize(("options", "bursts"), [([], [0, 0]), (["--lending"], BASE)])
def test_the_brake_works_over_a_newer_record(rig, pod, text, options, bursts):
    rig.kill_agent()
    rig.write("run/cpuburst/record.json", text)
    assert main(["disable", *options, "--root", str(rig.root)]) == 0
    assert (rig.quotas(pod), rig.bursts(pod)) == (BASE, bursts)


def test_the_brake_works_over_a_record_that_cannot_be_opened(rig, pod):
    rig.kill_agent()
    rig.lose_record()
    os.symlink(rig.paths.record, rig.paths.record)
    assert (rig.disable(), rig.quotas(pod), rig.bursts(pod)) == ([], BASE, [0, 0])


def test_over_a_newer_record_the_brake_says_what_it_could_not_undo(rig, pod):
    rig.kill_agent()
    rig.write("run/cpuburst/record.json", NEWER[0])
    os.unlink(rig.paths.last_good_policy)
    rig.cri.stop()
    (failure,) = rig.disable()
    assert "the record is lost" in failure


@pytest.mark.parametrize("text", NEWER)
@pytest.mark.parametrize("command", ["apply", "release"])
def test_a_newer_record_yields_no_success_and_is_left_as_it_is(rig, pod, capsys, command, text):
    rig.kill_agent()
    rig.write("run/cpuburst/record.json", text)
    assert main([command, "--root", str(rig.root)]) == 1
    assert "newer release" in capsys.readouterr().err
    assert (rig.root / "run/cpuburst/record.json").read_text() == text
