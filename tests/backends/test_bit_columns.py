"""Bit rows with few ones are counted by column, and the rest word by word. Both must give the same distances."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance

import gpuclust
from gpuclust.backends import open_cpu
from gpuclust.backends.views import Members
from gpuclust.pairs.source import Pairs


def bit_rows(n, d):
    """Mostly few ones. Some rows have none, whole words of them, just as many as a byte can count, or one more."""
    rng = np.random.default_rng(d)
    X = rng.random((n, d)) < rng.uniform(0, 40 / d, (n, 1))
    X[::97], X[5::89], X[50::131] = False, np.arange(d) >= d - 255, np.arange(d) >= d - 256
    X[7::201] = rng.random(X[7::201].shape) < 0.5
    return X


def jaccard(X):
    both = X.astype(float) @ X.T
    either = np.add.outer(both.diagonal(), both.diagonal()) - both
    return (either - both) / np.maximum(either, 1)


@pytest.mark.parametrize("d", [300, 512, 1000, 2048])
def test_distances_are_exact_whatever_the_rows_hold(d):
    X = bit_rows(1100, d)
    square = jaccard(X)
    assert_array_equal(gpuclust.pdist(X, "jaccard", backend="cpu"), distance.squareform(square, checks=False))
    assert_array_equal(gpuclust.cdist(X[:99], X, "jaccard", backend="cpu"), square[:99])


@pytest.mark.parametrize("farthest", [False, True])
def test_clusters_of_any_size_fold_their_points(farthest):
    counts = np.array([1, 700, 3, 1, 1, 130, 64, 9, 1, 190], np.int32)
    X, first = bit_rows(counts.sum(), 2048), (np.cumsum(counts) - counts).astype(np.int32)
    order, weights = np.arange(len(X), dtype=np.int32), np.repeat(1 / counts, counts)
    slots, unprofiled = order[: len(counts)], np.full(len(counts), -1, np.int32)
    with open_cpu() as backend:
        points, metric = Pairs(X, "jaccard", {}).read(backend)[:2]
        view = Members(points, metric, farthest, order, first, counts, weights, unprofiled, np.empty((0, len(X))))
        found = backend.cross(view, slots, slots)
    fold, terms = (np.maximum, jaccard(X)) if farthest else (np.add, jaccard(X) * np.outer(weights, weights))
    assert_allclose(found, fold.reduceat(fold.reduceat(terms, first, axis=0), first, axis=1), rtol=1e-12)
