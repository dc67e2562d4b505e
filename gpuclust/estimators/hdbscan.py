"""`HDBSCAN`: scikit-learn's estimator of that name, exact under every metric and with no distance matrix."""

from itertools import chain, pairwise
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.neighbors import BallTree
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from gpuclust.backends import open_backend, open_home
from gpuclust.backends.views import Array
from gpuclust.core.memory import admit
from gpuclust.core.merges import Merges, linkage_matrix
from gpuclust.core.progress import Progress
from gpuclust.engine.reachability import mutual_reachability_tree
from gpuclust.estimators.base import MetricClusterer, rows_of
from gpuclust.estimators.parameters import BOOLEAN, METRIC_PARAMS, NONE, NOT_NEGATIVE, POSITIVE, one_of, whole
from gpuclust.hierarchy import linkage
from gpuclust.inputs import arrays
from gpuclust.inputs.errors import DataError, at_all
from gpuclust.inputs.frames import Frame
from gpuclust.pairs.source import Pairs, take_input
from gpuclust.pairs.tiling import open_tiling
from gpuclust.tree.cuts import count_below, cut
from gpuclust.tree.nodes import LinkageTree, read_tree
from gpuclust.tree.stable import stable_clusters

INFINITE, MISSING = -2, -3  # the labels of rows with such a value
_ROW_BYTES = 150  # of the tree and the results, which are on the host whatever the back end


