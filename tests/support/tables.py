"""Seeded tables for each metric, and its distances by SciPy or by a plain loop written apart from the package."""

from itertools import combinations

import numpy as np
from scipy.spatial import distance
from scipy.stats import rankdata

REAL = ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski", "cosine", "correlation", "canberra")
REAL += ("braycurtis", "seuclidean", "mahalanobis")
BINARY = ("dice", "hamming", "jaccard", "matching", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
SCIPY = (*REAL, *BINARY, "jensenshannon")
UNWEIGHTED = ("seuclidean", "mahalanobis", "jensenshannon")
PAIRWISE = ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski", "cosine", "correlation", "pearson")
PAIRWISE += ("spearman",)


def parameters(metric):
    return {"p": 3.5} if metric == "minkowski" else {}


def table_for(metric, n=40, d=9, seed=0):
    rng = np.random.default_rng(seed)
    if metric in (*BINARY, "phi"):
        table = rng.random((n, 8 * d)) < 0.3
        table[:, :2] = True, False
        return table
    if metric == "haversine":
        return rng.uniform(-1.5, 1.5, (n, 2)) * [1, 2]
    if metric in ("nominal", "ordinal", "spearman"):
        return np.c_[rng.integers(4, size=(n, d - 2)), np.zeros(n), np.full(n, 3)]
    table = rng.normal(0.3, size=(n, d)) * rng.uniform(0.5, 3, d)
    return abs(table) * (table > -1) if metric == "jensenshannon" else table


def with_missing(table, share=0.15, seed=1):
    """The first four columns stay whole, so that every pair has something in common."""
    missing = np.random.default_rng(seed).random(table.shape) < share
    missing[:, :4] = False
    return np.where(missing, np.nan, table)


def by_loop(table, function):
    return np.array([function(x, y) for x, y in combinations(table, 2)], float)


def _great_circle(x, y):
    sines = np.sin((x - y) / 2) ** 2
    return 2 * np.arcsin(np.sqrt(sines[0] + np.cos(x[0]) * np.cos(y[0]) * sines[1]))


def cumulative(table):
    """The lecture's coding of ordinal columns: level j of m as j ones and m - j zeros."""
    return np.hstack([column[:, None] >= np.unique(column) for column in table.T])


def expected(table, metric, **params):
    match metric:
        case "pearson":
            return distance.pdist(table, "correlation", **params) / 2
        case "spearman":
            return expected(rankdata(table, axis=1), "pearson")
        case "phi":
            return distance.pdist(table.astype(float), "correlation")
        case "haversine":
            return by_loop(table, _great_circle)
        case "nominal":
            return distance.pdist(table, "hamming", **params)
        case "ordinal":
            return distance.pdist(cumulative(table), params.get("coefficient", "hamming"))
        case "gower":
            spans = np.nanmax(table, axis=0) - np.nanmin(table, axis=0)
            return by_loop(table, lambda x, y: np.nanmean(abs(x - y) / spans))
    return distance.pdist(table, metric, **params)


def expected_pairwise(table, metric, **params):
    """As R's `dist` and `cor` have it."""
    power = {"euclidean": 1 / 2, "sqeuclidean": 1, "cityblock": 1, "minkowski": 1 / params.get("p", 2)}.get(metric, 0)

    def one(x, y):
        shared = ~np.isnan(x + y)
        return expected(np.array([x[shared], y[shared]]), metric, **params)[0] / shared.mean() ** power

    return by_loop(table, one)
