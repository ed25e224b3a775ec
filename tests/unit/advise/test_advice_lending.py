"""The sampler on a fake node that has a policy, an agent's accounts and processes."""

import json
import os

import pytest
from cpuburst.advise import wording
from cpuburst.advise.terminal import advice_text
from cpuburst.lending.accounts import REFUSALS, Account, Ledger
from cpuburst.lending.ledger import write_ledger
from cpuburst.policy.pods import PodFilter
from cpuburst.util.files import take_lock
from cpuburst.util.paths import NodePaths
from fake_processes import add_process, go_program
from fakes.node import FakeNode
from test_advice_sampler import by_name, sample

QUOTA = 20_000


@pytest.fixture
def fake():
    with FakeNode() as node:
        yield node


@pytest.fixture
def agent(fake):
    lock = take_lock(str(fake.root / "run/cpuburst/agent.lock"), 0)
    yield
    os.close(lock)


def account(fake, pod, borrowed_s=0, loan_cpus=0, **refused_s):
    entry = Account("default", loan_cpus=loan_cpus, borrowed_s=borrowed_s, refused_s=refused_s)
    write_ledger(NodePaths(str(fake.root)), Ledger({(pod.uid, "app"): entry}, {}))


def run(fake, container, used_us, throttled=False):
    """One period. A throttled one has one thread waiting for the rest of it."""
    cgroup = container.cgroup
    fake.kernel.account(cgroup, used_us, throttled)
    periods, throttles, usage = fake.kernel._counters[cgroup]
    stat = f"nr_periods {periods}\nnr_throttled {throttles}\nusage_usec {usage}\n"
    (fake.kernel.mount / cgroup / "cpu.stat").write_text(f"{stat}throttled_usec {throttles * 80_000}")


def long_spikes(fake, pod, period):
    """150 ms of work every 1.5 s, which takes 600% of the limit."""
    run(fake, pod["app"], QUOTA if period % 15 < 7 else 10_000 * (period % 15 == 7), period % 15 < 7)


def judged(fake, each_period, seconds=10):
    report = sample(fake, each_period, seconds)
    return report["containers"][0], advice_text(report)


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refused_loan_is_named_and_no_higher_quota_is_proposed(fake, agent, cause):
    fake.set_policy({"max_quota": "300%", "quota_budget": "20s", "priority": "low"})
    pod = fake.add_pod("web", {"app": 200})
    account(fake, pod, yesterday=9_000)

    def each_period(period):
        long_spikes(fake, pod, period)
        account(fake, pod, borrowed_s=0.1, yesterday=9_000, **{cause: period * 0.045})

    row, text = judged(fake, each_period)
    assert (row["verdict"], row["reason"], row["refused"]) == ("scaling", cause, cause)
    assert (row["max_quota_percent"], row["quota_budget_s"], row["priority"]) == (300, 20, "low")
    assert "its rule allows a loan, but" in text
    assert "max_quota" not in wording.action(row)


def test_a_loan_that_came_and_was_too_small_is_raised(fake, agent):
    fake.set_policy({"max_quota": "150%", "lend_by": "top-up"})
    pod = fake.add_pod("web", {"app": 200})

    def each_period(period):
        long_spikes(fake, pod, period)
        account(fake, pod, borrowed_s=period / 200, loan_cpus=0.1, node_busy=period / 200)

    row, _text = judged(fake, each_period)
    assert (row["reason"], row["refused"], row["lend_by"]) == ("long_spikes", None, "top-up")
    assert row["max_quota_percent"] > 300


@pytest.mark.parametrize(
    ("threshold", "borrowed_cpus", "reason"),
    [("50%", 0, "node_busy"), ("80%", 0, "not_lent"), ("50%", 3, "not_lent")],
)
def test_without_an_account_the_nodes_own_use_tells(fake, agent, threshold, borrowed_cpus, reason):
    fake.set_policy({"max_quota": "300%"}, node_threshold=threshold)
    pod, other = fake.add_pod("web", {"app": 200}), fake.add_pod("other")

    def each_period(period):
        long_spikes(fake, pod, period)
        account(fake, other, borrowed_s=borrowed_cpus * period / 10)
        fake.account_cpu(0.1, 6)

    row, text = judged(fake, each_period)
    assert (row["reason"], row["max_quota_percent"]) == (reason, 300)
    assert ("this node was too busy to lend, above" in text) == (reason == "node_busy")


