"""ROCK as its definition reads, on sets and exact fractions."""

import itertools
from fractions import Fraction

import numpy as np


def neighbours(A, B, theta):
    """Which rows of A are at least `theta` similar to which of B. NaN is a missing value."""
    first, second = ([{item for item in enumerate(row) if item[1] == item[1]} for row in X.tolist()] for X in (A, B))
    least = Fraction(theta).limit_denominator(1000)
    return np.array([[len(a & b) >= least * len(a | b) for b in second] for a in first])


def links(X, theta):
    near = (neighbours(X, X, theta) & ~np.eye(len(X), dtype=bool)).astype(int)
    return near @ near


def rock(X, n_clusters, theta):
    """Labels. A tie goes by the lowest row of the pair's more recently formed cluster, then of the other."""
    shared, e = links(X, theta), 1 + 2 * ((1 - theta) / (1 + theta))
    powers = np.arange(len(X) + 1.0) ** e
    clusters = [[row] for row in reversed(range(len(X)))]  # oldest first

    def rank(older, newer):
        expected = powers[len(older) + len(newer)] - (powers[len(older)] + powers[len(newer)])
        return -shared[older[0], newer[0]] / expected, newer[0], older[0]

    while len(clusters) > n_clusters:
        a, b = min(itertools.combinations(clusters, 2), key=lambda pair: rank(*pair))
        if not shared[a[0], b[0]]:
            break
        clusters = [cluster for cluster in clusters if cluster not in (a, b)] + [sorted(a + b)]
        shared[clusters[-1][0]] = shared[:, clusters[-1][0]] = shared[a[0]] + shared[b[0]]
    labels = np.empty(len(X), int)
    for label, rows in enumerate(sorted(clusters)):
        labels[rows] = label
    return labels


def assign(sample, labels, X, theta):
    counts = neighbours(X, sample, theta).astype(int) @ np.eye(labels.max() + 1, dtype=int)[labels]
    scores = counts / (np.bincount(labels) + 1.0) ** ((1 - theta) / (1 + theta))
    return np.where(counts.any(axis=1), scores.argmax(axis=1), -1)
