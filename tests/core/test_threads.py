"""The CPU back end's threads."""

import threading

import pytest

from gpuclust.core import threads
from gpuclust.core.threads import Pool


@pytest.fixture
def pool():
    pool = Pool(3)
    yield pool
    pool.close()


def test_short_maps_leave_nothing_behind_and_a_closed_pool_starts_again(pool):
    for size in range(2000):
        assert pool.each(abs, range(size % 5)) == list(range(size % 5))
    assert len(pool._helpers) <= 2
    pool.close()
    meeting = threading.Barrier(3, timeout=60)
    assert sorted(pool.each(lambda _: meeting.wait(), range(3))) == [0, 1, 2]


def test_maps_nest(pool):
    assert pool.each(lambda n: sum(pool.each(abs, range(n))), range(50)) == [n * (n - 1) // 2 for n in range(50)]


def test_an_error_on_another_thread_reaches_the_caller(pool):
    meeting, caller = threading.Barrier(2, timeout=60), threading.current_thread()

    def task(_):
        meeting.wait()
        return 1 / (threading.current_thread() is caller)

    with pytest.raises(ZeroDivisionError):
        pool.each(task, range(2))
    assert pool.each(abs, [-1, -2]) == [1, 2]


def test_a_quota_caps_the_threads_unless_their_number_is_given(monkeypatch):
    monkeypatch.setattr(threads, "visible_cores", lambda: 977)
    monkeypatch.setattr("joblib.cpu_count", lambda: 1)
    assert threads.usable_cores() == 1
    for asked, wanted in ((None, 1), (3, 3)):
        pool = Pool(asked)
        pool.each(abs, range(9))
        pool.close()
        assert pool.threads == wanted
