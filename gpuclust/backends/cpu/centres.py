"""Merging summaries, and their float32 copy for screening."""

from typing import Any

import numpy as np

from gpuclust.backends.cpu.scan import Bound, Picker, scan
from gpuclust.backends.cpu.simd.arithmetic import summary
from gpuclust.backends.views import Centres, Lists
from gpuclust.core.jit import aligned, frozen, helper, i64, kernel
from gpuclust.core.merges import Merges
from gpuclust.core.threads import Pool, spans
from gpuclust.measures.formulas import Formula, Metric

_PRODUCT = Formula("product", lambda x, y, column, k: (x * y,), lambda totals, k: -2.0 * totals[0])
_ROUNDING = 2.0**-24
_UNDERFLOW = 2.0**-100  # covers all that float32 can lose to underflow, when no coordinate exceeds 1
_LEAST_DIVISOR = 2.0**-60  # raising a divisor only lowers a bound, and this keeps quotients finite
_MARGIN = 2.0**-10
_USEFUL_BOXES = 0.05  # boxes are given up if they rule out a smaller share of the pairs
_SAMPLE = 255  # rows whose median is the origin


@helper
def join(view: Any, rule: Any, sizes: np.ndarray, a: int, b: int) -> None:
    share, square = summary(rule, sizes[a], sizes[b], 0.0, 0.0, 0.0)[0], 0.0
    for c in range(view.points.shape[1]):
        difference = (view.points[b, c] - view.points[a, c]) + (view.offsets[b, c] - view.offsets[a, c])
        view.offsets[a, c] += share * difference
        square += difference * difference
    _, view.spread[a], view.divisor[a] = summary(rule, sizes[a], sizes[b], view.spread[a], view.spread[b], square)
    sizes[a], sizes[b] = sizes[a] + sizes[b], 0.0


@kernel
def join_all(view: Centres, rule: Any, merges: Merges, sizes: np.ndarray) -> None:
    for t in range(len(merges.kept)):
        join(view, rule, sizes, merges.kept[t], merges.gone[t])


@helper
def coordinate(points: np.ndarray, offsets: np.ndarray | None, origin: np.ndarray, slot: int, c: int) -> float:
    if offsets is None:
        return points[slot, c] - origin[c]
    return (points[slot, c] - origin[c]) + offsets[slot, c]


def frame(points: np.ndarray) -> tuple[np.ndarray, float]:
    """An origin amid the points, and a power of two that brings every coordinate about it within 1."""
    sample = points[:: len(points) // _SAMPLE + 1]
    origin = np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2].copy()
    return origin, float(np.ldexp(1.0, -np.frexp(_reach(frozen(points), origin))[1]))


def box_margins(dtype: Any, d: int) -> tuple[float, float]:
    """(keep, slack): where rounded a and b have squared distance g, the true one is at least keep * g - slack * |a|^2.

    Derived in docs/exactness.md.
    """
    rounding = float(np.finfo(dtype).eps)
    return 1 - _MARGIN - (d + 8) * rounding, (4 * rounding) ** 2 / _MARGIN


@kernel
def _reach(points: np.ndarray, origin: np.ndarray) -> float:
    largest = i64(0)  # non-negative reals order as their bits do, and integers vectorise
    for i in range(len(points)):
        for c in range(len(origin)):
            largest = max(largest, np.float64(abs(points[i, c] - origin[c])).view(np.int64))
    return i64(largest).view(np.float64)


@kernel
def _round_rows(
    points: np.ndarray, offsets: Any, origin: np.ndarray, scale: float, slots: np.ndarray, out: np.ndarray
) -> None:
    for slot in slots:
        for c in range(len(origin)):
            out[slot, c] = coordinate(points, offsets, origin, slot, c) * scale


class CpuScreen:
    """|a - b|^2 as |a|^2 + |b|^2 - 2 a.b in float32, less a bound on its rounding (derived in docs/exactness.md).

    The norms and the bound go into the spreads, so the screen is itself a `Centres` view, scanned like any other.
    """

    def __init__(self, pool: Pool, view: Centres) -> None:
        n, d = view.points.shape
        self._pool, self._view = pool, view
        self._origin, self._scale = frame(view.points)
        self._keep = 1 - 2 * (d + 32) * _ROUNDING * (1 + 4 * d * _ROUNDING)
        self._heaviest = 1.0 if view.divisor is None else float(np.ldexp(1.0, np.frexp(view.divisor.max())[1]))
        divisor = None if view.divisor is None else np.empty(n, np.float32)
        metric = Metric(_PRODUCT, view.metric.columns)
        self._rounded = Centres(aligned((n, d), np.float32), metric, None, np.empty(n, np.float32), divisor)
        keep, slack = box_margins(np.float32, d)
        self._bound = Bound(self._rounded._replace(metric=view.metric), keep, slack * d)
        self._fenced = True
        self.refresh(np.arange(n, dtype=np.int32))

    def refresh(self, slots: np.ndarray) -> None:
        step = max(1, (1 << 18) // self._view.points.shape[1])
        self._pool.each(lambda span: self._round(slots[span]), spans(len(slots), step))

    def _round(self, slots: np.ndarray) -> None:
        view, rounded = self._view, self._rounded
        _round_rows(frozen(view.points), view.offsets, self._origin, self._scale, slots, rounded.points)
        rows = rounded.points[slots]
        base = np.einsum("ij,ij->i", rows, rows).astype(np.float64)
        if view.spread is not None:
            base += view.spread[slots] * self._scale * self._scale
            rounded.divisor[slots] = np.maximum(view.divisor[slots] / self._heaviest, _LEAST_DIVISOR)  # type: ignore[index]
        rounded.spread[slots] = base * self._keep - _UNDERFLOW  # type: ignore[index]

    def scan(self, lists: Lists, rows: Any, targets: Any, groups: Any = None, pick: Picker | None = None) -> None:
        unit, fenced = 1 / self._scale / self._scale / self._heaviest, self._fenced or rows is targets
        skipped = scan(self._pool, self._rounded, lists, rows, targets, groups, unit, self._bound, fenced, pick)
        if rows is targets and groups is None:
            self._fenced = skipped > _USEFUL_BOXES
