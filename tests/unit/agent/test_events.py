"""The agent's Events, as a stand-in API server gets them. The clock is fake."""

import collections
import json
import os
import random
import re
import subprocess
import sys
import threading
from pathlib import Path

import cpuburst
import pytest
from cpuburst.agent import event_budget, event_poster
from cpuburst.agent.service import Agent
from cpuburst.report.pod_events import GRANT, THROTTLED, Notice
from cpuburst.report.render import node_text
from fakes.rig import RiggedAgent, wait_until


@pytest.fixture(autouse=True)
def events_on(rig, configure, monkeypatch):
    """The test's own thread does the work of the thread for Events."""
    monkeypatch.setattr(RiggedAgent, "_worker", lambda agent, name: agent.background.put)
    monkeypatch.setattr(event_poster, "random", random.Random(1))
    configure(events="on")
    rig.set_policy({"name": "shop", "match": {"namespaces": "shop"}}, annotations={"namespaces": ["team"]})


def wait(rig, minutes):
    """Wakes the agent only as often as it looks at the pods."""
    for _ in range(round(2 * minutes)):
        rig.now += 30
        rig.agent.tick()


def said(server, reason=None):
    return [event["message"] for event in server.posted if reason in (None, event["reason"])]


def names(server):
    return [event["involvedObject"]["name"] for event in server.posted]


def crowd(rig, count, namespace="shop"):
    for number in range(count):
        rig.add_pod(f"{namespace}-{number}", namespace=namespace)


def test_a_pod_hears_once_what_it_was_granted(rig, server):
    lending = {"max_quota": "300%", "startup_quota": "unlimited", "startup_time": "60s"}
    rig.set_policy({"name": "shop", "match": {"namespaces": "shop"}, **lending})
    pod = rig.add_pod("web", {"app": 200}, namespace="shop")
    rig.add_pod("unmatched")
    rig.start_agent()
    wait(rig, 1)
    rig.kill_agent()
    rig.start_agent()
    wait(rig, 60)
    (event,) = server.posted
    assert server.requests == [("/api/v1/namespaces/shop/events", "Bearer letmein")]
    assert (event["type"], event["reason"], event["involvedObject"]["uid"]) == ("Normal", GRANT, pod.uid)
    assert event["message"] == (
        "Container app has a CPU limit of 200m. By the rule shop, it may save up 20ms of unused CPU time for"
        " spikes, and may use up to 600m while the node has idle CPU, and may use all the CPU that the node"
        " can spare in its first 60 s."
    )


def test_a_pod_hears_when_its_grant_changes_or_ends(rig, server):
    rig.add_pod("web", namespace="shop")
    rig.start_agent()
    for change in (lambda: None, lambda: rig.set_policy({"burst": "50%"}), rig.disable):
        change()
        wait(rig, 2)
    first, second, third = said(server)
    assert ("save up 40ms" in first, "save up 20ms" in second) == (True, True)
    assert (
        third == "Container app no longer has CPU burst or loans, as cpuburst is switched off on this node."
    )


def test_burst_that_could_not_be_set_is_not_announced(rig, server):
    rig.add_pod("web", namespace="shop")
    rig.disk_is_full = True
    rig.start_agent()
    wait(rig, 2)
    assert server.posted == []


def test_a_starved_pod_hears_what_to_change_and_a_calm_one_does_not(rig, server):
    hungry, calm = (rig.add_pod(name, namespace="shop") for name in ("hungry", "calm"))
    rig.start_agent()
    for _look in range(4):
        # As with top-ups, the calm one is throttled just as often, but briefly.
        for pod, throttled_s in ((hungry, 18), (calm, 0.3)):
            rig.kernel.account(pod["app"].cgroup, 12_000_000, True, throttled_us=int(throttled_s * 1e6))
        wait(rig, 0.5)
    (event,) = [event for event in server.posted if event["reason"] == THROTTLED]
    assert (event["type"], event["involvedObject"]["name"]) == ("Warning", "hungry")
    assert "throttled for 60% of the time" in event["message"]
    assert "used 400m, with a limit of 400m. It uses all of its limit" in event["message"]
    assert "What to change: Raise its CPU limit" in event["message"]


def test_a_pod_that_uses_more_than_its_limit_hears_its_grant_again(rig, server):
    rig.set_policy({"max_quota": "400%", "lend_by": "raise"})
    pod = rig.add_pod("web")
    rig.demand = {pod["app"].id: 0.8}
    rig.start_agent()
    rig.run(31)
    rig.now += event_budget.REPEAT_AFTER_S
    rig.run(32)
    assert [event["reason"] for event in server.posted] == [GRANT, GRANT]


def test_an_ignored_annotation_is_told_as_text_until_it_is_mended(rig, server):
    rig.add_pod("a" * 199 + ".b", namespace="team", annotations={"cpuburst/burst": "lots\x1b[2J\n" * 50})
    rig.start_agent()
    wait(rig, 55)
    first, again = said(server, "CPUBurstAnnotationIgnored")
    assert first == again
    assert ("cpuburst/burst" in first, "lots\\x1b" in first, first.isprintable()) == (True, True, True)
    assert ".." not in server.posted[0]["metadata"]["name"]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_node_posts_three_at_first_and_then_one_a_minute(rig, server, restarts):
    crowd(rig, 16)
    rig.start_agent()
    wait(rig, 0.5)
    assert len(server.posted) == 3
    for _ in range(10):
        if restarts:
            rig.kill_agent()
            rig.start_agent()
        wait(rig, 1)
    assert len(server.posted) == len(set(names(server))) == 13


