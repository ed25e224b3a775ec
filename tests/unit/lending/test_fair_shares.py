"""What borrowers really get by raises on a full node, where each write of a quota also refills it."""

import random

import pytest


@pytest.mark.parametrize("noise", [0, 0.15], ids=["steady load", "noisy load"])
def test_namespaces_use_equal_shares_and_the_node_stays_at_its_ceiling(make_rig, noise):
    rig, chance = make_rig(cpus=4), random.Random(1)
    rig.set_policy({"max_quota": "2000%"}, node_threshold="50%", node_ceiling="50%")
    many = [rig.add_pod(f"many-{number}", {"app": 100}, namespace="many")["app"] for number in range(8)]
    one = rig.add_pod("one", {"app": 100}, namespace="one")["app"]
    rig.demand = {one.id: 0.9} | {each.id: 0.3 for each in many}
    rig.start_agent()
    rounds = []
    for number in range(60):
        if number == 20:
            rig.writes.clear()
        rig.other_load = 0.5 + chance.uniform(-noise, noise)
        rounds.append([*rig.cpus_used(0.5, one, *many, steps=5), rig.other_load])
    mine, *theirs, others = (sum(each) / 40 for each in zip(*rounds[20:]))
    assert mine - 0.1 == pytest.approx(sum(theirs) - 0.8, rel=0.05)
    assert (mine + sum(theirs) + others) / 4 == pytest.approx(0.5, abs=0.01)
    assert noise or rig.writes == []
