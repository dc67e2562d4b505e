"""Jobs that build a linkage matrix, and the libraries that can do each."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bench import data
from bench.job import Goal, Job, Peer
from gpuclust.tree.compare import compare_trees

MATRIX_FREE_MAX_N = 200_000  # a quadratic peer needs minutes here, and hours at a million
SPATIAL_MAX_D = 10


def linkage_job(
    method: str,
    data_set: str,
    n: int,
    d: int,
    *goals: Goal,
    metric: str = "euclidean",
    condensed: bool = False,
    memory_limit: str | None = None,
    **fields: Any,
) -> Job:
    """`gpuclust.linkage` beside every peer that can do the same. `fields` replace those of the `Job`."""

    def make(n: int) -> np.ndarray:
        from scipy.spatial.distance import pdist

        X = data.load(data_set, n, d)
        return pdist(X, metric) if condensed else X

    def ours(y: np.ndarray, backend: str) -> np.ndarray:
        import gpuclust

        return gpuclust.linkage(y, method, metric, backend=backend, memory_limit=memory_limit, progress=False)

    words = method, metric != "euclidean" and metric, condensed and "condensed", data_set, f"{n}x{d}", memory_limit
    peers = linkage_peers(method, metric, d, condensed)
    compare = partial(compare_trees, unique_heights=method == "single")
    return replace(Job("-".join(filter(None, words)), n, make, ours, peers, compare, goals), **fields)


def linkage_peers(method: str, metric: str, d: int, condensed: bool = False) -> tuple[Peer, ...]:
    """The peers that support this method, metric and kind of input."""

    def peer(name: str, run: Any, module: str, **fields: Any) -> Peer:
        return Peer(name, partial(run, method=method, metric=metric), module, **fields)

    # Both hold the distances and a working copy of them, which SciPy's single linkage does without.
    peers = [
        peer("scipy", _scipy, "scipy", bytes_needed=lambda n: (4.5 if method == "single" else 8) * n**2),
        peer("fastcluster", _fastcluster, "fastcluster", bytes_needed=lambda n: 8 * n**2),
    ]
    if condensed:
        return tuple(peers)
    float32_gpu = {"prepare": partial(np.asarray, dtype=np.float32), "gpu": True, "exact": False}
    if method in ("single", "ward", "centroid", "median"):
        peers.append(peer("linkage_vector", _linkage_vector, "fastcluster", max_n=MATRIX_FREE_MAX_N))
    if method in ("single", "ward", "complete", "average"):
        peers.append(peer("cuhc", _cuhc, "cuhc", **float32_gpu))
    if (method, metric) == ("single", "euclidean"):
        max_n = None if d <= SPATIAL_MAX_D else MATRIX_FREE_MAX_N
        float64 = partial(np.asarray, dtype=np.float64)
        if d > 1:  # it refuses one column
            peers.append(Peer("quitefastmst", _quitefastmst, "quitefastmst", prepare=float64, max_n=max_n))
        peers.append(Peer("cuml", _cuml, "cuml", **float32_gpu))
    return tuple(peers)


def _scipy(y: np.ndarray, method: str, metric: str) -> np.ndarray:
    from scipy.cluster.hierarchy import linkage

    return linkage(y, method, metric)


def _fastcluster(y: np.ndarray, method: str, metric: str) -> np.ndarray:
    import fastcluster

    return fastcluster.linkage(y, method, metric)


def _linkage_vector(X: np.ndarray, method: str, metric: str) -> np.ndarray:
    import fastcluster

    return fastcluster.linkage_vector(X, method, metric)


def _quitefastmst(X: np.ndarray) -> np.ndarray:
    """The spanning tree's edge lengths. It builds no linkage matrix, so it does less than the others."""
    import quitefastmst

    return quitefastmst.mst_euclid(X)[0]


def _cuhc(X: np.ndarray, method: str, metric: str) -> np.ndarray:
    import cuhc

    return np.asarray(cuhc.linkage(X, method=method, metric=metric))


def _cuml(X: np.ndarray) -> None:
    """Single linkage on a neighbour graph. It gives no heights, so there is nothing to compare."""
    from cuml.cluster import AgglomerativeClustering

    AgglomerativeClustering(n_clusters=2, linkage="single", connectivity="knn").fit(X)
