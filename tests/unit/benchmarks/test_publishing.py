# ruff: noqa: RUF001
import json

import pytest
from lab.errors import LabError

from benchmarks import __main__ as bench
from benchmarks.estimates import row
from benchmarks.plan import Plan

PAGE = "Before\n<!-- figures -->\nOld\n<!-- end of figures -->\nAfter\n"


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.setattr(bench, "PARTS", ["headline"])
    (tmp_path / "performance.md").write_text(PAGE)
    base = [[10]] * 3
    rows = [
        row("The neighbour", "limit", "p99", "ms", base),
        row("The neighbour", "no_limit", "p99", "ms", [[25]] * 3, base),
        row("The neighbour", "us", "p99", "ms", [[12]] * 3, base) | {"aim": [0, 1.15]},
    ]
    setting = dict.fromkeys(("helper", "cpus", "cpu", "kernel", "cgroups", "python"), "x")
    run = {"seconds": 1, "other_work_percent": 1, "setting": setting, "unfit": []}
    return {"headline": {"title": "Three pods", "rows": rows, **run}}


def publish(folder, results):
    (folder / "results.json").write_text(json.dumps(results))
    bench.publish(folder, folder)


def test_the_manual_and_the_plot_state_what_was_measured_even_a_miss(tmp_path, results):
    publish(tmp_path, results)
    page = (tmp_path / "performance.md").read_text()
    assert "| 1.20× (1.20–1.20) | ≤ 1.15×: missed |" in page
    assert page.startswith("Before\n") and page.endswith("After\n") and "Old" not in page
    plot = (tmp_path / "benchmarks/headline.svg").read_text()
    assert "the neighbour's p99 latency is 1.20× what it is with limits" in plot


def test_the_summary_shows_the_worst_of_the_rows_that_share_an_aim(tmp_path, results):
    results["headline"]["rows"] = [
        row(runtime, arm, "p99", "ms", [[ms]] * 3, [[10]] * 3) | {"aim": [0, 1.1]}
        for runtime, arm, ms in (("Go", "us", 10), ("JVM", "us_first", 30), ("JVM", "us", 20))
    ]
    publish(tmp_path, results)
    page = (tmp_path / "performance.md").read_text()
    assert "| JVM, first spike | 3.0× (3.0–3.0) | ≤ 1.1×: missed |" in page
    assert "met" not in page


def test_unfit_or_missing_parts_are_not_published(tmp_path, results):
    results["headline"]["unfit"] = ["the machine was too busy"]
    with pytest.raises(LabError, match="headline: the machine was too busy"):
        publish(tmp_path, results)
    with pytest.raises(LabError, match="headline has not been measured"):
        publish(tmp_path, {})
    assert (tmp_path / "performance.md").read_text() == PAGE


@pytest.mark.parametrize(
    ("changes", "other_work", "is_fit"),
    [
        ({}, 1, True),
        ({}, 30, False),
        ({"force": True}, 1, False),
        ({"rounds": 3}, 1, False),
        ({"policy": {"node_ceiling": "50%"}}, 1, False),
        ({"rule": {"lend_by": "raise"}}, 1, False),
    ],
)
def test_only_default_settings_on_a_quiet_machine_are_fit(changes, other_work, is_fit):
    plan = Plan([], "", {}, [], [], **{"rounds": 0, "policy": {}, "rule": {}, "force": False} | changes)
    assert (bench.unfit(plan, {"other_work_percent": other_work}) == []) == is_fit


@pytest.mark.parametrize(
    "arguments", [["steap"], ["--arms", "us,them"], ["--policy", "{"], ["--rounds", "0"]]
)
def test_bad_options_are_refused(arguments, capsys):
    with pytest.raises(SystemExit):
        bench.parse(arguments)
    assert "error: argument" in capsys.readouterr().err
