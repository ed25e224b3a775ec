"""Pods come, go and resize under faults. SOAK_SEED, SOAK_MINUTES and SOAK_ARM choose the run."""

import os

import pytest
from lab.paths import CHECKOUT
from soak import arms, endings, logs, verdict
from soak.driver import Soak
from soak.schedule import POD_WORK, make_schedule

SEED = int(os.environ.get("SOAK_SEED", "1"))
SECONDS = round(60 * float(os.environ.get("SOAK_MINUTES", "0.75")))
ARM = os.environ.get("SOAK_ARM", arms.PRODUCT)
STEPS = (*POD_WORK, *arms.faults_of(ARM))
SCHEDULE = make_schedule(SEED, SECONDS)
KEPT_JOURNAL = CHECKOUT / ".cache" / f"soak-journal-{ARM}.txt"
RSS_SLACK_KIB = 1024
# A pass that is under way holds a socket, the lock and a file or two.
OPEN_FILES_SLACK = 4

needs_the_product = pytest.mark.skipif(ARM != arms.PRODUCT, reason=f"this is the arm {ARM}")


@pytest.fixture(scope="module")
def soak(module_cluster):
    soak = Soak(module_cluster, ARM)
    yield soak
    # The guest goes with the run, and a race may not come back with the seed.
    KEPT_JOURNAL.parent.mkdir(exist_ok=True)
    KEPT_JOURNAL.write_text(soak.journal.read("--output=short-iso-precise"))


def test_every_checkpoint_finds_resizes_done_and_cgroups_as_the_policy_says(soak):
    soak.say(f"arm {ARM}, seed {SEED}, {SECONDS} s in {len(SCHEDULE.rounds)} rounds")
    try:
        soak.play(SCHEDULE)
    finally:
        counts = ", ".join(f"{soak.done[kind]} {kind}" for kind in STEPS)
        soak.say(f"summary: arm {ARM}, seed {SEED}, {sum(soak.done.values())} steps: {counts}")
        passed = f"{len(soak.settling_s)} of {len(SCHEDULE.rounds)} checkpoints passed"
        soak.say(f"summary: {passed}, the slowest after {max(soak.settling_s, default=0):.0f} s")
        soak.say(f"summary: {len(soak.excuses)} wrong quotas or misreported limits excused")
        for excuse in sorted(soak.excuses):
            soak.say(f"summary: excused {excuse}")
        for problem in soak.problems:
            soak.say(f"summary: NOT excused {problem}")
    assert set(soak.done) == set(STEPS)


@pytest.mark.skipif(ARM != arms.NO_RESIZE_HANDLING, reason="only a broken helper must fail a checkpoint")
def test_the_broken_helper_failed_a_checkpoint_on_a_resize_that_its_burst_blocked(soak):
    journal = soak.journal.read(logs.SELECTION)
    refused = {name for name, pod in soak.pods.items() if logs.times_of_refusals(pod.uid, journal)}
    failed = {
        each.partition(":")[0] for each in soak.problems if verdict.STUCK in each or " has quota " in each
    }
    soak.say(f"summary: stuck resize or wrong quota after a refused quota: {sorted(failed & refused)}")
    assert failed & refused, f"the soak failed for another reason, or not at all: {soak.problems}"


def test_no_container_ended_without_a_fault_and_no_start_failed_because_of_us(soak):
    journal = soak.journal.read(logs.SELECTION)
    assert "StartContainer" in journal
    failed_starts, refusals = logs.failed_starts(journal), logs.refused_quotas(journal)
    soak.say(
        f"summary: {len(soak.endings)} containers ended; kubelet and containerd logged"
        f" {len(failed_starts)} lines on failed starts and {len(refusals)} on refused quotas"
    )
    excuses = {each: endings.excuse(each, journal, soak.faults) for each in sorted(soak.endings)}
    for ending, excuse in excuses.items():
        what = f"{ending.pod}: container {ending.container_id[:12]} ended"
        soak.say(f"summary: excused {what}: {excuse}" if excuse else f"summary: NOT excused {what}")
    unexcused = [
        "\n  ".join([str(ending), *logs.errors_about(ending.container_id, journal)])
        for ending, excuse in excuses.items()
        if not excuse
    ]
    unexcused += filter(logs.points_at_us, failed_starts)
    assert not unexcused, "\n".join(unexcused)


@needs_the_product
def test_our_journal_has_no_traceback(soak):
    journal = soak.journal.read("--unit='cpuburst*'")
    assert ": burst " in journal
    assert "Traceback" not in journal, journal[journal.find("Traceback") :][:3000]
    soak.say(f"summary: {journal.count(': burst ')} changes of burst and {journal.count(': loan of ')} loans")


@needs_the_product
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


@needs_the_product
def test_uninstall_leaves_every_value_as_it_would_be_without_us(node, soak, playbook):
    soak.wait_for_a_raised_quota()
    assert any("legacy: app has burst" in each for each in soak.pod_problems(installed=False))
    assert playbook("cpuburst.node.uninstall", {"cpuburst_hosts": node.name}).rc == 0
    problems = soak.pod_problems(installed=False)
    soak.note_excuses()
    assert problems == []
