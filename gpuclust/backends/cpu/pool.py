"""Threads for loops that release the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import count
from typing import Any


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def spans(total: int, step: int) -> list[slice]:
    """Consecutive slices of `step` items that cover `total`."""
    return [slice(start, min(start + step, total)) for start in range(0, total, step)]


class Pool:
    """Belongs to one call, so concurrent callers and forked children share nothing. Threads start on first need."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._executor: ThreadPoolExecutor | None = None

    def each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Map `function` over `items`. The calling thread works too; an error or Ctrl-C there stops the rest."""
        helpers = min(self.threads, len(items)) - 1
        if helpers < 1:
            return [function(item) for item in items]
        self._executor = self._executor or ThreadPoolExecutor(self.threads - 1, "gpuclust")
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

        futures = [self._executor.submit(work) for _ in range(helpers)]
        try:
            work()
        finally:
            futures = [future for future in futures if not future.cancel()]
            wait(futures)
        for future in futures:
            future.result()
        return results

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown()
            self._executor = None
