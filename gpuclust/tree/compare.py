"""Whether two linkage matrices are the same tree."""

from typing import NamedTuple

import numpy as np

RTOL = 1e-9
ZERO = 1e-12  # of the median height: the rounding noise in a distance between duplicates


class Verdict(NamedTuple):
    """How two results compare."""

    ok: bool
    text: str


def compare_trees(ours: np.ndarray, theirs: np.ndarray, unique_heights: bool = False) -> Verdict:
    """Compare sorted heights and the clusters formed. `theirs` may be a spanning tree's edge lengths alone.

    Two right trees can differ only from a tie onward, so the first cluster that each has and the other lacks must
    lie at the same height. After that their heights may differ too, except for single linkage (`unique_heights`).
    """
    heights, expected = np.sort(ours[:, 2]), np.sort(theirs if theirs.ndim == 1 else theirs[:, 2])
    if heights.shape != expected.shape or not np.isfinite(heights).all():
        return Verdict(False, "not a tree of these points")
    zero = ZERO * np.median(expected)
    same_heights = np.allclose(heights, expected, rtol=RTOL, atol=zero)
    error = np.max(np.abs(heights - expected) / np.maximum(np.maximum(heights, expected), np.finfo(float).tiny))
    differ = Verdict(False, f"heights differ by {error:.0e}")
    if theirs.ndim == 1 or (unique_heights and not same_heights):
        return Verdict(True, "same heights") if same_heights else differ

    our_clusters, their_clusters = _fingerprints(ours), _fingerprints(theirs)
    parting = _first_unshared(ours, our_clusters, their_clusters, zero)
    their_parting = _first_unshared(theirs, their_clusters, our_clusters, zero)
    if parting == their_parting == np.inf:
        order, their_order = np.argsort(our_clusters), np.argsort(their_clusters)
        if not np.array_equal(our_clusters[order], their_clusters[their_order]):
            return Verdict(True, "same but for duplicates") if same_heights else differ
        paired = np.allclose(ours[order, 2], theirs[their_order, 2], rtol=RTOL, atol=zero)
        return Verdict(True, "same") if paired else differ
    if np.isclose(parting, their_parting, rtol=RTOL, atol=zero):
        return Verdict(True, "ties, same heights" if same_heights else "ties")
    return Verdict(False, "merges differ") if same_heights else Verdict(False, f"merges and {differ.text}")


def _fingerprints(Z: np.ndarray) -> np.ndarray:
    """For each merge, a number that depends only on the cluster's members: the XOR of their random keys."""
    keys = np.random.default_rng(0).integers(2**63, size=len(Z) + 1).tolist()
    for a, b in Z[:, :2].astype(np.int64).tolist():
        keys.append(keys[a] ^ keys[b])
    return np.array(keys[len(Z) + 1 :])


def _first_unshared(Z: np.ndarray, clusters: np.ndarray, others: np.ndarray, zero: float) -> float:
    """The level reached when Z first forms a cluster that is not among `others`, merges of duplicates aside."""
    level = np.maximum.accumulate(Z[:, 2])  # Centroid and median heights can fall.
    return np.min(level[~np.isin(clusters, others) & (level > zero)], initial=np.inf)
