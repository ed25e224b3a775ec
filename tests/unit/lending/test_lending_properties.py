"""The lender, over arbitrary borrowers and histories."""

import copy
import math
from dataclasses import replace

import pytest
from cpuburst.lending import accounts, top_ups
from cpuburst.lending.model import (
    Borrower,
    CpuUse,
    Demand,
    Lending,
    Meter,
    NodeLoad,
    NodeUsage,
    RoundSamples,
    Samples,
    Terms,
    Usage,
)
from cpuburst.lending.shares import decide_loans
from cpuburst.lending.step import step
from cpuburst.policy.parse import parse_policy
from cpuburst.policy.values import PRIORITIES
from cpuburst.reconcile.model import Grant, PodState, State
from cpuburst.reconcile.observation import Bandwidth
from hypothesis import example, given, settings
from hypothesis import strategies as st

CPUS, ROUNDING = 8, 1e-3
POLICY = parse_policy({"rules": [], "node_threshold": "50%"})
HALF_SUSTAINED = parse_policy({"rules": [], "sustained_ceiling": "50%"})
CAPS = {"free": math.inf, "open": math.inf, "capped": 1.5}
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)


def some_terms(limits=(0.01, 4), budgets=None, starting=None):
    return st.builds(
        lambda limit, factor, namespace, **rest: Terms(
            limit, limit * factor, namespace=namespace, namespace_cap=CAPS[namespace], **rest
        ),
        st.floats(*limits),
        st.floats(1.01, 10),
        st.sampled_from(list(CAPS)),
        budget_s=st.none() if budgets is None else budgets,
        priority=st.sampled_from(PRIORITIES),
        lend_by=st.sampled_from(["raise", "top-up"]),
        starting=st.just(False) if starting is None else starting,
    )


def some(each, most=8):
    return st.lists(each, min_size=1, max_size=most).map(lambda items: dict(zip("abcdefghijkl", items)))


def lending_on(terms, policy=POLICY, cpus=CPUS):
    """Each borrower is alone in its pod, and has one name for both and for its cgroup."""
    terms = {key: each._replace(saves=policy.holds_back_sustained_loans) for key, each in terms.items()}
    grants = {
        key: Grant(key, (key,), round(each.limit * 1e5), 100_000, 0, lend_by=each.lend_by)
        for key, each in terms.items()
    }
    return Lending(
        accounts.Ledger({(key, key): accounts.Account(each.namespace) for key, each in terms.items()}, {}),
        policy,
        cpus,
        borrowers={key: Borrower(key, None, grants[key], each) for key, each in terms.items()},
        state=State({key: PodState(key, {key: grant}, {}) for key, grant in grants.items()}),
        terms_end_at=math.inf,
    )


class Node:
    """Every container gets what it demands, as far as its limit and loan go."""

    def __init__(self, terms, policy=POLICY, cpus=CPUS):
        self.terms, self.lending, self.now = terms, lending_on(terms, policy, cpus), 0
        self.bandwidths = {
            key: {key: Bandwidth(each.grant.limit_us, 100_000, 0)}
            for key, each in self.lending.borrowers.items()
        }

    @property
    def accounts(self):
        return {key: self.lending.account(key) for key in self.terms}

    @property
    def loans(self):
        return {key: account.loan_cpus for key, account in self.accounts.items()}

    def samples(self, demands, others=0, seconds=0.1):
        usage, self.use = {}, others
        for key, loan in self.loans.items():
            cpus = min(demand := demands.get(key, 0), self.terms[key].limit + loan)
            usage[key] = Usage(seconds, cpus * seconds, cpus < demand)
            self.use += cpus
        node = CpuUse(self.lending.cpus, self.use * seconds)
        return Samples(RoundSamples(usage, NodeUsage(seconds, node, node), {}, self.bandwidths))

    def tick(self, demands, others=0, seconds=0.1):
        self.now += seconds
        samples = self.samples(demands, others, seconds)
        result = step(self.lending, self.lending.state, samples, self.now)
        pods = self.lending.state.pods
        raised = {uid: replace(pods[uid], lent_us=lent) for uid, lent in result.raises.items()}
        self.lending = result.lending._replace(state=State({**pods, **raised}))

    @property
    def shares(self):
        return {key: self.lending.demands.get(key, Demand()).share for key in self.terms}

    def run(self, seconds, demands, others=0):
        for _ in range(round(seconds * 10)):
            self.tick(demands, others)
        return self.shares


