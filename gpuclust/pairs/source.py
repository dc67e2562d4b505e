"""The one way in for every function that takes `y` and `metric`."""

import copy
import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from gpuclust.backends import job_cells, open_backend, open_host
from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Centres, Stored, condensed_starts
from gpuclust.inputs import arrays, frames
from gpuclust.inputs.columns import may_round
from gpuclust.inputs.containers import contents, is_copy
from gpuclust.inputs.names import by_names, column_names
from gpuclust.inputs.precomputed import Distances, read_distances, warn_if_distances
from gpuclust.measures import Measure, Prepared, bits, find_measure, function, lookup, sparse
from gpuclust.measures.rounding import with_digits_restored
from gpuclust.pairs.undefined import require_defined

_ROW_BYTES = 160  # for coding one column of categories, or finding copies among rows that lie elsewhere
_PIECE_COPIES = 8  # temporary arrays while a piece of a table is ranked, standardised or searched for missing values
_LAZY_ROW_BYTES = 16
_LAZY_PIECES = 16  # at least, in which such a table is read
# A smaller table's float64 copy costs little. In fewer columns a row's lists outweigh it, and a tree may search it.
_LEAST_LAZY_CELLS, _LEAST_LAZY_COLUMNS = 1 << 21, 64
_CHECKED_CELLS = 1 << 20  # pairs in a tile of the search for undefined ones


def take_input(y: Any, metric: Any) -> Any:
    """`y` in the form that its metric reads: an array, a sparse matrix or a `Frame`."""
    measure = lookup(metric)
    if arrays.is_plain(y) and (measure is None or measure.reads != "frame"):
        return y
    given, y = y, contents(y)
    if isinstance(y, frames.Frame) or arrays.is_sparse(y):
        return y
    if arrays.is_tensor(y) or arrays.on_gpu(y):
        return arrays.as_array(y)
    if measure and measure.as_labels:
        array = arrays.as_array(y)
        return frames.read_frame(y) if array.ndim == 2 and may_round(array) and (array == array).all() else array
    if not callable(metric) and (measure is None or measure.reads != "frame"):
        return arrays.as_array(y)
    if frames.is_frame(y):
        return frames.cells_of(y) if callable(metric) else frames.read_frame(y)
    array = np.asanyarray(y, object if isinstance(y, list | tuple) and not callable(metric) else None)
    if array.ndim != 2 and not array.dtype.names:
        return arrays.as_array(y)
    if callable(metric):
        return arrays.as_array(array) if array.dtype.kind in "biuf" else np.asarray(array)
    return frames.read_frame(array if np.ma.isMaskedArray(array) else np.asarray(array), column_names(given))


