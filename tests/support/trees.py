"""Linkage matrices of a chosen shape, made without clustering."""

import numpy as np

from gpuclust.core.merges import Merges, linkage_matrix


def shaped(shape, n, seed=0):
    """A "chain", "balanced" or "random" tree over shuffled rows, with heights 1, 2, 3..."""
    rng = np.random.default_rng(seed)
    joints = np.arange(1, n)
    if shape == "balanced":
        joints = joints[np.argsort(joints & -joints, kind="stable")]
    elif shape == "random":
        joints = rng.permutation(joints)
    rows = rng.permutation(n).astype(np.int32)
    return linkage_matrix(Merges(rows[joints - 1], rows[joints], np.arange(1.0, n)), ties="edges")
