"""The fits of scikit-learn's estimators that ours can do.

Only `fit` is replaced, so the classes, their subclasses and their pickles stay scikit-learn's.
"""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn import cluster
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils.validation import check_array, validate_data

from gpuclust.estimators.agglomerative import Agglomeration
from gpuclust.estimators.base import Clusterer
from gpuclust.estimators.hdbscan import HDBSCAN
from gpuclust.estimators.parameters import METRIC_PARAMS
from gpuclust.patching.functions import metric_params
from gpuclust.patching.switch import Target, require

_SYNONYMS = {"l1": "cityblock", "manhattan": "cityblock", "l2": "euclidean"}
_SPARSE_METRICS = "euclidean", "cityblock", "cosine"
_OURS_ALONE = {"backend", "memory_limit", "n_jobs", "progress", "beta", "metric_params", "connectivity"}
# How scikit-learn's HDBSCAN keeps its tree, which its `dbscan_clustering` and many users read.
_MERGE = np.dtype([("left_node", np.intp), ("right_node", np.intp), ("value", np.float64), ("cluster_size", np.intp)])


def targets() -> list[Target]:
    return [
        Target(cluster.AgglomerativeClustering, "fit", fit_rows),
        Target(cluster.FeatureAgglomeration, "fit", fit_columns),
        Target(cluster.HDBSCAN, "fit", fit_hdbscan),
    ]


def fit_rows(self: Any, X: Any, y: Any = None) -> Any:
    twin = _agglomeration(self)
    _agglomerate(self, twin, validate_data(self, X, ensure_min_samples=2))
    return self


def fit_columns(self: Any, X: Any, y: Any = None) -> Any:
    twin = _agglomeration(self)
    require(callable(self.pooling_func), "a pooling_func that can be called")
    _agglomerate(self, twin, validate_data(self, X, ensure_min_features=2).T)
    self._n_features_out = self.n_clusters_
    return self


def fit_hdbscan(self: Any, X: Any, y: Any = None) -> Any:
    twin = _twin(self, HDBSCAN)
    require(METRIC_PARAMS.holds(self.metric_params) and self.n_jobs != 0, "valid parameters")
    X = validate_data(self, X, accept_sparse="csr", ensure_all_finite=False, dtype=np.float64)
    (n, d), params = X.shape, self.metric_params or {}
    require(max(twin.min_samples or twin.min_cluster_size, 2) <= n, "at least min_samples rows")
    if search := {"kd_tree": KDTree, "ball_tree": BallTree}.get(twin.algorithm):
        require(self.metric in search.valid_metrics and not sparse.issparse(X), "what the chosen algorithm does")
    require(not sparse.issparse(X) or twin.metric in _SPARSE_METRICS, f"sparse tables under {_SPARSE_METRICS}")
    if twin.metric == "precomputed":
        require(n == d and not params and not twin.store_centers, "a square matrix of distances, and no centres")
    elif (twin.metric, d, params) != ("haversine", 2, {}):
        params = metric_params(twin.metric, params, n, d)
    twin.set_params(metric_params=params, n_jobs=self.n_jobs).fit(X)
    for name in {"labels_", "probabilities_", "centroids_", "medoids_"} & vars(twin).keys():
        setattr(self, name, getattr(twin, name))
    self._single_linkage_tree_ = unstructured_to_structured(twin.linkage_matrix_, _MERGE)
    return self


def _twin(model: Any, kind: type[Clusterer]) -> Any:
    """Our estimator with the model's parameters."""
    twin = kind(**{name: getattr(model, name) for name in kind().get_params().keys() - _OURS_ALONE})
    require(all(allowed.holds(getattr(twin, name)) for name, allowed in kind._kinds.items()), "valid parameters")
    require(isinstance(twin.metric, str) and twin.metric.islower(), "a metric by its name")
    return twin.set_params(metric=_SYNONYMS.get(twin.metric, twin.metric))


def _agglomeration(model: Any) -> Agglomeration:
    twin = _twin(model, Agglomeration)
    require(twin.linkage in ("ward", "single", "complete", "average"), "scikit-learn's four methods")
    require(twin.linkage != "ward" or twin.metric == "euclidean", "the Euclidean metric for Ward linkage")
    require((twin.n_clusters is None) != (twin.distance_threshold is None), "n_clusters or distance_threshold")
    require(twin.n_clusters or twin.compute_full_tree, "distance_threshold with the full tree")
    return twin


def _agglomerate(model: Any, twin: Agglomeration, X: np.ndarray) -> None:
    n, d = X.shape
    require((twin.n_clusters or 1) <= n, "as many rows as clusters")
    if twin.metric == "precomputed":
        require(n == d, "a square matrix of distances")
    else:
        metric_params(twin.metric, {}, n, d)
    twin._agglomerate(X, _graph(model.connectivity, X))
    names = ["labels_", "children_", "n_clusters_", "n_leaves_", "n_connected_components_"]
    for name in names + ["distances_"] * bool(twin.compute_distances or twin.distance_threshold is not None):
        setattr(model, name, getattr(twin, name))


def _graph(connectivity: Any, X: np.ndarray) -> sparse.csr_array | None:
    if connectivity is None:
        return None
    require(callable(connectivity) or np.ndim(connectivity) == 2, "a matrix as connectivity")
    given = connectivity(X) if callable(connectivity) else connectivity
    graph = sparse.csr_array(check_array(given, accept_sparse="csr"))
    require(graph.shape == (len(X), len(X)), "a graph on the rows")
    require(connected_components(graph != 0, directed=False)[0] == 1, "a connected graph, since it invents no edges")
    return graph
