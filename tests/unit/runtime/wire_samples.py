"""Shared by the tests of the wire formats."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)

CUTS = st.lists(st.integers(0, 12_000) | st.integers(0, 60), max_size=6)


def pieces(data, cuts):
    marks = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    return [data[start:end] for start, end in zip(marks, marks[1:])]
