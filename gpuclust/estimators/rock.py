"""`Rock`: clustering of categorical rows by their common neighbours."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from gpuclust.backends import open_backend, open_cpu
from gpuclust.backends.protocol import Backend
from gpuclust.core.memory import allowance, require
from gpuclust.core.progress import Advance, Progress, reporting
from gpuclust.core.threads import spans
from gpuclust.estimators.base import CategoryClusterer
from gpuclust.estimators.parameters import NONE, RANDOM_STATE, real, whole
from gpuclust.estimators.sampling import appearance_order, count_sample, draw_sample
from gpuclust.inputs.frames import Frame
from gpuclust.methods import categories
from gpuclust.methods.rock import join

_LABEL_BYTES = 32  # for each row, on the way to `labels_`
_CODING_BYTES = 80  # for each row of a run that is being packed
_RUN_ROWS = 1 << 15
_PAIR_CELLS = 20  # what comparing two rows costs, as columns of a sum of squares


class Rock(CategoryClusterer):
    """ROCK: agglomerative clustering of categorical data, by how many neighbours rows have in common.

    Every column is categorical, numbers too. A row is the set of its (column, value) items that are not missing.
    Two rows are neighbours if their Jaccard similarity is at least `theta`, and have a link for each neighbour of
    both. The two clusters with the most links for their sizes are joined until `n_clusters` are left or no two have a
    link, so there may be more, many of them single outliers.

    Parameters
    ----------
    n_clusters : int
        The fewest clusters to end with.
    theta : float from 0 to below 1
    sample_size : int, optional
        Cluster only this many random rows, and label the rest as `predict` does.
    random_state : int or RandomState, optional
        Draws the sample.
    backend, memory_limit, n_jobs, progress
        As in `linkage`.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Clusters are numbered by first appearance. A row with no neighbour in the sample gets -1.
    n_clusters_ : int

    Examples
    --------
    >>> from gpuclust import Rock
    >>> model = Rock(2).fit([list(word) for word in ["cat", "bat", "rat", "dog", "fog", "log"]])
    >>> model.labels_.tolist(), model.predict([list("hog"), list("elk")]).tolist()
    ([0, 0, 0, 1, 1, 1], [1, -1])
    """

    _kinds: ClassVar = {
        "n_clusters": whole(1),
        "theta": real("of at least 0 and below 1", lambda value: 0 <= value < 1),
        "sample_size": whole(1) | NONE,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        theta: float = 0.5,
        sample_size: int | None = None,
        random_state: Any = None,
        backend: Any = "auto",
        memory_limit: float | str | None = None,
        n_jobs: int | None = None,
        progress: Progress = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.theta = theta
        self.sample_size = sample_size
        self.random_state = random_state
        self.backend = backend
        self.memory_limit = memory_limit
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        self._check_parameters()
        X = self._validated(X, fitting=True)
        n, p = X.shape
        size, theta = count_sample(n, self.n_clusters, self.sample_size), float(self.theta)
        with (
            open_backend(self.backend, self.n_jobs, X, size * n * _PAIR_CELLS) as backend,
            reporting(self.progress, 2 * size + n * (size < n), "row") as advance,
        ):
            budget, task = self._budget(backend, X), f"ROCK of {size:,} rows"
            require(join.least_memory(size, 1) + 8 * size * p * (size < n), budget, task)
            frame = categories.read_columns(X)
            rows = draw_sample(n, size, self.random_state) if size < n else slice(None)
            sample = categories.take(frame, rows)
            levels = [categories.observed(column) for column in sample.columns]
            advice = "a column with very many values, such as an identifier, makes every row long"
            require(join.least_memory(size, categories.item_words(levels)), budget, task, advice)
            items = categories.pack_items(sample, levels)
            del sample
            labels = owners = join.rock(backend, items, p, int(self.n_clusters), theta, budget, advance)
            self._levels, self._items, self._owners, self._theta = levels, items, owners, theta
            if size < n:
                labels = self._assign(backend, frame, budget, lambda done: advance(2 * size + done))
                labels[rows] = owners
        self.n_clusters_ = int(owners.max()) + 1
        self._numbers = np.append(np.argsort(appearance_order(labels, self.n_clusters_)), join.OUTLIER)
        self.labels_ = self._numbers[labels]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The cluster where each row has the most neighbours for the cluster's size, or -1 if it has none.

        For a row that was clustered this may differ from `labels_`.
        """
        X = self._validated(X, fitting=False)
        with (
            open_backend(self.backend, self.n_jobs, X, len(self._items) * X.shape[0] * _PAIR_CELLS) as backend,
            reporting(self.progress, X.shape[0], "row") as advance,
        ):
            budget = self._budget(backend, X)
            require(join.least_memory(*self._items.shape), budget, f"labelling {X.shape[0]:,} rows")
            return self._numbers[self._assign(backend, categories.read_columns(X), budget, advance)]

    def _budget(self, backend: Backend, X: Any) -> int:
        """The bytes left beside X's columns and labels. Links are kept on the host, and tiles on the device."""
        allowed = min(allowance(place, self.memory_limit, math.inf) for place in (backend, open_cpu()))
        held = categories.held(X) + _LABEL_BYTES * X.shape[0]
        require(held, allowed, f"reading {X.shape[0]:,} rows")
        return allowed - held

    def _assign(self, backend: Backend, frame: Frame, budget: int, advance: Advance) -> np.ndarray:
        (n, p), half = frame.shape, (budget - 2 * self._items.nbytes) // 2
        labels = np.empty(n, np.int32)
        for run in spans(n, min(_RUN_ROWS, half // (_CODING_BYTES + 16 * self._items.shape[1]))):
            items = categories.pack_items(categories.take(frame, run), self._levels)
            labels[run] = join.assign(backend, self._items, self._owners, items, p, self._theta, half)
            advance(run.stop)
        return labels
