"""How much of a job runs outside the thread pool, and what many cores could gain: `python -m bench.serial [JOB ...]`.

A job is DATA,ROWS,COLUMNS,METHOD[,METRIC]. For the gain, the job is cut into tasks as for 64 threads, and they are run
one at a time. Each step then counts as its longest task, or as an equal share of them all if that is more. That leaves
out memory bandwidth and Python's lock, so it is an upper bound.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from typing import Any
from unittest.mock import patch

import gpuclust
from bench import data, report
from gpuclust.core.threads import Pool

THREADS = 64
JOBS = [
    "blobs,1000000,2,ward",
    "blobs,1000000,2,single",
    "blobs,400000,2,complete",
    "normal,100000,32,ward",
    "words,30000,384,average,cosine",
    "words,30000,384,complete,cosine",
]


def steps_of(run: Callable[[], object], each: Callable) -> tuple[float, list[list[float]]]:
    """The seconds in all, and the times that `each` has noted for every step that was not inside another."""
    steps: list[list[float]] = []
    plain, inside = Pool.each, False

    def noting(pool: Pool, function: Callable, items: Sequence) -> list[Any]:
        nonlocal inside
        if inside or len(items) < 2:
            return plain(pool, function, items)
        inside = True
        steps.append([])
        results = each(plain, pool, function, items, steps[-1])
        inside = False
        return results

    with patch.object(Pool, "each", noting):
        start = time.perf_counter()
        run()
        return time.perf_counter() - start, steps


def timed(times: list[float], function: Callable, *arguments: Any) -> Any:
    start = time.perf_counter()
    result = function(*arguments)
    times.append(time.perf_counter() - start)
    return result


def together(plain: Callable, pool: Pool, function: Callable, items: Sequence, times: list[float]) -> list[Any]:
    return timed(times, plain, pool, function, items)


def in_turn(plain: Callable, pool: Pool, function: Callable, items: Sequence, times: list[float]) -> list[Any]:
    return [timed(times, function, item) for item in items]


def row(job: str) -> list[str]:
    name, n, d, *arguments = job.split(",")
    table = data.load(name, int(n), int(d))

    def run(n_jobs: int | None = None) -> None:
        gpuclust.linkage(table, *arguments, backend="cpu", n_jobs=n_jobs, progress=False)

    run()
    seconds, steps = steps_of(run, together)
    alone, tasks = steps_of(lambda: run(THREADS), in_turn)
    shared = alone - sum(sum(times) - max(*times, sum(times) / THREADS) for times in tasks)
    return [job, f"{seconds:.3g} s", f"{1 - sum(map(sum, steps)) / seconds:.0%}", f"{alone / shared:.1f}x"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.serial", description=__doc__)
    parser.add_argument("jobs", nargs="*", default=JOBS, metavar="JOB")
    header = "Job", "Time", "Outside the pool", f"{THREADS} threads over one, at most"
    print(report.table(header, map(row, parser.parse_args().jobs)))
