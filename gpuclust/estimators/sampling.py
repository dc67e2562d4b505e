"""What the estimators that can cluster a sample and label the rest have in common."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.random import sample_without_replacement

from gpuclust.tree.cuts import read_counts


def count_sample(n: int, n_clusters: int, sample_size: int | None) -> int:
    """How many of n rows are to be clustered."""
    read_counts(n_clusters, n)
    if sample_size is not None and sample_size < n_clusters:
        raise ValueError(f"sample_size must be at least n_clusters, {n_clusters}, not {sample_size}")
    return min(int(sample_size or n), n)


def draw_sample(n: int, size: int, random_state: Any) -> np.ndarray:
    """Distinct rows, ascending."""
    return np.sort(sample_without_replacement(n, size, random_state=check_random_state(random_state)))


def appearance_order(labels: np.ndarray, count: int) -> np.ndarray:
    """The labels from 0 to count - 1 in the order that they first appear. A label of -1 is passed over."""
    firsts = np.full(count + 1, len(labels))
    np.minimum.at(firsts, labels, np.arange(len(labels)))
    return np.argsort(firsts[:-1])
