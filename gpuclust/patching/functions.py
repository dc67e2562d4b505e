"""The calls of SciPy's and fastcluster's functions that ours can answer."""

import math
from contextlib import suppress
from importlib import import_module
from numbers import Real
from typing import Any

import numpy as np
import scipy.cluster.hierarchy
import scipy.spatial.distance

from gpuclust import distance, hierarchy
from gpuclust.inputs import arrays
from gpuclust.measures import lookup
from gpuclust.patching.switch import Target, require
from gpuclust.tree import ordering

_EUCLIDEAN_METHODS = "centroid", "median", "ward"
_METHODS = "single", "complete", "average", "weighted", *_EUCLIDEAN_METHODS
_VECTOR_METRICS = "euclidean", "sqeuclidean", "cityblock", "cosine", "correlation"  # fastcluster's, as SciPy has them
_FOREIGN = "__array_namespace__", "__dask_graph__", "detach", "tocsr", "__cuda_array_interface__"
_WIDEST_PARAMETER = 1e100
# Below these, SciPy's `pdist` and `cdist` are done before ours have started, or have checked and prepared the rows.
LEAST_CELLS = 1 << 18  # pairs times columns
LEAST_PAIRS_A_ROW = 8


def targets() -> list[Target]:
    """`ward` and its kin call their own module's `linkage`, so they need no stand-in."""
    found = [Target(scipy.cluster.hierarchy, f.__name__, f) for f in (linkage, fclusterdata, optimal_leaf_ordering)]
    found += [Target(scipy.spatial.distance, f.__name__, f) for f in (pdist, cdist)]
    with suppress(ImportError):  # seaborn prefers it to SciPy wherever it is installed
        fastcluster = import_module("fastcluster")
        found += [Target(fastcluster, "linkage", fast_linkage), Target(fastcluster, "linkage_vector", linkage_vector)]
    return found


def linkage(y: Any, method: Any = "single", metric: Any = "euclidean", optimal_ordering: Any = False) -> np.ndarray:
    y, metric, n = _observations(y, metric)
    require(method in _METHODS, "SciPy's seven methods")
    require(method not in _EUCLIDEAN_METHODS or metric == "euclidean", f"the Euclidean metric for {method} linkage")
    require(not optimal_ordering or n <= ordering.MOST_ROWS, f"up to {ordering.MOST_ROWS:,} leaves to order")
    return hierarchy.linkage(y, method, metric, bool(optimal_ordering))


def fast_linkage(X: Any, method: Any = "single", metric: Any = "euclidean", preserve_input: Any = True) -> np.ndarray:
    return linkage(X, method, metric)


def linkage_vector(X: Any, method: Any = "single", metric: Any = "euclidean", extraarg: Any = None) -> np.ndarray:
    require(method in ("single", *_EUCLIDEAN_METHODS), "its four methods")
    require(metric in _VECTOR_METRICS and extraarg is None, f"the metrics {', '.join(_VECTOR_METRICS)} here")
    return linkage(_numbers(X, 2), method, metric)


def fclusterdata(
    X: Any,
    t: Any,
    criterion: Any = "inconsistent",
    metric: Any = "euclidean",
    depth: Any = 2,
    method: Any = "single",
    R: Any = None,
) -> np.ndarray:
    return scipy.cluster.hierarchy.fcluster(linkage(_numbers(X, 2), method, metric), t, criterion, depth, R)


def optimal_leaf_ordering(Z: Any, y: Any, metric: Any = "euclidean") -> np.ndarray:
    Z, (y, metric, n) = _numbers(Z, 2), _observations(y, metric)
    require(n <= ordering.MOST_ROWS, f"up to {ordering.MOST_ROWS:,} leaves to order")
    require(Z.dtype == np.float64 and Z.shape == (n - 1, 4) and np.isfinite(Z).all(), "a finite float64 tree of y")
    require(scipy.cluster.hierarchy.is_valid_linkage(Z), "a valid tree")
    return hierarchy.optimal_leaf_ordering(Z, y, metric)


def pdist(X: Any, metric: Any = "euclidean", *, out: Any = None, **params: Any) -> np.ndarray:
    n, d = (X := _numbers(X, 2)).shape
    _require_result(out, (math.comb(n, 2),), n, d)
    return distance.pdist(X, metric, out=out, **metric_params(metric, params, n, d))


def cdist(XA: Any, XB: Any, metric: Any = "euclidean", *, out: Any = None, **params: Any) -> np.ndarray:
    (m, d), (n, other) = (XA := _numbers(XA, 2)).shape, (XB := _numbers(XB, 2)).shape
    _require_result(out, (m, n), m + n, d)
    require(d == other, "tables of one width")
    return distance.cdist(XA, XB, metric, out=out, **metric_params(metric, params, m + n, d))


def metric_params(metric: Any, params: dict[str, Any], n: int, d: int) -> dict[str, Any]:
    """The parameters, for n rows of d columns, of a metric that means the same in SciPy and here."""
    measure = lookup(metric)
    require(measure and metric.lower() in scipy.spatial.distance.__all__, "SciPy's metrics, by their full names")
    params = {name: value for name, value in params.items() if value is not None or name == "p"}
    require(measure and {*params} <= {"p", "w", "V", "VI"} & {*measure.parameters}, "the metric's own p, w, V and VI")
    require(isinstance(p := params.get("p", 2), Real) and float(p) >= 0.5, "a p of at least 0.5")
    for name in params.keys() - {"p"}:
        params[name] = values = _numbers(params[name], 2 if name == "VI" else 1).astype(np.float64)
        require(
            {*values.shape} == {d} and abs(values).max() < _WIDEST_PARAMETER, f"a finite {name} that fits the table"
        )
        spectrum = np.linalg.eigvalsh(values + values.T) if name == "VI" else values
        require(spectrum.min() >= 0 and spectrum.max() > 0, f"a positive {name}")
    require(metric.lower() != "mahalanobis" or "VI" in params or n > d, "more rows than columns for a covariance")
    return params


def _numbers(values: Any, *dimensions: int) -> np.ndarray:
    """The array that SciPy would make, which has no mask and no names."""
    foreign = not isinstance(values, np.ndarray) and any(hasattr(type(values), name) for name in _FOREIGN)
    require(not foreign, "NumPy's arrays, frames and lists")
    array = np.asarray(values)
    require(arrays.is_plain(array), "booleans, integers and floats of up to 64 bits")
    require(array.ndim in dimensions and array.size, "arrays that are not empty and have the usual shape")
    return array


def _observations(y: Any, metric: Any) -> tuple[np.ndarray, Any, int]:
    """A table or a condensed vector, the metric that counts for it, and the number of rows."""
    if (y := _numbers(y, 1, 2)).ndim == 1:
        require(scipy.spatial.distance.is_valid_y(y) and y.max() < np.inf, "a whole condensed vector, which is finite")
        return y, "euclidean", scipy.spatial.distance.num_obs_y(y)
    require(len(y) > 1, "two rows or more")
    metric_params(metric, {}, *y.shape)
    return y, metric, len(y)


def _require_result(out: Any, shape: tuple[int, ...], rows: int, d: int) -> None:
    pairs = math.prod(shape)
    require(
        pairs and pairs * d >= LEAST_CELLS and pairs >= LEAST_PAIRS_A_ROW * rows, "jobs that are large enough to gain"
    )
    fits = isinstance(out, np.ndarray) and (out.shape, out.dtype) == (shape, np.float64) and out.flags.carray
    require(out is None or fits, "an out that can hold the result")
