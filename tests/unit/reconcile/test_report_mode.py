import json

import pytest


def set_mode(rig, mode):
    rig.write("etc/cpuburst/node.json", json.dumps({"mode": mode}))


@pytest.fixture
def pod(each_rig):
    each_rig.set_policy({"max_quota": "300%"})
    return each_rig.add_pod("web")


def test_report_mode_shows_what_it_would_do_and_writes_nothing(each_rig, pod):
    rig = each_rig
    set_mode(rig, "report")
    rig.apply()
    rig.start_agent(nri=True)
    rig.demand[pod["app"].id] = 2
    rig.add_pod("later")
    rig.run(3)
    assert rig.writes == []
    row = rig.row(pod["app"])
    assert (row["reason"], row["wanted_burst_us"], row["actual_burst_us"]) == ("matched", 40_000, 0)
    assert (rig.status()["mode"], rig.status()["warnings"]) == ("report", [])


def test_going_over_to_report_mode_takes_our_values_back(each_rig, pod):
    each_rig.apply()
    assert each_rig.bursts(pod) == [40_000, 40_000]
    set_mode(each_rig, "report")
    each_rig.apply()
    assert each_rig.bursts(pod) == [0, 0]