class HDBSCAN(MetricClusterer):
    """The clusters that last longest as density rises (Campello, Moulavi and Sander 2013), as scikit-learn finds them.

    Parameters
    ----------
    min_cluster_size : int
        Smaller groups are noise.
    min_samples : int, optional
        A row's core distance is that to its `min_samples`-th nearest row, itself included. By default,
        `min_cluster_size`.
    cluster_selection_epsilon : float
        Clusters that part below this distance stay together.
    max_cluster_size : int, optional
        The largest cluster that "eom" may choose.
    metric : str or callable
        As in `linkage`. With ``"precomputed"``, X is a square matrix of distances. If that is sparse, the pairs that it
        leaves out never join, and core distances count only what a row stores.
    metric_params : dict, optional
    alpha : float
        Divides the distances. It divides the core distances too where scikit-learn would build the matrix: with
        ``algorithm="brute"``, a sparse table, or a metric that its ``BallTree`` lacks.
    algorithm, leaf_size, copy
        Accepted for compatibility. The search is chosen for you, and X is never modified.
    cluster_selection_method : {"eom", "leaf"}
        The clusters with the most excess of mass, or the smallest ones.
    allow_single_cluster : bool
    store_centers : {"centroid", "medoid", "both"}, optional
    backend, memory_limit, n_jobs, progress
        As in `linkage`.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        -1 for noise, -2 for a row with an infinite value, and -3 for one with a missing value that the metric cannot
        pass over.
    probabilities_ : ndarray of shape (n,)
        How strongly each row belongs to its cluster, from 0 to 1. NaN for the label -3.
    centroids_, medoids_ : ndarray of shape (n_clusters, d)
        With `store_centers`. Both weigh rows by `probabilities_`. The medoids of a table with categories keep its form.
    linkage_matrix_ : ndarray of shape (n - 1, 4)
        Single linkage under the mutual reachability distance. Rows labelled -2 or -3 join last, at infinity.

    Examples
    --------
    >>> from gpuclust import HDBSCAN
    >>> HDBSCAN(min_cluster_size=3).fit_predict([[0], [1], [2], [20], [21], [22], [90]]).tolist()
    [0, 0, 0, 1, 1, 1, -1]
    """

    _kinds: ClassVar = {
        "min_cluster_size": whole(2),
        "min_samples": whole(1) | NONE,
        "cluster_selection_epsilon": NOT_NEGATIVE,
        "max_cluster_size": whole(1) | NONE,
        "metric_params": METRIC_PARAMS,
        "alpha": POSITIVE,
        "algorithm": one_of("auto", "brute", "kd_tree", "ball_tree"),
        "leaf_size": whole(1),
        "cluster_selection_method": one_of("eom", "leaf"),
        "allow_single_cluster": BOOLEAN,
        "store_centers": one_of("centroid", "medoid", "both") | NONE,
        "copy": BOOLEAN,
    }

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = True,
        *,
        backend: Any = "auto",
        memory_limit: float | str | None = None,
        progress: Progress = "auto",
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy
        self.backend = backend
        self.memory_limit = memory_limit
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the tree of X and choose its clusters. `y` is ignored."""
        self._check_parameters()
        if self.store_centers and self.metric == "precomputed":
            raise ValueError("store_centers needs the table itself, not metric='precomputed'")
        X = self._validated(X, fitting=True, min_rows=2)
        admit(open_backend("cpu", 1, None, 0), None, _ROW_BYTES * X.shape[0], f"HDBSCAN of {X.shape[0]:,} rows")
        outliers = self._outliers(X)
        n, kept = len(outliers), np.flatnonzero(outliers == 0)
        table = X if len(kept) == n else rows_of(X, kept)
        try:
            z = self._tree(table)
        except DataError as error:
            if table is X:
                raise
            raise error.reworded(lambda row: f"row {kept[row]}") from None
        labels, strengths = stable_clusters(
            tree := read_tree(z),
            self.min_cluster_size,
            method=self.cluster_selection_method,
            allow_single_cluster=self.allow_single_cluster,
            epsilon=self.cluster_selection_epsilon,
            max_size=self.max_cluster_size,
        )
        self.labels_, self.probabilities_ = outliers, np.where(outliers == MISSING, np.nan, 0.0)
        self.labels_[kept], self.probabilities_[kept] = labels, strengths
        z[:, :2].sort()
        self.linkage_matrix_ = z if table is X else _with_outliers(tree, kept, n)
        for name in {"centroids_", "medoids_"} & vars(self).keys():
            delattr(self, name)
        if self.store_centers in ("centroid", "both"):
            self.centroids_ = _centroids(table, labels, strengths)
        if self.store_centers in ("medoid", "both"):
            self.medoids_ = self._medoids(table, labels, strengths)
        return self

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> np.ndarray:
        """The labels of DBSCAN without its border points: the tree's clusters below this height, if large enough."""
        check_is_fitted(self)
        z = self.linkage_matrix_
        labels = cut(z, len(z) + 1 - count_below(z[:, 2], cut_distance), min_size=min_cluster_size)
        if (outside := self.labels_ < -1).any():  # with a size of 1 they had numbers of their own
            labels[outside] = self.labels_[outside]
            labels[labels >= 0] = np.unique(labels[labels >= 0], return_inverse=True)[1]
        return labels

    def _outliers(self, X: Any) -> np.ndarray:
        """Each row's label if it cannot be measured, and else 0."""
        labels = np.zeros(X.shape[0], np.intp)
        if self.metric == "precomputed" or isinstance(table := take_input(X, self.metric), Frame):
            return labels
        kinds = {INFINITE: np.isinf} | ({} if super().__sklearn_tags__().input_tags.allow_nan else {MISSING: np.isnan})
        if sparse.issparse(table):
            table = table.tocsr()
            for label, test in kinds.items():
                labels[np.searchsorted(table.indptr, np.flatnonzero(test(table.data)), "right") - 1] = label
        elif arrays.dtype_of(table).kind == "f":
            with open_home(table, self.n_jobs) as home:
                pieces = arrays.pieces(home, home.asarray(table))
                for label, test in kinds.items():
                    labels[np.concatenate([home.to_host(test(piece).any(axis=1)) for piece in pieces])] = label
        return labels

    def _tree(self, X: Any) -> np.ndarray:
        n, min_samples = X.shape[0], int(self.min_samples or self.min_cluster_size)
        if min_samples > n or n < 2:
            raise ValueError(
                f"min_samples ({min_samples}) must be at most the number of samples with finite values ({n}), "
                "of which there must be two or more"
            )
        params = dict(self.metric_params or {})
        if self.metric == "precomputed" and sparse.issparse(X):
            z = linkage(_reachable(X, min_samples), "single", "precomputed", **self._options()._asdict(), **params)
        elif self.algorithm == "brute" or sparse.issparse(X) or self.metric not in BallTree.valid_metrics:
            z = mutual_reachability_tree(Pairs(X, self.metric, params), min_samples, 1.0, self._options())
        else:
            return mutual_reachability_tree(Pairs(X, self.metric, params), min_samples, self.alpha, self._options())
        z[:, 2] /= self.alpha
        return z

    def _medoids(self, X: Any, labels: np.ndarray, strengths: np.ndarray) -> Any:
        """The row of each cluster with the least weighted sum of distances to the rest."""
        rows = np.argsort(labels, kind="stable")[np.count_nonzero(labels < 0) :]
        sizes, sums = np.bincount(labels[rows]), np.zeros(len(rows))
        runs = list(pairwise([0, *np.cumsum(sizes).tolist()]))
        pairs, work = Pairs(X, self.metric, dict(self.metric_params or {})), int((sizes * (sizes - 1) // 2).sum())
        with open_tiling("finding the medoids", pairs, rows, self._options(), work) as tiling:
            weights = tiling.backend.asarray(strengths[rows])

            def reduce(values: Array, down: slice, across: slice) -> list[np.ndarray]:
                sides = (values * weights[across]).sum(axis=1), (values * weights[down, None]).sum(axis=0)
                return [tiling.backend.to_host(side) for side in sides[: 1 + (down != across)]]

            for tile, parts in tiling.map(reduce, chain.from_iterable(tiling.triangle(*run) for run in runs)):
                for span, part in zip(tile, parts, strict=False):
                    sums[span] += part
        found = rows[[start + sums[start:stop].argmin() for start, stop in runs]]
        return rows_of(X, found) if get_tags(self).input_tags.string else _dense(rows_of(X, found))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric != "precomputed"
        tags.input_tags.sparse |= self.metric == "precomputed"
        return tags


def _reachable(distances: Any, min_samples: int) -> sparse.csr_array:
    """The mutual reachability distances of the pairs that a sparse matrix lists."""
    arrays.count_rows(distances.shape, precomputed=True)
    graph = sparse.csr_array(distances, dtype=np.float64, copy=True)
    graph.sum_duplicates()
    counts = np.diff(graph.indptr)
    rows = np.repeat(np.arange(len(counts)), counts)
    if len(few := np.flatnonzero(counts < min_samples)):
        raise DataError(
            f"these rows store fewer than min_samples={min_samples} distances: ", at_all("row", few.tolist())
        )
    cores = graph.data[np.lexsort((graph.data, rows))[graph.indptr[:-1] + min_samples - 1]]
    raised = (graph.data >= 0) & (rows != graph.indices)  # `linkage` judges the rest
    graph.data[raised] = np.maximum(graph.data, np.maximum(cores[rows], cores[graph.indices]))[raised]
    return graph


def _with_outliers(tree: LinkageTree, kept: np.ndarray, n: int) -> np.ndarray:
    """The tree of the `kept` rows, as a forest of all n."""
    ends = np.ascontiguousarray(kept[tree.order[tree.starts[tree.children]]].T, np.int32)
    return linkage_matrix(Merges(ends[0], ends[1], tree.heights), n, ties="given")


def _centroids(X: Any, labels: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """Each column's weighted mean over the values that it has."""
    rows = np.flatnonzero(labels >= 0)
    weights = sparse.csr_array((strengths[rows], (labels[rows], rows)), shape=(labels.max() + 1, len(labels)))
    if sparse.issparse(X):
        return (weights @ X).toarray() / weights.sum(axis=1)[:, None]
    known = ~np.isnan(table := _dense(X))
    with np.errstate(invalid="ignore"):
        return weights @ np.where(known, table, 0) / (weights @ known)


def _dense(X: Any) -> np.ndarray:
    return arrays.host_reals(open_backend("cpu", 1, None, 0), X.toarray() if sparse.issparse(X) else X)
