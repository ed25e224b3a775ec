"""The scaling controller, over arbitrary histories."""

from cpuburst.core import lending
from hypothesis import given, settings
from hypothesis import strategies as st

CORES, THRESHOLD = 8, 4
TERMS = st.builds(
    lambda base, factor, budget_s: lending.Terms(base, base * factor, budget_s),
    st.floats(0.01, 4),
    st.floats(1.01, 10),
    st.none() | st.floats(0.1, 20),
)
# Seconds a tick, ticks, the others' load, and each borrower's demand.
PHASES = st.tuples(
    st.floats(0.05, 1), st.integers(1, 20), st.floats(0, CORES), st.tuples(*[st.floats(0, 6)] * 3)
)


def history(terms, phases):
    borrowers, load = dict.fromkeys(terms, lending.Borrower()), lending.NodeLoad()
    for seconds, ticks, others, demands in phases:
        for _ in range(ticks):
            own = others * seconds
            for (key, offer), demand in zip(terms.items(), demands):
                cores = min(demand, offer.base + borrowers[key].lent)
                sample = lending.Sample(seconds, cores * seconds, cores < demand)
                own += sample.used - lending.borrowed(borrowers[key], offer, sample)
                borrowers[key] = lending.observe_borrower(borrowers[key], offer, sample)
            load = lending.observe_node(load, seconds, own, THRESHOLD)
            for key, lent in lending.lend(borrowers, terms, load, CORES).items():
                borrowers[key] = borrowers[key]._replace(lent=lent)
            yield dict(borrowers), load


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(
    st.dictionaries(st.sampled_from("abc"), TERMS, min_size=1), st.lists(PHASES, max_size=6), st.booleans()
)
def test_loans_stay_within_bounds_and_always_end(terms, phases, ends_quiet):
    ending = (0.1, 102, 0, (0, 0, 0)) if ends_quiet else (0.1, 20, THRESHOLD + 0.1, (6, 6, 6))
    for borrowers, load in history(terms, [*phases, ending]):
        for key, borrower in borrowers.items():
            assert 0 <= borrower.lent <= terms[key].most - terms[key].base
            assert not (borrower.exhausted and borrower.lent)
        assert sum(borrower.lent for borrower in borrowers.values()) <= max(CORES - load.cores, 0) * 1.21
    assert not any(borrower.lent for borrower in borrowers.values())
