"""HDBSCAN beside its fastest exact peers. The goals are for two cores."""

from functools import partial

import numpy as np

from bench import data
from bench.job import Goal, Job, Peer, Verdict, faster

SETTINGS = {"min_cluster_size": 25, "min_samples": 10}


def ours(X, backend):
    import gpuclust

    return gpuclust.HDBSCAN(**SETTINGS, backend=backend).fit_predict(X)


def rust(X):
    import hdbscan_rs

    return np.asarray(hdbscan_rs.HDBSCAN(**SETTINGS).fit_predict(X))


def brute(X):
    from sklearn.cluster import HDBSCAN

    return HDBSCAN(**SETTINGS, algorithm="brute", copy=True, n_jobs=-1).fit_predict(X)


def single_linkage(X):
    import gpuclust

    gpuclust.linkage(X, "single", backend="cpu")


def same_clusters(labels, theirs):
    """Ties, which are common under the mutual reachability distance, may move a few rows."""
    from sklearn.metrics import adjusted_rand_score

    index = adjusted_rand_score(labels, theirs)
    return Verdict(index > 0.98, f"Rand index {index:.4f}")


def blobs(d, n):
    return data.load("blobs", n, d)


RUST = (Peer("hdbscan-rs", rust, module="hdbscan_rs"),)
BRUTE = (Peer("scikit-learn", brute, bytes_needed=lambda n: 24 * n * n),)
TWICE = Goal("twice single linkage", lambda row: (speedup := row.speedup()) and speedup >= 0.5)

JOBS = [
    Job("blobs-500000x2", 500_000, partial(blobs, 2), ours, RUST, same_clusters, (faster(2),)),
    Job("blobs-100000x10", 100_000, partial(blobs, 10), ours, RUST, same_clusters, (faster(3),)),
    Job("sentences-12000x384", 12_000, data.sentences, ours, BRUTE, same_clusters, (faster(6),)),
    Job(
        "sentences-60000x384", 60_000, data.sentences, ours, (Peer("single", single_linkage),), same_clusters, (TWICE,)
    ),
]
