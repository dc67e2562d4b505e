"""Every public name of `scipy.cluster.hierarchy`. What builds a tree runs here; the rest is SciPy's own."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from gpuclust.backends import gathered
from gpuclust.core.merges import rescale
from gpuclust.core.options import Options
from gpuclust.core.progress import Progress, reporting
from gpuclust.core.reexport import standing_in
from gpuclust.distance import pdist
from gpuclust.engine import effort, first_contact, plan
from gpuclust.engine.run import agglomerate
from gpuclust.inputs import arrays
from gpuclust.measures import MEASURES, lookup
from gpuclust.pairs.source import Pairs
from gpuclust.rules import RULES, Rule
from gpuclust.tree import ordering
from gpuclust.tree.nodes import read_tree
from gpuclust.tree.ordering import optimal_leaf_ordering as optimal_leaf_ordering

__getattr__, __dir__ = standing_in(__name__, "scipy.cluster.hierarchy", "ClusterWarning")


@first_contact.retried
def linkage(
    y: Any,
    method: str = "single",
    metric: Any = "euclidean",
    optimal_ordering: bool = False,
    *,
    sample_weight: Any = None,
    backend: Any = "auto",
    memory_limit: float | str | None = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
    **params: Any,
) -> np.ndarray:
    """Cluster hierarchically, giving the tree that `scipy.cluster.hierarchy.linkage` gives.

    Parameters
    ----------
    y : array_like
        An ``(n, d)`` table (array, frame or sparse matrix), a condensed vector of distances, or a square matrix of
        them with ``metric="precomputed"``. It may be on the host or on a GPU, and is never modified.
    method : {"single", "complete", "average", "weighted", "centroid", "median", "ward", "flexible"}
        How far apart two clusters are. Centroid, median and Ward linkage of a table need the Euclidean metric.
    metric : str or callable
        How far apart two rows are: any metric of `pdist`. Ignored for a condensed vector.
    optimal_ordering : bool
        Order the leaves so that neighbouring ones are as close as they can be, by `optimal_leaf_ordering`.
    sample_weight : array_like, optional
        A positive weight for each row. A weight of 3 acts like three copies of the row.
    backend : {"auto", "cpu", "cuda"} or dask.distributed.Client
        ``"auto"`` uses a GPU if there is one and the job is large enough to gain. A client spreads the searches over
        its workers' GPUs or cores, and `y` may then be a Dask array.
    memory_limit : int or str, optional
        Working memory in bytes, or a string such as ``"2GB"``. By default, a share of what is free.
    n_jobs : int, optional
        CPU threads. By default, every core that the process may use.
    progress : {"auto", True, False} or callable
        ``"auto"`` shows a bar on a terminal or in a notebook after two seconds. A callable gets ``(done, total)``.
    **params
        Parameters of the metric, such as ``p`` and ``w``, and ``beta`` for flexible linkage.

    Returns
    -------
    Z : ndarray of shape (n - 1, 4)
        Row t joins clusters ``Z[t, 0]`` and ``Z[t, 1]`` at height ``Z[t, 2]`` into cluster ``n + t``, which has
        ``Z[t, 3]`` rows. Clusters below n are the rows themselves.

    Raises
    ------
    ValueError
        For input that has no tree, such as NaN or negative distances.
    MemoryError
        Before any work, if the job cannot fit.

    Examples
    --------
    >>> from gpuclust import linkage
    >>> linkage([[0], [1], [5]], "average")
    array([[0. , 1. , 1. , 2. ],
           [2. , 3. , 4.5, 3. ]])
    """
    rule = find_rule(method, params)
    pairs = Pairs(gathered(y, backend), metric, params)
    n = pairs.n
    if rule.squared and pairs.kind == "table":
        _require_euclidean(rule, pairs, metric)
    options = Options(backend, memory_limit, n_jobs, progress)
    if optimal_ordering:
        ordering.require_room(pairs, options)
    work = effort.measured_pairs(rule, pairs)
    with pairs.open(backend, n_jobs, work) as device, reporting(progress, n - 1, "merge") as advance:
        budget = plan.budget(device, memory_limit, rule, pairs)
        weights, weight_unit = _weights(device, sample_weight, n)
        z = agglomerate(device, rule, pairs, weights, budget, advance)
    if rule.inertial and weight_unit != 1:
        rescale(z[:, 2], factor=math.sqrt(weight_unit))
    return ordering.ordered(read_tree(z), pairs, options) if optimal_ordering else z


def single(y: Any, **options: Any) -> np.ndarray:
    """``linkage(y, "single", **options)``."""
    return linkage(y, "single", **options)


def complete(y: Any, **options: Any) -> np.ndarray:
    """``linkage(y, "complete", **options)``."""
    return linkage(y, "complete", **options)


def average(y: Any, **options: Any) -> np.ndarray:
    """``linkage(y, "average", **options)``."""
    return linkage(y, "average", **options)


def weighted(y: Any, **options: Any) -> np.ndarray:
    """``linkage(y, "weighted", **options)``."""
    return linkage(y, "weighted", **options)


def centroid(y: Any, **options: Any) -> np.ndarray:
    """``linkage(y, "centroid", **options)``."""
    return linkage(y, "centroid", **options)


def median(y: Any, **options: Any) -> np.ndarray:
    """``linkage(y, "median", **options)``."""
    return linkage(y, "median", **options)


def ward(y: Any, **options: Any) -> np.ndarray:
    """``linkage(y, "ward", **options)``."""
    return linkage(y, "ward", **options)


def fclusterdata(
    X: Any,
    t: float,
    criterion: str = "inconsistent",
    metric: Any = "euclidean",
    depth: int = 2,
    method: str = "single",
    R: Any = None,
    **options: Any,
) -> np.ndarray:
    """SciPy's `fcluster` of the `linkage` of a table. `options` are the keyword arguments of `linkage`.

    As in SciPy, centroid, median and Ward linkage take any metric here, for which they store its distances.

    Examples
    --------
    >>> from gpuclust.hierarchy import fclusterdata
    >>> fclusterdata([[0], [1], [5]], 2, "distance").tolist()
    [1, 1, 2]
    """
    from scipy.cluster.hierarchy import fcluster

    if np.ndim(X) != 2:
        raise TypeError(f"X must be a table of rows and columns, not of shape {np.shape(X)}")
    if find_rule(method, {}).squared and lookup(metric) is not MEASURES["euclidean"]:
        own = {name: options.pop(name) for name in ("optimal_ordering", "sample_weight") if name in options}
        X = pdist(X, metric, **options)
        options = own | {name: options[name] for name in Options._fields if name in options}
    return fcluster(linkage(X, method, metric, **options), t, criterion, depth, R)


def find_rule(method: Any, params: dict[str, Any]) -> Rule:
    """The rule of this name. Takes its own parameter out of `params`."""
    if not isinstance(method, str) or method not in RULES:
        raise ValueError(f"unknown method {method!r}; choose from {', '.join(RULES)}")
    if method != "flexible" or "beta" not in params:
        return RULES[method]
    beta = params.pop("beta")
    if not isinstance(beta, Real) or not -1 <= float(beta) < 1:
        raise ValueError(f"beta must be at least -1 and below 1, not {beta!r}")
    return replace(RULES[method], beta=float(beta))


def _require_euclidean(rule: Rule, pairs: Pairs, metric: Any) -> None:
    if pairs.measure not in (MEASURES["euclidean"], MEASURES["minkowski"]) or pairs.params.get("p", 2) != 2:
        raise ValueError(
            f"method={rule.name!r} needs the Euclidean metric, not {metric!r}. For cosine distance, scale the rows to "
            "unit length first: X / np.linalg.norm(X, axis=1, keepdims=True); for correlation, also subtract each "
            "row's mean before that"
        )


def _weights(device: arrays.Device, sample_weight: Any, n: int) -> tuple[np.ndarray, float]:
    """Weights scaled by a power of two so that the least is about 1, and that power."""
    if sample_weight is None:
        return np.ones(n), 1.0
    weights = arrays.read_weights(device, sample_weight, n)
    unit = math.ldexp(1.0, math.frexp(weights.min())[1] - 1)
    return weights / unit, unit
