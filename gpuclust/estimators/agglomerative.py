"""`AgglomerativeClustering`: scikit-learn's estimator of that name, with every method and metric."""

import heapq
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.utils.validation import check_memory

from gpuclust.backends import open_backend
from gpuclust.core.options import Options
from gpuclust.core.progress import Progress
from gpuclust.core.ties import levels
from gpuclust.estimators import table_metric
from gpuclust.estimators.base import MetricClusterer, rows_of
from gpuclust.estimators.parameters import BOOLEAN, METRIC_PARAMS, NONE, NOT_NEGATIVE, one_of, whole
from gpuclust.hierarchy import find_rule, linkage
from gpuclust.inputs import arrays
from gpuclust.inputs.errors import DataError, at_all
from gpuclust.measures import MEASURES, lookup
from gpuclust.measures.mixed import with_asymmetric_booleans
from gpuclust.methods.categories import read_columns
from gpuclust.pairs.fitted import with_new_rows
from gpuclust.rules import RULES
from gpuclust.tree.assign import Assigner, Nearest
from gpuclust.tree.cuts import count_below, cut, read_counts
from gpuclust.tree.nodes import LinkageTree, read_tree


class Agglomeration(MetricClusterer):
    """The parameters, the tree and the cut that the clustering of rows and of columns share."""

    _kinds: ClassVar = {
        "n_clusters": whole(1) | NONE,
        "compute_full_tree": one_of("auto") | BOOLEAN,
        "linkage": one_of(*RULES),
        "distance_threshold": NOT_NEGATIVE | NONE,
        "compute_distances": BOOLEAN,
        "metric_params": METRIC_PARAMS,
    }

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: Any = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: bool | str = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        beta: float = RULES["flexible"].beta,
        metric_params: dict[str, Any] | None = None,
        backend: Any = "auto",
        memory_limit: float | str | None = None,
        n_jobs: int | None = None,
        progress: Progress = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances
        self.beta = beta
        self.metric_params = metric_params
        self.backend = backend
        self.memory_limit = memory_limit
        self.n_jobs = n_jobs
        self.progress = progress

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError(
                "Exactly one of n_clusters and distance_threshold has to be set, and the other needs to be None."
            )

    def _graph(self, X: Any) -> sparse.csr_array | None:
        """`connectivity` for the rows of X."""
        if self.connectivity is None:
            return None
        given = self.connectivity(X) if callable(self.connectivity) else self.connectivity
        if np.shape(given) != (X.shape[0],) * 2:
            raise ValueError(f"connectivity must have shape {(X.shape[0],) * 2}, not {np.shape(given)}")
        return sparse.csr_array(given if sparse.issparse(given) else arrays.as_array(given))

    def _agglomerate(self, X: Any, graph: sparse.csr_array | None, weights: np.ndarray | None = None) -> None:
        """Build the tree of the rows of X, cut it, and set the fitted attributes."""
        n, metric, params = X.shape[0], self.metric, dict(self.metric_params or {})
        read_counts(self.n_clusters or 1, n)
        if table_metric.takes_table(metric, params):
            X, metric, params = table_metric.among(metric, X, params), "precomputed", {}
        stops = self.distance_threshold is not None and not self.compute_full_tree
        extras = {
            "sample_weight": weights,
            "connectivity": graph,
            "max_height": self.distance_threshold if stops else None,
        }
        params |= {name: value for name, value in extras.items() if value is not None}
        build = linkage if self.memory is None else check_memory(self.memory).cache(linkage, ignore=[*Options._fields])
        z = build(X, self.linkage, metric, **self._options()._asdict(), **self._rule_params(), **params)
        tree = read_tree(z)
        count = self._count(tree.heights, graph is not None and not stops)
        labels, merges = cut(z, count), n - 1
        if graph is not None and self._cut_short(n):  # scikit-learn then numbers the clusters by their last merges
            roots = np.setdiff1d(np.arange(2 * n - count), tree.children[: n - count])
            merges = merges if self.linkage == "single" else n - count
        else:
            roots = _heap_order(tree, count)
        self.labels_ = np.argsort(labels[tree.order[tree.starts[roots]]])[labels]
        self.linkage_matrix_, self.n_clusters_, self.n_leaves_ = z, count, n
        self.children_, self.distances_ = tree.children[:merges].astype(np.intp), tree.heights[:merges]
        self.n_connected_components_ = 1 if graph is None else connected_components(graph != 0, directed=False)[0]

    def _rule_params(self) -> dict[str, Any]:
        return {"beta": self.beta} if self.linkage == "flexible" else {}

    def _count(self, heights: np.ndarray, by_number: bool) -> int:
        """How many clusters the cut leaves. Where heights fall, scikit-learn goes `by_number` of high merges."""
        if self.distance_threshold is not None:
            counted = heights if by_number else np.maximum.accumulate(heights)
            return len(heights) + 1 - count_below(counted, self.distance_threshold)
        assert self.n_clusters is not None
        if (parts := 1 + int(np.isinf(heights).sum())) > self.n_clusters:
            message = (
                f"nothing links the {parts} parts of the data, so they stay apart though n_clusters={self.n_clusters}"
            )
            arrays.warn(message, UserWarning)
        return max(parts, int(self.n_clusters))

    def _cut_short(self, n: int) -> bool:
        """Whether scikit-learn would end a constrained tree at `n_clusters`."""
        if self.n_clusters is None:
            return False
        return self.n_clusters >= max(100, 0.02 * n) if self.compute_full_tree == "auto" else not self.compute_full_tree