def sum_of(loans, terms, **wanted):
    return sum(
        cpus for key, cpus in loans.items() if all(getattr(terms[key], k) == v for k, v in wanted.items())
    )


# Seconds a tick, ticks, the others' load, and each borrower's demand.
PHASES = st.tuples(st.floats(0.05, 1), st.integers(1, 20), st.floats(0, CPUS), some(st.floats(0, 6), 4))


@seeded
@given(
    some(some_terms(budgets=st.none() | st.floats(0.1, 20)), 4), st.lists(PHASES, max_size=6), st.booleans()
)
def test_loans_stay_within_bounds_and_always_end(terms, phases, ends_quiet):
    node = Node(terms)
    ending = (0.1, 102, 0, {}) if ends_quiet else (0.1, 50, CPUS / 2 + 0.1, dict.fromkeys(terms, 6))
    for seconds, ticks, others, demands in [*phases, ending]:
        for _ in range(ticks):
            node.tick(demands, others, seconds)
            for key, account in node.accounts.items():
                assert 0 <= account.loan_cpus <= terms[key].largest_loan
                assert not (account.exhausted and account.loan_cpus)
            assert sum_of(node.shares, terms) <= node.lending.load.pool + ROUNDING
            assert sum_of(node.loans, terms, namespace="capped") <= CAPS["capped"] + ROUNDING
    assert sum_of(node.loans, terms) == 0


@seeded
@given(some(st.tuples(some_terms(), st.floats(0.01, 8)), 12), st.floats(0, CPUS))
def test_nobody_who_needs_more_could_get_it_from_someone_with_a_weaker_claim(offers, pool):
    # Large enough for the node's writes to deliver any share.
    terms = {
        key: each._replace(lend_by=each.lend_by if each.limit > 0.1 else "raise")
        for key, (each, _need) in offers.items()
    }
    demands = {key: Demand(need=need, quiet_s=0) for key, (_terms, need) in offers.items()}
    decided = decide_loans(
        lending_on(terms)._replace(demands=demands, load=NodeLoad(pool=pool, open=True)), {}
    )
    loans = {key: each.cpus for key, each in decided.items()}
    for key, mine in terms.items():
        is_short = loans[key] < min(demands[key].need, mine.largest_loan) - ROUNDING
        if not is_short:
            continue
        assert decided[key].refused
        is_capped = sum_of(loans, terms, namespace=mine.namespace) > mine.namespace_cap - ROUNDING
        assert is_capped or sum_of(loans, terms) == pytest.approx(pool, abs=ROUNDING)
        for other, theirs in terms.items():
            is_neighbour = theirs.namespace == mine.namespace
            if is_capped and not is_neighbour:
                continue
            assert loans[other] <= demands[other].need + ROUNDING
            if PRIORITIES.index(theirs.priority) < PRIORITIES.index(mine.priority):
                assert loans[other] < ROUNDING
            elif theirs.priority == mine.priority and is_neighbour:
                assert loans[other] <= loans[key] + ROUNDING
            elif theirs.priority == mine.priority:
                shares = [
                    sum_of(loans, terms, namespace=t.namespace, priority=t.priority) for t in (theirs, mine)
                ]
                assert shares[0] <= shares[1] + ROUNDING


@seeded
@given(some(some_terms(limits=(0.05, 0.25))), st.floats(0, 1.5))
def test_a_latecomer_has_its_share_within_a_second(terms, others):
    hungry, late = dict.fromkeys(terms, CPUS), Node(terms)
    late.run(3, hungry | {"a": 0}, others)
    assert late.run(1, hungry, others)["a"] >= 0.9 * Node(terms).run(3, hungry, others)["a"] - ROUNDING


