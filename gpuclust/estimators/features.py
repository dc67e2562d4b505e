"""`FeatureAgglomeration`: scikit-learn's transformer of that name, with every method and metric."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust.core.progress import Progress
from gpuclust.estimators.agglomerative import Agglomeration
from gpuclust.estimators.parameters import FUNCTION
from gpuclust.inputs.errors import DataError
from gpuclust.rules import RULES


class FeatureAgglomeration(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Agglomeration):
    """Cluster the columns of a table of numbers, and replace each cluster by one column.

    The other parameters and the attributes are those of `AgglomerativeClustering`, with columns in place of rows.

    Parameters
    ----------
    pooling_func : callable
        Called with a cluster's columns and ``axis=1``, it gives one value for each row.

    Examples
    --------
    >>> from gpuclust import FeatureAgglomeration
    >>> FeatureAgglomeration(2).fit_transform([[1, 3, 20], [2, 4, 40]])
    array([[ 2., 20.],
           [ 3., 40.]])
    """

    _kinds: ClassVar = Agglomeration._kinds | {"pooling_func": FUNCTION}

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: Any = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: bool | str = "auto",
        linkage: str = "ward",
        pooling_func: Callable[..., Any] = np.mean,
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        beta: float = RULES["flexible"].beta,
        metric_params: dict[str, Any] | None = None,
        backend: Any = "auto",
        memory_limit: float | str | None = None,
        n_jobs: int | None = None,
        progress: Progress = "auto",
    ) -> None:
        super().__init__(
            n_clusters,
            metric=metric,
            memory=memory,
            connectivity=connectivity,
            compute_full_tree=compute_full_tree,
            linkage=linkage,
            distance_threshold=distance_threshold,
            compute_distances=compute_distances,
            beta=beta,
            metric_params=metric_params,
            backend=backend,
            memory_limit=memory_limit,
            n_jobs=n_jobs,
            progress=progress,
        )
        self.pooling_func = pooling_func

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the tree of the columns of X and cut it. `y` is ignored."""
        self._check_parameters()
        columns = validate_data(self, X, ensure_all_finite=False, ensure_min_features=2).T  # `linkage` reads the values
        try:
            self._agglomerate(columns, self._graph(columns))
        except DataError as error:
            raise error.reworded(lambda at: f"column {at} of X", lambda at: f"row {at}") from None
        return self

    def transform(self, X: Any) -> np.ndarray:
        """One column for each cluster, in the order of their labels."""
        check_is_fitted(self)
        finite = "allow-nan" if get_tags(self).input_tags.allow_nan else True
        X, labels = validate_data(self, X, reset=False, ensure_all_finite=finite), self.labels_
        sizes = np.bincount(labels)
        if self.pooling_func is np.mean:
            return X @ sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels))) / sizes
        clusters = np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1])
        return np.array([self.pooling_func(X[:, columns], axis=1) for columns in clusters]).T

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Give each of the original columns its cluster's value. X has one value or column for each cluster."""
        check_is_fitted(self)
        if (X := np.asarray(X)).shape[-1:] != (self.n_clusters_,):
            raise ValueError(f"X must have a column for each of the {self.n_clusters_} clusters, not shape {X.shape}")
        return X[..., self.labels_]

    @property
    def fit_predict(self) -> Any:
        raise AttributeError("FeatureAgglomeration has no fit_predict, since its labels are those of columns")

    @property
    def _n_features_out(self) -> int:
        return self.n_clusters_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = False
        return tags
