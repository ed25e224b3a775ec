import io
import json

import pytest
from cpuburst.advise import sampler, tally
from cpuburst.advise.terminal import Progress, advice_text
from cpuburst.node.observer import Observer
from cpuburst.node.settings import Settings
from cpuburst.util.paths import NodePaths
from fakes.node import FakeNode


def sample(fake, each_period=lambda period: None, seconds=10, progress=lambda elapsed: None, **options):
    """Calls `each_period` instead of sleeping."""
    clock = [0.0]

    def sleep(time):
        clock[0] += time
        each_period(round(clock[0] * 10))

    return sampler.sample_node(
        Observer(NodePaths(str(fake.root)), Settings(), clock=lambda: clock[0]),
        seconds,
        progress,
        sleep,
        **options,
    )


def by_name(report):
    return {(row["pod"], row["container"]): row for row in report["containers"]}


def spike(fake, period, used_by, throttled):
    """30 ms of work against a quota of 20 ms, twice a second."""
    for cgroup in used_by:
        used = {0: 20_000, 1: 10_000}.get(period % 5, 0)
        fake.kernel.account(cgroup, used, throttled=period % 5 == 0 and cgroup in throttled)


def files_of(fake):
    return {path: path.is_file() and path.read_bytes() for path in fake.root.rglob("*")}


@pytest.mark.parametrize("version", [1, 2])
def test_ranks_by_throttling_at_either_level(version):
    with FakeNode(cgroup_version=version) as fake:
        hidden = fake.add_pod("hidden", {"app": 200, "sidecar": 10})
        full = fake.add_pod("full", {"app": 200})
        fake.add_pod("unlimited", {"app": None})

        def each_period(period):
            spike(fake, period, [hidden.cgroup, hidden["app"].cgroup], throttled=[hidden.cgroup])
            fake.kernel.account(full["app"].cgroup, 20_000, throttled=True)

        report = sample(fake, each_period)
    assert [
        (row["pod"], row["container"], row["verdict"], row["reason"]) for row in report["containers"]
    ] == [
        ("full", "app", "limit", "saturated"),
        ("hidden", "app", "burst", "short_spikes"),
        ("unlimited", "app", "fine", "no_limit"),
        ("hidden", "sidecar", "fine", "idle"),
    ]
    row = by_name(report)["hidden", "app"]
    assert (row["throttled_periods"], row["pod_throttled_periods"], row["mean_millicores"]) == (0, 20, 60)
    text = advice_text(report)
    assert "give it burst" in text
    assert "its pod in 20" in text
    assert "1 no limit, 1 idle" in text


def test_a_pod_limit_below_the_sum_of_its_containers_is_what_to_raise():
    with FakeNode() as fake:
        pod = fake.add_pod("shared", {"a": None, "b": None}, pod_limit=400)

        def each_period(_period):
            fake.kernel.account(pod.cgroup, 40_000, throttled=True)
            for name in "ab":
                fake.kernel.account(pod[name].cgroup, 20_000)

        report = sample(fake, each_period)
    assert {(row["level"], row["verdict"]) for row in report["containers"]} == {("pod", "limit")}
    assert "raise the pod's limit" in advice_text(report)


def test_containers_come_go_and_are_resized():
    with FakeNode() as fake:
        leaving, resized = fake.add_pod("leaving", {"app": 200}), fake.add_pod("resized", {"app": 200})

        def each_period(period):
            if period < 70:
                spike(fake, period, [leaving["app"].cgroup], [leaving["app"].cgroup])
                fake.kernel.account(resized["app"].cgroup, 20_000, throttled=True)
            elif period == 70:
                fake.remove_pod(leaving)
                fake.resize(resized, app=900)
            elif period == 140:
                fake.add_pod("late")

        rows = by_name(sample(fake, each_period, seconds=17))
    assert rows["leaving", "app"]["verdict"] == "burst"
    assert rows["late", "app"]["reason"] == "too_little_data"
    assert (rows["resized", "app"]["limit_millicores"], rows["resized", "app"]["verdict"]) == (900, "fine")


def test_a_runtime_that_goes_away_costs_only_a_warning():
    with FakeNode() as fake:
        fake.add_pod("web")
        report = sample(fake, lambda period: period == 10 and fake.cri.stop())
    assert report["containers"][0]["seconds"] == 10
    assert "did not always answer" in report["warnings"][0]


def test_writes_nothing_and_shows_progress():
    stream = io.StringIO()
    with FakeNode() as fake:
        fake.add_pod("web")
        before = files_of(fake)
        sample(fake, seconds=20, progress=Progress(20, stream))
        assert files_of(fake) == before
    assert stream.getvalue().splitlines() == [f"cpuburst: sampled {n} of 20 s" for n in range(0, 21, 2)]


def test_output_is_bounded(monkeypatch):
    monkeypatch.setattr(tally, "MOST_ROWS", 2)
    with FakeNode() as fake:
        for name in "ab":
            fake.add_pod(name)
        pod = fake.add_pod("busy\x1b[2J", annotations={"cpuburst/burst": "x" * 100_000, "secret": "no"})
        report = sample(
            fake, lambda _period: fake.kernel.account(pod["app"].cgroup, 40_000, True), seconds=60
        )
    assert report["containers"][0]["pod"] == pod.name
    assert report["warnings"] == ["the 1 least throttled containers are left out"]
    assert len(json.dumps(report)) < 5000
    assert "\x1b" not in advice_text(report)
