"""Which rows of a cluster may have the least total Euclidean distance to the rest, with no pass over the pairs.

Let s be the squared distance from one row to a random one. By Hoelder's inequality the mean of its root is at least
(E s)^1.5 / sqrt(E s^2), and is hardly more where distances concentrate. Both moments follow from the covariance.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from gpuclust.backends.views import Array, Centres
from gpuclust.measures.formulas import EUCLIDEAN
from gpuclust.pairs.tiling import Tiling

_LEAST_ROWS, _ROWS_A_COLUMN = 1024, 8  # the moments cost about as much as that many rows' distances for each column
_MARGIN = 1 + 1e-8  # far more than rounding: no term of a moment is much larger than the moment


def least_rows(tiling: Tiling) -> float:
    """In a cluster for which `least_sums` pays."""
    view = tiling.view
    if not isinstance(view, Centres) or view.metric.formula is not EUCLIDEAN or view.offsets is not None:
        return np.inf
    d = view.points.shape[1]
    return max(_LEAST_ROWS, _ROWS_A_COLUMN * d) if 8 * d * (2 * d + 4 * tiling.side) <= tiling.spare // 2 else np.inf


def least_sums(tiling: Tiling, start: int, stop: int) -> np.ndarray:
    """For a range of positions, each one's total distance to the others, or infinity if it is not near the least."""
    bounds, sums = _lower_bounds(tiling, start, stop), np.full(stop - start, np.inf)
    reached = _sums_of(tiling, bounds.argmin(keepdims=True), start, stop)
    rivals = np.flatnonzero(bounds <= reached * _MARGIN)
    if 2 * len(rivals) > len(sums):
        return tiling.sums(tiling.triangle(start, stop), np.zeros(len(tiling.order), np.int8))[start:stop]
    sums[rivals] = _sums_of(tiling, rivals, start, stop)
    return sums


def _sums_of(tiling: Tiling, places: np.ndarray, start: int, stop: int) -> np.ndarray:
    members, count = tiling.order[start:stop], len(places)
    order = tiling.backend.xp.concatenate([members[tiling.backend.asarray(places)], members])
    tiles = product(tiling.blocks(0, count), tiling.blocks(count, len(order)))
    return replace(tiling, order=order).sums(tiles, np.zeros(len(order), np.int8))[:count]


def _lower_bounds(tiling: Tiling, start: int, stop: int) -> np.ndarray:
    assert isinstance(tiling.view, Centres)
    xp, points, blocks, n = tiling.backend.xp, tiling.view.points, tiling.blocks(start, stop), stop - start
    anchor = points[tiling.order[start : start + 1]]

    def from_anchor(span: slice) -> Array:
        return points[tiling.order[span]] - anchor

    mean = sum(from_anchor(span).sum(axis=0) for span in blocks) / n
    unit = max(float(abs(from_anchor(span) - mean).max()) for span in blocks)
    if not unit:
        return np.zeros(n)

    def centred(span: slice) -> tuple[Array, Array]:
        """Rows scaled so that their fourth powers are in range, and their squared lengths."""
        rows = (from_anchor(span) - mean) / unit
        return rows, (rows * rows).sum(axis=1)

    covariance = skew = second = fourth = 0.0
    for rows, squares in map(centred, blocks):
        covariance, skew = covariance + rows.T @ rows / n, skew + squares @ rows / n
        second, fourth = second + squares.sum() / n, fourth + squares @ squares / n

    def bound(rows: Array, squares: Array) -> Array:
        cross_terms = 4 * ((rows @ covariance - skew) * rows).sum(axis=1)
        return (squares + second) ** 1.5 / xp.sqrt(squares * (squares + 2 * second) + fourth + cross_terms)

    return n * unit * tiling.backend.to_host(xp.concatenate([bound(*centred(span)) for span in blocks]))
