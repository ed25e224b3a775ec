"""A pod's wait for a CPU: the counter, and what `why` says of it."""

import errno
import json
from pathlib import Path

import pytest
from cpuburst.node.cgroup.controller import CpuController
from cpuburst.report.why import parse_pod, why, why_text
from lab.expectations import parse_metrics
from test_metrics import exported

WAIT = 'pod_cpu_wait_seconds_total{pod_namespace="default",pod_name="web"}'


def stall(rig, container, seconds):
    rig.kernel.stall(container.cgroup, round(seconds * 1e6))


def throttle(rig, owner, seconds):
    rig.kernel.account(owner.cgroup, 0, throttled=True, throttled_us=round(seconds * 1e6))


def counter(rig, seconds_later=30):
    rig.now += seconds_later
    return parse_metrics(exported(rig)).get(WAIT)


@pytest.fixture
def web(rig):
    rig.set_policy({})
    pod = rig.add_pod("web", {"app": 400, "proxy": 100})
    for container in pod.running:
        stall(rig, container, 100)
    rig.apply()
    assert counter(rig) == 0
    return pod


@pytest.mark.parametrize(
    ("container_s", "pod_s", "waited_s"), [(0, 0, 6), (6, 0, 0), (0, 6, 0), (1, 2, 3), (48, 0, 0)]
)
def test_throttling_at_either_level_is_no_wait_and_leaves_no_debt(rig, web, container_s, pod_s, waited_s):
    stall(rig, web["app"], 6)
    throttle(rig, web["app"], container_s)
    throttle(rig, web, pod_s)
    assert counter(rig) == waited_s
    stall(rig, web["app"], 1)
    assert counter(rig) == waited_s + 1


def test_a_throttled_sidecar_hides_no_wait_and_two_waits_at_once_count_once(rig, web):
    stall(rig, web["app"], 4)
    stall(rig, web["proxy"], 22)
    throttle(rig, web["proxy"], 20)
    assert counter(rig) == 4


def test_the_counter_outlasts_quick_passes_a_restart_and_a_dead_runtime(rig, web):
    stall(rig, web["app"], 3)
    assert [counter(rig, seconds) for seconds in (30, 0, 1)] == [3, 3, 3]
    rig.stop(web, "app")
    stall(rig, rig.start(web, "app"), 9)
    assert counter(rig) == 3
    rig.cri.stop()
    assert counter(rig) is None
    rig.cri.start()
    assert counter(rig) == 3
    rig.remove_pod(web)
    assert counter(rig) is None
    _readings, waits = json.loads(Path(rig.paths.readings).read_text())
    assert waits == {}


@pytest.mark.parametrize("kernel", ["no file", "no full line", "switched off"])
def test_without_figures_there_is_no_series_and_all_else_stays(each_rig, monkeypatch, kernel):
    rig = each_rig
    rig.set_policy({})
    app = rig.add_pod("web")["app"]
    rig.apply()
    if kernel == "no full line":
        (rig.kernel.mount / app.cgroup / "cpu.pressure").write_text("some avg10=0.00 total=5\n")
    elif kernel == "switched off":
        read = CpuController._read_file

        def refuse(controller, path):
            if path.endswith("cpu.pressure"):
                raise OSError(errno.EOPNOTSUPP, "Operation not supported")
            return read(controller, path)

        monkeypatch.setattr(CpuController, "_read_file", refuse)
    assert [counter(rig), counter(rig)] == [None, None]
    assert "container_periods_total{" in exported(rig)


def ask(rig, app, waits_s):
    def sleep(seconds):
        stall(rig, app, waits_s)
        rig.run(seconds)

    stall(rig, app, 0)
    answer = json.loads(json.dumps(why(rig.process(), parse_pod("default/web", "POD"), 5, sleep)))
    return answer["containers"][0]["cause"], why_text(answer)


@pytest.mark.parametrize("limit", [400, None])
def test_why_names_contention_and_who_was_borrowing(rig, limit):
    rig.set_policy({"match": {"namespaces": "batch"}, "max_quota": "200%", "lend_by": "raise"})
    app = rig.add_pod("web", {"app": limit})["app"]
    small, large, done = (
        rig.add_pod(name, {"app": size}, namespace="batch")["app"]
        for name, size in [("small", 100), ("large", 300), ("done", 100)]
    )
    rig.start_agent()
    rig.demand = {small.id: 1, large.id: 1, done.id: 1}
    rig.run(3)
    del rig.demand[done.id]
    rig.run(2)
    cause, text = ask(rig, app, 1)
    assert cause == "node_contention"
    assert text.startswith("default/web waited for CPUs in the last 5 s.")
    assert "it waited at least 1000 ms for a CPU" in text
    assert text.endswith("These pods borrowed CPU in that time: batch/large (300m), batch/small (100m).")


def test_why_clears_loans_and_passes_over_a_short_wait(rig):
    rig.set_policy({})
    app = rig.add_pod("web")["app"]
    assert ask(rig, app, 1)[1].endswith("No other pod borrowed CPU in that time, so loans are not the cause.")
    assert ask(rig, app, 0.2)[0] == "not_throttled"
