"""DIANA's sequential step: growing a splinter group, one row of distances at a time.

A cluster is a run of positions in the arrays of `Work`, in ascending order of row. Each member knows its sum of
distances to the cluster. A move adds the mover's row to the sums over the splinter group, so afterwards both parts
know their own sums, and a split costs only the rows of those who left.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.core.jit import helper, i64, kernel, u32

# Means that differ by less than this share of the largest are tied. Without it rounding would decide, and among
# equidistant points everyone would leave, at every split.
_TIED = 1e-11
# Sums lose digits as terms are taken out of them, so they are made anew once they have shrunk by this factor.
DECAY = 64.0
_BATCH_CELLS = 1 << 27  # keeps Ctrl-C prompt; far more than any split in `divide_fully`

_f64: Any = np.float64


class Work(NamedTuple):
    """By position."""

    members: np.ndarray  # int32: a column of the rows at hand
    sums: np.ndarray  # to the whole cluster; -inf once the member has left
    inner: np.ndarray  # to the splinter group
    gains: np.ndarray  # from leaving
    row: np.ndarray  # scratch
    spare: np.ndarray  # int32 scratch


class Splits(NamedTuple):
    """By row: the split after which it is the lowest of its cluster. Row 0 has none."""

    lowest: np.ndarray  # int32: the lowest row of the cluster that was split
    size: np.ndarray  # int32: of that cluster
    reach: np.ndarray  # at least every distance between the parts, and at most the diameter


def new_work(sums: np.ndarray) -> Work:
    m = len(sums)
    return Work(np.arange(m, dtype=np.int32), sums, np.empty(m), np.empty(m), np.empty(m), np.empty(m, np.int32))


@helper
def _bits(value: float) -> int:
    """Positive reals order as their bits do, and a maximum of integers vectorises."""
    return _f64(value).view(np.int64)


@helper
def _real(bits: int) -> float:
    return i64(bits).view(np.float64)


@helper
def _largest(values: np.ndarray) -> float:
    """Or 0 if none is positive."""
    top = i64(0)
    for t in range(len(values)):
        top = max(top, _bits(values[t]))
    return _real(top)


@helper
def _first(values: np.ndarray, least: float) -> int:
    at = len(values)
    for t in range(len(values)):
        at = min(at, t if values[t] >= least else len(values))
    return at


@helper
def _run(work: Work, start: int, stop: int) -> Work:
    at = slice(start, stop)
    return Work(work.members[at], work.sums[at], work.inner[at], work.gains[at], work.row[at], work.spare[at])


@helper
def _gather(row: np.ndarray, members: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(members)):
        out[t] = row[u32(members[t])]


@helper
def _move(work: Work, mover: int, row: np.ndarray, moved: int) -> tuple[float, float]:
    """Make `mover` number `moved` to leave. Returns the largest distance in its row, and the largest gain after it."""
    members, sums, inner, gains = work.members, work.sums, work.inner, work.gains
    row[members[mover]], sums[mover] = 0.0, -np.inf
    if len(row) > len(members):
        _gather(row, members, work.row)
        row = work.row
    per_stayer, per_leaver = 1.0 / max(len(members) - moved - 1, 1), 1.0 / moved
    reach = best = i64(0)
    for t in range(len(members)):
        distance = row[t]
        total = inner[t] + distance
        gain = (sums[t] - total) * per_stayer - total * per_leaver
        inner[t], gains[t] = total, gain
        reach, best = max(reach, _bits(distance)), max(best, _bits(gain))
    return _real(reach), _real(best)


class Growth(NamedTuple):
    """How far a split has come."""

    mover: int  # the position that leaves next, or -1 at the end
    moved: int
    reach: float
    slack: float


@kernel
def begin(work: Work) -> tuple[int, int, float, float]:
    """The member farthest from the rest on average leaves first."""
    top = _largest(work.sums)
    for t in range(len(work.sums)):
        work.inner[t] = work.gains[t] = 0.0
    return _first(work.sums, top - _TIED * top), i64(0), 0.0, _TIED * top / (len(work.sums) - 1)


@kernel
def grow(work: Work, rows: np.ndarray, held: np.ndarray, growth: Growth) -> tuple[int, int, float, float]:
    """Move members until none gains, the next has no row or a batch is done. held[column] indexes `rows`, or is -1."""
    mover, moved, reach, slack = growth
    pause = moved + 1 + _BATCH_CELLS // len(work.members)
    while mover >= 0 and held[work.members[mover]] >= 0 and moved < pause:
        moved += 1
        farthest, best = _move(work, mover, rows[held[work.members[mover]]], moved)
        reach = max(reach, farthest)
        mover = _first(work.gains, best - slack) if best > slack and moved < len(work.sums) - 1 else -1
    return mover, moved, reach, slack


@kernel
def separate(work: Work, names: np.ndarray, reach: float, splits: Splits) -> int:
    """Put the splinter group last, give both parts their sums, and record the split. Returns how many stayed."""
    members, sums, stayed, left = work.members, work.sums, 0, 0
    for t in range(len(members)):
        if sums[t] == -np.inf:
            work.spare[left], work.row[left] = members[t], work.inner[t]
            left += 1
        else:
            members[stayed], sums[stayed] = members[t], sums[t] - work.inner[t]
            stayed += 1
    for t in range(left):
        members[stayed + t], sums[stayed + t] = work.spare[t], work.row[t]
    a, b = names[members[0]], names[members[stayed]]
    splits.lowest[max(a, b)], splits.size[max(a, b)], splits.reach[max(a, b)] = min(a, b), len(members), reach
    return stayed


@kernel
def dissolve(members: np.ndarray, names: np.ndarray, splits: Splits) -> None:
    """Record the splits of a cluster whose diameter is zero, as a chain."""
    for t in range(1, len(members)):
        row = names[members[t]]
        splits.lowest[row], splits.size[row], splits.reach[row] = names[members[0]], t + 1, 0.0


@kernel
def copy_square(square: np.ndarray, members: np.ndarray, out: np.ndarray) -> None:
    """Members ascend, so `out` may start where `square` does."""
    for t in range(len(members)):
        _gather(square[members[t]], members, out[t])


@helper
def _sum_anew(work: Work, square: np.ndarray) -> None:
    for t in range(len(work.members)):
        row, total = square[work.members[t]], 0.0
        for other in work.members:
            total += row[u32(other)]
        work.sums[t] = total - row[work.members[t]]


@kernel
def divide_fully(
    work: Work, square: np.ndarray, held: np.ndarray, names: np.ndarray, splits: Splits, stack: np.ndarray
) -> None:
    """Make every split of a cluster whose rows are all at hand, and whose sums are fresh. `stack` is int32 (m,)."""
    start, depth, fresh = i64(0), 1, 0.0
    stack[0] = len(names)  # the ends of the clusters that are waiting
    while depth:
        cluster = _run(work, start, i64(stack[depth - 1]))
        if len(cluster.members) > 1 and _largest(cluster.sums) * DECAY < fresh:
            _sum_anew(cluster, square)
            fresh = 0.0
        top = _largest(cluster.sums)
        if len(cluster.members) > 1 and top > 0:
            growth = Growth(*grow(cluster, square, held, Growth(*begin(cluster))))
            stack[depth] = start + separate(cluster, names, growth.reach, splits)
            depth, fresh = depth + 1, max(fresh, top)
        else:
            dissolve(cluster.members, names, splits)
            start, depth, fresh = i64(stack[depth - 1]), depth - 1, 0.0
