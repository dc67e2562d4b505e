"""Each metric from its definition, in 120 decimal digits."""

from decimal import Decimal, localcontext
from itertools import combinations

import numpy as np

DIGITS = 120
ZERO = Decimal(0)


def _decimals(values):
    return np.vectorize(lambda value: Decimal(float(value)), otypes=[object])(values)


def _sine(x):
    total, term, k = ZERO, x, 1
    while abs(term) > abs(x).scaleb(-DIGITS):
        total, term, k = total + term, -term * x * x / ((k + 1) * (k + 2)), k + 2
    return total


def _cosine(x):
    return 1 - 2 * _sine(x / 2) ** 2


def _inverse(matrix):
    d = len(matrix)
    rows = np.hstack([matrix, _decimals(np.eye(d))])
    for c in range(d):
        rows[c] /= rows[c, c]
        for r in set(range(d)) - {c}:
            rows[r] -= rows[r, c] * rows[c]
    return rows[:, d:]


def _ranks(x):
    return _decimals([sum(x < value) + sum(x == value) / 2 for value in x])


def _angle(x, y, w, centred):
    if centred:
        x, y = x - sum(w * x) / sum(w), y - sum(w * y) / sum(w)
    value = 1 - sum(w * x * y) / (sum(w * x * x) * sum(w * y * y)).sqrt()
    return value if value > Decimal(1).scaleb(40 - DIGITS) else ZERO


def _jensenshannon(x, y):
    p, q = x / sum(x), y / sum(y)
    total = sum(a * (2 * a / (a + b)).ln() for a, b in [*zip(p, q, strict=True), *zip(q, p, strict=True)] if a)
    return (total / 2).sqrt() if total > Decimal(1).scaleb(40 - DIGITS) else ZERO


def _haversine(x, y):
    square = _sine((x[0] - y[0]) / 2) ** 2 + _cosine(x[0]) * _cosine(y[0]) * _sine((x[1] - y[1]) / 2) ** 2
    return 2 * np.arctan2(float(square.sqrt()), float(abs(1 - square).sqrt()))


def _pair(metric, x, y, w, p, share, VI):
    """`share` scales a sum up for the columns that are missing."""
    match metric:
        case "euclidean" | "cityblock" | "minkowski" | "seuclidean":
            return (sum(w * abs(x - y) ** p) / share) ** (1 / p)
        case "sqeuclidean":
            return sum(w * (x - y) ** 2) / share
        case "chebyshev":
            return max(abs(x - y)[w > 0])
        case "mahalanobis":
            return ((x - y) @ VI @ (x - y)).sqrt()
        case "cosine" | "correlation" | "pearson":
            return _angle(x, y, w, metric != "cosine") / (1 + (metric == "pearson"))
        case "spearman":
            return _angle(_ranks(x), _ranks(y), w, True) / 2
        case "canberra":
            return sum(c * abs(a - b) / (abs(a) + abs(b)) for a, b, c in zip(x, y, w, strict=True) if a != b)
        case "braycurtis":
            return sum(w * abs(x - y)) / sum(w * abs(x + y))
    return {"jensenshannon": _jensenshannon, "haversine": _haversine}[metric](x, y)


def exact_pdist(table, metric, w=None, p=2, V=None, VI=None, missing="raise"):
    """The condensed distances, correctly rounded."""
    n, d = table.shape
    with localcontext(prec=DIGITS):
        rows, known = _decimals(table), ~np.isnan(table)
        w, p = _decimals(np.ones(d) if w is None else w), Decimal(1 if metric == "cityblock" else p)
        if metric in ("seuclidean", "mahalanobis"):
            centred = rows - rows.sum(axis=0) / n
            covariance = centred.T @ centred / (n - 1)
        if metric == "seuclidean":
            w = 1 / (covariance.diagonal() if V is None else _decimals(V))
        if metric == "mahalanobis":
            VI = _inverse(covariance) if VI is None else _decimals(VI)

        def distance(i, j):
            both = known[i] & known[j]
            return float(_pair(metric, rows[i, both], rows[j, both], w[both], p, Decimal(int(both.sum())) / d, VI))

        return np.array([distance(i, j) for i, j in combinations(range(n), 2)])
