"""Merging summaries, and the frame in which searches round them."""

from typing import Any

import numpy as np

from gpuclust.backends.cpu.simd.arithmetic import summary
from gpuclust.backends.views import Centres
from gpuclust.core.jit import frozen, helper, i64, kernel
from gpuclust.core.merges import Merges

_MARGIN = 2.0**-10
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

    Derived in docs/internals/screens.md.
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
