"""Standard scores of a host table in two passes, or three for q = 1, if its squares stay in range.

Narrow rows are laid side by side, as a *line*, so that the loops fill their vectors whatever the table's width. For
each cell of a line, `terms` holds its column's origin, mean as an offset from that, and reciprocal spread.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.core.jit import aligned, frozen, kernel, u64
from gpuclust.inputs.arrays import Device

_LINE = 512  # cells
_TASK = 1 << 20  # cells that are worth a thread
_LEAST_LINES = 64  # in a task, whose totals take three
_CANCELLED = 16  # how much of a sum of squares the mean may take out before it is made again about that mean
_LEAST_SQUARES = 2.0**-900  # squares that vanish are nothing beside this
_DONE, _AGAIN, _UNUSUAL = range(3)


@kernel
def _begin(first: np.ndarray, width: int, terms: np.ndarray) -> None:
    for start in range(0, width, len(first)):
        for c in range(len(first)):
            terms[0, u64(start + c)] = first[c] if abs(first[c]) < np.inf else 0.0


@kernel
def _total(cells: np.ndarray, width: int, terms: np.ndarray, absolute: bool, totals: np.ndarray) -> None:
    """Add up the known cells, their offsets from the mean so far, and the squares or the magnitudes of those."""
    for start in range(0, len(cells), width):
        for c in range(min(width, len(cells) - start)):
            offset = cells[u64(start + c)] - terms[0, c] - terms[1, c]
            known = offset == offset
            offset = offset if known else 0.0
            totals[0, c] += known
            totals[1, c] += offset
            totals[2, c] += abs(offset) if absolute else offset * offset


@kernel
def _conclude(totals: np.ndarray, terms: np.ndarray, width: int, d: int, absolute: bool, ddof: float) -> int:
    """Fill in the means and spreads; if `absolute`, only the spreads, about means found before."""
    sums, verdict = totals[0], _DONE
    for task in range(len(totals)):
        for start in range(0 if task else d, width, d):
            for k in range(3):
                for c in range(d):
                    sums[k, c] += totals[task, k, u64(start + c)]
    for c in range(d):
        count, mean, powers = sums[0, c], sums[1, c] / sums[0, c], sums[2, c]
        deviations = powers - sums[1, c] * mean
        if absolute:
            terms[2, c] = (count - ddof) / powers
        else:
            terms[1, c], terms[2, c] = mean, math.sqrt((count - ddof) / deviations)
            usual = (powers > _LEAST_SQUARES) & (powers < np.inf)
            verdict = max(verdict, _AGAIN * (_CANCELLED * deviations < powers) if usual else _UNUSUAL)
    for c in range(d, width):
        terms[1, c], terms[2, c] = terms[1, u64(c - d)], terms[2, u64(c - d)]
    return verdict


@kernel
def _score(cells: np.ndarray, width: int, terms: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, len(cells), width):
        for c in range(min(width, len(cells) - start)):
            out[u64(start + c)] = (cells[u64(start + c)] - terms[0, c] - terms[1, c]) * terms[2, c]


class Scores(NamedTuple):
    """What it takes to give the standard scores of a table."""

    cells: np.ndarray
    width: int  # of a line
    step: int  # cells in a task
    terms: np.ndarray

    def inverse_spreads(self, d: int) -> np.ndarray:
        return self.terms[2, :d].copy()

    def values(self, device: Device) -> np.ndarray:
        """As a flat array."""
        (cells, width, step, terms), out = self, np.empty(len(self.cells))
        device.each(
            lambda at: _score(cells[at : at + step], width, terms, out[at : at + step]), range(0, len(out), step)
        )
        return out


def usual_scores(device: Device, table: np.ndarray, q: float, ddof: float) -> Scores | None:
    """None if a column is constant, infinite or of an extreme scale."""
    cells = frozen(np.ascontiguousarray(table, np.float32 if table.dtype == np.float32 else np.float64).ravel())
    n, d = table.shape
    width = d * max(min(_LINE // d, math.isqrt(n)), 1)
    step = max(_TASK // width, _LEAST_LINES) * width
    starts = range(0, len(cells), step)
    scratch = aligned((1 + len(starts), 3, width + -width % 8), np.float64)  # every row starts a cache line
    scratch.fill(0.0)
    terms, totals = scratch[0], scratch[1:]

    def estimate(absolute: bool) -> int:
        device.each(lambda at: _total(cells[at : at + step], width, terms, absolute, totals[at // step]), starts)
        verdict = _conclude(totals, terms, width, d, absolute, ddof)
        totals.fill(0.0)
        return verdict

    _begin(cells[:d], width, terms)
    if (verdict := estimate(False)) == _AGAIN:
        terms[0] += terms[1]
        terms[1] = 0.0
        verdict = estimate(False)
    if verdict != _DONE:
        return None
    if q == 1:
        estimate(True)
    return Scores(cells, width, step, terms)
