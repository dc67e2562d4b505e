"""Standard scores of a host table in two passes, for the usual table: no gaps, and squares that stay in range.

Narrow rows are laid side by side, as a *line*, so that the loops fill their vectors whatever the table's width.
"""

import math

import numpy as np

from gpuclust.inputs import Device, frozen
from gpuclust.jit import kernel, u64

_LINE = 512  # cells
_TASK = 1 << 18  # cells that are worth a thread
_LEAST_ROWS = 64  # in a task, whose totals take two
_CANCELLED = 16  # how much of a sum of squares the mean may take out before it is made again about that mean
_LEAST_SQUARES = 2.0**-900  # squares that vanish are nothing beside this
_DONE, _AGAIN, _UNUSUAL = range(3)


@kernel
def _total(cells: np.ndarray, terms: np.ndarray, totals: np.ndarray) -> None:
    """Add each cell's offset from its origin to totals[0], and the square of that to totals[1]."""
    width = terms.shape[1]
    for start in range(0, len(cells), width):
        for c in range(min(width, len(cells) - start)):
            offset = cells[u64(start + c)] - terms[0, c]
            totals[0, c] += offset
            totals[1, c] += offset * offset


@kernel
def _conclude(totals: np.ndarray, terms: np.ndarray, n: int, d: int, ddof: float) -> int:
    """Fill in each column's mean, as an offset from its origin, and the reciprocal of its spread."""
    verdict = _DONE
    for column in range(d):
        total = squares = 0.0
        for task in range(len(totals)):
            for c in range(column, terms.shape[1], d):
                total, squares = total + totals[task, 0, c], squares + totals[task, 1, c]
        if not _LEAST_SQUARES < squares < np.inf:
            return _UNUSUAL
        mean = total / n
        deviations = squares - total * mean
        verdict = verdict if _CANCELLED * deviations >= squares else _AGAIN
        factor = math.sqrt((n - ddof) / deviations)
        for c in range(column, terms.shape[1], d):
            terms[1, c], terms[2, c] = mean, factor
    return verdict


@kernel
def _score(cells: np.ndarray, terms: np.ndarray, out: np.ndarray) -> None:
    width = terms.shape[1]
    for start in range(0, len(cells), width):
        for c in range(min(width, len(cells) - start)):
            out[u64(start + c)] = (cells[u64(start + c)] - terms[0, c] - terms[1, c]) * terms[2, c]


def usual_scores(device: Device, table: np.ndarray, ddof: float, fitted: int) -> np.ndarray | None:
    """By the means and spreads of the first `fitted` rows; None if those are not of the usual kind, or are constant."""
    cells, d = frozen(table.ravel()), table.shape[1]
    side = max(min(_LINE // d, math.isqrt(fitted)), 1)
    terms, step = np.empty((3, side * d)), max(_TASK // (side * d), _LEAST_ROWS) * side * d
    terms[0].reshape(side, d)[:] = table[0]
    sample, totals = cells[: fitted * d], np.empty((-(-fitted * d // step), 2, side * d))
    for _ in range(2):
        totals.fill(0.0)
        device.each(lambda t: _total(sample[t * step : (t + 1) * step], terms, totals[t]), range(len(totals)))
        if (verdict := _conclude(totals, terms, fitted, d, ddof)) != _AGAIN:
            break
        terms[0] += terms[1]
    if verdict != _DONE:
        return None
    out = np.empty(table.size)
    device.each(lambda at: _score(cells[at : at + step], terms, out[at : at + step]), range(0, len(out), step))
    return out.reshape(table.shape)
