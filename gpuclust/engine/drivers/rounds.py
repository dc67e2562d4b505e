"""Merge every pair of mutual nearest neighbours at once, round after round. Needs a reducible rule.

Some data has few such pairs at a time: one hub that swallows the rest, or rows that all tie. A thin round is followed
by *windows*: the first-ranked clusters get a small matrix, and merge there in order for as long as no outsider could
take part. Once all that remain fit in a matrix, the work moves there for good.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.backends.views import Array
from gpuclust.core.merges import Merges
from gpuclust.core.ties import floor_of
from gpuclust.engine.drivers.log import Log
from gpuclust.engine.drivers.neighbours import Neighbours
from gpuclust.engine.drivers.ordered import ordered
from gpuclust.engine.spaces import Matrix, Space

_WINDOWED = 0.5  # the share of clusters that windows may merge before a round is tried again


class Schedule(NamedTuple):
    width: int = 16  # candidates in a list
    eager: float = 1.0  # the share of clusters, nearest first, whose neighbours a round proves
    thin: float = 0.01  # a round is thin if it merges a smaller share of the clusters
    window: int = 1024  # clusters in a window
    handover: int = 1024  # clusters at which to move to a matrix
    then: "Schedule | None" = None  # how to go on there; None for the ordered driver


def rounds(space: Space, schedule: Schedule, log: Log, ceiling: float) -> None:
    backend, neighbours, stalled = space.backend, Neighbours(space, schedule.width), False
    while (count := len(neighbours.live)) > space.handover(schedule.handover):
        # At first every bound is 0, and even a screen that proves nothing would lift them all above a limit.
        eager, before = stalled or schedule.eager == 1 or count == len(space.sizes), log.count
        limit = neighbours.everything if eager else backend.limit_at(neighbours.lists, neighbours.live, schedule.eager)
        if pairs := neighbours.prove(limit, ceiling, log.room()):
            neighbours.merge(log.commit(pairs))
        if pairs < max(schedule.thin * count, 1):
            live, ranks = neighbours.ranks()
            neighbours.live = backend.asarray(live[ranks < ceiling])  # the others will never merge
            if isinstance(space, Matrix) or len(neighbours.live) <= space.handover(schedule.window):
                break
            _windows(neighbours, schedule, log, ceiling, pairs)
            if stalled and log.count == before:
                _break_cycle(neighbours, log)
        stalled = log.count == before
    if len(neighbours.live) < 2:
        return
    if isinstance(space, Matrix):
        ordered(space, log, ceiling, neighbours.live)
        return
    live, ranks = neighbours.ranks()
    slots = backend.asarray(live[np.argsort(ranks)])
    del neighbours
    matrix, first = Matrix.among(space, slots, float(ranks.min())), log.count
    if schedule.then is None:
        ordered(matrix, log, ceiling)
    else:
        rounds(matrix, schedule.then, log, ceiling)
    _rename(log.since(first), slots)


def _windows(neighbours: Neighbours, schedule: Schedule, log: Log, ceiling: float, pairs: int) -> None:
    """Go on while a window merges more than the `pairs` of the last round."""
    space, rest = neighbours.space, (1 - _WINDOWED) * len(neighbours.live)
    while len(neighbours.live) > max(rest, size := space.handover(schedule.window), space.handover(schedule.handover)):
        if _window(neighbours, size, log, ceiling) <= pairs:
            return


def _window(neighbours: Neighbours, size: int, log: Log, ceiling: float) -> int:
    """An outsider's `dist` and key rank it no lower than the ceiling, for every insider. Returns the merges made."""
    space, backend = neighbours.space, neighbours.space.backend
    for _ in range(2):  # proving raises bounds, which lets others into the window
        live, ranks = neighbours.ranks()
        last = min(2 * size, len(live) - 1)
        neighbours.prove(backend.asarray(np.partition(ranks, last)[last : last + 1]), 0.0, log.room())
    live, ranks = neighbours.ranks()
    ceiling = min(float(np.partition(ranks, size)[size]), ceiling)
    if len(slots := backend.asarray(live[ranks < ceiling])) < 2:
        return 0
    matrix, first = Matrix.among(space, slots, float(ranks.min())), log.count
    ordered(matrix, log, ceiling)
    space.keys[slots] = matrix.keys
    del matrix
    if log.count > first:
        neighbours.merge_chain(_rename(log.since(first), slots), floor_of(ceiling))
    return log.count - first


def _break_cycle(neighbours: Neighbours, log: Log) -> None:
    """Where rounding puts one distance on two levels, neighbours can form a cycle. Merge its first-ranked pair."""
    live, ranks = neighbours.ranks()
    row = int(live[ranks.argmin()])
    near, room = int(neighbours.lists.near[row]), log.room()
    room.kept[0], room.gone[0], room.height[0] = min(row, near), max(row, near), neighbours.lists.dist[row]
    neighbours.merge(log.commit(1))


def _rename(merges: Merges, slots: Array) -> Merges:
    """In place, from the slots of a matrix to those that they stand for."""
    merges.kept[:], merges.gone[:] = slots.take(merges.kept), slots.take(merges.gone)
    return merges
