"""The fits of scikit-learn's estimators that ours can do.

Only `fit` is replaced, so the classes, their subclasses and their pickles stay scikit-learn's.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn import cluster
from sklearn.utils.validation import check_array, validate_data

from gpuclust.estimators.agglomerative import Agglomeration
from gpuclust.estimators.base import Clusterer
from gpuclust.patching.functions import metric_params
from gpuclust.patching.switch import Target, require

_SYNONYMS = {"l1": "cityblock", "manhattan": "cityblock", "l2": "euclidean"}
_AGGLOMERATION = (
    "n_clusters",
    "metric",
    "memory",
    "compute_full_tree",
    "linkage",
    "distance_threshold",
    "compute_distances",
)


def targets() -> list[Target]:
    return [
        Target(cluster.AgglomerativeClustering, "fit", fit_rows),
        Target(cluster.FeatureAgglomeration, "fit", fit_columns),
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


def _twin(model: Any, kind: type[Clusterer], names: tuple[str, ...]) -> Any:
    """Our estimator with the model's parameters."""
    twin = kind(**{name: getattr(model, name) for name in names})
    require(all(allowed.holds(getattr(twin, name)) for name, allowed in kind._kinds.items()), "valid parameters")
    require(isinstance(twin.metric, str) and twin.metric.islower(), "a metric by its name")
    return twin.set_params(metric=_SYNONYMS.get(twin.metric, twin.metric))


def _agglomeration(model: Any) -> Agglomeration:
    twin = _twin(model, Agglomeration, _AGGLOMERATION)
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
