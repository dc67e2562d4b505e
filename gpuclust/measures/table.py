"""Every metric by name."""

from collections.abc import Callable, Collection
from functools import partial
from math import inf
from typing import Any

from gpuclust.measures import (
    angles,
    binary,
    incomplete,
    lazy,
    mixed,
    quantitative,
    relative,
    scaling,
    sparse,
    whitening,
)
from gpuclust.measures.measure import Measure, Prepared

_USUAL = ("w", *incomplete.PARAMETERS)


def _norm(p: float) -> Measure:
    return Measure(partial(quantitative.minkowski, p=p), _USUAL, copies=1, sparse=partial(sparse.minkowski, p=p))


def _then(step: Callable[[Prepared], Prepared], measure: Measure) -> Measure:
    def extended(prepare: Callable[..., Prepared]) -> Callable[..., Prepared]:
        return lambda *arguments, **parameters: step(prepare(*arguments, **parameters))

    sparse, lazy = (prepare and extended(prepare) for prepare in (measure.sparse, measure.lazy))
    return measure._replace(prepare=extended(measure.prepare), sparse=sparse, lazy=lazy)


def _binary(name: str, *parameters: str) -> Measure:
    dense, compressed = (partial(module.binary, binary.COEFFICIENTS[name]) for module in (binary, sparse))
    return Measure(dense, parameters, "bits", sparse=compressed)


def _steep(parameters: dict[str, Any]) -> bool:
    return quantitative.is_steep(parameters.get("p"))


def _pairwise(parameters: dict[str, Any]) -> bool:
    return parameters.get("missing") == "pairwise"


_EUCLIDEAN = _norm(2)._replace(lazy=lazy.euclidean)
_NOMINAL = Measure(mixed.nominal, _USUAL, "frame", copies=4)
_CORRELATION = Measure(partial(angles.angular, centred=True), _USUAL, sparse=sparse.correlation)

MEASURES = {
    "euclidean": _EUCLIDEAN,
    "sqeuclidean": _then(quantitative.squared, _EUCLIDEAN)._replace(prepare=quantitative.sqeuclidean),
    "cityblock": _norm(1),
    "chebyshev": _norm(inf),
    "minkowski": _norm(2)._replace(parameters=("p", *_USUAL), host_only=_steep),
    "seuclidean": Measure(scaling.seuclidean, ("V",), copies=3, sparse=sparse.seuclidean, estimates=True),
    "mahalanobis": Measure(whitening.mahalanobis, ("VI", "ddof"), copies=3, estimates=True),
    "haversine": Measure(quantitative.haversine, copies=5),
    "cosine": Measure(angles.angular, _USUAL, sparse=sparse.cosine, lazy=lazy.cosine),
    "correlation": _CORRELATION,
    "pearson": _then(angles.halved, _CORRELATION),
    "spearman": Measure(angles.spearman, incomplete.PARAMETERS, copies=3, sparse=sparse.spearman, host_only=_pairwise),
    "canberra": Measure(relative.canberra, ("w",), sparse=sparse.canberra),
    "braycurtis": Measure(relative.braycurtis, ("w",), copies=3, sparse=sparse.braycurtis),
    "jensenshannon": Measure(relative.jensenshannon, sparse=sparse.jensenshannon),
    "hamming": Measure(binary.hamming, ("w",), "bits", sparse=sparse.hamming, as_labels=_NOMINAL),
    **{name: _binary(name, "w", "u") for name in ("matching", "jaccard")},
    **{name: _binary(name, "w") for name in ("dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")},
    "phi": _binary("phi"),
    "nominal": _NOMINAL,
    "ordinal": Measure(mixed.ordinal, ("coefficient", "levels", "u"), "frame", copies=4),
    "gower": Measure(mixed.gower, ("types", "levels", *_USUAL), "frame", copies=4),
}
_OTHER_NAMES = {
    "euclidean": "l2 euclid eu e",
    "sqeuclidean": "sqeuclid sqe",
    "cityblock": "manhattan l1 cblock cb c",
    "chebyshev": "chebychev cheby cheb ch",
    "minkowski": "pnorm mi m",
    "seuclidean": "se s",
    "mahalanobis": "mahal mah",
    "cosine": "cos",
    "correlation": "co",
    "jensenshannon": "js",
    "hamming": "hamm ha h",
    "jaccard": "tanimoto jacc ja j",
}
_ALIASES = {alias: name for name, aliases in _OTHER_NAMES.items() for alias in aliases.split()}


def lookup(metric: object) -> Measure | None:
    name = metric.lower() if isinstance(metric, str) else ""
    return MEASURES.get(_ALIASES.get(name, name))


def find_measure(metric: object, parameters: Collection[str]) -> Measure:
    """The measure of this name, which must take all these parameters."""
    if (measure := lookup(metric)) is None:
        raise ValueError(f"unknown metric {metric!r}; choose from {', '.join(MEASURES)}, a function, or 'precomputed'")
    if parameters and (unknown := [parameter for parameter in parameters if parameter not in measure.parameters]):
        takes = ", ".join(measure.parameters) or "none"
        raise TypeError(f"unexpected parameter {unknown[0]!r}; metric {metric!r} takes {takes}")
    return measure
