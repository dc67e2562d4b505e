"""What all the estimators share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust.inputs import on_gpu


class Clusterer(ClusterMixin, BaseEstimator):
    """An estimator whose input keeps what scikit-learn's validation would lose or refuse."""

    def _validated(self, X: Any, *, fitting: bool, min_rows: int = 1, text: bool = False) -> Any:
        """Check the shape of X, and record (when `fitting`) or compare the number and names of its columns.

        Frames, masked arrays, tensors and device arrays come back as they are, and anything else as a NumPy array: of
        numbers, unless `text` is allowed. Gaps are let through, so the values are still to be checked.
        """
        if not fitting:
            check_is_fitted(self)
        if not (on_gpu(X) or hasattr(X, "columns") or hasattr(X, "detach") or isinstance(X, np.ma.MaskedArray)):
            X = np.array(X, dtype=object) if text and isinstance(X, list | tuple) else X
            dtype = None if text else "numeric"
            return validate_data(
                self, X, reset=fitting, dtype=dtype, ensure_all_finite=False, ensure_min_samples=min_rows
            )
        shape = tuple(X.shape)
        if len(shape) != 2 or shape[0] < min_rows or not shape[1]:
            raise ValueError(f"X must be a table of at least {min_rows} row(s) and 1 column, but has shape {shape}")
        return validate_data(self, X, reset=fitting, skip_check_array=True)
