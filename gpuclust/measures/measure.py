"""What a metric is to the rest of the package."""

from collections.abc import Callable
from typing import NamedTuple

from gpuclust.inputs import Array
from gpuclust.measures.formulas import Metric


class Prepared(NamedTuple):
    """distance(i, j) = metric(points[i], points[j]) * 2**exponent."""

    points: Array  # float64 (n, d), C-contiguous; may be the user's own array
    metric: Metric
    exponent: int = 0
    floor: float = 0.0  # the metric is at least this many times the Euclidean distance between the points


class Measure(NamedTuple):
    prepare: Callable[..., Prepared]  # (device, table, **parameters)
    parameters: tuple[str, ...] = ()
