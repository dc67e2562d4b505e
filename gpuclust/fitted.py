"""New rows, measured against fitted ones on the scales that the fitted ones set."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpuclust import inputs
from gpuclust.backends.cpu import CpuBackend
from gpuclust.distance import stacked
from gpuclust.frames import Frame
from gpuclust.measures import MEASURES, lookup
from gpuclust.pairs import Pairs, take_input


@contextmanager
def with_new_rows(fitted: Any, metric: Any, params: dict[str, Any], new: Any) -> Iterator[Pairs]:
    """Both tables as one, in which no new row changes the distances of another."""
    fitted = take_input(fitted, metric)
    n, both = fitted.shape[0], stacked(fitted, take_input(new, metric))
    if isinstance(both, Frame):
        both = Frame([column._replace(fitted=n) for column in both.columns])
    try:
        yield Pairs(both, metric, _with_estimates(fitted, metric, params))
    except ValueError as error:
        if "row" in str(error):
            error.add_note(f"Rows are numbered through the fitted ones (XA) and then the new ones (XB), from {n}.")
        raise


def _with_estimates(table: Any, metric: Any, params: dict[str, Any]) -> dict[str, Any]:
    """The parameters, with those that the metric would estimate filled in."""
    measure = lookup(metric)
    if measure is MEASURES["seuclidean"] and params.get("V") is None:
        return {"V": _variances(table)}
    if measure is MEASURES["mahalanobis"] and params.get("VI") is None:
        centred, ddof = _centred(table), params.get("ddof")
        norms = np.linalg.norm(centred, axis=0)
        centred /= norms
        inverse = np.linalg.inv(centred.T @ centred) / norms / norms[:, None]
        return {"VI": inverse * (len(centred) - (1 if ddof is None else ddof))}
    return params


def _centred(table: Any) -> np.ndarray:
    with CpuBackend(1) as host:
        table = inputs.read_table(host, table)
    return table - table.mean(axis=0)


def _variances(table: Any) -> np.ndarray:
    n = table.shape[0]
    if not inputs.is_sparse(table):
        return np.square(_centred(table)).sum(axis=0) / (n - 1)
    from sklearn.utils.sparsefuncs import mean_variance_axis

    return mean_variance_axis(table.tocsr().astype(np.float64), axis=0)[1] * n / (n - 1)
