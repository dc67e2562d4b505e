"""How well a tree's heights keep the distances.

With the leaves in order, each merge closes one gap between neighbours, and two leaves join at the latest merge among
the gaps between them. So a tile of cophenetic distances follows from running maxima.
"""

import math
from typing import Any

import numpy as np

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array
from gpuclust.pairs import Pairs
from gpuclust.progress import Progress
from gpuclust.tree.nodes import read_tree
from gpuclust.tree.sweep import Options, require_same_rows, sweeping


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

    It is the first result of SciPy's ``cophenet(Z, pdist(y))``, found with no matrix.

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
    n, count = tree.n, tree.n * (tree.n - 1) // 2
    require_same_rows(pairs, n, "Z")
    options = Options(backend, memory_limit, n_jobs, progress)
    with sweeping("cophenetic correlation", pairs, tree.order, options, count) as sweep:
        if n == 1 or tree.heights.min() == tree.heights.max():
            return math.nan
        device, xp = sweep.backend, sweep.backend.xp
        joined = tree.sizes[tree.children].prod(axis=1, dtype=np.float64)
        heights = (tree.heights - tree.heights.min()) / np.ptp(tree.heights)
        heights -= (joined * heights).sum() / count
        gaps = np.zeros(n, np.int32)  # the merge that closes the gap before each position
        gaps[tree.starts[tree.children[:, 1]]] = np.arange(n - 1)
        # Distances are shifted by a typical one, which saves digits, and scaled so that their squares stay in range.
        sample = device.to_host(sweep.measure(slice(0, 1), slice(1, n)))
        typical, unit = float(np.median(sample)), 2.0 ** -max(math.frexp(sample.max())[1], -1000)
        on_device = device.asarray(heights)

        def moments(values: Array, down: slice, across: slice) -> np.ndarray:
            values -= typical
            values *= unit
            values = xp.triu(values, 1) if down == across else values
            tile = _joining_heights(device, gaps, on_device, down, across)
            sums = values.sum(), xp.einsum("ij,ij->", values, values), xp.einsum("ij,ij->", values, tile)
            return np.array([float(value) for value in sums])

        total, squares, products = sum((part for _, part in sweep.map(moments, sweep.triangle(0, n))), np.zeros(3))
    variances = (squares - total * total / count) * (joined * heights * heights).sum()
    return float(np.clip(products / math.sqrt(variances), -1, 1)) if variances > 0 else math.nan


def _joining_heights(backend: Backend, gaps: np.ndarray, heights: Array, down: slice, across: slice) -> Array:
    """The tile's cophenetic distances. Only those above the diagonal mean anything."""
    xp, width = backend.xp, across.stop - across.start
    if down == across:
        latest = xp.triu(xp.broadcast_to(backend.asarray(gaps[across]), (width, width)), 1)
        for reach in (1 << power for power in range(width.bit_length())):  # CuPy has no running maximum
            latest[:, reach:] = xp.maximum(latest[:, reach:], latest[:, :-reach])
        return heights[latest]
    before = np.append(gaps[down.start + 1 : down.stop], gaps[down.stop : across.start + 1].max())
    rows = backend.asarray(np.maximum.accumulate(before[::-1])[::-1].copy())
    columns = backend.asarray(np.maximum.accumulate(gaps[across]))
    return xp.where(rows[:, None] > columns, heights[rows][:, None], heights[columns])