@seeded
@given(some(some_terms(limits=(0.05, 0.3), starting=st.booleans()), 12), st.floats(0, 3))
def test_with_everyone_hungry_the_node_stays_under_its_ceiling_and_steady(terms, others):
    node, hungry = Node(terms), dict.fromkeys(terms, CPUS)
    for _ in range(15):
        node.tick(hungry, others)
        assert node.use <= (POLICY.node_ceiling_percent / 100 + 0.03) * CPUS
    assert node.run(1, hungry, others) == node.run(0.1, hungry, others) == node.run(3, hungry, others)


@settings(seeded, max_examples=25)
@given(some(some_terms(limits=(0.05, 0.3)), 6), st.floats(0, 6))
def test_runaways_spend_their_savings_and_then_never_take_the_node_above_the_sustained_ceiling(terms, others):
    terms = {key: each._replace(most=max(each.most, 3 * each.limit)) for key, each in terms.items()}
    node, hungry = Node(terms, HALF_SUSTAINED), dict.fromkeys(terms, CPUS)
    own = others + sum(each.limit for each in terms.values())
    node.run(1, hungry, others)
    for _second in range(15):
        before = node.accounts
        node.run(1, hungry, others)
        if all(account.sustained for account in before.values()):
            assert all(account.sustained for account in node.accounts.values())
            assert node.use <= max(own, (0.5 + 0.025) * CPUS) + ROUNDING
        for key, account in node.accounts.items():
            assert account.sustained or account.borrowed_s <= terms[key].savings + ROUNDING


@seeded
@given(st.floats(0, 6), st.floats(1.2, 3), st.floats(0.2, 2), st.booleans())
def test_a_spike_is_served_at_any_load_and_ahead_of_a_runaway(others, times, seconds, is_same_namespace):
    terms = {
        "spiky": Terms(0.3, 0.9, namespace="a"),
        "runaway": Terms(0.1, 8, namespace="ab"[is_same_namespace]),
    }
    node = Node(terms, HALF_SUSTAINED)
    node.run(4, {"runaway": CPUS}, others)
    assert node.accounts["runaway"].sustained
    for _round in range(round(seconds * 10)):
        node.tick({"runaway": CPUS, "spiky": 0.3 * times}, others)
        assert node.loans["spiky"] >= 0.3 * (times - 1) - ROUNDING
    assert not node.accounts["spiky"].sustained


def test_a_sustained_loan_shrinks_by_degrees_and_a_rest_earns_a_new_spike():
    node, hungry = Node({"a": Terms(0.5, CPUS)}, HALF_SUSTAINED), {"a": CPUS}
    node.run(4, hungry)
    loans = [node.run(2, hungry, others)["a"] for others in (0, 1, 2, 3, 4)]
    assert loans == pytest.approx([3.5, 2.5, 1.5, 0.5, 0], abs=0.13)
    assert (node.accounts["a"].refused, node.accounts["a"].borrowing_cpus) == ("node_busy", 0)
    node.run(3, {}, 4)
    assert node.run(0.2, hungry, 4)["a"] > 2.5


def test_only_a_loan_that_is_used_shows_as_borrowing():
    node = Node({"a": Terms(1, 3)})
    node.run(6, {"a": 2})
    assert node.accounts["a"].borrowing_cpus == pytest.approx(1, abs=0.02)
    node.run(2.2, {})
    assert (node.accounts["a"].borrowing_cpus, node.loans["a"]) == (0, 2)


def test_a_spike_that_is_over_leaves_all_to_the_next():
    node = Node({key: Terms(0.5, CPUS, namespace=key) for key in "ab"}, HALF_SUSTAINED)
    node.run(1.5, {}, 5)
    node.run(1, {"a": 2}, 5)
    node.run(0.4, {}, 5)
    assert node.run(0.1, {"b": 2}, 5) == {"a": 0, "b": pytest.approx(node.lending.load.pool)}