def test_a_loan_that_came_once_on_a_busy_node_is_not_made_larger(fake, agent):
    fake.set_policy({"max_quota": "150%"}, node_ceiling="70%")
    pod = fake.add_pod("web", {"app": 200})

    def each_period(period):
        long_spikes(fake, pod, period)
        account(fake, pod, borrowed_s=0.1)
        fake.account_cpu(0.1, 6)

    row, _text = judged(fake, each_period)
    assert (row["reason"], row["max_quota_percent"]) == ("node_busy", 150)


@pytest.mark.parametrize(
    ("flag", "reason"), [(None, "no_agent"), ("disabled", "disabled"), ("lending-disabled", "disabled")]
)
def test_a_node_that_lends_nothing_says_why(fake, flag, reason):
    fake.set_policy({"max_quota": "300%"})
    if flag:
        fake.write(f"var/lib/cpuburst/{flag}", "")
    pod = fake.add_pod("web", {"app": 200})
    row, _text = judged(fake, lambda period: long_spikes(fake, pod, period))
    assert (row["reason"], row["max_quota_percent"]) == (reason, 300)


@pytest.mark.parametrize("runs_dry", [False, True])
def test_top_ups_that_help_are_kept_though_the_quota_never_moved(fake, agent, runs_dry):
    caps = [{"namespaces": "team-*", "cpus": 2}]
    fake.set_policy({"max_quota": "300%", "lend_by": "top-up"}, node_ceiling="80%", namespace_caps=caps)
    pod = fake.add_pod("web", {"app": 200})
    add_process(fake, pod["app"], age_s=9_000, content=go_program())

    def each_period(period):
        run(fake, pod["app"], 50_000 * (period % 10 == 0), runs_dry and period % 10 == 0)
        account(fake, pod, borrowed_s=period / 300)

    report = sample(fake, each_period)
    row = report["containers"][0]
    assert (row["reason"], row["max_quota_percent"], row["lend_by"]) == ("helped", 300, "top-up")
    assert report["lending_keys"] == {"node_ceiling": "80%", "namespace_caps": caps}


@pytest.mark.parametrize(
    ("process", "language"),
    [
        ({"program": "java"}, "jvm"),
        ({"content": go_program()}, "go-1.25"),
        ({"program": "SECRET", "threads": ["SECRET"]}, None),
    ],
)
def test_the_language_is_named_and_the_way_to_lend_is_left_to_the_agent(fake, process, language):
    pod = fake.add_pod("web", {"app": 200})
    add_process(fake, pod["app"], age_s=9_000, **process)
    row, text = judged(fake, lambda period: long_spikes(fake, pod, period), seconds=6)
    assert (row["reason"], row["language"], row["lend_by"]) == ("long_spikes", language, None)
    assert "lend_by" not in text
    assert "SECRET" not in json.dumps(row)


def test_a_spike_is_no_cause_for_a_warning_on_a_node_above_its_sustained_ceiling(fake, agent):
    fake.set_policy({"max_quota": "300%"}, sustained_ceiling="50%")
    pod = fake.add_pod("web", {"app": 200})
    row, text = judged(fake, lambda period: (long_spikes(fake, pod, period), fake.account_cpu(0.1, 6)))
    assert (row["reason"], row["outlasts_savings"]) == ("not_lent", False)
    assert "too busy" not in text


def test_a_loan_beyond_savings_is_refused_on_such_a_node(fake, agent):
    fake.set_policy({"max_quota": "300%"}, sustained_ceiling="50%")
    pod = fake.add_pod("web", {"app": 200})

    def each_period(period):
        run(fake, pod["app"], QUOTA * (period < 200), period < 200)
        fake.account_cpu(0.1, 6)

    row, text = judged(fake, each_period, seconds=30)
    assert (row["reason"], row["outlasts_savings"]) == ("node_busy", True)
    assert "too busy to lend for more than a spike" in text


def test_go_at_its_limit_wants_more_though_it_is_not_throttled(fake):
    pods = [fake.add_pod(name, {"app": 2000}) for name in ("go", "other")]
    add_process(fake, pods[0]["app"], age_s=9_000, content=go_program())
    rows = by_name(sample(fake, lambda _period: [run(fake, pod["app"], 195_000) for pod in pods], 5))
    assert (rows["go", "app"]["reason"], rows["go", "app"]["suggested_limit_millicores"]) == (
        "self_capped",
        2500,
    )
    assert rows["other", "app"]["reason"] == "not_throttled"


