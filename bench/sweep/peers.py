"""Jobs for the public names that no suite times beside a peer."""

import io
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from bench import data
from bench.job import Job, Peer, Verdict
from bench.suites import files, measures, trees

CLUSTERS = 10


def _public(name, *arguments, **options):
    import gpuclust

    return getattr(gpuclust, name)(*arguments, **options)


def _unchecked(ours, theirs):
    return Verdict(True, "")


def _cdist(X):
    from scipy.spatial.distance import cdist

    return cdist(X[::2], X[1::2])


def _zscore(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def _point_symmetry(X):
    from scipy.spatial.distance import cdist

    columns = []
    for offsets in (X - centre for centre in _centres(X)):
        norms = np.linalg.norm(offsets, axis=1)
        ratios = cdist(offsets, -offsets) / np.add.outer(norms, norms)
        np.fill_diagonal(ratios, np.inf)
        columns.append(ratios.min(axis=1))
    return np.column_stack(columns)


def _centres(X):
    return np.quantile(X, [0.3, 0.7], axis=0) + 0.1


def _agglomerative(X):
    from sklearn.cluster import AgglomerativeClustering

    return AgglomerativeClustering(CLUSTERS).fit_predict(X)


def _labelled(tree):
    return _public("cut", tree[0], CLUSTERS), tree[1]


def _medoids(labelled):
    from sklearn.metrics import pairwise_distances

    labels, X = labelled
    groups = (np.flatnonzero(labels == label) for label in range(labels.max() + 1))
    return np.array([rows[pairwise_distances(X[rows]).sum(axis=1).argmin()] for rows in groups])


def _coefficient(Z):
    return 1 - (Z[:, 2] @ (Z[:, :2] <= len(Z)).sum(axis=1)) / (len(Z) + 1) / Z[:, 2].max()


def _newick(Z):
    from scipy.cluster.hierarchy import to_tree

    def write(node, above):
        inside = node.id if node.is_leaf() else f"({write(node.left, node.dist)},{write(node.right, node.dist)})"
        return f"{inside}:{above - node.dist!r}"

    return write(to_tree(Z), Z[-1, 2])


def _dendrogram(Z):
    from matplotlib.figure import Figure
    from scipy.cluster.hierarchy import dendrogram

    dendrogram(Z, ax=(figure := Figure((9, 6), layout="constrained")).add_subplot(), no_labels=len(Z) > 50)
    figure.savefig(io.BytesIO())


def _clustermap(table_and_tree):
    import seaborn
    from matplotlib import pyplot

    grid = seaborn.clustermap(table_and_tree[0], row_linkage=table_and_tree[1], figsize=(9, 6))
    grid.figure.savefig(io.BytesIO())
    pyplot.close(grid.figure)


def _script(content):
    """What `gpuclust cluster` replaces, at a fixed number of clusters."""
    import fastcluster
    import pandas as pd
    from scipy.cluster.hierarchy import fcluster

    Z = fastcluster.linkage_vector(_zscore(pd.read_csv(io.BytesIO(content)).to_numpy()), "ward")
    with tempfile.TemporaryDirectory() as folder:
        pd.Series(fcluster(Z, CLUSTERS, "maxclust")).to_csv(Path(folder, "labels.csv"))


def table_jobs(name: str, n: int, d: int) -> list[Job]:
    table, tree = partial(data.load, name, d=d), partial(trees.clustered, name, d, "ward", "euclidean")
    values, scipy_cosine = measures.same_values, partial(measures.scipy_pdist, metric="cosine")
    tasks = {
        "cdist": (table, lambda X, b: _public("cdist", X[::2], X[1::2], backend=b), Peer("scipy", _cdist), values),
        "similarity": (
            table,
            lambda X, b: _public("similarity", X, "cosine", backend=b),
            Peer("scipy", lambda X: 1 - scipy_cosine(X)),
            values,
        ),
        "standardize": (table, lambda X, b: _public("standardize", X), Peer("numpy", _zscore), _unchecked),
        "point_symmetry": (
            lambda n: (X := table(n), _centres(X)),
            lambda given, b: _public("point_symmetry", *given, backend=b),
            Peer("scipy", _point_symmetry, prepare=lambda given: given[0], bytes_needed=lambda n: 32 * n * n),
            values,
        ),
        "agglomerative": (
            table,
            lambda X, b: _public("AgglomerativeClustering", CLUSTERS, backend=b).fit_predict(X),
            Peer("scikit-learn", _agglomerative, exact=False),  # ties may fall otherwise
            trees.same_groups,
        ),
        "medoids": (
            lambda n: _labelled(tree(n)),
            lambda labelled, b: _public("medoids", *labelled, backend=b),
            Peer("scikit-learn", _medoids, exact=False),
            values,
        ),
    }
    return [
        Job(f"{task}-{name}-{n}x{d}", n, make, ours, (peer,), same) for task, (make, ours, peer, same) in tasks.items()
    ]


def tree_jobs(n: int) -> list[Job]:
    def tree(n):
        return trees.clustered("pixels", 3, "ward", "euclidean", n)[0]

    def table_and_tree(n):
        return trees.clustered("genes", 50, "ward", "euclidean", n)[1::-1]

    command = partial(files.cluster, options=("--clusters", str(CLUSTERS)))
    tasks = {
        "coefficient": (tree, lambda Z, b: _public("coefficient", Z), Peer("numpy", _coefficient), trees.close),
        "to_newick": (tree, lambda Z, b: _public("to_newick", Z), Peer("scipy", _newick), _unchecked),
        "dendrogram": (tree, files.dendrogram, Peer("scipy", _dendrogram), _unchecked),
        "clustermap": (table_and_tree, files.clustermap, Peer("seaborn", _clustermap, "seaborn"), _unchecked),
        "command": (files.csv, command, Peer("pandas and fastcluster", _script, "fastcluster"), _unchecked),
    }
    return [Job(f"{task}-{n}", n, make, ours, (peer,), same) for task, (make, ours, peer, same) in tasks.items()]