@settings(seeded, max_examples=25)
@given(st.floats(0.5, 10), st.floats(0.2, 4), st.integers(2, 10), st.sampled_from(["raise", "top-up"]))
@example(8, 2, 10, "raise")
def test_a_cap_is_kept_as_pods_arrive_and_the_accounts_show_what_is_written(limit, cap, pods, last_by):
    terms = {str(n): Terms(limit, 3 * limit, namespace_cap=cap) for n in range(pods)}
    terms[str(pods - 1)] = terms["0"]._replace(lend_by=last_by)
    node = Node(terms, cpus=256)
    for arrived in range(1, pods + 1):
        for _round in range(12):
            node.tick(dict.fromkeys(list(terms)[:arrived], 256))
            assert sum(node.loans.values()) <= cap + ROUNDING
            for key in (key for key in terms if terms[key].lend_by == "raise"):
                written = node.lending.state.pods[key].lent_us.get(key, 0) / 1e5
                assert node.loans[key] == pytest.approx(written, abs=1e-5)
    assert min(node.loans.values()) >= min(cap / pods, 2 * limit) / 2


@settings(seeded, max_examples=25)
@given(st.integers(1, 60), st.floats(0.05, 0.4), st.sampled_from([64, 128, 256]))
@example(40, 0.2, 128)
def test_top_ups_of_many_pods_take_neither_a_boost_nor_idle_cpu_from_other_namespaces(pods, limit, cpus):
    many = {str(n): Terms(limit, 10 * limit, namespace="many", lend_by="top-up") for n in range(pods)}
    terms = many | {
        "boost": Terms(0.5, 2, namespace="boost", lend_by="top-up", starting=True),
        "raised": Terms(1, cpus, namespace="raised"),
    }
    node = Node(terms, cpus=cpus)
    loans = node.run(1.5, dict.fromkeys(terms, cpus))
    writes = sum(loans[key] * top_ups.writes_per_cpu(each) for key, each in node.lending.borrowers.items())
    assert writes <= top_ups.most_writes_a_second(cpus) + ROUNDING <= 64_001 / cpus
    assert loans["boost"] == pytest.approx(1.5)
    assert sum(loans.values()) == pytest.approx(node.lending.load.pool, abs=ROUNDING)


@seeded
@given(st.integers(2, 40), st.sampled_from([128, 512, 4096]))
def test_when_writes_run_short_namespaces_take_turns(pods, cpus):
    names = {str(n): "many" for n in range(pods)} | {"one": "one"}
    lending = lending_on(
        {key: Terms(0.1, 2, namespace=names[key], lend_by="top-up") for key in names}, cpus=cpus
    )
    served, topped_up, seconds = [], {}, 1.01 / top_ups.most_writes_a_second(cpus)
    for number in range(60):
        meters = {key: Meter(credit=1, turn=lending.meters.get(key, Meter()).turn) for key in names}
        usage = dict.fromkeys(names, Usage(seconds, 0.01, True))
        lending = lending._replace(meters=meters, stepped_at=(number - 1) * seconds)
        lending, topped_up = top_ups.top_ups_due(lending, Samples(None, usage, topped_up), number * seconds)
        served += topped_up
    assert 29 <= served.count("one") <= 31


def test_twenty_pods_of_one_namespace_get_as_much_as_one_of_another():
    terms = {f"many-{n}": Terms(0.1, 1, namespace="many") for n in range(20)} | {
        "one": Terms(0.1, 8, namespace="one")
    }
    loans = Node(terms).run(2, dict.fromkeys(terms, CPUS))
    assert loans.pop("one") == pytest.approx(sum(loans.values())) == pytest.approx((7.2 - 2.1) / 2)


def test_looks_that_straddle_periods_do_not_make_use_within_the_limit_look_borrowed():
    node = Node({"a": Terms(0.4, 2)})
    node.run(2, {"a": 1})
    before = node.accounts["a"].borrowed_s
    for cpus in [0.2, 0.6] * 10:
        node.tick({"a": cpus})
    assert (node.loans["a"], node.accounts["a"].borrowed_s) == pytest.approx((1.6, before))


