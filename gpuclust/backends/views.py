"""The arrays that spaces hand to a back end.

A cluster lives in a *slot*: the lowest row number among its points. A *view* says how far apart two slots are.
Slots are int32, reals are float64, and every array is C-contiguous and on the back end's device.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.core.ties import row_keys
from gpuclust.measures.formulas import Metric
from gpuclust.measures.trace import Real

Array = Any  # a NumPy or CuPy array
Line = tuple[float, float]  # what is written for a distance is the first plus the second times it
SAME = 0.0, 1.0


class Stored(NamedTuple):
    """distance(i, j) = values[starts[i] + j] for i < j: a condensed vector, or a square matrix's upper triangle."""

    values: Array  # flat; may be the user's read-only array; float32 only as the source of `load`
    starts: Array  # int64 (n,)


class Centres(NamedTuple):
    """distance(i, j) = (metric(centre i, centre j) + spread[i] + spread[j]) / (divisor[i] + divisor[j]).

    Without `spread` this is the distance between two rows of a table. Slots merge only under SQEUCLIDEAN. With
    `offsets` the formula is a function of the sum of squared differences.
    Centre i is points[i] + offsets[i], but that sum would lose digits far from the origin, so a
    difference is taken as (points[i] - points[j]) + (offsets[i] - offsets[j]).

    Both may be a `LazyTable`, as may those of `Members`, for every primitive but `descend`, `visits` and `ordered`.
    """

    points: Array  # (n, d); never written, and may be the user's read-only array
    metric: Metric
    offsets: Array | None = None  # (n, d)
    spread: Array | None = None  # (n,); given together with `divisor`
    divisor: Array | None = None  # (n,), positive


class Members(NamedTuple):
    """distance(i, j) = the maximum, or else the weighted sum, of the metric over pairs of their points.

    The points of slot i are order[first[i]:first[i] + count[i]]. A pair (p, q) weighs weights[p] * weights[q]. For
    a large cluster i, profiles[profiled[i], q] holds the maximum or weighted sum over its own points p of
    metric(p, q), for every other point q. Primitives use that row and never visit the points of such a cluster, except
    to pair it with another one that has a profile.

    For Ward linkage that sum is then `weighed` with each slot's spread and divisor, as in `Centres`.
    """

    points: Array  # (n, d)
    metric: Metric
    farthest: bool  # the maximum; weights are then ignored
    order: Array  # int32 (n,)
    first: Array  # int32, by slot
    count: Array  # int32, by slot
    weights: Array  # (n,), by point; they sum to 1 in each cluster
    profiled: Array  # int32, by slot; -1 for none
    profiles: Array  # (any, n)
    offsets: Array | None = None  # (n, d): of the points, as in `Centres`
    slot_spread: Array | None = None  # given together with `slot_divisor`; no screen takes them
    slot_divisor: Array | None = None
    atoms: Any = None  # see `BoundMatrix.attached`

    @property
    def table(self) -> Centres:
        """The view of the points themselves."""
        return Centres(self.points, self.metric, self.offsets)


class Subtrees(NamedTuple):
    """distance(i, j) = the maximum of a boxed formula over pairs of their points. Only the CPU takes this view.

    Each cluster is the tree of its merges. Node p < n is point p, and node n + s is the merge in which slot s went.
    """

    points: Array  # (n, d), arranged
    metric: Metric
    offsets: Array | None  # as in `Centres`
    tops: Array  # uint32, by slot: its node
    parts: Array  # uint32 (n, 2): those of node n + s
    boxes: Array  # (2n, 2, d), by node: the highs and then the lows, so that the gap between two is their farthest
    heights: Array  # by node; negative for a point
    counts: Array  # int32, by node: its points
    cells: Array  # (any, 2, d): the lows and highs of the k-d tree's cells; cell 1 is all, and c has 2c and 2c + 1


View = Stored | Centres | Members


class Lists(NamedTuple):
    """What is known about each slot's neighbours, in ranks (see `gpuclust.core.ties`).

    Row i of `low` ascends, and its last entry is the row's *bound*. Any other cluster ranks no lower for i than the
    smallest low[i, t] whose ids[i, t] is one of its points, or if it holds none, than the bound. An id of -1 is
    padding, and carries the bound.
    """

    ids: Array  # int32 (n, k), with k 4, 8 or a multiple of 16, up to the back end's `widest_lists`
    low: Array  # (n, k)
    near: Array  # int32 (n,): the proven first-ranked neighbour, or -1
    dist: Array  # (n,): the distance to it or, without one, a value on no higher a level than any such distance
    keys: Array  # uint32 (n,): the tie rule's
    # (n,), or empty for none. Searches and `settle` raise each distance to the floors of its two slots.
    floors: Array = None
    ceiling: float = np.inf  # a scan need list no rank from here up, and may pad its lists with this instead


class Lineage(NamedTuple):
    """What has become of each slot, as rounds merge them."""

    parents: Array  # int32: the slot that it merged into, or itself while it is live
    stamps: Array  # int32: how many slots were live when it last took part in a merge


def new_lists(xp: Any, n: int, width: int = 4, keys: Array | None = None) -> Lists:
    """Lists that know nothing: no candidates, and a bound of zero. The keys are by default those of the slots."""
    keys = xp.asarray(row_keys(np.arange(n))) if keys is None else keys
    ids, near = xp.full((n, width), -1, np.int32), xp.full(n, -1, np.int32)
    return Lists(ids, xp.zeros((n, width)), near, xp.zeros(n), keys, xp.empty(0))


def weighed(metric: Real, spread_i: Real, spread_j: Real, divisor_i: Real, divisor_j: Real) -> Real:
    """The distance between two slots of a `Centres` view. It is traced into each back end, as the formulas are."""
    return (metric + (spread_i + spread_j)) / (divisor_i + divisor_j)


def condensed_starts(xp: Any, n: int) -> Array:
    """`Stored.starts` for a condensed vector of n rows."""
    i = np.arange(n, dtype=np.int64)
    return xp.asarray(i * (2 * n - 3 - i) // 2 - 1)


def along(line: Line, values: Array, out: Array | None = None) -> Array:
    """Distances put through a line, in place or into `out`, for a loop that does neither as it writes them."""
    if line != SAME:
        values *= line[1]
        values += line[0]
    if out is None:
        return values
    out[...] = values
    return out
