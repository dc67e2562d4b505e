"""`Birch`: scikit-learn's estimator of that name, compiled."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust.backends import open_backend, open_cpu, open_home
from gpuclust.backends.protocol import Backend
from gpuclust.core.memory import admit, allowance
from gpuclust.core.progress import Advance, Progress, reporting
from gpuclust.core.threads import spans
from gpuclust.distance import cdist
from gpuclust.estimators.base import Clusterer
from gpuclust.estimators.parameters import BOOLEAN, NONE, POSITIVE, instance, whole
from gpuclust.hierarchy import linkage
from gpuclust.inputs import arrays
from gpuclust.methods.birch import FeatureTree
from gpuclust.pairs.nearest import nearest_rows
from gpuclust.tree.cuts import cut

_RUN_CELLS = 1 << 19  # of the input, converted at once
_MOST_CELLS = 10**12  # in one call. Every cell, zeros too, passes through one core, so these take hours at best
_LABEL_BYTES = 12  # for each row: its nearest centre, and its label
_COLUMN_BYTES = 24  # for the rows on their way into the tree


class _DenseRuns:
    """A sparse matrix whose runs of rows are dense."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.shape, self.dtype = matrix, matrix.shape, matrix.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.matrix[rows].toarray()


class Birch(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """Summarise the rows in one pass as small subclusters, then cluster those.

    A replacement for `sklearn.cluster.Birch`, with the same subclusters for the same row order. Rows enter the tree
    one by one on the CPU; the global step and the labelling use the back end.

    Parameters
    ----------
    threshold : float
        The greatest radius of a subcluster: the root mean square distance from its rows to its centre.
    branching_factor : int
        The most entries in a node of the tree.
    n_clusters : int, clusterer or None
        How many clusters Ward's method makes of the subclusters, or an estimator to cluster their centres with.
        With None, each subcluster is a cluster.
    compute_labels : bool
        Whether fitting also labels the rows.
    backend, memory_limit, n_jobs, progress
        As in `linkage`. The tree counts towards `memory_limit`.

    Attributes
    ----------
    subcluster_centers_ : ndarray of shape (n_subclusters, n_features)
    subcluster_sizes_ : ndarray of shape (n_subclusters,)
        How many rows each subcluster took in.
    subcluster_labels_ : ndarray of shape (n_subclusters,)
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row's nearest centre. After `partial_fit`, for the rows of that call.

    Examples
    --------
    >>> from gpuclust import Birch
    >>> Birch(threshold=1, n_clusters=2).fit([[0, 0], [1, 0], [4, 0], [20, 0]]).labels_
    array([0, 0, 0, 1])
    """

    subcluster_centers_: np.ndarray
    _kinds: ClassVar = {
        "threshold": POSITIVE,
        "branching_factor": whole(2),
        "n_clusters": whole(1) | instance(ClusterMixin, "a clusterer") | NONE,
        "compute_labels": BOOLEAN,
    }

    def __init__(
        self,
        *,
        threshold: float = 0.5,
        branching_factor: int = 50,
        n_clusters: Any = 3,
        compute_labels: bool = True,
        backend: Any = "auto",
        memory_limit: float | str | None = None,
        n_jobs: int | None = None,
        progress: Progress = "auto",
    ) -> None:
        self.threshold = threshold
        self.branching_factor = branching_factor
        self.n_clusters = n_clusters
        self.compute_labels = compute_labels
        self.backend = backend
        self.memory_limit = memory_limit
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build a new tree from X, which may be sparse or memory-mapped."""
        return self._fit(X, None)

    def partial_fit(self, X: Any = None, y: Any = None) -> Self:
        """Add rows to the tree and repeat the global step. Without X, only repeat that step."""
        if X is not None:
            return self._fit(X, getattr(self, "_tree", None))
        self._check_parameters()
        check_is_fitted(self)
        self.subcluster_labels_ = self._global_step()
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """The labels of X, even without `compute_labels`."""
        return self.fit(X).labels_ if self.compute_labels else self.fit(X).predict(X)

    def predict(self, X: Any) -> np.ndarray:
        """The cluster of each row's nearest subcluster centre."""
        table, _ = self._read(X, False, lambda n, d: _LABEL_BYTES * n)
        with reporting(self.progress, table.shape[0], "row") as advance:
            return self._label(table, advance)

    def transform(self, X: Any) -> np.ndarray:
        """The distance from each row to each subcluster centre."""
        table, _ = self._read(X, False, lambda n, d: 4 * n * len(self.subcluster_centers_))
        (n, d), m = table.shape, len(self.subcluster_centers_)
        host, out = open_cpu(), np.empty((n, m), _real_type(table))
        for run in spans(n, max(min(32 * _RUN_CELLS, self._spare(host) // 128) // (m + d), 1)):
            out[run] = cdist(host.asarray(table[run]), self.subcluster_centers_, **self._options())
        return out

    def _fit(self, X: Any, tree: FeatureTree | None) -> Self:
        self._check_parameters()

        def least_bytes(n: int, d: int) -> int:
            return _LABEL_BYTES * n * self.compute_labels + FeatureTree(d, int(self.branching_factor)).least_bytes

        table, largest = self._read(X, tree is None, least_bytes)
        (n, d), dtype = table.shape, _real_type(table) if tree is None else self.subcluster_centers_.dtype
        if tree is None:
            tree = FeatureTree(d, int(self.branching_factor))
        elif tree.branching != self.branching_factor:
            raise ValueError(f"branching_factor was {tree.branching} when the tree was begun: call fit to change it")
        open_backend(self.backend, self.n_jobs, table, 0)  # an unusable one is refused before the long pass
        with reporting(self.progress, n * (1 + self.compute_labels), "row") as advance:
            with open_cpu() as host:
                budget = allowance(host, self.memory_limit, math.inf)
                step = max(min(_RUN_CELLS, budget // 128) // d, 1)
                for run in spans(n, step):
                    rows = arrays.read_table(host, table[run])
                    tree.insert(rows, largest, float(self.threshold), budget - _COLUMN_BYTES * step * d)
                    advance(run.stop)
            centres, self.subcluster_sizes_ = tree.subclusters()
            self._tree, self.subcluster_centers_ = tree, centres.astype(dtype, copy=False)
            self.subcluster_labels_ = self._global_step()
            if self.compute_labels:
                self.labels_ = self._label(table, lambda done: advance(n + done))
            elif hasattr(self, "labels_"):
                del self.labels_
        return self

    def _read(self, X: Any, fitting: bool, least_bytes: Callable[[int, int], int]) -> tuple[Any, float]:
        """A finite table, left where it is and in its own type, and its largest magnitude.

        Before any value is read, a table is refused if the least that its shape needs cannot be had.
        """
        if issparse(X):
            if not fitting:
                check_is_fitted(self)
            _admit(X.shape, least_bytes)
            X = validate_data(self, X, reset=fitting, accept_sparse="csr", dtype=[np.float64, np.float32])
            return _DenseRuns(X), float(max(X.data.max(initial=0), -X.data.min(initial=0)))
        table = arrays.as_array(self._validated(X, fitting=fitting))
        _admit(table.shape, least_bytes)
        with open_home(table, self.n_jobs) as home:
            table = home.asarray(table)
            return table, arrays.require_finite(home, table)

    def _global_step(self) -> np.ndarray:
        centres, wanted = self.subcluster_centers_, self.n_clusters
        if isinstance(wanted, ClusterMixin):
            return np.asarray(clone(wanted).fit_predict(centres))
        if wanted is not None and len(centres) < wanted:
            message = f"BIRCH found {len(centres)} subclusters, fewer than n_clusters={wanted}: lower the threshold"
            arrays.warn(message, ConvergenceWarning)
        if wanted is None or len(centres) <= wanted:
            return np.arange(len(centres))
        return cut(linkage(centres, "ward", **self._options()), wanted).astype(np.intp)

    def _label(self, table: Any, advance: Advance) -> np.ndarray:
        with open_backend(self.backend, self.n_jobs, table, table.shape[0] * self.subcluster_centers_.size) as backend:
            nearest = nearest_rows(backend, table, self.subcluster_centers_, self._spare(backend), advance)
        return self.subcluster_labels_[nearest]

    def _options(self) -> dict[str, Any]:
        """The common arguments, for a call made while the tree is held."""
        limit = None if self.memory_limit is None else max(self._spare(open_cpu()), 1)
        return {"backend": self.backend, "memory_limit": limit, "n_jobs": self.n_jobs, "progress": False}

    def _spare(self, backend: Backend) -> int:
        """The bytes that may be used beside the tree."""
        held = 0 if self.memory_limit is None else self._tree.nbytes + self.subcluster_centers_.nbytes
        return allowance(backend, self.memory_limit, math.inf) - held

    @property
    def _n_features_out(self) -> int:
        return len(self.subcluster_centers_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "subcluster_labels_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags


def _admit(shape: tuple[int, ...], least_bytes: Callable[[int, int], int]) -> None:
    """The results are the user's to keep, so they must fit in what is free but not in `memory_limit`."""
    n, d = shape[0], shape[-1]
    task = f"BIRCH of {n:,} rows and {d:,} columns"
    if n * d > _MOST_CELLS:
        raise MemoryError(f"{task} is beyond the {_MOST_CELLS:,} cells that one call takes: pass a sample, or parts")
    admit(open_cpu(), None, least_bytes(n, d), task, "pass the rows in parts, or lower branching_factor")


def _real_type(table: Any) -> type:
    """Results for float32 input are float32, as in scikit-learn, though all arithmetic is in float64."""
    return np.float32 if table.dtype == np.float32 else np.float64
