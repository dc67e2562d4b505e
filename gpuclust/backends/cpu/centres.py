"""Merging summaries, and the frame in which searches round them."""

from typing import Any

import numpy as np

from gpuclust.backends.cpu.simd.arithmetic import summary
from gpuclust.backends.cpu.simd.cells import row_of, take_over
from gpuclust.backends.cpu.simd.lower import lower
from gpuclust.backends.views import Centres
from gpuclust.core.jit import helper, i64, kernel
from gpuclust.core.lazy_table import LazyTable
from gpuclust.core.merges import Merges
from gpuclust.core.threads import Pool, spans

_MARGIN = 2.0**-10
_TASK_CELLS = 1 << 20
_SAMPLE = 255  # rows whose median is the origin


@helper
def join(view: Any, rule: Any, sizes: np.ndarray, a: int, b: int) -> None:
    share, square = summary(rule, sizes[a], sizes[b], 0.0, 0.0, 0.0)[0], 0.0
    (first, first_scale), (second, second_scale) = row_of(view.points, a), row_of(view.points, b)
    first_offsets, second_offsets = row_of(view.offsets, a)[0], row_of(view.offsets, b)[0]
    take_over(view.offsets, a, b)
    offsets = row_of(view.offsets, a)[0]
    for c in range(len(offsets)):
        difference = (second[c] * second_scale - first[c] * first_scale) + (second_offsets[c] - first_offsets[c])
        offsets[c] = first_offsets[c] + share * difference
        square += difference * difference
    _, view.spread[a], view.divisor[a] = summary(rule, sizes[a], sizes[b], view.spread[a], view.spread[b], square)
    sizes[a], sizes[b] = sizes[a] + sizes[b], 0.0


@kernel
def join_all(view: Centres, rule: Any, merges: Merges, sizes: np.ndarray) -> None:
    for t in range(len(merges.kept)):
        join(view, rule, sizes, merges.kept[t], merges.gone[t])


def make_room(offsets: LazyTable, merges: Merges) -> None:
    """Give new cells to each merge that has none from either part."""
    _give_cells(merges, offsets.picks, offsets.picks > 0, offsets.taken)


@kernel
def _give_cells(merges: Merges, picks: np.ndarray, has_cells: np.ndarray, taken: np.ndarray) -> None:
    for t in range(len(merges.kept)):
        if not (has_cells[merges.kept[t]] or has_cells[merges.gone[t]]):
            picks[merges.kept[t]] = taken[0] = taken[0] + 1
        has_cells[merges.kept[t]] = True


@helper
def coordinate(points: np.ndarray, offsets: np.ndarray | None, origin: np.ndarray, slot: int, c: int) -> float:
    if offsets is None:
        return points[slot, c] - origin[c]
    return (points[slot, c] - origin[c]) + offsets[slot, c]


@helper
def read_point(points: Any, origin: np.ndarray, slot: int, out: np.ndarray) -> None:
    row, scale = row_of(points, slot)
    for c in range(len(origin)):
        out[c] = row[c] * scale - origin[c]


@helper
def add_offsets(offsets: Any, slot: int, out: np.ndarray) -> None:
    if offsets is not None:
        row = row_of(offsets, slot)[0]
        for c in range(len(row)):
            out[c] += row[c]


@helper
def largest_in(values: np.ndarray) -> float:
    """The largest magnitude."""
    largest = i64(0)  # non-negative reals order as their bits do, and integers vectorise
    for c in range(len(values)):
        largest = max(largest, i64(np.float64(abs(values[c])).view(np.int64)))
    return i64(largest).view(np.float64)


def frame(pool: Pool, view: Centres) -> tuple[np.ndarray, float]:
    """An origin amid the points, and a power of two that brings every coordinate about it within 1."""
    (n, d), lowered = view.points.shape, lower(view)
    sample = view.points[:: n // _SAMPLE + 1]
    origin = np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2].copy()
    reaches = pool.each(
        lambda at: _reach(lowered.points, lowered.offsets, origin, at.start, at.stop, np.empty(d)),
        spans(n, _TASK_CELLS // d + 1),
    )
    return origin, float(np.ldexp(1.0, -np.frexp(max(reaches))[1]))


def box_margins(dtype: Any, d: int) -> tuple[float, float]:
    """(keep, slack): where rounded a and b have squared distance g, the true one is at least keep * g - slack * |a|^2.

    Derived in docs/internals/screens.md.
    """
    rounding = float(np.finfo(dtype).eps)
    return 1 - _MARGIN - (d + 8) * rounding, (4 * rounding) ** 2 / _MARGIN


@kernel
def _reach(points: Any, offsets: Any, origin: np.ndarray, start: int, stop: int, scratch: np.ndarray) -> float:
    largest = 0.0
    for slot in range(start, stop):
        read_point(points, origin, slot, scratch)
        add_offsets(offsets, slot, scratch)
        largest = max(largest, largest_in(scratch))
    return largest