def started(fake, age_s, throttled_s, program="java", used_us=QUOTA):
    """A container that was throttled for this long before we came."""
    pod = fake.add_pod("web", {"app": 200})
    add_process(fake, pod["app"], program, age_s)
    periods = throttled_s * 10
    fake.kernel._counters[pod["app"].cgroup] = (periods, periods, periods * used_us)
    run(fake, pod["app"], 0)
    return pod


def starting(fake, pod, for_periods, then=lambda period: None):
    return lambda period: run(fake, pod["app"], QUOTA, True) if period <= for_periods else then(period)


def boost(row):
    return row["verdict"], row["reason"], row["startup_quota_percent"], row["startup_s"]


def test_a_start_within_the_watch_gets_a_boost_and_no_higher_limit(fake):
    pods = []

    def each_period(period):
        if period == 20:
            pods.append(started(fake, age_s=3, throttled_s=0, program="python3"))
        elif 20 < period <= 570:
            run(fake, pods[0]["app"], QUOTA, True)

    row, text = judged(fake, each_period, seconds=70)
    assert boost(row) == ("startup", "slow_start", 500, 90)
    assert (row["max_quota_percent"], row["suggested_limit_millicores"]) == (None, None)
    assert "startup_quota 500% for 90s" in text
    assert "throttled for 55 s of its first 55 s" in text


def test_what_follows_the_start_is_judged_by_itself(fake):
    pod = started(fake, age_s=30, throttled_s=30)

    def short_spikes(period):
        if period > 110:
            run(fake, pod["app"], {0: QUOTA, 1: 10_000}.get(period % 5, 0), period % 5 == 0)

    row, text = judged(fake, starting(fake, pod, 50, short_spikes), seconds=20)
    assert boost(row) == ("burst", "short_spikes", 500, 60)
    assert "give it burst; boost its start" in text


def test_an_init_container_is_all_start(fake):
    pod = started(fake, age_s=2, throttled_s=2, program="migrate")
    row, _text = judged(
        fake, starting(fake, pod, 60, lambda period: period == 61 and fake.stop(pod, "app")), 11
    )
    assert boost(row) == ("startup", "slow_start", 500, 60)


@pytest.mark.parametrize(("age_s", "is_doubted"), [(10, True), (9_000, False)])
def test_a_start_that_has_not_ended_is_not_called_one(fake, age_s, is_doubted):
    pod = started(fake, age_s, throttled_s=10)
    row, text = judged(fake, starting(fake, pod, 999))
    assert boost(row) == ("limit", "saturated", None, None)
    assert ("may still be starting" in text) == is_doubted


@pytest.mark.parametrize(
    ("past", "expected"),
    [
        ({"age_s": 50, "throttled_s": 40, "program": "app"}, ("startup", "slow_start", 500, 90)),
        ({"age_s": 250, "throttled_s": 40, "program": "app"}, ("startup", "likely_slow_start", 500, 60)),
        ({"age_s": 9_000, "throttled_s": 40}, ("startup", "likely_slow_start", 500, 60)),
        # It can have been at any time.
        ({"age_s": 9_000, "throttled_s": 40, "program": "app"}, ("fine", "throttled_earlier", None, None)),
        # Too long for a start, and too short to matter.
        ({"age_s": 9_000, "throttled_s": 900}, ("fine", "idle", None, None)),
        ({"age_s": 50, "throttled_s": 3}, ("fine", "idle", None, None)),
        # Under a lower limit, before a resize.
        ({"age_s": 50, "throttled_s": 40, "used_us": 5_000}, ("fine", "idle", None, None)),
    ],
)
def test_counters_that_stand_still_say_only_so_much(fake, past, expected):
    started(fake, **past)
    assert boost(judged(fake, lambda _period: None, 6)[0]) == expected


