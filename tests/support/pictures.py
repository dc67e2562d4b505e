"""Trees of awkward shapes, and what a plot says."""

import numpy as np


def chain(n):
    steps = np.arange(1, n)
    return np.column_stack([steps, np.r_[0, n : 2 * n - 2], steps, steps + 1]).astype(float)


def balanced(n):
    """For n a power of two."""
    return np.column_stack([np.arange(2 * n - 2).reshape(-1, 2), np.arange(1, n), np.zeros(n - 1)])


def texts(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def forest(n, parts, seed=0):
    """Average linkage of n random points, with the last merges at infinity."""
    from scipy.cluster.hierarchy import linkage

    z = linkage(np.random.default_rng(seed).normal(size=(n, 2)), "average")
    z[n - parts :, 2] = np.inf
    return z


def numbered(ax):
    """Each cluster number that is written on the axes, with its position and the colour behind it."""
    return {int(text.get_text()): (text.xy, text.get_bbox_patch().get_facecolor()) for text in ax.texts}
