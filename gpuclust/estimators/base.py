"""What all the estimators share."""

from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust.core.options import Options
from gpuclust.estimators import parameters
from gpuclust.inputs.arrays import is_sparse, on_gpu
from gpuclust.inputs.containers import contents
from gpuclust.inputs.frames import is_frame
from gpuclust.measures import MEASURES, lookup


class Clusterer(ClusterMixin, BaseEstimator):
    """An estimator whose input keeps what scikit-learn's validation would lose or refuse."""

    backend: Any
    _kinds: ClassVar[dict[str, parameters.Kind]]  # of the parameters that no function checks later

    def __getstate__(self) -> dict[str, Any]:
        """A Dask client cannot be pickled, and would be of no use elsewhere."""
        return super().__getstate__() | ({} if isinstance(self.backend, str) else {"backend": "auto"})

    def __sklearn_clone__(self) -> Self:
        """A Dask client cannot be copied, so a clone shares it."""
        return super(Clusterer, copy(self)).__sklearn_clone__().set_params(backend=self.backend)

    def _check_parameters(self) -> None:
        parameters.check(self, self._kinds)

    def _validated(self, X: Any, *, fitting: bool, min_rows: int = 1) -> Any:
        """Check the shape of X, and record (when `fitting`) or compare the number and names of its columns.

        Frames, masked arrays, tensors and device arrays come back as they are, and anything else as a NumPy array: of
        numbers, unless the tags allow text. Sparse matrices need their tag too. Missing values are let through, so
        the values are still to be checked.
        """
        if not fitting:
            check_is_fitted(self)
        X = contents(X)
        ready = type(X) is np.ndarray and X.dtype.kind in "biuf" and X.ndim == 2 and X.size and len(X) >= min_rows
        if not (ready or on_gpu(X) or hasattr(X, "columns") or hasattr(X, "detach") or np.ma.isMaskedArray(X)):
            tags = get_tags(self).input_tags
            X = np.array(X, dtype=object) if tags.string and isinstance(X, list | tuple) else X
            accepted = {"dtype": None if tags.string else "numeric", "accept_sparse": tags.sparse}
            return validate_data(
                self, X, reset=fitting, **accepted, ensure_all_finite=False, ensure_min_samples=min_rows
            )
        shape = tuple(X.shape)
        if len(shape) != 2 or shape[0] < min_rows or not shape[1]:
            raise ValueError(f"X must be a table of at least {min_rows} row(s) and 1 column, but has shape {shape}")
        return validate_data(self, X, reset=fitting, skip_check_array=True)


class CategoryClusterer(Clusterer):
    """One that takes columns of any values, some of them missing."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags


class MetricClusterer(Clusterer):
    """One that takes any metric and the common arguments. The metric decides what input it accepts."""

    metric: Any
    metric_params: dict[str, Any] | None

    def _options(self) -> Options:
        return Options(*(getattr(self, name) for name in Options._fields))

    def __sklearn_tags__(self) -> Tags:
        tags, measure = super().__sklearn_tags__(), lookup(self.metric)
        missing = "pairwise" if measure is MEASURES["gower"] else "raise"
        params = self.metric_params if isinstance(self.metric_params, dict) else {}
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.string = callable(self.metric) or (measure is not None and measure.reads == "frame")
        tags.input_tags.sparse = callable(self.metric) or (measure is not None and measure.sparse is not None)
        tags.input_tags.allow_nan = params.get("missing", missing) == "pairwise"
        return tags


def rows_of(X: Any, rows: np.ndarray) -> Any:
    """Some rows of a table from `Clusterer._validated`, held as it is."""
    if is_frame(X) and hasattr(X, "take"):
        return X.take(rows)
    return X.tocsr()[rows] if is_sparse(X) else X[rows]
