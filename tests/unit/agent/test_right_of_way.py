"""Long loops wait for another thread's urgent work, but not for their own and not for ever."""

import contextlib
import threading
from types import SimpleNamespace

import pytest
from cpuburst import right_of_way as module
from cpuburst.right_of_way import giving_way, right_of_way


@pytest.fixture
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: sum(slept), sleep=slept.append))
    return slept


@contextlib.contextmanager
def claimed_by_another_thread():
    claimed, done = threading.Event(), threading.Event()

    def claim():
        with right_of_way():
            claimed.set()
            done.wait()

    thread = threading.Thread(target=claim)
    thread.start()
    claimed.wait()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_a_loop_waits_for_a_claim_until_it_lapses(waits):
    with claimed_by_another_thread():
        assert list(giving_way(range(1000))) == list(range(1000))
    assert sum(waits) == pytest.approx(0.05, abs=0.002)


def test_a_thread_with_a_claim_of_its_own_never_waits(waits):
    with claimed_by_another_thread(), right_of_way():
        with right_of_way():
            pass
        assert list(giving_way("ab")) == ["a", "b"]
    assert list(giving_way("ab")) == ["a", "b"]
    assert waits == []
