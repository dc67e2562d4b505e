"""Every public name of `scipy.cluster.hierarchy`. What builds a tree runs here; the rest is SciPy's own."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from gpuclust.backends import gathered, open_host
from gpuclust.core.merges import rescale
from gpuclust.core.options import Options
from gpuclust.core.progress import Progress, reporting
from gpuclust.core.reexport import standing_in
from gpuclust.distance import pdist
from gpuclust.engine import effort, first_contact, plan
from gpuclust.engine.graphs import run as graphs
from gpuclust.engine.graphs.threshold import merges_up_to
from gpuclust.inputs import arrays
from gpuclust.measures import MEASURES, lookup
from gpuclust.pairs.listed import PairList
from gpuclust.pairs.source import Pairs
from gpuclust.pairs.within import read_distance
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
    max_height: float | None = None,
    connectivity: Any = None,
    absent: float | None = None,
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
        them with ``metric="precomputed"``. A sparse one lists pairs, in either triangle or both, and a stored zero is
        a distance. It may be on the host or on a GPU, and is never modified.
    method : {"single", "complete", "average", "weighted", "centroid", "median", "ward", "flexible"}
        How far apart two clusters are. Centroid, median and Ward linkage of a table need the Euclidean metric. Ward
        linkage also takes ``"gower"``, and then equals R's ``ward.D2``.
    metric : str or callable
        How far apart two rows are: any metric of `pdist`. Ignored for a condensed vector.
    optimal_ordering : bool
        Order the leaves so that neighbouring ones are as close as they can be, by `optimal_leaf_ordering`.
    max_height : float, optional
        Stop at this height, which is much faster if few pairs are that close. Any cut up to it is the whole tree's.
    connectivity : sparse matrix or array_like of shape (n, n), optional
        Merge only clusters that an entry other than zero links, with distances as scikit-learn defines them then. For
        single, complete, average, weighted and Ward linkage.
    absent : float, optional
        How far apart the pairs are that a sparse matrix of distances does not list; no listed pair may be farther. By
        default infinite for single and complete linkage. Average and weighted linkage need it.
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
        ``Z[t, 3]`` rows. Clusters below n are the rows themselves. Clusters that are not joined, because of
        `max_height`, `connectivity` or `absent`, are joined in the last rows at height ``inf``.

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
    rule, y = find_rule(method, params), gathered(y, backend)
    max_height = math.inf if max_height is None else read_distance(max_height, "max_height")
    pairs = _read_pairs(rule, y, metric, params, absent)
    n, linked, options = pairs.n, connectivity is not None, Options(backend, memory_limit, n_jobs, progress)
    if linked:
        _require_linkable(rule, pairs)
    if optimal_ordering:
        if isinstance(pairs, PairList):
            raise ValueError("optimal_ordering needs the distance of every pair, which a sparse matrix does not give")
        ordering.require_room(pairs, options)
    if isinstance(pairs, PairList) or linked:
        opened = open_host(backend, n_jobs, calls_python=isinstance(pairs, Pairs) and pairs.function is not None)
    else:
        opened = pairs.open(backend, n_jobs, effort.measured_pairs(rule, pairs))
    with opened as device, reporting(progress, n - 1, "merge") as advance:
        if isinstance(pairs, PairList) or linked:
            budget = graphs.budget(device, memory_limit, rule, pairs, connectivity)
        else:
            budget = plan.budget(device, memory_limit, rule, pairs.lazily())
        weights, weight_unit = _weights(device, sample_weight, n)
        unit = math.sqrt(weight_unit) if rule.over_means == "ward" else 1.0
        job = weights, max_height / unit, budget, advance
        if linked:
            merges = graphs.from_connectivity(device, rule, pairs, connectivity, *job)
        elif isinstance(pairs, PairList):
            merges = graphs.from_pair_list(device, rule, pairs, *job)
        else:
            merges = merges_up_to(device, rule, pairs.lazily(), *job)
        rescale(merges.height, factor=unit)
        z = graphs.assemble(device, rule, merges, n, max_height, linked)
        advance(n - 1)
    return ordering.ordered(read_tree(z), pairs, options) if optimal_ordering and isinstance(pairs, Pairs) else z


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


def _read_pairs(rule: Rule, y: Any, metric: Any, params: dict[str, Any], absent: Any) -> Pairs | PairList:
    if not (arrays.is_sparse(y) and isinstance(metric, str) and metric == "precomputed"):
        if absent is not None:
            raise ValueError("absent is for a sparse matrix of distances, with metric='precomputed'")
        pairs = Pairs(y, metric, params)
        if rule.squared and pairs.kind == "table":
            _require_euclidean(rule, pairs, metric)
        return pairs
    if params:
        raise TypeError(f"unexpected parameter {next(iter(params))!r}: the distances are already computed")
    if len(y.shape) != 2:
        raise ValueError(f"a sparse matrix of distances must be square, not of shape {y.shape}")
    if not (rule.ordinal or rule.over_pairs == "mean"):
        raise ValueError(
            f"method={rule.name!r} needs the distance of every pair; a sparse matrix of distances suits single, "
            "complete, average and weighted linkage"
        )
    if absent is None and rule.over_pairs == "mean":
        raise ValueError(
            f"{rule.name} linkage of a sparse matrix of distances needs absent=, the distance of the pairs that it "
            "does not list: for distances that are 1 minus a similarity, that is usually absent=1"
        )
    return PairList(y, math.inf if absent is None else read_distance(absent, "absent"))


def _require_linkable(rule: Rule, pairs: Pairs | PairList) -> None:
    if not graphs.serves(rule):
        raise ValueError(f"connectivity is for single, complete, average, weighted and Ward linkage, not {rule.name}")
    if rule.over_means == "ward" and not (isinstance(pairs, Pairs) and pairs.kind == "table"):
        raise ValueError("Ward linkage with connectivity needs the table itself, not its distances")


def _require_euclidean(rule: Rule, pairs: Pairs, metric: Any) -> None:
    if rule.over_means == "ward" and pairs.measure is MEASURES["gower"]:
        return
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
