"""The start-up boost: who gets one, from when, and for how long."""

import time

import pytest

BOOST = {"startup_quota": "400%", "startup_time": "3s"}
LIMIT, BOOSTED = pytest.approx(0.4, abs=0.03), pytest.approx(1.6, rel=0.1)


def ready(rig, nri=True, **rule):
    rig.set_policy(BOOST | rule)
    rig.start_agent(nri)
    rig.run(2)


def start(rig, pod, name="app", age_s=0):
    container = rig.start(pod, name)
    container.created_at = round((time.time() - age_s) * 1e9)
    rig.demand[container.id] = 2
    if rig.agent:
        rig.agent.tick()
    return container


def test_it_is_there_in_the_first_period_ends_on_time_and_never_shows_in_the_quota(each_rig):
    rig = each_rig
    ready(rig)
    pod = rig.add_pod("web", start=False)
    app = start(rig, pod)
    assert rig.cpus_used(0.1, app, steps=10)[0] > 1.2
    assert rig.cpus_used(2.8, app, steps=10) == [BOOSTED]
    assert rig.row(app)["lending"]["starting"]
    rig.run(0.2, steps=10)
    assert rig.cpus_used(1, app) == [LIMIT]
    assert {text for _cgroup, _name, text in rig.writes} == {"40000"}


def test_without_nri_it_begins_with_the_pass_that_sees_the_container(rig):
    ready(rig, nri=False, startup_time="60s")
    app = start(rig, rig.add_pod("web", start=False), age_s=1)
    rig.apply()
    assert rig.cpus_used(1, app, steps=10) == [BOOSTED]


def test_a_container_that_was_old_when_the_agent_came_gets_none(rig):
    app = start(rig, rig.add_pod("web", start=False), age_s=61)
    ready(rig, startup_time="60s")
    assert rig.cpus_used(1, app) == [LIMIT]


def test_an_init_container_and_its_successor_each_get_their_own(rig):
    ready(rig)
    pod = rig.add_pod("web", init_limits={"migrate": 400}, start=False)
    assert rig.cpus_used(2.5, start(rig, pod, "migrate"), steps=10) == [BOOSTED]
    rig.stop(pod, "migrate")
    assert rig.cpus_used(2.5, start(rig, pod), steps=10) == [BOOSTED]


def test_a_restart_gets_one_but_a_crash_loop_does_not_even_with_a_new_agent(rig):
    ready(rig)
    pod, used = rig.add_pod("web", start=False), []
    for wait_s in (3, 3, 300, 0):
        used += rig.cpus_used(1, start(rig, pod), steps=10)
        rig.run(1)
        rig.stop(pod, "app")
        rig.kill_agent()
        rig.now += wait_s
        ready(rig)
    assert used == [BOOSTED, BOOSTED, LIMIT, BOOSTED]


def test_it_takes_the_place_of_max_quota_and_spends_no_budget(rig):
    ready(rig, lend_by="raise", max_quota="200%", quota_budget="1s")
    pod = rig.add_pod("web", start=False)
    app = start(rig, pod)
    assert (rig.cpus_used(2.9, app, steps=10), rig.quotas(pod)) == ([BOOSTED], [40_000] * 2)
    rig.run(0.5, steps=10)
    assert rig.quotas(pod) == [79_999] * 2


def test_many_starts_share_what_is_idle_also_above_the_threshold(rig):
    rig.other_load = 4.4
    ready(rig, startup_time="60s")
    apps = [start(rig, rig.add_pod(f"web-{number}", start=False)) for number in range(4)]
    rig.demand = dict.fromkeys(rig.demand, 0.9)
    rig.run(1.5, steps=5)
    assert rig.cpus_used(2, *apps) == [pytest.approx((7.2 - 4.4) / 4, rel=0.1)] * 4


def test_where_top_ups_do_nothing_the_quota_is_not_raised_for_a_start(rig):
    rig.kernel.refills = False
    ready(rig, startup_time="60s", max_quota="200%")
    pod = rig.add_pod("web", start=False)
    app = start(rig, pod)
    rig.run(4, steps=5)
    assert (rig.quotas(pod), rig.row(app)["lending"]["refused"]) == ([40_000] * 2, "cannot_raise")
