"""What the soak excuses, and above all what it does not."""

import pytest
from lab.cgroups import Cgroup, PodCgroups
from soak import endings, logs, verdict
from soak.policies import Share
from soak.schedule import FAULTS, RESTARTS
from soak.shapes import manifest
from soak.timeline import Fault, Resizes, Span

KUBELET, CONTAINERD, FULL_RUN = "restart-kubelet", "restart-containerd", "fill-run"
# Each resize and start that a fault cuts short lasts from second 10 to second 12.
THERE_AND_BACK = [(10, 12, 800), (20, 22, 400)]


def faults(*kinds, at=(11, 15)):
    return [Fault(kind, Span(*at)) for kind in kinds]


def kubelet(second, text):
    return f"{second}.000000 node kubelet[7]: E0101 {text}\n"


def containerd(second, level, text):
    """journald stamps it a minute late."""
    time = f"1970-01-01T00:00:{second}.000000001Z"
    return f'{second + 60}.0 node containerd[8]: time="{time}" level={level} {text}\n'


def call(name, error, container="c0ffee"):
    about = f'msg="{name} for \\"{container}\\"'
    return containerd(10, "info", about + '"') + containerd(12, "error", f'{about} failed" error="{error}"')


def refusal(uid="1_a"):
    return f"write /sys/fs/cgroup/kubepods-pod{uid}.slice/cpu.max: invalid argument"


def update_failed(error, container="c0ffee"):
    return kubelet(12, f'"updateContainerResources failed" err="{error}" cID={container}')


def judge(injected, *, resizes=THERE_AND_BACK, resized="web", journal="", **state):
    """A pod whose limit is 400m at first and at last. Quotas are in millicores too."""
    state = {"kernel": 800, "systemd": 800, "reported": 400, "burst": 0, "conditions": []} | state

    def quotas(milli):
        return {"app": 100 * milli, "pod": 100 * milli}

    log, before = Resizes(), 400
    for began, ended, limit in resizes:
        log.ask(resized, quotas(before), quotas(limit), began)
        if ended:
            log.finish(resized, ended)
        before = limit
    (reported,) = manifest("web", "single", {"app": state["reported"]})["spec"]["containers"]
    pod = manifest("web", "single", {"app": 400}) | {
        "metadata": {"name": "web", "uid": "1-a", "generation": 3},
        "status": {
            "observedGeneration": 3,
            "conditions": state["conditions"],
            "containerStatuses": [
                reported | {"containerID": "containerd://c0ffee", "state": {"running": {}}}
            ],
        },
    }
    cgroup = Cgroup("", 100 * state["kernel"], 100_000, state["burst"], "", {}, None)
    evidence = verdict.Evidence(injected, log, journal, quotas(state["systemd"]))
    return verdict.judge(pod, PodCgroups(cgroup, {"app": cgroup}), Share(), None, lambda: evidence)


def is_excused(*arguments, **options):
    problems, excuses = judge(*arguments, **options)
    assert bool(problems) != bool(excuses)
    return bool(excuses)


NO_REPLY = "rpc error: code = Unavailable desc = error reading from server: EOF"
# What each leaves behind, and the faults that can cause it.
LOST_RESIZES = {
    "systemd has the quota too": ({}, {*RESTARTS, FULL_RUN}),
    "systemd forgot the quota": (
        {"systemd": 400, "journal": call("UpdateContainerResources", "runc did not terminate")},
        {FULL_RUN},
    ),
    "kubelet reports the limit too": ({"reported": 800, "journal": update_failed(NO_REPLY)}, {CONTAINERD}),
    "kubelet alone has the limit": (
        {"reported": 800, "kernel": 400, "systemd": 400, "journal": update_failed(NO_REPLY)},
        {CONTAINERD},
    ),
}


