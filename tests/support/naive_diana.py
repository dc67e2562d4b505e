"""DIANA as the textbook states it, written apart from the package."""

import numpy as np
from scipy.spatial.distance import squareform


def _first_largest(values, slack):
    return int(np.flatnonzero(values >= values.max() - slack)[0])


def _split(square, cluster):
    rest, group = list(cluster), []
    means = square[np.ix_(rest, rest)].sum(axis=1) / (len(rest) - 1)
    slack = 1e-11 * means.max()
    group.append(rest.pop(_first_largest(means, slack)))
    while len(rest) > 1:
        gains = square[np.ix_(rest, rest)].sum(axis=1) / (len(rest) - 1) - square[np.ix_(rest, group)].mean(axis=1)
        if gains.max() <= slack:
            break
        group.append(rest.pop(_first_largest(gains, slack)))
    return rest, sorted(group)


def naive_diana(condensed):
    """The diameter of every cluster in which it is not zero, by the cluster's set of rows."""
    square = squareform(np.asarray(condensed, float))
    diameters, waiting = {}, [list(range(len(square)))]
    while waiting:
        cluster = waiting.pop()
        if diameter := square[np.ix_(cluster, cluster)].max():
            diameters[frozenset(cluster)] = diameter
            waiting += _split(square, cluster)
    return diameters


def diameters_of(z):
    """The same, read from a linkage matrix."""
    members = [frozenset([row]) for row in range(len(z) + 1)]
    for a, b in z[:, :2].astype(int):
        members.append(members[a] | members[b])
    return {cluster: height for cluster, height in zip(members[len(z) + 1 :], z[:, 2], strict=True) if height}
