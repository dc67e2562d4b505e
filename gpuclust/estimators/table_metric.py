"""scikit-learn's form of a callable metric, which takes the whole table and returns the square matrix of distances."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpuclust.core.threads import spans
from gpuclust.distance import squareform
from gpuclust.estimators.base import rows_of
from gpuclust.inputs import arrays
from gpuclust.pairs.fitted import stacked
from gpuclust.pairs.source import take_input

_LEAST_BATCH = 256  # new rows in one call


def takes_table(metric: Any, params: dict[str, Any]) -> bool:
    """Whether this is a function that names a first argument and needs no second one."""
    if not callable(metric):
        return False
    try:
        bound = (signature := inspect.signature(metric)).bind(None, **params)
    except (TypeError, ValueError):
        return False
    return signature.parameters[next(iter(bound.arguments))].kind is not inspect.Parameter.VAR_POSITIONAL


def among(metric: Callable[..., Any], X: Any, params: dict[str, Any]) -> np.ndarray:
    """The distances among the rows. As in scikit-learn, only those above the diagonal count."""
    matrix = _matrix(metric, take_input(X, metric), params)
    return squareform(matrix, checks=False) if len(matrix) > 1 else np.zeros((1, 1))


def across(fitted: Any, metric: Callable[..., Any], params: dict[str, Any], new: Any) -> Iterator[np.ndarray]:
    """For each batch of new rows, its distances to the fitted ones."""
    fitted, new = take_input(fitted, metric), take_input(new, metric)
    n, rows = fitted.shape[0], np.arange(new.shape[0])
    for batch in spans(len(rows), max(n // 2, _LEAST_BATCH)):
        yield _matrix(metric, stacked(fitted, rows_of(new, rows[batch]), metric), params)[:n, n:].T


def _matrix(metric: Callable[..., Any], table: Any, params: dict[str, Any]) -> np.ndarray:
    matrix, n = arrays.as_array(metric(table, **params)), table.shape[0]
    if matrix.shape != (n, n):
        raise ValueError(
            f"a metric that can be called with one argument gets the whole table, and must return its ({n}, {n}) "
            f"distances, not shape {matrix.shape}; a metric of two rows must require both"
        )
    return matrix