@pytest.mark.parametrize(
    ("own_periods", "own_wait_us", "pods_use", "expected"),
    [
        (400, 10_000, 1, ("startup", "slow_start", 500, 90)),
        (0, 0, 1, ("startup", "slow_start", 500, 90)),
        # Most of the pod's work was another container's, or that of this one before a restart.
        (0, 0, 3, ("fine", "idle", None, None)),
    ],
)
def test_a_start_may_have_waited_for_the_pods_quota(fake, own_periods, own_wait_us, pods_use, expected):
    pod = started(fake, age_s=50, throttled_s=0)
    for cgroup, periods, wait_us, used_us in (
        (pod["app"].cgroup, own_periods, own_wait_us, 400 * QUOTA),
        (pod.cgroup, 400 * pods_use, 80_000, 400 * pods_use * QUOTA),
    ):
        (fake.kernel.mount / cgroup / "cpu.stat").write_text(
            f"nr_periods {periods}\nnr_throttled {periods}\n"
            f"usage_usec {used_us}\nthrottled_usec {periods * wait_us}\n"
        )
    assert boost(judged(fake, lambda _period: None, 6)[0]) == expected


def test_old_counters_that_still_move_are_no_start(fake):
    pod = started(fake, age_s=9_000, throttled_s=40)
    row, _text = judged(
        fake, starting(fake, pod, 0, lambda period: run(fake, pod["app"], QUOTA * (period > 70), period > 90))
    )
    assert (row["startup_quota_percent"], row["start_throttled_s"]) == (None, None)


def test_a_kernel_without_burst_gets_no_top_ups():
    with FakeNode(has_burst=False) as fake:
        started(fake, age_s=50, throttled_s=40)
        spiky = fake.add_pod("spiky", {"app": 200})
        add_process(fake, spiky["app"], "java", age_s=9_000)
        rows = by_name(sample(fake, lambda period: long_spikes(fake, spiky, period), 6))
    assert boost(rows["web", "app"]) == ("fine", "throttled_earlier", None, None)
    assert (rows["spiky", "app"]["reason"], rows["spiky", "app"]["lend_by"]) == ("no_kernel_burst", None)


@pytest.mark.parametrize(
    ("age_s", "refused_s", "expected"),
    [
        (10, 0, ("fine", "too_little_data", 400, 20)),
        (10, 5, ("startup", "priority", 400, 20)),
        (50, 0, ("startup", "boost_too_short", 400, 90)),
        (9_000, 0, ("limit", "saturated", 400, 20)),
    ],
)
def test_a_boost_in_force_is_kept(fake, agent, age_s, refused_s, expected):
    fake.set_policy({"startup_quota": "400%", "startup_time": "20s"})
    pod = started(fake, age_s, throttled_s=min(age_s, 50))
    periods = 999 if age_s > 300 else 50

    def each_period(period):
        starting(fake, pod, periods)(period)
        account(fake, pod, borrowed_s=1, priority=refused_s)
        fake.account_cpu(0.1, 6)  # Over the threshold, which does not hold for a boost.

    assert boost(judged(fake, each_period, 12)[0]) == expected


def test_the_rule_of_a_lowered_limit_outlives_a_quiet_sample(fake, agent):
    fake.set_policy({"max_quota": "2000m", "startup_quota": "2000m"})
    started(fake, age_s=9_000, throttled_s=0)
    row, _text = judged(fake, lambda _period: None, 6)
    assert (row["reason"], row["max_quota_percent"], row["startup_quota_percent"]) == ("idle", 1000, 1000)


def test_use_under_a_boost_is_not_taken_for_living_on_loans(fake, agent):
    fake.set_policy({"startup_quota": "400%", "startup_time": "20s"})
    pod = started(fake, age_s=15, throttled_s=0)
    row, _text = judged(fake, lambda period: run(fake, pod["app"], 3 * QUOTA * (period < 50)), 12)
    assert boost(row) == ("fine", "idle", 400, 20)


@pytest.mark.parametrize(
    ("only", "pods"),
    [(PodFilter("shop"), ["a", "b"]), (PodFilter("shop", "b"), ["b"]), (PodFilter("shop", "c"), [])],
)
def test_a_filter_leaves_the_others_out(fake, only, pods):
    for namespace, name in [("shop", "a"), ("shop", "b"), ("pay", "b"), ("pay", "c")]:
        fake.add_pod(name, namespace=namespace)
    report = sample(fake, seconds=5, only=only)
    assert sorted((row["namespace"], row["pod"]) for row in report["containers"]) == [
        ("shop", pod) for pod in pods
    ]
    assert (advice_text(report) == "No container of pod shop/c ran on this node.") == (not pods)
