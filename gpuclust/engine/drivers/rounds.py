"""Merge every pair of mutual nearest neighbours at once, round after round. Needs a reducible rule.

Some data has few such pairs at a time: one hub that swallows the rest, or a line with growing gaps. A thin round is
replaced by a *window*: the clusters with the nearest neighbours get a small matrix, and merge there in order up to
the height at which an outsider could take part. Once all that remain fit in a matrix, the work moves there for good.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuclust.core.merges import Merges
from gpuclust.engine.drivers.neighbours import Neighbours
from gpuclust.engine.drivers.ordered import ordered
from gpuclust.engine.spaces import Matrix, Space

_SCRAMBLE = np.uint32(0x9E3779B1)  # odd, so multiplying by it permutes the slots
_TIE = 1 + 1e-14  # pairs that tie with a window's ceiling, up to rounding, still merge


class Pace(NamedTuple):
    width: int = 16  # candidates in a list
    eager: float = 1.0  # the share of clusters, nearest first, whose neighbours a round proves
    thin: float = 0.01  # a round is thin if it merges a smaller share of the clusters
    window: int = 1024  # clusters in a window
    handover: int = 1024  # clusters at which to move to a matrix
    then: "Pace | None" = None  # how to go on there; None for the ordered driver


def rounds(space: Space, pace: Pace) -> Iterator[Merges]:
    backend, neighbours = space.backend, Neighbours(space, pace.width)
    while (count := len(neighbours.live)) > pace.handover:
        neighbours.prove(np.inf if pace.eager == 1 else neighbours.level(int(pace.eager * count)))
        merges = _mutual_pairs(neighbours)
        if len(merges.kept):
            neighbours.merge(merges)
            yield Merges(*map(backend.to_host, merges))
        if len(merges.kept) < pace.thin * count:
            if isinstance(space, Matrix):
                break
            if len(neighbours.live) > max(pace.window, pace.handover):
                yield from _window(neighbours, pace.window)
    if isinstance(space, Matrix):
        yield from ordered(space)
    elif count > 1:
        slots = neighbours.live
        slots = slots.take(backend.xp.argsort(neighbours.lists.dist.take(slots), kind="stable"))
        space = Matrix.among(space, slots, neighbours.level(0))
        del neighbours
        yield from _renamed(ordered(space) if pace.then is None else rounds(space, pace.then), backend.to_host(slots))


def _mutual_pairs(neighbours: Neighbours) -> Merges:
    """Disjoint pairs in which each is a nearest neighbour of the other."""
    xp, (_, _, near, dist) = neighbours.space.backend.xp, neighbours.lists
    rows = neighbours.live[near.take(neighbours.live) >= 0]
    rows = rows[dist.take(rows) <= dist.take(near.take(rows))]
    others = near.take(rows)
    # Ties let pairs overlap. A pair goes ahead if it outranks the others at both its ends; scrambled ranks make a
    # fixed share of a chain of ties do so.
    ranks = rows.astype(np.uint32) * _SCRAMBLE
    best = xp.zeros(len(near), np.uint32)
    best[rows] = ranks
    xp.maximum.at(best, others, ranks)
    won = (best.take(rows) == ranks) & (best.take(others) == ranks)
    rows, others = rows[won], others[won]
    order = xp.argsort(xp.minimum(rows, others))
    rows, others = rows.take(order), others.take(order)
    return Merges(xp.minimum(rows, others), xp.maximum(rows, others), dist.take(rows))


def _window(neighbours: Neighbours, size: int) -> Iterator[Merges]:
    backend, live = neighbours.space.backend, neighbours.live
    xp = backend.xp
    for _ in range(2):  # proving raises bounds, which lets others into the window
        neighbours.prove(neighbours.level(min(2 * size, len(live) - 1)))
    dist, ceiling = neighbours.lists.dist.take(live), neighbours.level(size)
    inside, tied = dist < ceiling, dist == ceiling
    slots = live[inside | (tied & (xp.cumsum(tied) <= size - inside.sum()))]
    matrix = Matrix.among(neighbours.space, slots, float(dist.min()))
    batches = list(_renamed(ordered(matrix, ceiling * _TIE), backend.to_host(slots)))
    del matrix
    if sum(len(batch.kept) for batch in batches):
        merges = Merges(*map(np.concatenate, zip(*batches, strict=True)))
        neighbours.merge_chain(Merges(*map(backend.asarray, merges)), ceiling)
        yield merges


def _renamed(batches: Iterator[Merges], slots: np.ndarray) -> Iterator[Merges]:
    return (Merges(slots[kept], slots[gone], height) for kept, gone, height in batches)
