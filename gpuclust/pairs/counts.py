"""The search within a radius among rows of bits, sorted by their counts of ones.

Two rows share at most the lesser count, and every binary metric falls as they share more. So the counts alone bound
it: under Jaccard's, rows of a <= b ones are at least 1 - a / b apart. The bound falls as a rises towards b.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpuclust.backends import open_cpu
from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Centres
from gpuclust.core.threads import spans
from gpuclust.pairs.listed import Edges
from gpuclust.pairs.tiling import Tiling

_ROUNDING = 1e-12  # more than fused arithmetic can change a binary metric, which is at most 2
_ROOM = 1 << 14  # pairs that a task may return
_TASK_BYTES = 48 * _ROOM  # for those, and its block
_TASKS = 8  # for each thread, between two reports


def by_count(backend: Backend, view: Centres, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """On the host: the rows in ascending order of their counts, and those counts."""
    counts = backend.to_host(view.points[:, -1].copy())[rows]
    order = np.argsort(counts, kind="stable")
    return rows[order], counts[order]


def _stops(view: Centres, counts: np.ndarray, runs: list[slice], limit: float) -> Iterator[int]:
    """For each run, a position from which on no row is below the limit from any of its own."""
    values, ends = np.unique(counts, return_counts=True)
    ends = ends.cumsum()
    for run in runs:
        most, first = counts[run.stop - 1], np.searchsorted(values, counts[run.stop - 1])
        bounds = view.metric.formula.finish((most, most, values[first:]), view.metric.constants)
        yield int(ends[first:].max(where=bounds < limit + _ROUNDING, initial=run.stop))


def near_tiles(tiling: Tiling, counts: np.ndarray, limit: float) -> Iterator[tuple[slice, slice]]:
    """The tiles on and above the diagonal that may hold a distance below `limit`. The others count as done."""
    assert isinstance(tiling.view, Centres)
    runs = tiling.blocks(0, len(counts))
    for at, (down, stop) in enumerate(zip(runs, _stops(tiling.view, counts, runs, limit), strict=True)):
        near = [across for across in runs[at:] if across.start < stop]
        tiling.count((down.stop - down.start) * (len(counts) - near[-1].stop))
        yield from ((down, across) for across in near)


def fits(view: Centres, spare: int) -> bool:
    """Whether `close_pairs` can keep to half of `spare` bytes."""
    return view.points.nbytes + _task_bytes(view) <= spare // 2


def _task_bytes(view: Centres) -> int:
    return _TASK_BYTES + 512 * view.points[0].nbytes


def close_pairs(
    view: Centres, rows: np.ndarray, counts: np.ndarray, limit: float, spare: int, threads: int, count: Callable
) -> Iterator[Edges]:
    """As `within`, on the host, for rows and counts from `by_count`."""
    view, n = view._replace(points=view.points.take(rows, axis=0)), len(rows)
    slots, at_once = np.arange(n, dtype=np.int32), (spare // 2 - view.points.nbytes) // _task_bytes(view)
    with open_cpu(threads) as host:
        runs = spans(n, host.close_rows(view))
        waiting = deque(zip(runs, (run.start for run in runs), _stops(view, counts, runs, limit), strict=True))
        count(sum((run.stop - run.start) * (n - stop) for run, _, stop in waiting))

        def search(task: tuple[slice, int, int]) -> Any:
            return host.close_pairs(view, slots[task[0]], slots[task[1] : task[2]], limit, _ROOM)

        while tasks := [waiting.popleft() for _ in range(min(len(waiting), at_once, _TASKS * threads))]:
            for (run, start, stop), (i, j, distances, met) in zip(tasks, host.each(search, tasks), strict=True):
                if start + met < stop:
                    waiting.append((run, start + met, stop))
                count(_pairs_before(run, start + met) - _pairs_before(run, start))
                if len(distances):
                    ends = rows[i], rows[j]
                    yield Edges(np.minimum(*ends), np.maximum(*ends), np.maximum(distances, 0.0))


def _pairs_before(run: slice, stop: int) -> int:
    """Of a row in the run and a later one."""
    inside = min(stop, run.stop) - run.start
    return inside * (inside - 1) // 2 + (stop - run.start - inside) * inside
