"""Files that are kept open give what a fresh look gives."""

from pathlib import Path

import pytest
from cpuburst.node.cgroup.polling import PollingController


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("has_burst", [True, False])
def test_polling_agrees_with_a_fresh_look_through_changes_and_removal(make_rig, version, has_burst):
    rig = make_rig(cgroup_version=version, has_burst=has_burst)
    plain = rig.process().observer.controller
    poller = PollingController(plain)

    def check():
        for cgroup in ("a", "b", "a", "b"):
            counters = plain.counters(cgroup)
            assert poller.bandwidth(cgroup) == plain.bandwidth(cgroup)
            assert poller.activity(cgroup) == (counters and (counters.usage_us, counters.throttled_periods))
            assert poller.usages_us([cgroup]) == [counters and counters.usage_us]
        assert poller.usages_us(["a", "b"]) == [*poller.usages_us(["a"]), *poller.usages_us(["b"])]

    rig.kernel.create("a", 40_000)
    check()
    rig.kernel.set_quota("a", None)
    rig.kernel.account("a", 1234, throttled=True)
    check()
    assert poller.activity("a") == (1234, 1)
    rig.kernel.remove("a")
    check()
    # Its files take the descriptors that the other's had.
    rig.kernel.create("b", 70_000, 50_000)
    check()
    poller.close_files()
    rig.kernel.create("a", 20_000)
    check()
    poller.close_files()


@pytest.mark.parametrize("change", ["quota", "burst", "removal", "closing"])
def test_any_change_to_what_was_read_is_noticed(each_rig, change):
    kernel, poller = each_rig.kernel, PollingController(each_rig.process().observer.controller)
    for cgroup in ("a", "b"):
        kernel.create(cgroup, 40_000)
    for has_open_files in (False, True):
        poller.forget_bandwidths()
        poller.bandwidth("a")
        poller.bandwidth("b")
        assert poller.bandwidths_are_unchanged() == has_open_files
    {
        "quota": lambda: kernel.set_quota("b", 50_000),
        "burst": lambda: kernel.set_burst("b", 1),
        "removal": lambda: kernel.remove("b"),
        "closing": lambda: poller.close_files(["b"]),
    }[change]()
    assert not poller.bandwidths_are_unchanged()
    poller.close_files()


def test_the_agent_closes_the_files_of_a_removed_pod_and_no_others(each_rig):
    def open_files(pod):
        return {path for path in Path("/proc/self/fd").iterdir() if pod.cgroup in str(path.resolve())}

    each_rig.set_policy({"max_quota": "300%"})
    leaving, staying = each_rig.add_pod("leaving"), each_rig.add_pod("staying")
    each_rig.start_agent(nri=True)
    each_rig.run(3)
    kept = open_files(staying)
    assert len(open_files(leaving)) == len(kept) > 0
    each_rig.remove_pod(leaving)
    each_rig.run(0.1)
    assert (open_files(leaving), open_files(staying)) == (set(), kept)
