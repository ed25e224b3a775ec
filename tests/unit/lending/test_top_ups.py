"""Loans by top-ups, from the counters to the cgroup files."""

import contextlib
import os
import time

import pytest
from cpuburst.lending.top_ups import most_writes_a_second

TOP_UP = {"max_quota": "300%", "lend_by": "top-up"}
LIMIT, MOST = pytest.approx(0.4, abs=0.02), pytest.approx(1.2, rel=0.1)


def borrowing(rig, age_s=3600, **rule):
    rig.set_policy(TOP_UP | rule)
    pod = rig.add_pod("web")
    pod["app"].created_at = time.time_ns() - age_s * 10**9
    rig.start_agent()
    rig.run(1.5)
    rig.writes.clear()
    rig.demand[pod["app"].id] = 2
    rig.run(0.5, steps=5)
    return pod


@pytest.mark.parametrize("burst", ["100%", 0])
def test_a_hungry_container_gets_max_quota_and_no_file_changes(each_rig, burst):
    rig = each_rig
    pod = borrowing(rig, burst=burst)
    assert rig.cpus_used(3, pod["app"]) == [MOST]
    assert {(name.endswith(("burst", "burst_us")), text) for _cgroup, name, text in rig.writes} == {
        (True, "40000" if burst else "0")
    }
    assert not rig.row(pod["app"])["quota_raised"]


def test_both_of_cruns_levels_are_topped_up(each_rig):
    rig = each_rig
    rig.set_policy(TOP_UP)
    pod = rig.add_pod("web", start=False)
    scope = f"{pod.cgroup}/crio-1f.scope"
    app = rig.start(pod, "app", container_id="1f", cgroups=[scope, f"{scope}/container"])
    rig.demand[app.id] = 2
    rig.start_agent()
    rig.run(1.5, steps=5)
    assert rig.cpus_used(2, app) == [MOST]


def test_a_sidecar_gains_nothing_from_the_top_ups_of_its_pod(rig):
    rig.set_policy({"match": {"containers": "app"}, **TOP_UP})
    pod = rig.add_pod("web", {"app": 400, "sidecar": 400})
    rig.demand.update({each.id: 2 for each in pod.running})
    rig.start_agent()
    rig.run(1.5, steps=5)
    app, sidecar = rig.cpus_used(2, *pod.running)
    assert (app, sidecar <= 0.401) == (MOST, True)


def test_a_dead_agent_leaves_the_limit_and_nothing_to_undo(rig):
    pod = borrowing(rig)
    rig.kill_agent()
    rig.writes.clear()
    assert rig.cpus_used(0.1, pod["app"]) == [LIMIT]
    assert (rig.release(), rig.writes, rig.row(pod["app"])["lending"]["loan_cpus"]) == ([], [], 0)


@pytest.mark.parametrize("trouble", ["none", "runtime", "lock", "disk"])
def test_disable_ends_top_ups_whatever_is_broken(rig, trouble):
    pod = borrowing(rig)
    rig.disk_is_full = trouble == "disk"
    if trouble == "runtime":
        rig.cri.stop()
    with rig.lock_held() if trouble == "lock" else contextlib.nullcontext():
        assert rig.disable() == []
    rig.run(0.2, steps=5)
    assert rig.cpus_used(1, pod["app"]) == [LIMIT]


def test_a_container_within_its_limit_costs_no_writes_while_its_loan_lasts(rig):
    pod = borrowing(rig)
    rig.demand[pod["app"].id] = 0.2
    rig.run(0.5, steps=5)
    rig.writes.clear()
    rig.run(2, steps=5)
    assert (rig.writes, rig.row(pod["app"])["lending"]["loan_cpus"]) == ([], 0.8)


def test_a_budget_is_overdrawn_by_less_than_a_period_a_second(rig):
    pod = borrowing(rig, quota_budget="2s")
    rig.run(4.5, steps=5)
    assert 2 * 0.8 <= rig.used_us[pod["app"].id] / 1e6 - 5 * 0.4 <= 2 * 0.8 + 0.12
    assert rig.row(pod["app"])["lending"]["refused"] == "budget_spent"


@pytest.mark.parametrize("kernel", ["does not refill", "has no burst"])
def test_where_top_ups_do_nothing_we_say_so_and_never_raise(make_rig, caplog, kernel):
    rig = make_rig(has_burst=kernel != "has no burst")
    rig.kernel.refills = False
    pod = borrowing(rig)
    rig.run(2.5, steps=5)
    assert (rig.quotas(pod), rig.row(pod["app"])["lending"]["refused"]) == ([40_000] * 2, "cannot_raise")
    assert "top_ups_fail" in [finding["code"] for finding in rig.status()["findings"]]
    assert len([record for record in caplog.records if "top-ups" in record.getMessage()]) == 1


@pytest.mark.parametrize(("has_burst", "warns"), [(True, True), (False, False)])
def test_auto_raises_where_top_ups_do_nothing(make_rig, has_burst, warns):
    rig = make_rig(has_burst=has_burst)
    rig.kernel.refills = False
    pod = borrowing(rig, age_s=0, lend_by="auto")
    rig.run(2.5, steps=5)
    assert (rig.quotas(pod), rig.row(pod["app"])["lending"]["lend_by"]) == ([119_999] * 2, "raise")
    assert ("top_ups_fail" in [finding["code"] for finding in rig.status()["findings"]]) == warns


def test_auto_tops_up_for_the_first_minute_and_then_raises(each_rig):
    rig = each_rig
    pod = borrowing(rig, age_s=55, lend_by="auto")
    assert (rig.cpus_used(1, pod["app"]), rig.quotas(pod)) == ([MOST], [40_000] * 2)
    rig.run(2.5, steps=5)
    assert (rig.cpus_used(1, pod["app"]), rig.quotas(pod)) == ([MOST], [119_999] * 2)


