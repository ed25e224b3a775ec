"""Samples of hours and days, on a fake clock."""

import json

import pytest
from cpuburst.advise import sampler, tally
from cpuburst.advise.duration import duration_text, parse_duration, seconds_in
from cpuburst.advise.saved import saving_to
from cpuburst.advise.terminal import advice_text
from cpuburst.advise.watch import PodWatch
from cpuburst.policy.pods import EVERY_POD
from cpuburst.util.errors import BadInput
from fakes.node import FakeNode
from simulated_days import DAY, EPOCH, HOUR, MINUTE, Days


@pytest.fixture
def days():
    with FakeNode() as fake:
        yield Days(fake)


def test_a_day_of_rollouts_gives_the_limit_that_its_peak_needed(days):
    pods = [days.add("web")]

    def each_minute(now):
        days.millicores[pods[0].name] = 400 if 3 * HOUR <= now < 3 * HOUR + 2 * MINUTE else 24
        if now in (7 * HOUR, 15 * HOUR):
            pods.append(days.add("web"))
        elif len(pods) > 1 and now % HOUR == 2 * MINUTE:
            days.remove(pods.pop(0))

    report = days.sample(DAY, each_minute)
    (row,) = report["containers"]
    assert (row["seen_s"], row["instances"], row["running"], row["mean_millicores"]) == (DAY, 3, 1, 25)
    # Two minutes at 400m are far more than savings cover, so the limit itself must hold them.
    assert (row["enough_limit_millicores"], row["freed_millicores"]) == (550, 450)
    assert row["timeline"]["peak_millicores"].index(400) == 12
    assert (report["warnings"], report["is_finished"]) == ([], True)
    assert "lower the limit to 550m" in advice_text(report)


def test_hours_justify_no_lower_limit(days):
    days.add("web")
    report = days.sample(HOUR)
    (row,) = report["containers"]
    assert (row["seen_s"], row["enough_limit_millicores"], row["can_lower_limit"]) == (HOUR, None, False)
    assert "only from a day or more" in advice_text(report)


def test_it_goes_on_after_a_reboot_and_counts_only_what_it_saw(days):
    pod = days.add("web", used=800)
    days.stop_at = 25 * MINUTE
    assert not days.sample(HOUR)["is_finished"]
    days.remove(pod)
    days.now, days.stop_at = 40 * MINUTE, DAY
    days.add("web")
    report = days.sample(HOUR)
    (row,) = report["containers"]
    assert report["seen"] == row["seen"] == [[EPOCH, EPOCH + 1500], [EPOCH + 2400, EPOCH + HOUR]]
    assert report["warnings"] == ["sampling was interrupted, as by a reboot, and saw 45m of 1h"]
    assert row["replay_millicores"] > 800
    assert days.sample(HOUR) == report


def test_a_crash_costs_one_window_and_a_node_that_is_back_too_late_only_closes(days):
    days.add("web")

    def crash(now):
        if now == 28 * MINUTE:
            raise SystemExit

    with pytest.raises(SystemExit):
        days.sample(HOUR, crash)
    days.now = 2 * HOUR
    report = days.sample(HOUR)
    assert (report["is_finished"], report["containers"][0]["seen_s"]) == (True, 20 * MINUTE)
    assert "saw 21m of 1h" in report["warnings"][0]


def test_time_in_which_the_readings_were_late_does_not_count_as_seen(days):
    days.add("web")
    assert days.sample(HOUR, is_on_time=False)["containers"][0]["seen_s"] == 0


def test_a_resize_keeps_the_demand_and_drops_the_old_verdict(days):
    pod = days.add("web", used=600, limit=1000)

    def each_minute(now):
        if now == 15 * MINUTE:
            days.millicores[pod.name] = 24
            days.fake.resize(pod, app=2000)

    rows = {row["limit_millicores"]: row for row in days.sample(HOUR, each_minute)["containers"]}
    assert (rows[1000]["running"], rows[2000]["running"]) == (0, 1)
    assert rows[1000]["replay_millicores"] > 600 > rows[2000]["replay_millicores"]
    assert rows[2000]["seen_s"] == HOUR - MINUTE  # One reading.


def test_nothing_grows_with_time_or_with_pods_that_come_and_go(days, monkeypatch):
    monkeypatch.setattr(tally, "MOST_ROWS", 4)
    monkeypatch.setattr(tally, "_MOST_SPANS", 3)
    longest, read = [], PodWatch.read
    monkeypatch.setattr(
        PodWatch, "read", lambda self, *given: (read(self, *given), longest.append(self._whole.trace.seconds))
    )
    days.add("web")
    passing = []

    def each_minute(now):
        if now % (4 * MINUTE) == 0:
            passing.extend([days.add("cron"), days.add("job", labels={"job-name": f"job{now}"})])
        elif now % (4 * MINUTE) == 2 * MINUTE:
            while passing:
                days.remove(passing.pop())

    report = days.sample(2 * HOUR, each_minute)
    rows = {row["pod"].partition("-")[0]: row for row in report["containers"]}
    assert max(longest) <= 2 * sampler.WINDOW_S
    assert len(report["containers"]) == 4
    assert (rows["web"]["seen_s"], len(rows["cron"]["seen"])) == (2 * HOUR, 3)
    assert "are left out" in report["warnings"][0]


def test_throttled_jobs_do_not_push_out_a_replica_that_has_left(days, monkeypatch):
    days.add("web")
    (web,) = days.sample(31 * MINUTE)["containers"]
    monkeypatch.setattr(tally, "MOST_ROWS", 2)
    kept = tally.WorkloadTally("node", EPOCH, DAY, [web])
    job = web | {"verdict": "burst", "seconds": 30, "running": 0, "timeline": None}
    kept.add(job | {"labels": {"job-name": name}} for name in "abc")
    assert [row["verdict"] for row in kept.rows()] == ["burst", "fine"]


def test_exclusive_cpus_are_not_given_up(days):
    pod = days.add("web")
    state = {"policyName": "static", "defaultCpuSet": "0-1", "entries": {pod.uid: {"app": "2-3"}}}
    days.fake.write("var/lib/kubelet/cpu_manager_state", json.dumps(state))
    assert days.sample(10 * MINUTE)["containers"][0]["replay_with_loans_millicores"] == 2000


@pytest.mark.parametrize(
    "text",
    ["[]", "{", '{"version": "0", "seen": [], "counts": {}, "containers": [], "seconds": 60, "only": []}'],
)
def test_a_file_that_holds_something_else_is_not_overwritten(tmp_path, text):
    (tmp_path / "file").write_text(text)
    with pytest.raises(BadInput, match="file: "):
        saving_to(str(tmp_path / "file"), 60, EVERY_POD)


def test_times():
    assert parse_duration("7d", "here", 7 * DAY) == 7 * DAY
    assert list(map(duration_text, (0, 90, 1800, 7 * DAY - 60))) == ["0s", "1m 30s", "30m", "6d 23h"]
    assert seconds_in([[0, 10], [5, 20], [100, 110]]) == 30