@settings(seeded, max_examples=20)
@given(some(some_terms(budgets=st.floats(0.1, 2)), 4), st.lists(some(st.floats(0, 6), 4), max_size=4))
def test_a_step_changes_none_of_its_inputs_so_it_can_be_taken_again(terms, history):
    node = Node(terms)
    node.run(1.5, dict.fromkeys(terms, 1))
    for demands in history:
        inputs = node.lending, node.lending.state, node.samples(demands), node.now + 0.1
        untouched = copy.deepcopy(inputs)
        assert step(*inputs) == step(*inputs)
        assert inputs == untouched
        node.tick(demands)


def test_a_share_that_is_not_used_goes_to_those_who_can_use_it():
    node = Node({key: Terms(0.5, 8, namespace=key) for key in ("one thread", "many")})
    loans = node.run(5, {"one thread": 1, "many": CPUS})
    assert (loans["one thread"], node.accounts["one thread"].refused) == (pytest.approx(0.7), None)
    assert loans["many"] == pytest.approx(7.2 - 1 - 0.7)


@pytest.mark.parametrize("others", [3.1, 7], ids=["over the threshold", "over the ceiling"])
def test_a_shrinking_pool_is_taken_by_degrees_and_from_the_lowest_priority_first(others):
    node = Node({priority: Terms(0.5, 2, priority=priority) for priority in PRIORITIES})
    hungry = dict.fromkeys(PRIORITIES, CPUS)
    history = [node.run(2, hungry)] + [node.run(0.1, hungry, others) for _ in range(50)]
    for before, after in zip(history, history[1:]):
        assert sum(before.values()) - 1.25 <= sum(after.values()) <= sum(before.values()) + ROUNDING
        assert after["normal"] == 1.5 or after["low"] < ROUNDING
        assert after["high"] == 1.5 or after["normal"] < ROUNDING
    assert (sum(history[0].values()), sum(history[-1].values())) == (4.5, 0)


@seeded
@given(
    some_terms(limits=(0.05, 0.5), budgets=st.floats(0.5, 5)),
    st.lists(st.floats(0.05, 0.15), min_size=1, max_size=9),
)
def test_a_hungry_container_gets_its_budget_once_and_one_look_more(terms, intervals):
    node, total = Node({"a": terms}), 0
    node.run(1.5, {})
    for seconds in intervals * (200 // len(intervals)):
        total += node.loans["a"] * seconds
        node.tick({"a": CPUS}, seconds=seconds)
    assert total <= terms.budget + terms.largest_loan * 0.15


@seeded
@given(st.floats(0.05, 2), st.floats(1.1, 10), st.floats(0, 1), st.floats(1, 1.5), st.integers(0, 99))
def test_top_ups_give_the_loan_whatever_each_one_refills(limit, factor, burst, yields, phase):
    terms, loan = Terms(limit, limit * factor, burst_s=burst * limit * 0.1), limit * (factor - 1)
    state, quota, bucket, total, used = Meter(), terms.quota_s, 0, 0, 0
    every_ms = int(top_ups.between_looks_s(terms, loan) * 1000)
    for ms in range(1, 10_001):
        if ms % 100 == phase:
            bucket = min(bucket + quota, quota * (1 + burst))
        taken = min(bucket, 64 / 1000)
        bucket, used, total = bucket - taken, used + taken, total + taken
        if ms % every_ms == 0:
            state, used = top_ups.measure(state, terms, loan, Usage(every_ms / 1000, used, False)), 0
            assert not state.has_failed
            if top_ups.is_due(state, terms):
                state, bucket = top_ups.topped_up(state, 0), bucket + quota * yields
    assert total / 10 == pytest.approx(limit * factor, rel=0.05)


@seeded
@given(st.lists(st.floats(1, 400), min_size=1, max_size=30))
def test_a_crash_loop_renews_its_boost_once_in_five_minutes(lifetimes):
    account, now, boosts = accounts.Account("prod"), 0, []
    for number, lifetime in enumerate([*lifetimes, 0]):
        account = accounts.with_container(account, str(number), now)
        boosts += [now] * (account.boosted_at == now)
        assert now - boosts[-1] < 300
        now += lifetime
    assert boosts[:2] == [0, lifetimes[0]]
    assert all(later - earlier >= 300 for earlier, later in zip(boosts[1:], boosts[2:]))