@pytest.mark.parametrize(
    ("threads", "way"),
    [
        (["java"], "top-up"),
        (["launcher", "VM Thread"], "top-up"),
        (["Shop.Api", ".NET Finalizer"], "top-up"),
        (["next-server", "node"], "top-up"),
        (["MainThread", "V8Worker"], "top-up"),
        (["node_exporter", "node_exporter"], "raise"),
    ],
)
def test_auto_never_raises_a_runtime_that_goes_on_reading_its_quota(rig, threads, way):
    rig.set_policy({"max_quota": "300%"})
    app = rig.add_pod("web")["app"]
    rig.write(os.path.relpath(f"{rig.kernel.mount}/{app.cgroup}/cgroup.procs", rig.root), "1\n7\n")
    rig.write("proc/1/task/1/comm", "sh\n")
    for number, name in enumerate(threads, 7):
        rig.write(f"proc/7/task/{number}/comm", name + "\n")
    rig.demand[app.id] = 2
    rig.start_agent()
    rig.run(1.5, steps=5)
    assert (rig.cpus_used(1, app), rig.row(app)["lending"]["lend_by"]) == ([MOST], way)
    assert (rig.quota(app) == 40_000) == (way == "top-up")


def test_the_nodes_writes_are_bounded_and_those_left_short_are_told(make_rig):
    rig = make_rig(cpus=64)
    rig.set_policy({"max_quota": "1000%", "lend_by": "top-up"})
    pods = [rig.add_pod(f"web-{number}", {"app": 100}) for number in range(12)]
    rig.demand.update({pod["app"].id: 2 for pod in pods})
    rig.start_agent()
    rig.run(1.3)
    rig.writes.clear()
    rig.run(1, steps=10)
    assert 0.9 <= len(rig.writes) / most_writes_a_second(64) <= 1.05
    counts = [[write[0] for write in rig.writes].count(pod["app"].cgroup) for pod in pods]
    assert max(counts) - min(counts) <= 1
    assert {row["lending"]["refused"] for row in rig.status()["containers"]} == {"node_busy"}


def test_no_more_is_lent_than_top_ups_can_bring_and_the_rest_is_refused(rig):
    rig.set_policy({"max_quota": "5000%", "lend_by": "top-up"})
    app = rig.add_pod("web", {"app": 20})["app"]
    rig.demand[app.id] = 2
    rig.start_agent()
    rig.run(2, steps=20)
    assert rig.cpus_used(2, app, steps=20) == [pytest.approx(0.42, rel=0.05)]
    lending = rig.row(app)["lending"]
    assert (lending["loan_cpus"], lending["refused"]) == (0.4, "cannot_raise")
    assert lending["refused_seconds"] >= 1


def test_nothing_is_written_while_another_writer_has_the_lock(rig):
    borrowing(rig)
    rig.writes.clear()
    with rig.lock_held():
        rig.run(0.5, steps=5)
    assert rig.writes == []


@pytest.mark.parametrize("milli", [200, 600])
def test_top_ups_pause_for_a_resize_and_go_on_from_the_new_limit(rig, milli):
    pod = borrowing(rig)
    pod.limits["app"] = milli
    rig.allocate()
    rig.run(1.1, steps=5)
    rig.writes.clear()
    rig.run(0.3, steps=5)
    assert (rig.writes, rig.row(pod["app"])["lending"]["refused"]) == ([], "resize")
    assert rig.actuate(pod)
    rig.run(12, steps=5)
    assert rig.cpus_used(2, pod["app"]) == [pytest.approx(3 * milli / 1000, rel=0.1)]


def test_use_of_a_quota_that_someone_else_has_set_is_no_loan(rig):
    pod = borrowing(rig)
    for owner in (pod, pod["app"]):
        rig.kernel.set_quota(owner.cgroup, 200_000)
    rig.run(2.2, steps=5)
    before = rig.row(pod["app"])["lending"]
    rig.run(2, steps=5)
    after = rig.row(pod["app"])["lending"]
    assert (after["loan_cpus"], after["borrowed_cpu_seconds"]) == (0, before["borrowed_cpu_seconds"])


@pytest.mark.parametrize(
    ("limits", "cpus", "refused"),
    [({"app": None}, MOST, None), ({"app": None, "b": None, "c": None}, LIMIT, "cannot_raise")],
)
def test_containers_that_share_a_pod_level_limit_do_not_get_it_each(rig, limits, cpus, refused):
    rig.set_policy(TOP_UP)
    pod = rig.add_pod("web", limits, pod_limit=400)
    rig.demand.update({each.id: 2 for each in pod.running})
    rig.start_agent()
    rig.run(1.5, steps=5)
    assert sum(rig.cpus_used(2, *pod.running, steps=10)) == cpus
    assert rig.row(pod["app"])["lending"]["refused"] == refused


def test_containers_that_share_a_limit_cannot_run_away_as_a_spike(rig):
    rig.set_policy({"max_quota": "300%"})
    pod = rig.add_pod("web", {"app": None, "other": None}, pod_limit=400)
    rig.demand.update({each.id: 0.39 for each in pod.running})
    rig.start_agent()
    rig.run(3, steps=5)
    assert [rig.row(each)["lending"]["sustained"] for each in pod.running] == [True, True]


def test_a_sidecar_with_the_smallest_quota_is_not_taken_for_a_shared_limit(rig):
    rig.set_policy(TOP_UP)
    pod = rig.add_pod("web", {"app": 400, "sidecar": 1})
    rig.demand[pod["app"].id] = 2
    rig.start_agent()
    rig.run(1.5, steps=5)
    assert rig.cpus_used(2, pod["app"]) == [MOST]
