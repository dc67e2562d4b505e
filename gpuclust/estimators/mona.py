"""`Mona`: divisive clustering of yes/no data, one variable to a split."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuclust.backends import open_backend
from gpuclust.backends.protocol import Backend
from gpuclust.core.memory import admit
from gpuclust.core.progress import Progress, reporting
from gpuclust.estimators.base import CategoryClusterer
from gpuclust.estimators.parameters import NONE, whole
from gpuclust.methods import categories, filling, mona


class Mona(CategoryClusterer):
    """MONA: split each cluster on the variable that is most associated with the others within it.

    Every column has at most two values, of any type. A missing one is filled from the complete column most associated
    with its own: with that column's value, or with the opposite if the two mostly disagree.

    Parameters
    ----------
    max_depth : int, optional
        The most splits on the way to a cluster. By default, splitting ends when a cluster's rows are identical.
    backend, memory_limit, n_jobs, progress
        As in `linkage`. MONA never compares two rows, and its counting runs on the CPU with any back end.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Clusters are numbered by first appearance.
    n_clusters_ : int
    order_ : ndarray of shape (n,)
        The rows, with every cluster of every step in one run.
    steps_ : ndarray of shape (n - 1,)
        The step, from 1, that parts each row of `order_` from the next; 0 if none does.
    variables_ : ndarray of shape (n - 1,)
        The name, or for an array the number, of the column that parts them; None if none does.

    Examples
    --------
    >>> from gpuclust import Mona
    >>> print(Mona().fit([[0, 0], [1, 1], [1, 0], [0, 0]]).rules())
    0: x0 = 0 (2 rows)
    1: x0 = 1 and x1 = 1 (1 row)
    2: x0 = 1 and x1 = 0 (1 row)
    """

    _kinds: ClassVar = {"max_depth": whole(0) | NONE}

    def __init__(
        self,
        max_depth: int | None = None,
        *,
        backend: Any = "auto",
        memory_limit: float | str | None = None,
        n_jobs: int | None = None,
        progress: Progress = "auto",
    ) -> None:
        self.max_depth = max_depth
        self.backend = backend
        self.memory_limit = memory_limit
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        self._check_parameters()
        X = self._validated(X, fitting=True)
        n, p = X.shape
        with self._host() as host, reporting(self.progress, n, "row") as advance:
            budget = self._budget(host, X, mona.least_memory(n, p))
            frame = categories.read_columns(X)
            levels = [categories.two_levels(column) for column in frame.columns]
            bits, proxies = filling.pack_filled(frame, levels)
            deepest = p if self.max_depth is None else min(int(self.max_depth), p)
            splits = mona.divide(host, bits, p, deepest, budget, advance)
        self._names = [column.name for column in frame.columns]
        self._levels, self._proxies, self._splits = levels, proxies, splits
        self.order_, self.steps_ = splits.order.astype(np.intp), splits.step.astype(np.intp)
        names = np.fromiter([*self._names, None], object)
        self.variables_ = names[np.where(splits.step > 0, splits.column, p)]
        self.labels_ = mona.number_clusters(splits).astype(np.intp)
        self.n_clusters_ = 1 + int(np.count_nonzero(splits.step))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The cluster that the splits lead each row to. Missing values are filled as in `fit`, where it met any."""
        X = self._validated(X, fitting=False)
        with self._host() as host:
            self._budget(host, X, X.shape[0] * mona.row_bytes(X.shape[1]))
            bits, _ = filling.pack_filled(categories.read_columns(X), self._levels, self._proxies)
            return self.labels_[self._splits.order[mona.positions(host, self._splits, bits)]]

    def rules(self) -> str:
        """A line for each cluster: its label, the conditions that lead to it, and its size."""
        check_is_fitted(self)
        splits, sizes, lines = self._splits, np.bincount(self.labels_), [""] * self.n_clusters_
        names = [f"x{name}" if isinstance(name, int) else name for name in self._names]
        pending = [(int(splits.branches[-1]), "")]
        while pending:
            at, path = pending.pop()
            if at < 0:
                label = self.labels_[splits.order[~at]]
                lines[label] = f"{label}: {path or 'all'} ({sizes[label]} row{'s' * int(sizes[label] > 1)})"
                continue
            column, path = splits.column[at], path and f"{path} and "
            for value, level in enumerate(self._levels[column]):
                pending.append((int(splits.branches[2 * at + value]), f"{path}{names[column]} = {level}"))
        return "\n".join(lines)

    def _host(self) -> Backend:
        open_backend(self.backend, self.n_jobs, None, 0)  # refuses an unknown or unusable one
        return open_backend("cpu", self.n_jobs, None, 0)

    def _budget(self, host: Backend, X: Any, needed: int) -> int:
        """The bytes that are left once X is read."""
        held, task = categories.held(X), f"MONA of {X.shape[0]:,} rows and {X.shape[1]:,} columns"
        return admit(host, self.memory_limit, held + needed, task) - held
