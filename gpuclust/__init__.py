"""Exact hierarchical clustering of large data, on NVIDIA GPUs and on the CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scipy.cluster.hierarchy import fcluster as fcluster
    from scipy.spatial.distance import squareform as squareform

    from gpuclust.distance import cdist as cdist
    from gpuclust.distance import pdist as pdist
    from gpuclust.distance import point_symmetry as point_symmetry
    from gpuclust.distance import similarity as similarity
    from gpuclust.distance import standardize as standardize
    from gpuclust.estimators.agglomerative import AgglomerativeClustering as AgglomerativeClustering
    from gpuclust.estimators.birch import Birch as Birch
    from gpuclust.estimators.cure import Cure as Cure
    from gpuclust.estimators.diana import Diana as Diana
    from gpuclust.estimators.features import FeatureAgglomeration as FeatureAgglomeration
    from gpuclust.estimators.hdbscan import HDBSCAN as HDBSCAN
    from gpuclust.estimators.mona import Mona as Mona
    from gpuclust.estimators.rock import Rock as Rock
    from gpuclust.hierarchy import linkage as linkage
    from gpuclust.inputs.errors import DataError as DataError
    from gpuclust.methods.diana.divide import diana as diana
    from gpuclust.pairs.within import pairs_within as pairs_within
    from gpuclust.patching import patch as patch
    from gpuclust.tree.cophenetic import cophenetic_correlation as cophenetic_correlation
    from gpuclust.tree.cuts import coefficient as coefficient
    from gpuclust.tree.cuts import cut as cut
    from gpuclust.tree.description import describe as describe
    from gpuclust.tree.medoids import medoids as medoids
    from gpuclust.tree.newick import to_newick as to_newick
    from gpuclust.tree.ordering import optimal_leaf_ordering as optimal_leaf_ordering
    from gpuclust.tree.silhouettes import silhouettes as silhouettes

__version__ = "0.3.0"

# Each name is imported on first use, so that `linkage` does not wait for scikit-learn or matplotlib.
_HOMES = {
    "linkage": "hierarchy",
    "fcluster": "hierarchy",
    "diana": "methods.diana.divide",
    "AgglomerativeClustering": "estimators.agglomerative",
    "FeatureAgglomeration": "estimators.features",
    "HDBSCAN": "estimators.hdbscan",
    "Diana": "estimators.diana",
    "Cure": "estimators.cure",
    "Rock": "estimators.rock",
    "Mona": "estimators.mona",
    "Birch": "estimators.birch",
    "patch": "patching",
    "pdist": "distance",
    "cdist": "distance",
    "squareform": "distance",
    "similarity": "distance",
    "standardize": "distance",
    "point_symmetry": "distance",
    "pairs_within": "pairs.within",
    "cut": "tree.cuts",
    "coefficient": "tree.cuts",
    "to_newick": "tree.newick",
    "silhouettes": "tree.silhouettes",
    "cophenetic_correlation": "tree.cophenetic",
    "describe": "tree.description",
    "medoids": "tree.medoids",
    "optimal_leaf_ordering": "tree.ordering",
    "DataError": "inputs.errors",
}
_MODULES = "distance", "hierarchy", "plot"
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"gpuclust.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'gpuclust' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"gpuclust.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_MODULES})
