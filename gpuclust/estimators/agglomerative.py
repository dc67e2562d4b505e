"""`AgglomerativeClustering`: scikit-learn's estimator of that name, with every method and metric."""

import heapq
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.validation import check_memory

from gpuclust.core.options import Options
from gpuclust.core.progress import Progress
from gpuclust.estimators.base import MetricClusterer
from gpuclust.hierarchy import find_rule, linkage
from gpuclust.pairs.fitted import with_new_rows
from gpuclust.rules import RULES
from gpuclust.tree.assign import Assigner
from gpuclust.tree.cuts import cut, read_counts
from gpuclust.tree.nodes import LinkageTree, read_tree


class AgglomerativeClustering(MetricClusterer):
    """Agglomerative clustering with scikit-learn's parameters and results, which can also label new rows.

    Parameters
    ----------
    n_clusters : int or None
        None if `distance_threshold` is given.
    metric : str or callable
        As in `linkage`. With ``"precomputed"``, X is a square matrix of distances.
    memory : str or joblib.Memory, optional
        A cache for the tree, so that another `n_clusters` or `distance_threshold` does not build it again.
    connectivity : None
        Not supported.
    compute_full_tree, compute_distances
        Accepted for compatibility. The whole tree and its heights are always computed.
    linkage : {"ward", "single", "complete", "average", "weighted", "centroid", "median", "flexible"}
    distance_threshold : float, optional
        Merging stops at the first pair of clusters that are at least this far apart.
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
        The clusters that each merge joins, and its height.

    Examples
    --------
    >>> from gpuclust import AgglomerativeClustering
    >>> model = AgglomerativeClustering(2).fit([[0], [1], [5], [7]])
    >>> model.labels_.tolist(), model.predict([[2], [9]]).tolist()
    ([1, 1, 0, 0], [1, 0])
    """

    _parameter_constraints: ClassVar = {
        "n_clusters": [Interval(Integral, 1, None, closed="left"), None],
        "memory": [str, HasMethods("cache"), None],
        "compute_full_tree": [StrOptions({"auto"}), "boolean"],
        "linkage": [StrOptions(set(RULES))],
        "distance_threshold": [Interval(Real, 0, None, closed="left"), None],
        "compute_distances": ["boolean"],
        "metric_params": [dict, None],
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

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the tree of X and cut it. `y` is ignored. X is kept for `predict`, without a copy."""
        self._validate_params()
        if self.connectivity is not None:
            raise ValueError("connectivity is not supported yet: pass connectivity=None, or use scikit-learn's class")
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError(
                "Exactly one of n_clusters and distance_threshold has to be set, and the other needs to be None."
            )
        if self.distance_threshold is not None and not self.compute_full_tree:
            raise ValueError("compute_full_tree must be True if distance_threshold is set.")
        X = self._validated(X, fitting=True, min_rows=2)
        n, params = X.shape[0], dict(self.metric_params or {})
        read_counts(self.n_clusters or 1, n)
        constant: dict[str, Any] = {"beta": self.beta} if self.linkage == "flexible" else {}
        build = linkage if self.memory is None else check_memory(self.memory).cache(linkage, ignore=[*Options._fields])
        z = build(X, self.linkage, self.metric, **self._options()._asdict(), **constant, **params)
        tree = read_tree(z)
        self.linkage_matrix_, self.children_, self.distances_ = z, tree.children.astype(np.intp), tree.heights
        self.n_leaves_, self.n_connected_components_ = n, 1
        self.n_clusters_ = int(self.n_clusters or n - np.append(tree.heights >= self.distance_threshold, True).argmax())
        self.labels_ = _renumbered(cut(z, self.n_clusters_), tree, self.n_clusters_)
        self._rule = find_rule(self.linkage, constant)
        self._fitted = None if self.metric == "precomputed" else (X, self.metric, params)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The cluster that each row would join, on its own, under the fitted rule. The clusters do not change.

        What the metric estimates, such as a variance or a column's range, comes from the fitted rows alone. With
        ``metric="precomputed"``, X has each new row's distances to the fitted rows. A fitted row need not get its
        label in `labels_`, since merges are never undone.
        """
        X = self._validated(X, fitting=False)
        assigner = Assigner(read_tree(self.linkage_matrix_), self.labels_, self._rule)
        if self._fitted is None:
            return assigner.from_distances(X)
        with with_new_rows(*self._fitted, X) as pairs:
            return assigner.from_table(pairs, self._options())


def _renumbered(labels: np.ndarray, tree: LinkageTree, count: int) -> np.ndarray:
    """scikit-learn numbers clusters by where they end up in a heap, from which the last merge is split each time."""
    heap = [2 - 2 * tree.n]
    for left, right in tree.children[tree.n - count :][::-1].tolist():
        heapq.heappush(heap, -left)
        heapq.heappushpop(heap, -right)
    return np.argsort(labels[tree.order[tree.starts[np.negative(heap)]]])[labels]
