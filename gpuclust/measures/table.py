"""Every metric by name."""

from collections.abc import Collection
from functools import partial
from math import inf

from gpuclust.measures.measure import Measure
from gpuclust.measures.quantitative import angular, minkowski, sqeuclidean

MEASURES = {
    "euclidean": Measure(partial(minkowski, p=2), ("w",)),
    "sqeuclidean": Measure(sqeuclidean, ("w",)),
    "cityblock": Measure(partial(minkowski, p=1), ("w",)),
    "chebyshev": Measure(partial(minkowski, p=inf), ("w",)),
    "minkowski": Measure(minkowski, ("p", "w")),
    "cosine": Measure(angular, ("w",)),
    "correlation": Measure(partial(angular, centred=True), ("w",)),
}
_ALIASES = {"l2": "euclidean", "l1": "cityblock", "manhattan": "cityblock"}


def find_measure(metric: object, parameters: Collection[str]) -> Measure:
    """The measure of this name, which must take all these parameters."""
    name = metric.lower() if isinstance(metric, str) else ""
    if (measure := MEASURES.get(_ALIASES.get(name, name))) is None:
        raise ValueError(f"unknown metric {metric!r}; choose from {', '.join(MEASURES)}, or 'precomputed'")
    if unknown := [parameter for parameter in parameters if parameter not in measure.parameters]:
        raise TypeError(f"unexpected parameter {unknown[0]!r}; metric {name!r} takes {', '.join(measure.parameters)}")
    return measure
