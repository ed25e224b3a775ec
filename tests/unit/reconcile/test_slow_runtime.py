"""Neither a slow runtime nor one tenant stalls the passes."""

import pytest
from cpuburst.node.runtime import protobuf
from cpuburst.node.runtime.cri import Cri
from cpuburst.util.errors import RuntimeUnavailable


@pytest.fixture
def slow(rig, monkeypatch):
    """Each limit takes 4 s."""
    rig.set_policy({})
    limit = Cri.limit

    def slowly(cri, container_id):
        rig.now += 4
        return limit(cri, container_id)

    monkeypatch.setattr(Cri, "limit", slowly)


@pytest.mark.parametrize("tells_limits", [True, False], ids=["containerd", "cri-dockerd"])
def test_each_pass_ends_in_time_and_keeps_its_progress(rig, slow, tells_limits):
    rig.cri.tells_limits = tells_limits
    pods = [rig.add_pod(f"web-{number}") for number in range(20)]
    for served in (3, 6, 9, 12, 15, 18, 20):
        began, result = rig.now, rig.apply()
        assert rig.now - began <= 12
        assert sum(rig.bursts(pod) == [40_000, 40_000] for pod in pods) == served
        assert served == 20 or "the runtime is slow" in result.warnings[0]


def test_a_pod_with_more_containers_than_fit_into_a_pass_gets_there(rig, slow):
    pod = rig.add_pod("big", dict.fromkeys("abcdefg", 100))
    for _pass in range(3):
        assert rig.burst(pod) == 0
        result = rig.apply()
    assert (rig.burst(pod), result.warnings, rig.cri.calls["ContainerStatus"]) == (70_000, [], 7)


def test_a_container_whose_status_hangs_costs_no_other_its_burst(rig, monkeypatch):
    rig.set_policy({})
    pods = [rig.add_pod(f"web-{number}") for number in range(4)]
    limit = Cri.limit

    def hanging(cri, container_id):
        if container_id == pods[0]["app"].id:
            rig.now += 10
            raise RuntimeUnavailable("timed out")
        return limit(cri, container_id)

    monkeypatch.setattr(Cri, "limit", hanging)
    for _pass in range(2):
        rig.apply()
    assert [rig.burst(pod) for pod in pods] == [0, 40_000, 40_000, 40_000]


@pytest.fixture
def decoded(monkeypatch):
    """The size of each protobuf message that is taken apart."""
    sizes, decode = [], protobuf.Message.__init__
    monkeypatch.setattr(
        protobuf.Message, "__init__", lambda to, data: sizes.append(len(data)) or decode(to, data)
    )
    return sizes


@pytest.mark.parametrize("kind", ["annotations", "labels"])
def test_thousands_of_annotations_or_labels_cost_no_message_each(rig, decoded, kind):
    rig.set_policy(annotations={"namespaces": "*"})
    pod = rig.add_pod("web", annotations={"cpuburst/burst": "50%"})
    getattr(pod, kind).update({f"k{number}": "" for number in range(2000)})
    rig.apply()
    assert rig.bursts(pod) == [20_000, 20_000]
    assert len(decoded) < 50


def test_a_process_decodes_a_sandbox_once(rig, decoded):
    rig.add_pod("web", annotations={"notes": "x" * 10_000})
    process = rig.process()
    first = process.observer.list_pods(process.record.load())
    decoded.clear()
    assert process.observer.list_pods(process.record.load()).pods == first.pods
    # The answer that holds it, but neither the sandbox nor the annotation.
    assert len([size for size in decoded if size > 10_000]) == 1