@pytest.mark.parametrize(("state", "causes"), LOST_RESIZES.values(), ids=LOST_RESIZES)
class TestALostResize:
    def test_is_excused_only_by_a_fault_that_can_cause_it(self, state, causes):
        assert {kind for kind in FAULTS if is_excused(faults(kind), **state)} == causes

    def test_is_printed_with_its_fault(self, state, causes):
        problems, excuses = judge(faults(min(causes)), **state)
        tie = f"its resize from 00:00:10.0 to 00:00:12.0 met {min(causes)} from 00:00:11.0 to 00:00:15.0"
        assert (problems, {each.partition(": ")[2] for each in excuses}) == ([], {tie})

    def test_is_not_excused_without_a_fault(self, state, causes):
        assert not is_excused([], **state)

    @pytest.mark.parametrize("at", [(1, 9.9), (12.1, 19.9), (22.1, 50)])
    def test_is_not_excused_by_a_fault_at_another_time(self, state, causes, at):
        assert not is_excused(faults(*causes, at=at), **state)

    def test_is_not_excused_by_another_pods_resize(self, state, causes):
        assert not is_excused(faults(*causes), resized="other", **state)

    @pytest.mark.parametrize(
        ("second", "uid", "excused"),
        [(11, "1_a", False), (21, "1_a", False), (5, "1_a", True), (11, "2_b", True)],
    )
    def test_is_not_excused_if_its_quota_was_refused(self, state, causes, second, uid, excused):
        journal = kubelet(second, refusal(uid)) + state.get("journal", "")
        assert is_excused(faults(*causes), **state | {"journal": journal}) == excused

    def test_is_not_excused_once_a_later_resize_had_to_mend_it(self, state, causes):
        assert not is_excused(faults(*causes), resizes=[(10, 12, 800), (20, 22, 600), (30, 32, 400)], **state)

    def test_is_not_excused_by_a_fault_in_a_resize_to_another_limit(self, state, causes):
        assert not is_excused(
            faults(*causes), resizes=[(1, 2, 800), (3, 4, 400), (10, 12, 600), (20, 22, 400)], **state
        )

    def test_does_not_excuse_a_stuck_resize(self, state, causes):
        assert not is_excused(faults(*causes), conditions=[{"type": "PodResizeInProgress"}], **state)

    def test_does_not_excuse_a_wrong_burst(self, state, causes):
        assert not is_excused(faults(*causes), burst=10, **state)


def test_a_right_pod_needs_no_excuse():
    assert judge(faults(*FAULTS), kernel=400, systemd=400) == ([], [])


@pytest.mark.parametrize(
    "state",
    [
        {"systemd": 400},
        {"systemd": 400, "journal": call("UpdateContainerResources", "?", container="0ther")},
        {"systemd": 400, "journal": call("UpdateContainerResources", refusal("elsewhere"))},
        {"systemd": 400, "journal": call("UpdateContainerResources", "?").replace("=error", "=info")},
        {"kernel": 700, "systemd": 700},
        {"reported": 800},
        {"reported": 800, "journal": update_failed(NO_REPLY, container="0ther")},
        {"reported": 800, "journal": update_failed(NO_REPLY) + update_failed("something else")},
    ],
)
def test_no_fault_excuses_a_value_without_evidence_that_the_platform_left_it(state):
    assert not is_excused(faults(*FAULTS), **state)


def test_a_request_that_comes_before_kubelet_is_done_is_part_of_the_same_resize():
    assert is_excused(faults(KUBELET), resizes=[(10, None, 800), (16, None, 600), (20, 22, 400)])


def test_a_quota_that_systemd_forgot_needs_the_full_run_in_the_resize_that_asked_for_it():
    state, _ = LOST_RESIZES["systemd forgot the quota"]
    injected = faults(FULL_RUN) + faults(*RESTARTS, at=(1, 2))
    assert not is_excused(injected, resizes=[(1, 2, 800), (3, 4, 400)], **state)


def test_a_later_resize_that_leaves_the_limit_alone_has_no_bearing():
    resizes = [*THERE_AND_BACK, (30, 32, 400)]
    assert is_excused(faults(KUBELET), resizes=resizes, journal=kubelet(31, refusal()))


def ending_excuse(injected, cause, journal):
    return endings.excuse(endings.Ending("web", "c0ffee", cause), journal, injected)


