"""Using a tree that is already built. The goals are for two cores."""

import math
from functools import partial

import numpy as np

from bench import data
from bench.job import Job, Peer, Verdict, faster, within

COUNTS = range(2, 21)


def clustered(name, d, method, metric, n):
    import gpuclust

    X = data.load(name, n, d)
    return gpuclust.linkage(X, method, metric, backend="cpu"), X, metric


def cut(tree, backend):
    import gpuclust

    return gpuclust.cut(tree[0], height=np.median(tree[0][:, 2]))


def fcluster(tree):
    from scipy.cluster.hierarchy import fcluster

    return fcluster(tree[0], np.median(tree[0][:, 2]), "distance")


def same_groups(ours, theirs):
    same = len(np.unique(ours * len(ours) + theirs)) == len(np.unique(ours)) == len(np.unique(theirs))
    return Verdict(same, "same" if same else "differs")


def silhouettes(tree, backend):
    import gpuclust

    return gpuclust.silhouettes(*tree[:2], COUNTS, tree[2], backend=backend)


def with_cuts(tree):
    import gpuclust

    return gpuclust.cut(tree[0], COUNTS), *tree[1:]


def silhouette_scores(cuts):
    from sklearn.metrics import silhouette_score

    return [silhouette_score(cuts[1], labels, metric=cuts[2]) for labels in cuts[0].T]


def cophenetic(tree, backend):
    import gpuclust

    return gpuclust.cophenetic_correlation(*tree, backend=backend)


def cophenet(tree):
    from scipy.cluster.hierarchy import cophenet
    from scipy.spatial.distance import pdist

    return cophenet(tree[0], pdist(*tree[1:]))[0]


def close(ours, theirs):
    """scikit-learn measures float32 tables in float32."""
    same = np.allclose(ours, theirs, rtol=0, atol=1e-5)
    return Verdict(same, "same" if same else "differs")


def path_length(Z, X):
    from scipy.cluster.hierarchy import leaves_list

    return np.linalg.norm(np.diff(X[leaves_list(Z)].astype(np.float64), axis=0), axis=1).sum()


def ordering(tree, backend):
    import gpuclust

    return path_length(gpuclust.optimal_leaf_ordering(*tree, backend=backend), tree[1])


def scipy_ordering(tree):
    from scipy.cluster.hierarchy import optimal_leaf_ordering

    return path_length(optimal_leaf_ordering(*tree), tree[1])


def no_longer(ours, theirs):
    if math.isclose(ours, theirs):
        return Verdict(True, "same length")
    return Verdict(bool(ours < theirs), f"{abs(ours / theirs - 1):.2%} {'shorter' if ours < theirs else 'longer'}")


TASKS = {
    "cut": (cut, (Peer("scipy", fcluster),), same_groups, (within(0.2),), ("cpu",)),
    "silhouettes": (silhouettes, (Peer("scikit-learn", silhouette_scores, prepare=with_cuts),), close, (faster(20),)),
    "cophenetic": (cophenetic, (Peer("scipy", cophenet, bytes_needed=lambda n: 28 * n * n),), close),
    "ordering": (ordering, (Peer("scipy", scipy_ordering),), no_longer, (faster(30),)),
}


def job(task, method, name, n, d, metric="euclidean"):
    tree = partial(clustered, name, d, method, metric)
    return Job(f"{task}-{method}-{metric}-{name}-{n}x{d}", n, tree, *TASKS[task])


JOBS = [
    job("cut", "single", "normal", 1_000_000, 2),
    job("cut", "ward", "normal", 1_000_000, 2),
    job("silhouettes", "ward", "blobs", 10_000, 50),
    job("silhouettes", "single", "patches", 10_000, 192),
    job("silhouettes", "average", "synthetic_embeddings", 10_000, 384, "cosine"),
    job("cophenetic", "average", "blobs", 10_000, 50),
    job("ordering", "ward", "blobs", 2_000, 50),
    job("ordering", "average", "patches", 2_000, 192),
    job("ordering", "single", "normal", 2_000, 50),
]
