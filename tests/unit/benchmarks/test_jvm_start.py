"""The JVM's benchmark and scenario notice what they are there to rule out."""

from dataclasses import asdict

import pytest
from lab.errors import LabError
from lab.jvm_start import parse

from benchmarks.jvm_start import BOOST, CPU_MAX, LIMIT_ONLY, NO_LIMIT, summarise


def start(seconds, *, processors=1, midway=CPU_MAX, status="200 OK"):
    """The container's first command runs at 100 s, when the runtime has used 1 s of its CPU."""
    looks = [
        (99, {"/pod": CPU_MAX, "/pod/cri-abc": "max 100000"}),
        (101, {"/pod": CPU_MAX, "/pod/cri-abc": midway}),
        (100 + seconds, {"/pod": CPU_MAX, "/pod/cri-abc": CPU_MAX}),
    ]
    seen = {
        "answered": 100 + seconds,
        "answer": f'HTTP/1.1 {status}\n\n{{"processors": {processors}}}',
        "looks": looks,
        "stats": {"/pod": "", "/pod/cri-abc": "usage_usec 11000000\nnr_throttled 7"},
    }
    return parse(seen, "abc", "100.00 1000000")


def verdicts(boosted):
    starts = {LIMIT_ONLY: [start(20)] * 2, BOOST: [start(8), boosted], NO_LIMIT: [start(7.5)] * 2}
    records = {arm: [asdict(each) | {"host_load": 1} for each in both] for arm, both in starts.items()}
    return [each["verdict"] for each in summarise({"method": {}, "starts": records})["targets"]]


def test_a_start_counts_from_the_first_command():
    seen = start(8)
    assert (seen.seconds, seen.cpu_seconds, seen.longest_unwatched_s) == (8, 10, 7)
    assert seen.cpu_max == {"pod": [CPU_MAX], "container": [CPU_MAX]}


def test_an_error_page_is_no_answer():
    with pytest.raises(LabError, match="503"):
        start(8, status="503 Service Unavailable")


def test_one_start_that_sees_the_boost_misses_the_target():
    assert verdicts(start(8)) == ["met", "met", "met", "met"]
    assert verdicts(start(8, processors=2)) == ["met", "met", "missed", "met"]
    assert verdicts(start(8, midway="200000 100000")) == ["met", "met", "met", "missed"]
