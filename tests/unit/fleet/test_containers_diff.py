"""The containers that `site --check --diff` lists, from the real module on a fake node."""

import json

import pytest
from fakes.node import FakeNode
from install_fakes import Machine


@pytest.fixture
def site(monkeypatch, tmp_path):
    with FakeNode() as node:
        node.add_pod("web", {"app": 400, "bare": None}, namespace="prod")
        (node.root / "run/systemd/system").rmdir()
        machine = Machine(node.root, monkeypatch)
        machine.diff_folder = str(tmp_path)

        def run(check=True, mode="enforce", **keys):
            policy = json.dumps({"rules": [{"name": "web", "match": "all", **keys}]})
            diffs = machine.install(check, policy=policy, settings={"mode": mode})["diff"]
            (diff,) = (each for each in diffs if each["after_header"] == "containers")
            return diff["before"], diff["after"]

        yield run


def lines(before, after):
    return f"prod/web/app: burst {before}\n", f"prod/web/app: burst {after} (rule web)\n"


def test_burst_alone(site):
    assert site(burst="25%") == lines("0ms", "10ms")


@pytest.mark.parametrize("mode", ["enforce", "report"])
def test_every_key_for_lending_is_shown(site, mode):
    keys = {"max_quota": 2, "lend_by": "top-up", "quota_budget": "5m", "priority": "low"}
    assert site(mode=mode, startup_quota="400%", startup_time="90s", **keys) == lines(
        "0ms",
        "40ms, max_quota 500% (2000m), lend_by top-up, quota_budget 300s, "
        "startup_quota 400% (1600m), startup_time 90s, priority low",
    )


def test_a_change_of_lending_alone_is_listed(site):
    site(check=False, burst=0, max_quota="200%")
    had = "0ms, max_quota 200% (800m), lend_by auto"
    assert site(burst=0, max_quota="800m") == ("", "")
    assert site(burst=0, max_quota="200%", priority="high") == lines(had, f"{had}, priority high")
    assert site(burst=0) == lines(had, "0ms")
