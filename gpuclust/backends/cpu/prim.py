"""Prim's algorithm: one tree grows by its nearest outside point, so each pair is measured once.

Which point of the tree that is nearest to need not be known. Joining it to the point before gives the same single
linkage, if ties stay in this order (Müllner 2011, arXiv 1109.2378, section 3.3).
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.simd.arithmetic import across
from gpuclust.backends.cpu.simd.lower import lower
from gpuclust.backends.cpu.simd.selection import first_least, rank
from gpuclust.backends.cpu.simd.vectors import WIDTH, load, store, where
from gpuclust.backends.cpu.strips import by_view
from gpuclust.backends.views import Centres, Stored
from gpuclust.core.jit import aligned, helper, i64, kernel, u32, u64
from gpuclust.core.merges import Merges

_STALE = 8  # the outside points are packed again once one in this many has joined


class _Outside(NamedTuple):
    points: np.ndarray  # int32, ascending
    keys: np.ndarray  # their distances to the tree
    veil: np.ndarray  # infinite for those that have joined, else 0
    panels: np.ndarray  # (any, d, WIDTH): their coordinates


def _stored_relax(view: Stored, outside: _Outside, count: int, point: int) -> None:
    points, keys = outside.points, outside.keys
    for t in range(rank(points, count, point)):
        value = view.values[u64(view.starts[u32(points[u64(t)])] + point)]
        keys[u64(t)] = value if value < keys[u64(t)] else keys[u64(t)]
    for t in range(rank(points, count, point + 1), count):
        value = view.values[u64(view.starts[u32(point)] + points[u64(t)])]
        keys[u64(t)] = value if value < keys[u64(t)] else keys[u64(t)]


def _centres_relax(view: Centres, outside: _Outside, count: int, point: int) -> None:
    for panel in range((count + WIDTH - 1) // WIDTH):
        values, keys = across(view, point, outside.panels, panel), load(outside.keys, panel * WIDTH)
        store(outside.keys, panel * WIDTH, where(values < keys, values, keys))


def _centres_place(view: Centres, outside: _Outside, at: int) -> None:
    for c in range(view.points.shape[1]):
        outside.panels[u32(at // WIDTH), c, u32(at % WIDTH)] = view.points[u32(outside.points[at]), c]


_relax = by_view({Stored: _stored_relax, Centres: _centres_relax})
_place = by_view({Stored: lambda view, outside, at: None, Centres: _centres_place})


@helper
def _pack(view: Any, outside: _Outside, count: int) -> int:
    left = 0
    for t in range(count):
        if not outside.veil[t]:
            outside.points[left], outside.keys[left], outside.veil[left] = outside.points[t], outside.keys[t], 0.0
            _place(view, outside, left)
            left += 1
    return left


@kernel
def _grow(view: Any, outside: _Outside, out: Merges) -> None:
    count, point, due = len(outside.points), i64(0), 0
    for t in range(count):
        outside.points[t], outside.keys[t] = t + 1, np.inf
    for step in range(len(out.kept)):
        if step == due:
            count = _pack(view, outside, count)
            due += max(count // _STALE, WIDTH)
        _relax(view, outside, count, point)
        out.height[step], at = first_least(outside.keys, i64(0), outside.veil, i64(0), count)
        out.kept[step], point = point, i64(outside.points[at])
        out.gone[step], outside.veil[at] = point, np.inf


def prim(view: Stored | Centres) -> Merges:
    n, d = (len(view.starts), 0) if isinstance(view, Stored) else view.points.shape
    lanes = -(-n // WIDTH) * WIDTH
    reals, ends = aligned((d + 2, lanes), np.float64), np.empty((3, n - 1), np.int32)
    reals.fill(0.0)
    out = Merges(ends[0], ends[1], np.empty(n - 1))
    _grow(lower(view), _Outside(ends[2], reals[0], reals[1], reals[2:].reshape(lanes // WIDTH, d, WIDTH)), out)
    return out
