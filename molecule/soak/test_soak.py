"""Pods come, go and resize under faults. SOAK_SEED and SOAK_MINUTES choose the schedule."""

import os
from collections import Counter

import pytest
from lab.paths import CHECKOUT
from soak import blame
from soak.driver import Soak
from soak.schedule import FAULTS, POD_WORK, make_schedule

SEED = int(os.environ.get("SOAK_SEED", "1"))
SECONDS = round(60 * float(os.environ.get("SOAK_MINUTES", "0.75")))
SCHEDULE = make_schedule(SEED, SECONDS)
KEPT_JOURNAL = CHECKOUT / ".cache" / "soak-journal.txt"
RSS_SLACK_KIB = 1024
# A pass that is under way holds a socket, the lock and a file or two.
OPEN_FILES_SLACK = 4


@pytest.fixture(scope="module")
def soak(module_cluster):
    soak = Soak(module_cluster)
    yield soak
    # The guest goes with the run, and a race may not come back with the seed.
    KEPT_JOURNAL.parent.mkdir(exist_ok=True)
    KEPT_JOURNAL.write_text(soak.journal.read("--output=short-iso-precise"))


def test_every_checkpoint_finds_resizes_done_and_cgroups_as_the_policy_says(soak):
    soak.say(f"seed {SEED}, {SECONDS} s in {len(SCHEDULE.rounds)} rounds")
    try:
        soak.play(SCHEDULE)
    finally:
        counts = ", ".join(f"{soak.done[kind]} {kind}" for kind in (*POD_WORK, *FAULTS))
        soak.say(f"summary: seed {SEED}, {sum(soak.done.values())} steps: {counts}")
        passed = f"{len(soak.settling_s)} of {len(SCHEDULE.rounds)} checkpoints passed"
        soak.say(f"summary: {passed}, the slowest after {max(soak.settling_s, default=0):.0f} s")
        soak.say(f"summary: quotas that the platform left wrong: {sorted(soak.left_by_platform)}")
    assert set(soak.done) == {*POD_WORK, *FAULTS}


def test_no_pod_failed_because_of_us(soak):
    journal = soak.journal.read("--unit=kubelet --unit=containerd")
    assert "StartContainer" in journal
    failed_starts, refusals = blame.failed_starts(journal), blame.refused_quotas(journal)
    soak.say(
        f"summary: {len(soak.endings)} containers ended; kubelet and containerd logged"
        f" {len(failed_starts)} lines on failed starts and {len(refusals)} on refused quotas"
    )
    causes = {each: blame.their_cause(each, journal, soak.run_was_full) for each in sorted(soak.endings)}
    soak.say(f"summary: why they ended: {dict(Counter(causes.values()))}")
    ours = [str(ending) for ending, cause in causes.items() if not cause]
    ours += filter(blame.points_at_us, failed_starts)
    assert not ours, "\n".join(ours)


def test_our_journal_has_no_traceback(soak):
    journal = soak.journal.read("--unit='cpuburst*'")
    assert ": burst " in journal
    assert "Traceback" not in journal, journal[journal.find("Traceback") :][:3000]
    soak.say(
        f"summary: {journal.count(': burst ')} changes of burst and {journal.count(': quota ')} of quota"
    )


@pytest.mark.skipif(
    sum(each.spares_the_agent for each in SCHEDULE.rounds) < 2, reason="no agent lives long in a short soak"
)
def test_the_agents_memory_and_open_files_are_flat(soak):
    assert len(soak.spared_agent) >= 2, "the soak ended early"
    # The round before the first sample was its warm-up.
    first, *_, last = soak.spared_agent
    soak.say(f"summary: first {first}; {len(soak.spared_agent) - 1} rounds later {last}")
    assert first.pid == last.pid, "the agent ended by itself"
    assert last.rss_kib <= first.rss_kib + RSS_SLACK_KIB
    assert last.other_files <= first.other_files + OPEN_FILES_SLACK


def test_uninstall_leaves_every_value_as_it_would_be_without_us(node, soak, playbook):
    soak.wait_for_a_raised_quota()
    assert any("legacy: app has burst" in each for each in soak.pod_problems(installed=False))
    assert playbook("cpuburst.node.uninstall", {"cpuburst_hosts": node.name}).rc == 0
    assert soak.pod_problems(installed=False) == []
