"""The mean silhouette of many cuts from one pass over the pairs.

Cuts nest, so a point's summed distance to each cluster of the finest cut gives its sums for every coarser one.
"""

from typing import Any

import numpy as np

from gpuclust.core.jit import kernel, u32
from gpuclust.core.options import Options
from gpuclust.core.progress import Progress
from gpuclust.pairs.source import Pairs
from gpuclust.pairs.tiling import open_tiling, require_same_rows
from gpuclust.pairs.totals import Runs, cluster_totals
from gpuclust.tree.cuts import cut, read_counts
from gpuclust.tree.nodes import read_tree

_CALL_STEPS = 1 << 27  # the most that one call of the kernel may take, which keeps Ctrl-C prompt


def silhouettes(
    Z: Any,
    y: Any,
    n_clusters: Any,
    metric: Any = "euclidean",
    *,
    backend: Any = "auto",
    memory_limit: float | str | None = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
    **params: Any,
) -> Any:
    """The mean silhouette of ``cut(Z, k)`` for each k, in one pass over the pairs and with no matrix.

    A row's silhouette is ``(b - a) / max(a, b)``, where a is its mean distance to the rest of its own cluster and b the
    least mean distance to another cluster. A row that is alone scores 0, as in scikit-learn.

    Parameters
    ----------
    Z : array_like of shape (n - 1, 4)
        A linkage matrix.
    y : array_like
        The table, a condensed vector of distances, or a square matrix of them with ``metric="precomputed"``.
    n_clusters : int or sequence of int
        Each from 2 to n.
    metric : str or callable
        How far apart two rows are.
    backend, memory_limit, n_jobs, progress, **params
        As for `linkage`.

    Returns
    -------
    ndarray, or float for a single k
        From -1 to 1. Higher is better.

    Examples
    --------
    >>> from gpuclust import linkage, silhouettes
    >>> X = [[0], [1], [10], [11], [30], [31]]
    >>> silhouettes(linkage(X), X, [2, 3]).round(2)
    array([0.79, 0.92])
    """
    tree, pairs = read_tree(Z), Pairs(y, metric, params)
    n = tree.n
    require_same_rows(pairs, n, "Z")
    counts = read_counts(n_clusters, n)
    if (counts < 2).any():
        raise ValueError("a silhouette compares clusters, so n_clusters must be at least 2")
    if not counts.size:
        return np.empty(0)
    finest = int(counts.max())
    stops, places = np.unique(finest - counts, return_inverse=True)
    runs = Runs.of(cut(Z, finest))
    owners = runs.owners[np.argsort(runs.order)]
    merges = owners[tree.order[tree.starts[tree.children[n - finest :]]]]  # a cluster goes by its leftmost run
    sizes, scores = np.diff(runs.bounds).astype(np.float64), np.zeros(len(stops))
    step = max(_CALL_STEPS // (finest * len(stops)), 1)
    options = Options(backend, memory_limit, n_jobs, progress)
    with open_tiling("finding the silhouettes", pairs, runs.order, options, n * (n - 1) // 2) as tiling:
        for band, sums in cluster_totals(tiling, runs, slice(0, n)):
            for part in (slice(at, at + step) for at in range(0, len(sums), step)):
                _score(sums[part], runs.owners[band][part], merges, stops, sizes, np.empty(finest), scores)
    return scores[places] / n if counts.ndim else float(scores[0] / n)


@kernel
def _score(
    sums: np.ndarray,
    owners: np.ndarray,
    merges: np.ndarray,
    stops: np.ndarray,
    first_sizes: np.ndarray,
    sizes: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add to scores[j] each point's silhouette after stops[j] merges. Uses up `sums`, which is (points, clusters)."""
    for point in range(len(sums)):
        row, own, near, between, done = sums[point], owners[point], -1, np.inf, 0
        for cluster in range(len(sizes)):
            sizes[cluster] = first_sizes[cluster]
        for j in range(len(stops)):
            for t in range(done, stops[j]):
                kept, gone = u32(merges[t, 0]), u32(merges[t, 1])
                row[kept] += row[gone]
                sizes[kept], sizes[gone] = sizes[kept] + sizes[gone], 0.0
                own = kept if own == gone else own
                if near in (kept, gone):  # a union of two other clusters is no nearer than its parts
                    near = -1
            done = stops[j]
            if sizes[own] == 1:
                continue
            if near < 0:
                between = np.inf
                for cluster in range(len(sizes)):
                    if sizes[cluster] > 0 and cluster != own and row[cluster] / sizes[cluster] < between:
                        near, between = cluster, row[cluster] / sizes[cluster]
            a, b = max(row[own] / (sizes[own] - 1), 0.0), max(between, 0.0)
            if a != b:
                scores[j] += (b - a) / max(a, b)
