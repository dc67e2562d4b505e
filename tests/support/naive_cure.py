"""CURE as the paper states it, written apart from the package."""

import numpy as np
from scipy.spatial.distance import cdist


def _representatives(points, count, shrink):
    mean = points.mean(axis=0)
    picks = [cdist([mean], points).argmax()]
    while len(picks) < count and (distances := cdist(points[picks], points).min(axis=0)).any():
        picks.append(distances.argmax())
    return points[picks] + shrink * (mean - points[picks])


def naive_cure(table, n_clusters, count=10, shrink=0.3):
    """The labels by first appearance, and each cluster's representatives."""
    table = np.asarray(table, float)
    members, shrunk = [[row] for row in range(len(table))], list(table[:, None])
    while len(members) > n_clusters:
        owners = np.repeat(np.arange(len(shrunk)), [len(part) for part in shrunk])
        distances = cdist(np.concatenate(shrunk), np.concatenate(shrunk))
        distances[owners[:, None] == owners] = np.inf
        a, b = sorted(owners[list(np.unravel_index(distances.argmin(), distances.shape))])
        members[a] += members.pop(b)
        del shrunk[b]
        shrunk[a] = _representatives(table[members[a]], count, shrink)
    labels = np.empty(len(table), int)
    for label, rows in enumerate(members):
        labels[rows] = label
    return labels, shrunk
