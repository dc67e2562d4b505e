"""Check a tree that is too large to build a second way, by measuring a sample of its merges again with SciPy."""

from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import is_valid_linkage, leaves_list
from scipy.spatial.distance import cdist

from gpuclust.tree.compare import RTOL, Verdict

_MERGES = 200
_ROWS = 16
_MOST_CELLS = 2e7  # pairs times columns, for a merge whose height takes every pair
_BLOCK_CELLS = 1 << 22
_ZERO = 1e-12  # of the root's height


def audit(Z: np.ndarray, X: np.ndarray, method: str, metric: str = "euclidean") -> Verdict:
    """For single, complete, average and Ward linkage of the table `X`.

    Sampled heights must follow from their clusters' points. That cannot show a search that missed a nearer cluster, so
    sampled rows must also not have passed over a nearer row that was still alone.
    """
    if Z.shape != (len(X) - 1, 4) or not is_valid_linkage(Z) or not np.isfinite(Z).all():
        return Verdict(False, "not a tree of these points")
    rng, zero, checked = np.random.default_rng(0), _ZERO * Z[-1, 2], 0
    # Most merges are of a few points, so half of the sample crowds towards the root.
    near_root = len(Z) - np.geomspace(1, len(Z), _MERGES // 2).astype(int)
    for step, left, right in _sides(Z, np.union1d(rng.integers(len(Z), size=_MERGES // 2), near_root)):
        if (height := _height(X, left, right, method, metric)) is None:
            continue
        if abs(Z[step, 2] - height) > RTOL * height + zero:
            return Verdict(False, f"merge {step} is at {Z[step, 2]:.12g}, not {height:.12g}")
        checked += 1
    rows = rng.choice(len(X), min(_ROWS, len(X)), replace=False)
    if (row := _passed_over(Z, X, rows, method, metric, zero)) is not None:
        return Verdict(False, f"row {row} missed a nearer neighbour")
    return Verdict(True, f"{checked} heights and {len(rows)} neighbours are right")


def _sides(Z: np.ndarray, steps: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """The rows of the two clusters that each of these merges joins."""
    n, order = len(Z) + 1, leaves_list(Z)
    sizes, leftmost = (np.concatenate(parts).astype(int) for parts in ((np.ones(n), Z[:, 3]), (np.arange(n), Z[:, 0])))
    while leftmost.max() >= n:
        leftmost = leftmost[leftmost]
    starts = np.argsort(order)[leftmost]
    for step in steps:
        left, right = (order[starts[node] : starts[node] + sizes[node]] for node in Z[step, :2].astype(int))
        yield step, left, right


def _height(X: np.ndarray, left: np.ndarray, right: np.ndarray, method: str, metric: str) -> float | None:
    """None if it would take too long."""
    if method == "ward":
        weight = 2 * len(left) * len(right) / (len(left) + len(right))
        return float(np.sqrt(weight) * np.linalg.norm(_mean(X, left, False) - _mean(X, right, False)))
    if (method, metric) == ("average", "cosine"):
        return float(1 - _mean(X, left, True) @ _mean(X, right, True))
    if len(left) * len(right) * X.shape[1] > _MOST_CELLS:
        return None
    distances = cdist(X[left], X[right], metric)
    return float(getattr(distances, {"single": "min", "complete": "max", "average": "mean"}[method])())


def _mean(X: np.ndarray, rows: np.ndarray, of_directions: bool) -> np.ndarray:
    total = np.zeros(X.shape[1])
    for part in np.array_split(rows, len(rows) * X.shape[1] // _BLOCK_CELLS + 1):
        points = X[part].astype(float)
        total += 1 / np.sqrt(np.einsum("ij,ij->i", points, points)) @ points if of_directions else points.sum(axis=0)
    return total / len(rows)


def _passed_over(Z: np.ndarray, X: np.ndarray, rows: np.ndarray, method: str, metric: str, zero: float) -> int | None:
    """Two rows that are both alone up to some height are at least that far apart. Under single linkage, any two are."""
    joined = np.empty(2 * len(X) - 1)
    joined[Z[:, :2].astype(int)] = Z[:, 2:3]
    for others in np.array_split(np.arange(len(X)), X.size // _BLOCK_CELLS + 1):
        least = joined[rows, None] if method == "single" else np.minimum(joined[rows, None], joined[others])
        nearer = (cdist(X[rows], X[others], metric) < least * (1 - RTOL) - zero) & (rows[:, None] != others)
        if nearer.any():
            return int(rows[nearer.any(axis=1)][0])
    return None
