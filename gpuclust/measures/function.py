"""A Python function as the metric."""

import math
import weakref
from collections.abc import Callable
from itertools import combinations, count
from typing import Any

import numpy as np

from gpuclust.inputs.arrays import is_sparse
from gpuclust.inputs.errors import (
    DataError,
    at_pair,
)
from gpuclust.measures.formulas import FUNCTION, Metric
from gpuclust.measures.keys import row_keys
from gpuclust.measures.measure import Prepared

_NOISE = 1e-6  # as much as 1 minus a similarity in single precision can fall below zero
_tickets = count()
_IN_USE: dict[int, Callable[[int, int], float]] = {}  # by ticket, which is how compiled code refers to them


def ask(ticket: int, i: int, j: int) -> float:
    """Compiled code calls this for the distance between two rows."""
    return _IN_USE[ticket](i, j)


def tabulate(metric: Metric, points: np.ndarray) -> np.ndarray:
    """The condensed distances, with one call for each pair; tiles would make some twice."""
    distance, keys = _IN_USE[int(metric.columns[0])], points.ravel().astype(int).tolist()
    return np.fromiter((distance(i, j) for i, j in combinations(keys, 2)), np.float64, math.comb(len(keys), 2))


def prepare(function: Callable[..., Any], table: Any, params: dict[str, Any], signed: bool) -> Prepared:
    """The function gets the earlier row first, in the table's own dtype. Unless `signed`, it may not be negative."""
    sparse = is_sparse(table)
    table = table.tocsr() if sparse else table.view()
    if not sparse:
        table.flags.writeable = False

    def row(i: int) -> np.ndarray:
        return table[i : i + 1].toarray()[0] if sparse else table[i]

    def call(i: int, j: int) -> float:
        result = function(row(i), row(j), **params)
        try:
            value = float(np.asarray(result).item() if isinstance(result, np.ndarray) else result)
        except (TypeError, ValueError):
            value = math.nan
        if not math.isfinite(value) or (value < -_NOISE and not signed):
            need = "a finite number" + ("" if signed else " that is not negative")
            raise DataError(f"the metric must return {need}, but gave {result!r} for ", at_pair(i, j))
        return value if signed else max(value, 0.0)

    # Equal rows become one point only if the function puts them at distance 0.
    rows = np.arange(table.shape[0])
    firsts = row_keys(range(len(rows)), lambda i: row(i).tobytes()).ravel().astype(int)
    repeats = np.flatnonzero(firsts != rows)
    repeated, seconds = np.unique(firsts[repeats], return_index=True)
    apart = [i for i, j in zip(repeated.tolist(), repeats[seconds].tolist(), strict=True) if signed or call(i, j)]
    points = np.where(np.isin(firsts, apart), rows, firsts).astype(np.float64)[:, None]

    ticket = next(_tickets)
    _IN_USE[ticket] = lambda i, j: call(i, j) if i < j else call(j, i) if j < i else 0.0
    holder = np.full(1, float(ticket))
    weakref.finalize(holder, _IN_USE.pop, ticket)
    return Prepared(points, Metric(FUNCTION, holder), zeros="some")