START = call("StartContainer", "?")
UNANSWERED = START.splitlines(keepends=True)[0]
SANDBOX = containerd(
    10, "info", r'msg="CreateContainer within sandbox \"5a\" for app returns container id \"c0ffee\""'
)
SHIM_REMOVED = containerd(11, "info", 'msg="cleaning leaked shim process" id=5a namespace=k8s.io')
ENDINGS = [
    ("StartError 128 write state.json: no space left on device", START, {FULL_RUN}),
    ("StartError 128 runc create failed: Unit a.scope not found", START, {FULL_RUN}),
    ("StartError 128 failed to start shim: start failed: : signal: killed", START, {*RESTARTS, FULL_RUN}),
    ("StartError 128 NRI container start failed: context canceled", START, {*RESTARTS, FULL_RUN}),
    ("StartError 128 ttrpc: closed", START, {*RESTARTS, FULL_RUN}),
    (
        "Unknown 255",
        UNANSWERED + kubelet(12, 'StartContainer failed err="code = Unavailable" id="c0ffee"'),
        {CONTAINERD},
    ),
    ("Completed 0", SANDBOX + SHIM_REMOVED, {CONTAINERD}),
]


@pytest.mark.parametrize(("cause", "journal", "causes"), ENDINGS, ids=[each[0] for each in ENDINGS])
class TestAnEndedContainer:
    def test_is_excused_only_by_a_fault_that_can_cause_it(self, cause, journal, causes):
        assert {
            kind for kind in FAULTS if ending_excuse(faults(kind, at=(10.5, 15)), cause, journal)
        } == causes

    def test_is_printed_with_its_fault(self, cause, journal, causes):
        excuse = ending_excuse(faults(min(causes), at=(10.5, 15)), cause, journal)
        assert excuse.endswith(f"during {min(causes)} from 00:00:10.5 to 00:00:15.0")

    def test_is_not_excused_without_a_fault(self, cause, journal, causes):
        assert ending_excuse([], cause, journal) is None

    @pytest.mark.parametrize("at", [(1, 9.9), (12.1, 50)])
    def test_is_not_excused_by_a_fault_at_another_time(self, cause, journal, causes, at):
        assert ending_excuse(faults(*causes, at=at), cause, journal) is None

    def test_is_not_excused_by_another_containers_evidence(self, cause, journal, causes):
        assert ending_excuse(faults(*causes, at=(0, 99)), cause, journal.replace("c0ffee", "0ther")) is None

    def test_is_not_excused_if_its_quota_was_refused(self, cause, journal, causes):
        always = faults(*causes, at=(0, 99))
        assert ending_excuse(always, f"{cause} {refusal()}", journal) is None
        assert ending_excuse(always, cause, journal + call("StartContainer", refusal())) is None


@pytest.mark.parametrize(
    "cause",
    [
        "Error 137 signal: killed",
        "StartError 128 NRI container start failed: ttrpc: closed",
        "StartError 128 NRI container start failed: context deadline exceeded",
    ],
)
def test_no_fault_excuses_an_error_of_nri_or_an_ending_of_unknown_cause(cause):
    assert ending_excuse(faults(*FAULTS, at=(0, 99)), cause, START) is None


INFERRED = {"terminated": {"reason": "ContainerStatusUnknown", "exitCode": 137}}
NOT_LOADED = containerd(11, "error", r'msg="Failed to load container status for \"c0ffee\""')


@pytest.mark.parametrize(("state", "container_id"), [("state", "c0ffee"), ("lastState", "no container")])
def test_an_ending_that_kubelet_infers_is_never_put_down_to_the_next_container(state, container_id):
    status = {"containerID": "containerd://c0ffee", "state": {}, "lastState": {}, state: INFERRED}
    pod = {"metadata": {"name": "web"}, "status": {"phase": "Running", "containerStatuses": [status]}}
    assert [each.container_id for each in endings.endings_of(pod)] == [container_id]


def test_a_container_that_containerd_could_not_load_is_shown_with_the_error_and_not_excused():
    journal = SANDBOX + NOT_LOADED + NOT_LOADED.replace("c0ffee", "0ther")
    assert ending_excuse(faults(*FAULTS, at=(0, 99)), "ContainerStatusUnknown 137", journal) is None
    assert logs.errors_about("c0ffee", journal) == [NOT_LOADED.strip()]