def test_a_namespace_cannot_crowd_out_another(rig, server):
    for number in range(10):
        rig.add_pod(f"noisy-{number}", namespace="team", annotations={"cpuburst/burst": "lots"})
    rig.start_agent()
    wait(rig, 1)
    rig.add_pod("web", namespace="shop")
    wait(rig, 1)
    assert names(server)[4:] == ["web"]


def test_pods_that_always_have_news_keep_to_the_bounds():
    """After a quiet day, 30 pods have something new to hear at every look, and one for longer."""
    budget, posts = event_budget.first_budget(0), []
    for now in range(86_400, 86_400 + 4 * 3600, 30):
        pods = range(30 if now < 86_400 + 3600 else 1)
        notices = [Notice("shop", "", str(pod), THROTTLED, "topic", str(now), "", True) for pod in pods]
        while notice := event_budget.next_notice(budget, notices, now):
            budget = event_budget.after_success(event_budget.after_attempt(budget, notice, now), notice, now)
            posts.append((now - 86_400, notice.uid))
    assert collections.Counter(at // 3600 for at, _uid in posts)[0] == 15 + 59
    assert sum(uid == "0" for _at, uid in posts) <= 5 + 4 * 6
    assert sum(at >= 3 * 3600 for at, _uid in posts) == 6
    assert event_budget.only_of(budget, {}, now + 3600).pods == {}


def test_retry_after_is_honoured_also_by_the_next_agent(rig, server):
    crowd(rig, 2)
    accept, server.answer_to = server.answer_to, lambda event: (429, {"Retry-After": "240"}, {})
    rig.start_agent()
    wait(rig, 1)
    assert "429" in rig.status()["agent"]["events_error"]
    server.answer_to = accept
    rig.kill_agent()
    rig.start_agent()
    wait(rig, 3)
    assert len(server.posted) == 1
    wait(rig, 5)
    assert (sorted(names(server)[1:]), rig.status()["agent"]["events_error"]) == (["shop-0", "shop-1"], None)


def test_a_lack_of_rights_is_shown_and_asked_ever_more_rarely(rig, server):
    crowd(rig, 5)
    message = 'events is forbidden: User "x" cannot create resource "events" in API group ""'
    server.answer_to = lambda event: (403, {}, {"message": message})
    rig.start_agent()
    wait(rig, 30)
    assert 4 <= len(server.posted) <= 6
    assert re.search("Warning: Events are not posted: .*cannot create resource", node_text(rig.status()))


def test_a_namespace_that_refuses_events_holds_up_no_other(rig, server):
    rig.set_policy({})
    crowd(rig, 1, "full")
    crowd(rig, 1, "shop")
    server.answer_to = lambda event: (
        (403, {}, {"message": "exceeded quota"}) if "full" in event["metadata"]["name"] else (201, {}, {})
    )
    rig.start_agent()
    wait(rig, 0.5)
    assert (sorted(names(server)), rig.status()["agent"]["events_error"]) == (["full-0", "shop-0"], None)


def test_a_token_that_cannot_be_sent_is_not_quoted(rig, server, caplog):
    rig.write("token", "letme\nin\n")
    crowd(rig, 1)
    rig.start_agent()
    wait(rig, 1)
    error = rig.status()["agent"]["events_error"]
    assert (server.posted, bool(error), "letme" in error + caplog.text) == ([], True, False)


def test_nothing_is_posted_that_cannot_be_counted(rig, server):
    crowd(rig, 1)
    os.makedirs(rig.paths.event_budget)
    rig.start_agent()
    wait(rig, 1)
    assert (server.posted, bool(rig.status()["agent"]["events_error"])) == ([], True)


def test_an_api_server_that_hangs_delays_no_write(rig, server, monkeypatch):
    monkeypatch.setattr(RiggedAgent, "_worker", Agent._worker)
    released = threading.Event()
    server.answer_to = lambda event: released.wait(60) and (201, {}, {})
    crowd(rig, 1)
    rig.start_agent()
    rig.now += 30
    try:
        wait_until(lambda: rig.agent.tick() or server.posted)
        late = rig.add_pod("late", namespace="shop")
        rig.sleep(1)
        assert rig.bursts(late) == [40_000, 40_000]
    finally:
        released.set()


def test_events_follow_the_setting_without_a_restart(rig, server, configure, monkeypatch):
    monkeypatch.setattr(RiggedAgent, "_watch_api", lambda agent: None)
    configure()
    crowd(rig, 1)
    rig.start_agent()
    wait(rig, 2)
    assert (server.posted, os.path.exists(rig.paths.event_budget)) == ([], False)
    configure(events="on")
    wait(rig, 2)
    configure()
    rig.add_pod("late", namespace="shop")
    wait(rig, 2)
    assert names(server) == ["shop-0"]


def test_an_agent_loads_none_of_this_unasked():
    code = "import json, sys, cpuburst.agent.service; print(json.dumps([*sys.modules]))"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=Path(cpuburst.__file__).parents[1])
    assert {"ssl", "cpuburst.agent.event_poster", "cpuburst.report.pod_events"}.isdisjoint(json.loads(output))
