"""MONA as its definition reads."""

import numpy as np


def association(f, g):
    n00, n01, n10, n11 = (int(((f == a) & (g == b)).sum()) for a in (0, 1) for b in (0, 1))
    return n00 * n11 - n01 * n10


def filled(X):
    X, whole = X.copy(), [g for g in X.T if not np.isnan(g).any()]
    for f in X.T:
        g = max(whole, key=lambda g, f=f: abs(association(f, g)))
        g = g if association(f, g) >= 0 else 1 - g
        f[np.isnan(f)] = g[np.isnan(f)] if np.nanmin(f) < np.nanmax(f) else np.nanmin(f)
    return X


def mona(X, max_depth=np.inf):
    """The order, and the step and the variable between neighbours in it."""

    def divide(rows, step):
        part = X[rows].astype(int)
        candidates = np.flatnonzero(part.min(axis=0) < part.max(axis=0))
        if step > max_depth or not len(candidates):
            return list(rows), [0] * (len(rows) - 1), [None] * (len(rows) - 1)
        table = np.abs(((1 - part).T @ (1 - part)) * (part.T @ part) - ((1 - part).T @ part) * (part.T @ (1 - part)))
        chosen = candidates[(table.sum(axis=1) - table.diagonal())[candidates].argmax()]
        same = part[:, chosen] == part[0, chosen]
        first, second = divide(rows[same], step + 1), divide(rows[~same], step + 1)
        return first[0] + second[0], [*first[1], step, *second[1]], [*first[2], chosen, *second[2]]

    return divide(np.arange(len(X)), 1)