class Pairs:
    """The distances among n observations, given as a table and a metric, a condensed vector or a square matrix.

    Making one checks names and shapes and measures nothing, so that a job can be refused before its values are read.
    """

    def __init__(self, y: Any, metric: Any, params: dict[str, Any], take: Callable = take_input) -> None:
        self.y = take(y, metric)
        self.params = by_names(y, metric, params)
        self.metric = metric
        shape, precomputed = self.y.shape, isinstance(metric, str) and metric == "precomputed"
        self.n = arrays.count_rows(shape, precomputed)
        table = not precomputed and len(shape) == 2
        self.kind: Literal["table", "distances"] = "table" if table else "distances"
        self.d = shape[1] if table else 0  # columns to measure
        self.function: Any = metric if table and callable(metric) else None
        self.measure: Measure | None = find_measure(metric, params) if table and self.function is None else None
        if self.measure and self.measure.as_labels and isinstance(self.y, frames.Frame):
            self.measure = self.measure.as_labels
        self._sparse = arrays.is_sparse(self.y)
        self.copied = is_copy(self.y, y)  # `y` is not the user's own array
        if params and not table:
            raise TypeError(f"unexpected parameter {next(iter(params))!r}: the distances are already computed")
        if self._sparse and not table:
            raise ValueError("distances cannot be sparse here, since every pair needs one: pass a dense array")
        if self._sparse and self.measure and not self.measure.sparse:
            raise ValueError(f"metric {metric!r} needs a dense table: pass X.toarray()")
        self.packed, self._may_be_lazy = self._packed(), False
        # About how many cells a prepared point has.
        self.width = 1 if self._sparse or self.function is not None else bits.words(self.d) if self.packed else self.d

    def _packed(self) -> bool:
        """Whether the rows are sure to be held as bits."""
        if self.measure is None or self.measure.reads != "bits" or self.params.get("w") is not None:
            return False
        return self.measure.as_labels is None or getattr(self.y, "dtype", None) == np.bool_

    def open(self, backend: Any, n_jobs: int | None, pairs: float | None = None) -> Backend:
        """The back end for about one pass over the pairs, or over this many of them."""
        if self._sparse or self.function is not None or (self.measure and self.measure.host_only(self.params)):
            return open_host(backend, n_jobs, calls_python=self.function is not None)
        from gpuclust.pairs import known  # it makes `Pairs` of its own

        cells = job_cells(pairs or self.n**2 / 2, self.width)
        return open_backend(backend, n_jobs, self.y, cells, lambda: known.check_for(self), lambda: known.cost(self))

    def lazily(self) -> "Pairs":
        """The same pairs, for a caller that can take a `LazyTable` for the points."""
        pairs = copy.copy(self)
        pairs._may_be_lazy = True
        return pairs

    def is_lazy(self, backend: Backend) -> bool:
        """Whether the points will be a `LazyTable`."""
        suits = self._may_be_lazy and self.measure is not None and self.measure.lazy and not self.params
        if not (suits and (arrays.is_plain(self.y) or (arrays.on_gpu(self.y) and not backend.on_host))):
            return False
        large = self.d > _LEAST_LAZY_COLUMNS and self.n * self.d >= _LEAST_LAZY_CELLS and self.d != self.n
        return large and arrays.dtype_of(self.y) == np.float32 and arrays.usable_as_is(self.y, np.float32)

    def _lazy_cells_bytes(self, backend: Backend) -> int:
        """What a lazy table's cells take, unless they are the user's own array."""
        return 4 * self.n * self.d * (self.copied or arrays.on_gpu(self.y) == backend.on_host)

    def _lazy_chunk(self, backend: Backend) -> int:
        """A GPU's usual piece could be the whole table, which in float64 is the very copy that is to be spared."""
        return min(backend.chunk, self.n * self.d // _LAZY_PIECES + 1)

    def held(self, backend: Backend) -> int:
        """The bytes that reading may allocate."""
        if self.is_lazy(backend):
            at_once = min(self._lazy_chunk(backend) * backend.threads, self.n * self.d)
            return _ROW_BYTES * self.n + 16 * at_once + self._lazy_cells_bytes(backend)
        if self._sparse:
            return sparse.held(self.y, backend.threads, self.params) + self._tile_bytes(backend)
        cells = math.prod(self.y.shape)
        if self.function is not None:
            return _ROW_BYTES * self.n + 8 * cells * (self.copied or arrays.on_gpu(self.y))
        moved = arrays.on_gpu(self.y) == backend.on_host
        own = 0 if isinstance(self.y, frames.Frame) else cells * arrays.dtype_of(self.y).itemsize
        own *= self.copied or (moved and backend.on_host)
        if self.measure is None:
            return own + 8 * cells * (moved or not arrays.usable_as_is(self.y, np.float32))
        at_once = backend.chunk  # cells in the pieces at work
        if max(cells, 64 * self.n * self.width * self.packed) > at_once:
            at_once *= backend.threads
        if self.measure.reads == "frame":
            copies = self.measure.copies + (self.params.get("w") is not None)
            return 8 * cells * copies + _ROW_BYTES * self.n + self._tile_bytes(backend)
        if self.packed:  # a host table is packed piece by piece, wherever to
            return own + 16 * self.n * (self.width + 3) + 4 * min(64 * self.n * self.width, at_once)
        # A table may be copied once more: to normalise it, or to reorder it and leave out repeated rows.
        copies = max(1 + (moved or not arrays.usable_as_is(self.y)), self.measure.copies)
        total = own + 8 * cells * (copies + 2 * (self.params.get("w") is not None))
        total += 8 * min(cells, at_once) * (not backend.on_host)  # there a piece is often the whole table
        if self.measure.copies > 2 or self.params.get("missing") == "pairwise":
            total += 8 * _PIECE_COPIES * min(cells, at_once) + cells // 4 + self._tile_bytes(backend)
        return total

    def kept(self, backend: Backend) -> int:
        """The part of `held` that is still in use once the table is prepared and its rows are in their order."""
        if self.is_lazy(backend):
            return _LAZY_ROW_BYTES * self.n + self._lazy_cells_bytes(backend)
        plain = self.measure is not None and self.measure.reads == "reals" and not self._sparse
        if not plain or self.params or self.copied or (arrays.on_gpu(self.y) and backend.on_host):
            return self.held(backend)
        return 8 * self.n * (self.d + 1)  # a metric may add a column

    def held_as_points(self, backend: Backend) -> int:
        """`held`, and the float64 copy that `point_view` makes of float32 distances."""
        widened = self.kind == "distances" and getattr(self.y, "dtype", None) == np.float32
        return self.held(backend) + widened * 4 * self.n**2

    def read(self, backend: Backend, infinite: bool = False) -> Prepared | Distances:
        """Check the values, and put them on the device. Every pair then has a distance.

        A stored one may be infinite only if the caller can take that, and says so.
        """
        if self.kind == "distances":
            return read_distances(backend, self.y, self.n, infinite)
        return self.prepare(backend, clustering=True)

    def prepare(self, backend: Backend, clustering: bool = False, split: int | None = None) -> Prepared:
        """`read` for a table. With `split`, only pairs across that row need have a distance."""
        data = with_digits_restored(backend, self.prepare_unchecked(backend, clustering), split)
        if not data.checks:
            return data
        require_defined(backend, data, self._tile_bytes(backend) // 12, split)
        return data._replace(checks=())

    def _tile_bytes(self, backend: Backend) -> int:
        return 12 * min(max(self.n * min(self.n, 8 * self.width), 64), max(backend.chunk, _CHECKED_CELLS))

    def prepare_unchecked(self, backend: Backend, clustering: bool = False) -> Prepared:
        """Until its `checks` are run, some pairs may have no distance."""
        y, measure = self.y, self.measure
        if measure is None:
            table = backend.asarray(y) if arrays.on_gpu(y) else y
            return function.prepare(self.function, table, self.params, signed=not clustering)
        if measure.lazy and self.is_lazy(backend):
            reader = copy.copy(backend)
            reader.chunk = self._lazy_chunk(backend)
            return measure.lazy(reader, backend.asarray(y))
        if self._sparse and measure.sparse:
            return measure.sparse(backend, sparse.read(backend, y, measure.as_labels is not None), **self.params)
        if measure.reads == "reals":
            table = arrays.read_table(backend, y)
            if clustering:
                warn_if_distances(backend, table)
        else:
            table = arrays.read_raw(backend, y) if arrays.on_gpu(y) else y
        if measure.reads == "frame" and not isinstance(table, frames.Frame):
            table = frames.read_frame(backend.to_host(table))
        return measure.prepare(backend, table, **self.params)


def stored(backend: Backend, data: Distances) -> Stored:
    """The user's distances where they are. If they are float32, only `Backend.load` takes them."""
    xp, n = backend.xp, data.n
    return Stored(data.values, xp.arange(n, dtype=np.int64) * n if data.square else condensed_starts(xp, n))


def point_view(backend: Backend, data: Prepared | Distances) -> tuple[Centres | Stored, int]:
    """A view of the observations, and the power of two that its distances are to be multiplied by.

    Stored distances may be negative by a rounding error.
    """
    if isinstance(data, Prepared):
        return Centres(*data.table), data.exponent
    view = stored(backend, data)
    if view.values.dtype != np.float64:
        view = Stored(backend.load(view, 1.0, False, None), condensed_starts(backend.xp, data.n))
    return view, 0
