"""Threads for loops that release the GIL."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from itertools import count
from threading import Lock
from typing import Any

_LEAST_SHARED_TAKE = 1 << 16  # places, which take about as long as starting a thread
_TASKS_OF_A_MILLISECOND = 4  # if each holds the lock for 60 microseconds


def visible_cores() -> int:
    """Those that this process may run on. It is at least `usable_cores`, and costs nothing to find."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_cores() -> int:
    """As many of those as a container's CPU quota pays for."""
    return _within_quota(visible_cores())


@cache
def _within_quota(cores: int) -> int:
    from joblib import cpu_count  # 30 ms, which a call too small for threads does not pay

    return min(cores, cpu_count())


def spans(total: int, step: int) -> list[slice]:
    """Consecutive slices of `step` items that cover `total`."""
    return [slice(start, min(start + step, total)) for start in range(0, total, step)]


def take_each(each: Callable, lookups: Sequence[tuple[Any, Any]]) -> list[Any]:
    """`array.take(places)` for each pair. Long ones wait for memory, so they go to a pool's `each`."""
    if len(lookups[0][1]) < _LEAST_SHARED_TAKE:
        return [array.take(places) for array, places in lookups]
    return each(lambda lookup: lookup[0].take(lookup[1]), lookups)


class Pool:
    """Belongs to one call, so concurrent callers and forked children share nothing. Threads start on first need."""

    def __init__(self, threads: int | None) -> None:
        self.threads, self._automatic = threads or visible_cores(), not threads
        self._executor: ThreadPoolExecutor | None = None
        self._busy = Lock()
        self._work: Callable[[], None] | None = None
        self._helpers: list[Future] = []  # one that has not started by the end of a map serves the next

    def split(self, total: int, step: int) -> list[slice]:
        """As `spans`, where `step` items take about a millisecond; but a short job is cut finer, for more threads.

        Each task holds Python's lock for a while, so the best number of them grows as the root of the work.
        """
        tasks = min(int(_TASKS_OF_A_MILLISECOND * math.sqrt(total / step)), 2 * self.threads) * (self.threads > 1)
        return spans(total, min(step, -(-total // tasks)) if tasks else step)

    def each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Map `function` over `items`. The calling thread works too; an error or Ctrl-C there stops the rest.

        A map inside another runs on its own thread alone.
        """
        if self._automatic and len(items) > 1:
            self.threads, self._automatic = min(self.threads, usable_cores()), False
        helpers = min(self.threads, len(items)) - 1
        if helpers < 1 or not self._busy.acquire(blocking=False):
            return [function(item) for item in items]
        results: list[Any] = [None] * len(items)
        tickets = count()
        stopped = False

        def work() -> None:
            nonlocal stopped
            try:
                while not stopped and (ticket := next(tickets)) < len(items):
                    results[ticket] = function(items[ticket])
            finally:
                stopped = True

        try:
            self._work = work
            self._executor = self._executor or ThreadPoolExecutor(self.threads - 1, "gpuclust")
            self._helpers += [self._executor.submit(self._help) for _ in range(helpers - len(self._helpers))]
            work()
        finally:
            self._work, stopped = None, True
            started = [helper for helper in self._helpers if helper.running() or helper.done()]
            self._helpers = [helper for helper in self._helpers if helper not in started]
            wait(started)
            self._busy.release()
        for helper in started:
            helper.result()
        return results

    def _help(self) -> None:
        if (work := self._work) is not None:
            work()

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown()
            self._executor, self._helpers = None, []
