"""The agent keeps nothing that it is done with. A soak sees too few pods to show a small leak."""

import gc

import pytest
from fakes.rig import Rig

_COLLECTIONS = (dict, list, set, frozenset, tuple)


def entries_held_by(root):
    """In all collections that it reaches through the helper's own objects."""
    seen, waiting, entries = set(), [root], 0
    while waiting:
        item = waiting.pop()
        is_collection = isinstance(item, _COLLECTIONS)
        if id(item) not in seen and (is_collection or type(item).__module__.startswith("cpuburst")):
            seen.add(id(item))
            entries += len(item) if is_collection else 0
            waiting += gc.get_referents(item)
    return entries


def live_one_life(rig, name):
    """A pod borrows, has its burst shrunk, meets a full disk, is resized and goes."""
    pod = rig.add_pod(name, {"a": 400, "b": 100})
    rig.apply()
    rig.demand = {pod["a"].id: 1}
    rig.run(2)
    assert rig.quota(pod["a"]) > 40_000
    rig.kernel.set_burst(pod["b"].cgroup, 10)
    rig.run(2)
    rig.disk_is_full = True
    rig.resize(pod, a=200)
    rig.run(0.2)
    assert rig.actuate(pod)
    rig.disk_is_full = False
    rig.run(0.2)
    rig.remove_pod(pod)
    rig.run(0.2)


@pytest.mark.parametrize("nri", [True, False], ids=["NRI", "no NRI"])
def test_the_agent_holds_no_more_after_many_pods_than_after_a_few(nri):
    with Rig() as rig:
        rig.set_policy({"max_quota": "300%", "lend_by": "raise"})
        rig.add_pod("resident")
        rig.start_agent(nri)
        held = []
        for number in range(12):
            live_one_life(rig, f"visitor-{number}")
            # Outlasts what the agent remembers on purpose.
            rig.now += 3600
            rig.apply()
            rig.run(2)
            held.append(entries_held_by(vars(rig.agent)))
    # A leak keeps at least one entry for each pod. A few come and go with the phase of the agent's checks.
    assert abs(held[-1] - held[0]) < len(held) / 2, held
    assert held[0] > 0


def test_the_agent_collects_in_full_twice_a_minute(rig):
    rig.start_agent()
    gc.collect.reset_mock()
    rig.sleep(120)
    assert gc.collect.call_count == 4
