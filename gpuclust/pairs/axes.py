"""A screen on a table's leading principal axes. docs/internals/screens.md derives its bound.

A row becomes its first few coordinates along those axes, and the length of the rest. No two rows are then farther
apart than they were.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, Centres, Lists
from gpuclust.core.threads import spans

_COUNTS = 31, 63, 127  # of axes; with the length of the rest, they fill whole words
_LEAST_GAIN = 3  # times fewer columns
_LEAST_CELLS = 1e10  # rows squared times columns: a smaller table is screened in less time than ten trials of axes
_SAMPLE, _QUERIES = 2048, 128
_RIVALS = 2.0  # rows of the sample that a bound may, on average, put nearer than a row's nearest
_FALSE_SHARE = 1e-4  # of the pairs that may pass a radius by their bound alone
_SHRINK = 2.0**-12


class Basis(NamedTuple):
    origin: np.ndarray
    axes: np.ndarray  # (d, count), orthonormal

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.axes.shape[1]

    @property
    def row_bytes(self) -> int:
        return 10 * self.count + 80


def leading_axes(backend: Backend, view: Centres, room: float, radius: float | None) -> Basis | None:
    """The fewest that bound a sample's squared distances tightly enough, about `radius` or about each row's nearest."""
    n, d = view.points.shape
    counts = [count for count in _COUNTS if _LEAST_GAIN * count <= d]
    if not counts or n < _SAMPLE or n * n * d < _LEAST_CELLS or _SAMPLE * (12 * d + 20 * _QUERIES) > room:
        return None
    rng = np.random.default_rng(0)
    sample = backend.to_host(view.points[backend.asarray(rng.choice(n, _SAMPLE, replace=False))])
    origin = sample.mean(axis=0)
    sample -= origin
    sample /= (unit := float(max(sample.max(), -sample.min())) or 1.0)
    sample = sample.astype(np.float32)
    fitted, tried = sample[_QUERIES:], _from_queries(sample)
    span = fitted.T @ rng.standard_normal((len(fitted), counts[-1] + 16), np.float32)
    span = np.linalg.qr(fitted.T @ (fitted @ (fitted.T @ (fitted @ np.linalg.qr(span)[0]))))[0]
    axes = span @ np.linalg.eigh((fitted @ span).T @ (fitted @ span))[1][:, ::-1]
    reach = tried.min(axis=1, keepdims=True) if radius is None else radius / unit / unit
    allowed = _RIVALS * _QUERIES if radius is None else _FALSE_SHARE * tried.size
    for count in counts:
        bounds = _from_queries(_shortened(np, sample, axes[:, :count])[0])
        if np.count_nonzero((bounds < reach) & (tried > reach)) <= allowed:
            return Basis(origin, np.linalg.qr(axes[:, :count].astype(np.float64))[0])
    return None


def _from_queries(rows: np.ndarray) -> np.ndarray:
    """The squared distances from the first rows to the others."""
    squares = np.einsum("ij,ij->i", rows, rows)
    return squares[:_QUERIES, None] + squares[_QUERIES:] - 2 * rows[:_QUERIES] @ rows[_QUERIES:].T


def _shortened(xp: Array, rows: Array, axes: Array) -> tuple[Array, Array]:
    """The rows' coordinates along the axes, followed by the length of the rest; and their squared lengths."""
    leading, squares = rows @ axes, xp.einsum("ij,ij->i", rows, rows)
    rest = xp.sqrt(xp.maximum(squares - xp.einsum("ij,ij->i", leading, leading), 0))
    return xp.concatenate([leading, rest[:, None]], axis=1), squares


class AxesScreen:
    """The back end's cheapest screen of the shortened rows. Their rounding comes off their spreads."""

    def __init__(self, backend: Backend, view: Centres, basis: Basis) -> None:
        xp, (n, d) = backend.xp, view.points.shape
        self._backend, self._view = backend, view
        self._origin, self._axes = map(backend.asarray, basis)
        self._lost = 2 / _SHRINK * d * basis.count * 2.0**-48  # of a row's squared length
        divisor = xp.full(n, 0.5) if view.divisor is None else view.divisor
        metric = view.metric._replace(columns=xp.ones(basis.count + 1))
        self._short = Centres(xp.empty((n, basis.count + 1)), metric, None, xp.empty(n), divisor)
        self._shorten(xp.arange(n, dtype=np.int32))
        self._screen = backend.screen(self._short, backend.precisions(self._short)[0].name)

    def refresh(self, slots: Array) -> None:
        self._shorten(slots)
        self._screen.refresh(slots)

    def scan(self, lists: Lists, rows: Array, targets: Array, groups: Array | None = None) -> None:
        self._screen.scan(lists, rows, targets, groups)

    def _shorten(self, slots: Array) -> None:
        view, xp = self._view, self._backend.xp
        for at in spans(len(slots), 4 * self._backend.chunk // view.points.shape[1] + 1):
            part = slots[at]
            rows = view.points[part]
            rows -= self._origin
            if view.offsets is not None:
                rows += view.offsets[part]
            short, squares = _shortened(xp, rows, self._axes)
            self._short.points[part] = math.sqrt(1 - _SHRINK) * short
            self._short.spread[part] = (0 if view.spread is None else view.spread.take(part)) - self._lost * squares  # type: ignore[index]
