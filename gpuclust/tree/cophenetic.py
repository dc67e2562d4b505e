"""How well a tree's heights keep the distances.

With the leaves in order, each merge joins one pair of neighbours, and two leaves join at the latest merge among
the neighbours between them. So a tile of cophenetic distances follows from running maxima.
"""

import math
from itertools import chain
from typing import Any

import numpy as np

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array
from gpuclust.core.jit import kernel
from gpuclust.core.options import Options
from gpuclust.core.progress import Progress
from gpuclust.pairs.source import Pairs
from gpuclust.pairs.tiling import Tile, open_tiling, require_same_rows
from gpuclust.tree.nodes import peaks, read_tree

_HOST_SIDE = 512  # of a tile on the diagonal, whose heights are made on the host


def cophenetic_correlation(
    Z: Any,
    y: Any,
    metric: Any = "euclidean",
    *,
    backend: Any = "auto",
    memory_limit: float | str | None = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
    **params: Any,
) -> float:
    """The correlation, over all pairs of rows, between their distance and the height at which they join.

    It is the first result of SciPy's ``cophenet(Z, pdist(y))``, found with no matrix. In a forest, the pairs that never
    join are left out.

    Parameters
    ----------
    Z : array_like of shape (n - 1, 4)
        A linkage matrix.
    y : array_like
        The table, a condensed vector of distances, or a square matrix of them with ``metric="precomputed"``.
    metric : str or callable
        How far apart two rows are.
    backend, memory_limit, n_jobs, progress, **params
        As for `linkage`.

    Returns
    -------
    float
        NaN if all the heights, or all the distances, are equal.

    Examples
    --------
    >>> from gpuclust import cophenetic_correlation, linkage
    >>> X = [[0], [1], [5], [12]]
    >>> round(cophenetic_correlation(linkage(X, "average"), X), 3)
    0.915
    """
    tree, pairs = read_tree(Z), Pairs(y, metric, params)
    n, finite = tree.n, peaks(tree) < np.inf
    joined = np.multiply(*tree.sizes[tree.children.T], dtype=np.float64) * finite
    count = int(joined.sum())
    require_same_rows(pairs, n, "Z")
    options = Options(backend, memory_limit, n_jobs, progress)
    with open_tiling("cophenetic correlation", pairs, tree.order, options, count) as tiling:
        least, greatest = tree.heights[finite].min(initial=np.inf), tree.heights[finite].max(initial=0)
        if least >= greatest:
            return math.nan
        device, xp = tiling.backend, tiling.backend.xp
        heights = np.where(finite, tree.heights - least, 0.0) / (greatest - least)
        heights -= (joined * heights).sum() / count
        joins = np.zeros(n, np.int32)  # the merge that joins each position to the one before
        joins[tree.starts[tree.children[:, 1]]] = np.arange(n - 1)
        parts = np.append(0, np.cumsum(~finite[joins[1:]]))  # the part of the forest at each position
        first, last = np.searchsorted(parts, np.bincount(parts).argmax() + np.arange(2)).tolist()
        # Distances are shifted by a typical one, which saves digits, and scaled so that their squares stay in range.
        middle = (first + last) // 2  # outliers lie at the ends of the leaves
        sides = (
            tiling.measure(slice(middle, middle + 1), at) for at in (slice(first, middle), slice(middle + 1, last))
        )
        sample = np.sort(np.concatenate([device.to_host(side)[0] for side in sides]))
        typical, unit = float(sample[len(sample) // 2]), 2.0 ** -max(math.frexp(sample[-1])[1], -1000)

        def moments(values: Array, down: slice, across: slice) -> np.ndarray:
            values -= typical
            values *= unit
            if down == across:
                values.reshape(-1)[:: len(values) + 1] = 0.0
            if parts[down.start] != parts[across.stop - 1]:
                values[device.asarray(parts[down])[:, None] != device.asarray(parts[across])] = 0.0
            share, tile = 0.5 if down == across else 1.0, _joining_heights(device, joins, heights, down, across)
            sums = xp.einsum("ij->", values), xp.einsum("ij,ij->", values, values), xp.einsum("ij,ij->", values, tile)
            return np.array([float(value) for value in sums]) * (share, share, 1.0)

        joining = (tile for tile in tiling.triangle(0, n) if parts[tile[0].stop - 1] >= parts[tile[1].start])
        tiles = chain.from_iterable(_small_on_diagonal(*tile) for tile in joining)
        total, squares, products = sum((part for _, part in tiling.map(moments, tiles)), np.zeros(3))
    variances = (squares - total * total / count) * (joined * heights * heights).sum()
    return float(max(-1, min(products / math.sqrt(variances), 1))) if variances > 0 else math.nan


def _small_on_diagonal(down: slice, across: slice) -> list[Tile]:
    if down != across or down.stop - down.start <= _HOST_SIDE:
        return [(down, across)]
    middle = (down.start + down.stop) // 2
    first, second = slice(down.start, middle), slice(middle, down.stop)
    return [*_small_on_diagonal(first, first), (first, second), *_small_on_diagonal(second, second)]


def _joining_heights(backend: Backend, joins: np.ndarray, heights: np.ndarray, down: slice, across: slice) -> Array:
    """The tile's cophenetic distances above the diagonal, and zeros elsewhere."""
    if down == across:
        _fill_triangle(joins[across], heights, tile := np.empty((across.stop - across.start,) * 2))
        return backend.asarray(tile)
    before = np.append(joins[down.start + 1 : down.stop], joins[down.stop : across.start + 1].max())
    latest = np.maximum.accumulate(before[::-1])[::-1].copy(), np.maximum.accumulate(joins[across])
    rows, columns, row_heights, column_heights = map(backend.asarray, (*latest, *map(heights.take, latest)))
    return backend.xp.where(rows[:, None] > columns, row_heights[:, None], column_heights)


@kernel
def _fill_triangle(joins: np.ndarray, heights: np.ndarray, tile: np.ndarray) -> None:
    """A row is the one below it, but for the columns that its own merge is the last to join."""
    tile[-1] = 0.0
    for i in range(len(tile) - 2, -1, -1):
        row, below, j = tile[i], tile[i + 1], i + 1
        for column in range(len(row)):
            row[column] = below[column]
        while j < len(row) and joins[j] <= joins[i + 1]:
            row[j] = heights[joins[i + 1]]
            j += 1
