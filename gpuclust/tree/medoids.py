"""The most central row of each flat cluster."""

import math
from itertools import chain, pairwise
from numbers import Real
from typing import Any

import numpy as np

from gpuclust.backends import open_cpu
from gpuclust.core.options import Options
from gpuclust.core.progress import Progress
from gpuclust.inputs.arrays import on_gpu
from gpuclust.pairs import central
from gpuclust.pairs.source import Pairs
from gpuclust.pairs.tiling import Tiling, open_tiling, require_same_rows
from gpuclust.pairs.totals import Runs, has_means, means

_TIE = 1e-12  # sums this close are equal but for rounding, which differs between back ends
_SHARED_CHUNKS = 16  # work that takes about as long as a call for one more tile


def medoids(
    labels: Any,
    y: Any,
    metric: Any = "euclidean",
    *,
    backend: Any = "auto",
    memory_limit: float | str | None = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
    **params: Any,
) -> np.ndarray:
    """For each cluster, the row with the least total distance to the rest of it; the first such row on ties.

    Only pairs within a cluster are measured, and no matrix is stored.

    Parameters
    ----------
    labels : array_like of shape (n,)
        Each row's cluster, as numbers or names. Rows with a negative label, such as those that `cut` leaves out,
        are in no cluster.
    y : array_like
        The table, a condensed vector of distances, or a square matrix of them with ``metric="precomputed"``.
    metric : str or callable
        How far apart two rows are.
    backend, memory_limit, n_jobs, progress, **params
        As for `linkage`.

    Returns
    -------
    ndarray of int
        One row number for each distinct label, in the labels' sorted order.

    Examples
    --------
    >>> from gpuclust import medoids
    >>> medoids([0, 0, 0, 1, -1], [[0], [9], [2], [20], [50]])
    array([2, 3])
    """
    pairs = Pairs(y, metric, params)
    labels = read_labels(labels)
    require_same_rows(pairs, len(labels), "labels")
    rows = np.flatnonzero(labels >= 0) if labels.dtype.kind in "if" else np.arange(len(labels))
    try:
        runs = Runs.of(np.unique(labels[rows], return_inverse=True)[1])
    except TypeError as error:
        raise ValueError(f"labels must be all numbers or all names, with none missing: {error}") from error
    rows, sizes = rows[runs.order], np.diff(runs.bounds)
    options = Options(backend, memory_limit, n_jobs, progress)
    with open_tiling("finding the medoids", pairs, rows, options, int((sizes * (sizes - 1) // 2).sum())) as tiling:
        if not len(rows):
            return rows
        sums = _own_sums(tiling, runs).clip(0)
    least = np.minimum.reduceat(sums, runs.bounds[:-1])
    best = np.flatnonzero(sums <= least[runs.owners] * (1 + _TIE))
    return rows[best[np.searchsorted(best, runs.bounds[:-1])]][np.argsort(runs.labels)]


def read_labels(labels: Any) -> np.ndarray:
    labels = np.asarray(open_cpu().asarray(labels) if on_gpu(labels) else labels)
    if labels.dtype == object and all(isinstance(label, Real) for label in labels.flat):
        labels = np.array(labels.tolist())
    if labels.ndim != 1:
        raise ValueError(f"labels must have one value for each row, but has shape {labels.shape}")
    if labels.dtype.kind == "f" and np.isnan(labels).any():
        raise ValueError(f"labels has NaN, first in row {np.isnan(labels).argmax()}; use -1 for a row in no cluster")
    return labels


def _own_sums(tiling: Tiling, runs: Runs) -> np.ndarray:
    """Each position's total distance to its own cluster, or infinity if it is surely not the least."""
    backend, n, starts, sizes = tiling.backend, len(runs.order), runs.bounds[:-1], np.diff(runs.bounds)
    if has_means(tiling, runs):
        squares = means(tiling, runs, np.ones(n))[2]
        return sizes[runs.owners] * squares + np.bincount(runs.owners, squares)[runs.owners]
    # Small clusters share a tile, and those of one or two rows need none.
    large = [*starts[sizes >= central.least_rows(tiling)].tolist(), n]
    tiled = (sizes > 2) & (starts < large[0])
    starts, sizes = starts[tiled], sizes[tiled]
    shared = min(tiling.side // 4, math.ceil(math.sqrt(_SHARED_CHUNKS * backend.chunk / tiling.pair_cells)))
    edges = starts[(np.diff(starts // shared, prepend=-1) > 0) | (sizes >= shared)].tolist()
    tiles = chain.from_iterable(tiling.triangle(start, stop) for start, stop in pairwise([*edges, large[0]]))
    sums = tiling.sums(tiles, runs.owners)
    for start, stop in pairwise(large):
        sums[start:stop] = central.least_sums(tiling, start, stop)
    return sums
