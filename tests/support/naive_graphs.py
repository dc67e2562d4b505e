"""Closest pair first on a full matrix, by the tie rule: for pair lists, connectivity and thresholds."""

import numpy as np

from gpuclust.core.merges import Merges, linkage_matrix
from gpuclust.core.ties import levels, row_keys


def naive_forest(square, method, weights=None, links=None, x=None, max_height=np.inf):
    """`inf` never joins. With `links`, distances are scikit-learn's under connectivity, and Ward's come from `x`."""
    n = len(square)
    keys, sizes = row_keys(np.arange(n)), np.ones(n) if weights is None else np.array(weights, float)
    d = np.where(np.eye(n, dtype=bool) if links is None else np.eye(n, dtype=bool) | ~links, np.nan, square)
    if method == "single":
        merges = _kruskal(d, keys)
    else:
        merges = _closest_first(d, method, keys, sizes, links is not None, None if x is None else np.array(x, float))
    low = np.logical_and.accumulate(levels([height for *_, height in merges]) <= levels(max_height))
    a, b, heights = np.array(merges).reshape(-1, 3)[low].T
    return linkage_matrix(
        Merges(a.astype(np.int32), b.astype(np.int32), heights.copy()),
        n,
        ties="edges" if method == "single" else "clusters",
        monotone=method != "ward",
        balanced=links is None,
    )


def _ranked(i, j, distances, keys):
    order = np.lexsort((np.maximum(keys[i], keys[j]), np.minimum(keys[i], keys[j]), levels(distances)))
    return zip(i[order], j[order], strict=True)


def _kruskal(d, keys):
    i, j = np.nonzero(np.triu(d < np.inf))
    labels, merges = np.arange(len(d)), []
    for a, b in _ranked(i, j, d[i, j], keys):
        if labels[a] != labels[b]:
            labels[labels == labels[b]] = labels[a]
            merges.append((a, b, d[a, b]))
    return merges


def _closest_first(d, method, keys, sizes, linked, means):
    """NaN stands for no edge."""
    merges = []
    while len((pairs := np.nonzero(np.triu(d < np.inf)))[0]):
        i, j = pairs
        values = d[i, j]
        if method == "ward":
            values = 2 * sizes[i] * sizes[j] / (sizes[i] + sizes[j]) * ((means[i] - means[j]) ** 2).sum(axis=1)
        least = levels(values) == levels(values.min())
        a, b = next(_ranked(i[least], j[least], values[least], keys))
        height = values[(i == a) & (j == b)][0]
        merges.append((a, b, np.sqrt(height) if method == "ward" else height))
        share = 0.5 if method == "weighted" else sizes[b] / (sizes[a] + sizes[b])
        both = np.maximum(d[a], d[b]) if method == "complete" else (1 - share) * d[a] + share * d[b]
        d[a] = d[:, a] = np.where(np.isnan(both), np.fmax(d[a], d[b]), both) if linked else both
        d[b] = d[:, b] = d[a, a] = np.nan
        if method == "ward":
            means[a] += share * (means[b] - means[a])
        sizes[a], keys[a] = sizes[a] + sizes[b], min(keys[a], keys[b])
    return merges


def random_links(rng, n, hubs=0):
    """A symmetric matrix of about two to six links a row, beside those of the hubs."""
    links = rng.random((n, n)) < rng.uniform(0.5, 3) / n
    links[rng.choice(n, hubs, replace=False)] = rng.random((hubs, n)) < 0.9
    return (links | links.T) & ~np.eye(n, dtype=bool)
