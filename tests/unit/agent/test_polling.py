"""Files that are kept open give what a fresh look gives."""

import pytest
from cpuburst.cgroup.polling import PollingController


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("has_burst", [True, False])
def test_polling_agrees_with_a_fresh_look_through_changes_and_removal(make_rig, version, has_burst):
    rig = make_rig(cgroup_version=version, has_burst=has_burst)
    plain = rig.process().controller
    poller = PollingController(plain)

    def check():
        for cgroup in ("a", "b", "a", "b"):
            counters = plain.counters(cgroup)
            assert poller.bandwidth(cgroup) == plain.bandwidth(cgroup)
            assert poller.activity(cgroup) == (counters and (counters.usage_us, counters.throttled_periods))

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
