"""A table rounded to float32, for the screens of the metrics that have no product. See `gpuclust.measures.single`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.views import Array, Centres
from gpuclust.core.threads import spans
from gpuclust.measures.single import single_of

SAMPLE = 255  # rows that decide the frame
TYPICAL_EXPONENT = 2  # of a typical row's largest coordinate: midway through the exponents of half precision
PIECE_BYTES = 48  # of temporary arrays, for each cell that is being rounded
_ROUNDING = 2.0**-24
_CELL_EXPONENT = 60  # a cell to the norm's power is within 2 to this, and a smaller cell than its inverse becomes 0
_LEAST_COLUMN, _LARGEST_COLUMN = 2.0**-40, 2.0**20
_LOST = 2.0**-120  # of a term, to underflow
_SCALE_EXPONENT = 800  # at most, to the norm's power, so that float64 loses no term that float32 keeps


class Trust(NamedTuple):
    """If float32 gives v for two rounded rows, their distance times `scale` is at least v (1 - slack) less their two
    `errors`, and at most v (1 + slack) plus their two `reaches`."""

    columns: Array  # the metric's, as far as float32 can hold them
    errors: Array
    reaches: Array
    scale: float
    slack: float


def typical_frame(sample: np.ndarray) -> tuple[np.ndarray, float]:
    """A median for each column, and that of how far the rows reach from it. Outliers then cost no row its digits."""
    known = np.isfinite(sample)
    middles = np.take_along_axis(np.sort(np.where(known, sample, np.inf), axis=0), known.sum(axis=0)[None] // 2, 0)[0]
    origin = np.where(np.isfinite(middles), middles, 0.0)
    reaches = np.abs(np.where(known, sample - origin, 0.0)).max(axis=1)
    return origin, float(np.median(reaches[reaches > 0])) if reaches.any() else 1.0


def round_table(xp: Any, each: Callable, piece_cells: int, view: Centres, out: Array) -> Trust:
    """Fill float32 `out`, which may have columns of padding. `each` is a back end's."""
    (n, d), (_, columns, k), single = view.points.shape, view.metric, single_of(view.metric)
    assert single is not None
    sample = view.points[:: n // SAMPLE + 1]
    origin, typical = typical_frame(sample if xp is np else sample.get())
    origin, power = xp.asarray(origin * single.centred), single.power(k) if single.power else 1.0
    limit = int(_SCALE_EXPONENT / power) if single.power else 0
    scale = 2.0 ** min(max(TYPICAL_EXPONENT - math.frexp(typical)[1], -limit), limit)
    largest, errors, reaches = 2.0 ** (_CELL_EXPONENT / power), xp.empty(n), xp.empty(n)

    @np.errstate(all="ignore")
    def round_rows(at: slice) -> None:
        exact = (view.points[at] - origin) * scale
        known = xp.isfinite(view.points[at])
        clamped = xp.where(known, exact.clip(-largest, largest), exact)
        out[at, :d] = xp.where(abs(clamped) < 2.0**-_CELL_EXPONENT, 0.0, clamped)
        cells = clamped if single.centred else exact  # clamping lengthens no difference
        moved = abs(cells - out[at, :d]) + abs(cells) * 2.0**-52
        errors[at] = xp.where(known, single.drift(cells, moved, abs(columns), k), 0.0).sum(axis=1)
        reaches[at] = xp.where((known & (cells != exact)).any(axis=1), np.inf, 0.0)

    out[:, d:] = single.padding
    each(round_rows, spans(n, piece_cells // d + 1))
    held = xp.sign(columns) * abs(columns).clip(_LEAST_COLUMN, _LARGEST_COLUMN)
    underflow = (d * _LOST) ** (1 / max(power, 2))
    errors = xp.where((held == columns).all(), errors * (1 + 2.0**-20) + underflow, np.inf)
    slack = math.expm1((single.roundings + single.column_roundings * d) * _ROUNDING)
    return Trust(held, errors, reaches + errors, scale, slack)