class AgglomerativeClustering(Agglomeration):
    """Agglomerative clustering with scikit-learn's parameters and results, which can also label new rows.

    Parameters
    ----------
    n_clusters : int or None
        None if `distance_threshold` is given.
    metric : str or callable
        As in `linkage`. With ``"precomputed"``, X is a square matrix of distances. A function that can be called with
        one argument gets the whole table and returns that matrix, as in scikit-learn; any other gets two rows.
    memory : str or joblib.Memory, optional
        A cache for the tree, so that another `n_clusters` or `distance_threshold` does not build it again.
    connectivity : array_like, sparse matrix or callable, optional
        A graph on the rows, or a function of X that returns one. Only clusters that an edge links may merge. Parts that
        no edge links stay apart, with a warning if they are more than `n_clusters`.
    compute_full_tree : "auto" or bool
        With `distance_threshold`, False stops there, which is quicker: the later merges have height ``inf``.
    compute_distances : bool
        Accepted for compatibility. The heights are always computed.
    linkage : {"ward", "single", "complete", "average", "weighted", "centroid", "median", "flexible"}
    distance_threshold : float, optional
        Merging stops at the first pair of clusters that are at least this far apart, and `predict` gives -1 to a
        row that is this far from every cluster.
    beta : float
        The constant of flexible linkage. Other rules ignore it.
    metric_params : dict, optional
        Parameters of the metric, such as ``{"missing": "pairwise"}``.
    backend, memory_limit, n_jobs, progress
        As in `linkage`.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Numbered by scikit-learn's scheme, not by first appearance. Under single linkage the clusters are the same but
        their numbers may differ, since here the lower child of a merge always comes first.
    n_clusters_, n_leaves_, n_connected_components_ : int
    linkage_matrix_ : ndarray of shape (n - 1, 4)
        The whole tree.
    children_ : ndarray of shape (n - 1, 2)
    distances_ : ndarray of shape (n - 1,)
        The clusters that each merge joins, and its height. With `connectivity` they end at `n_clusters` where
        scikit-learn's do.

    Examples
    --------
    >>> from gpuclust import AgglomerativeClustering
    >>> model = AgglomerativeClustering(2).fit([[0], [1], [5], [7]])
    >>> model.labels_.tolist(), model.predict([[2], [9]]).tolist()
    ([1, 1, 0, 0], [1, 0])
    """

    # Models that 0.2.0 pickled have neither.
    _weights: np.ndarray | None = None  # of the tree's rows
    _leaves: np.ndarray | slice = slice(None)  # which fitted rows those are

    _fitted: tuple[Any, Any, dict[str, Any]] | None  # the table, its metric and that metric's parameters

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A model that 0.2.0 fitted goes on measuring as its tree was measured."""
        super().__setstate__(state)
        if "_leaves" not in state and (fitted := state.get("_fitted")) and lookup(fitted[1]) is MEASURES["gower"]:
            table, metric, params = fitted
            columns = read_columns(table)
            self._fitted = table, metric, with_asymmetric_booleans(columns, params)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Build the tree of X and cut it. `y` is ignored. X is kept for `predict`, without a copy.

        A `sample_weight` of 3 acts like three copies of the row. Rows of weight 0 are left out of the tree, and get the
        label that `predict` gives them.
        """
        self._check_parameters()
        X = self._validated(X, fitting=True)
        n, graph, precomputed = X.shape[0], self._graph(X), self.metric == "precomputed"
        if precomputed:
            arrays.count_rows(X.shape, precomputed=True)
        table, weights, leaves = X, _read_weights(sample_weight, n), None
        if weights is not None and not weights.all():
            leaves = np.flatnonzero(weights)
            table = rows_of(arrays.as_array(X), leaves)[:, leaves] if precomputed else rows_of(X, leaves)
            graph = None if graph is None else graph[leaves][:, leaves]
        self._leaves = slice(None) if leaves is None else leaves
        self._weights = None if weights is None else weights[self._leaves]
        self._agglomerate(table, graph, self._weights)
        self._rule = find_rule(self.linkage, self._rule_params())
        self._fitted = None if precomputed else (table, self.metric, dict(self.metric_params or {}))
        if leaves is not None:
            labels, others = np.empty(n, np.intp), np.setdiff1d(np.arange(n), leaves)
            labels[leaves], labels[others] = self.labels_, self._joining(rows_of(X, others), self.labels_)[0]
            self.labels_ = labels
        return self

    def predict(self, X: Any, return_distance: bool = False) -> np.ndarray | Nearest:
        """The cluster that each row would join, on its own, under the fitted rule. The clusters do not change.

        What the metric estimates, such as a variance or a column's range, comes from the fitted rows alone. With
        ``metric="precomputed"``, X has each new row's distances to the fitted rows. `connectivity` does not bind new
        rows. A fitted row need not get its label in `labels_`, since merges are never undone.

        Returns
        -------
        labels : ndarray of shape (m,)
            -1 for a row that would not join: one at least `distance_threshold`, or infinitely, far from every cluster.
        distances : ndarray of shape (m,)
            With `return_distance`: the height at which each row would join its nearest cluster, whatever its label.
        """
        X = self._validated(X, fitting=False)
        labels, distances = self._joining(X, self.labels_[self._leaves])
        return (labels, distances) if return_distance else labels

    def _joining(self, X: Any, leaf_labels: np.ndarray) -> Nearest:
        assigner = Assigner(read_tree(self.linkage_matrix_), leaf_labels, self._rule, self._weights)
        if self._fitted is None:
            labels, distances = assigner.from_distances(X, self._leaves)
        elif table_metric.takes_table(*self._fitted[1:]):
            parts = map(assigner.from_distances, table_metric.across(*self._fitted, X))
            labels, distances = map(np.concatenate, zip(*parts, strict=True))
        else:
            with with_new_rows(*self._fitted, X) as pairs:
                labels, distances = assigner.from_table(pairs, self._options())
        labels[levels(distances) >= levels(np.inf if self.distance_threshold is None else self.distance_threshold)] = -1
        return labels, distances


def _read_weights(sample_weight: Any, n: int) -> np.ndarray | None:
    """scikit-learn's weights, which may be zero, or one number for all rows."""
    if sample_weight is None:
        return None
    weights = arrays.host_reals(open_backend("cpu", 1, None, 0), sample_weight)
    if weights.shape not in ((), (n,)):
        raise ValueError(f"sample_weight needs one value for each of the {n} rows, but has shape {weights.shape}")
    weights = np.full(n, weights)
    if bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0))).tolist():
        raise DataError("sample_weight must be finite and not negative, but is not in rows ", at_all("row", bad))
    if not weights.any():
        raise ValueError("sample_weight is zero for every row")
    return weights


def _heap_order(tree: LinkageTree, count: int) -> np.ndarray:
    """scikit-learn numbers clusters by where they end up in a heap, from which the last merge is split each time."""
    heap = [2 - 2 * tree.n]
    for left, right in tree.children[tree.n - count :][::-1].tolist():
        heapq.heappush(heap, -left)
        heapq.heappushpop(heap, -right)
    return np.negative(heap)
