"""What a metric is to the rest of the package."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuclust.core.lazy_table import LazyTable
from gpuclust.inputs.arrays import Array, Device, host_reals
from gpuclust.inputs.errors import (
    Axis,
    DataError,
    UndefinedDistanceError,
    at_all,
)
from gpuclust.measures.doubled import Doubled
from gpuclust.measures.formulas import CONSTANTS, Formula, Metric


class PairCheck(NamedTuple):
    """Pairs that may have no distance. Each includes a suspect, and is negative under this metric on these points."""

    suspects: Array  # bool by row
    points: Array
    metric: Metric
    reason: str  # follows "rows 3 and 8"


class Rounding(NamedTuple):
    """How points were rounded as they were made from a table, for `rounding.with_digits_restored`."""

    table: Array
    lengths: Array | float  # by row: its point is off by a few roundings of a vector this long
    exact: Callable[[np.ndarray], Doubled]  # the points of some rows of the table, on the host
    # For a formula that takes no residues: other points and a slower metric, which round nothing.
    instead: Callable[[], tuple[Array, Metric]] | None = None


class Prepared(NamedTuple):
    """distance(i, j) = metric(points[i], points[j]) * 2**exponent."""

    points: Array  # float64 (n, d), C-contiguous; may be the user's own array, or a `LazyTable`
    metric: Metric
    exponent: int = 0
    floor: float = 0.0  # the metric is at least this many times the Euclidean distance between the points
    # Which points are at distance zero: those that are equally far from all others, such as copies; copies and some
    # others; or not even copies.
    zeros: Literal["equivalent", "some", "none"] = "equivalent"
    checks: tuple[PairCheck, ...] = ()
    rounding: Rounding | None = None  # like the checks, it is gone once the input has been read
    residues: Array | None = None  # (n, d): what rounding took from the points, if that matters; a view's `offsets`

    @property
    def table(self) -> tuple[Array, Metric, Array | None]:
        """The first fields of a `Centres` view."""
        return self.points, self.metric, self.residues

    def take(self, rows: Array) -> "Prepared":
        """Only these rows, in this order."""
        return self._with(lambda table: table.reordered(rows) if self.lazy else table.take(rows, axis=0))

    @property
    def lazy(self) -> bool:
        return isinstance(self.points, LazyTable)

    def dense(self) -> "Prepared":
        """With arrays in place of any lazy tables."""
        return self._with(lambda table: table[:]) if self.lazy else self

    def _with(self, change: Callable[[Array], Array]) -> "Prepared":
        residues = None if self.residues is None else change(self.residues)
        return self._replace(points=change(self.points), residues=residues)


class Measure(NamedTuple):
    prepare: Callable[..., Prepared]  # (device, table, **parameters)
    parameters: tuple[str, ...] = ()
    # The table is float64 on the device; or the user's array as it is, to be packed into bits; or a `Frame`.
    reads: Literal["reals", "bits", "frame"] = "reals"
    copies: int = 2  # tables' worth of float64 that preparing and then reordering it can take
    sparse: Callable[..., Prepared] | None = None  # (device, CSR matrix, **parameters)
    lazy: Callable[..., Prepared] | None = None  # (device, float32 table), for points that are a `LazyTable`
    estimates: bool = False  # of an array, from all rows or the first `fitted`, so no row can be prepared on its own
    host_only: Callable[[dict[str, Any]], bool] = lambda parameters: False  # with these, only the CPU has its formula
    # For a metric that only tests cells for equality: the one that takes over if float64 cannot keep them apart.
    as_labels: "Measure | None" = None


def make_metric(device: Device, formula: Formula, points: Array, *constants: float, weights: Any = None) -> Metric:
    columns = _ones(device.xp, points.shape[1]) if weights is None else device.asarray(weights)
    return Metric(formula, columns, (*map(float, constants), *[0.0] * (CONSTANTS - len(constants))))


def _ones(xp: Any, count: int) -> Array:
    """In a third of the time that `ones` takes for a few."""
    ones = xp.empty(count)
    ones.fill(1.0)
    return ones


def column_weights(device: Device, w: Any, d: int, some: bool = True, most: float = 1e150) -> np.ndarray:
    """Checked weights on the host; ones by default. Unless `some` is false, they may not all be zero.

    Beyond `most` a weighted sum could overflow.
    """
    if w is None:
        return _ones(np, d)
    weights = host_reals(device, w)
    if weights.shape != (d,):
        raise ValueError(f"w needs one weight for each of the {d} columns, but has shape {weights.shape}")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("w must be finite and not negative")
    if weights.max() > most:
        raise ValueError(f"w may be at most {most:g} under this metric: rescale it")
    if some and not weights.any():
        raise ValueError("w must have a positive weight")
    return weights


def by_pieces(device: Device, function: Callable[..., Any], *tables: Array, cells: int = 0) -> Any:
    """Call `function` on the same run of rows of each table, and join the arrays that it returns, if any.

    `cells` is the work in a row, if that is more than the first table's width.
    """
    step = max(1, device.chunk // (cells or tables[0].shape[1]))
    if len(tables[0]) <= step:
        return function(*tables)
    starts = range(0, len(tables[0]), step)
    results = device.each(lambda at: function(*(table[at : at + step] for table in tables)), starts)
    return None if results[0] is None else device.xp.concatenate(results)


def refuse(device: Device, wrong: Array, problem: str, axis: Axis = "row") -> None:
    """Raise an error that lists the unmeasurable rows, or the columns, where `wrong` holds, if there are any."""
    if places := device.to_host(wrong).ravel().nonzero()[0].tolist():
        raise (UndefinedDistanceError if axis == "row" else DataError)(f"{problem}: ", at_all(axis, places))


def row_scales(xp: Any, largest: Array) -> Array:
    """A column of powers of two that bring rows with these largest magnitudes to about 1."""
    return xp.ldexp(1.0, xp.minimum(-xp.frexp(largest)[1], 1022))[:, None]
