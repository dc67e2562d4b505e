"""Fill a result with distances: a condensed vector for one table, or a matrix for two."""

import math
from typing import Any

import numpy as np

from gpuclust.backends import job_cells, open_backend
from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import SAME, Array, Centres, Line, along
from gpuclust.core.memory import admit, allowance, waves
from gpuclust.core.options import Options
from gpuclust.core.progress import Advance, reporting
from gpuclust.core.threads import spans
from gpuclust.inputs import arrays, names
from gpuclust.inputs.errors import DataError
from gpuclust.measures import Prepared
from gpuclust.pairs.fitted import stacked
from gpuclust.pairs.source import Pairs, take_input

_STEP_CHUNKS = 1 << 18  # the work between two reports of progress, in the back end's chunks of pairs times columns
_BAND_CELLS = 1 << 24  # pairs in a band of rows
_FEW, _FEW_IF_WIDE = 32, 128  # against more rows than these, measuring a table costs far more than copying it
_CACHED_CELLS = 1 << 18  # a table up to this size stays in the cache as a whole
_LARGE_EXPONENT = 1000  # a power of two beyond this may not be a float
_NO_MATRIX = "`linkage` takes the table itself, and needs no matrix"
_WHOLE = 1 << 28  # bytes of a result that a GPU hands to the host in one piece


def among(X: Any, metric: Any, params: dict[str, Any], options: Options, out: Any = None, line: Line = SAME) -> Array:
    """The condensed distances of a table's rows, each put through `line`."""
    pairs = Pairs(X, metric, params, take_table)
    flat = _flat(out, (math.comb(pairs.n, 2),))
    values = _filled(pairs, None, line, options, flat, arrays.on_gpu(X if out is None else out))
    return values if out is None else out


def between(XA: Any, XB: Any, metric: Any, params: dict[str, Any], options: Options, out: Any = None) -> Array:
    """The matrix of distances from the rows of one table to those of another."""
    names.require_same_names(XA, XB)
    top, bottom = take_table(XA, metric), take_table(XB, metric)
    (m, d), (n, other) = top.shape, bottom.shape
    if d != other:
        raise ValueError(f"XA and XB must have the same number of columns, not {d} and {other}")
    params, flat = names.by_names(XA if names.column_names(XA) else XB, metric, params), _flat(out, (m, n))
    to_gpu, values = arrays.on_gpu(XA) or arrays.on_gpu(XB) if out is None else arrays.on_gpu(out), None
    if min(m, n) <= _FEW_IF_WIDE and (m + n) * d > _CACHED_CELLS and not to_gpu:
        values = _in_pieces(top, bottom, metric, params, options, flat)
    if values is None:
        pairs = Pairs(stacked(top, bottom, metric), metric, params)
        pairs.copied = True
        try:
            values = _filled(pairs, m, SAME, options, flat, to_gpu)
        except DataError as error:
            raise error.reworded(lambda row: f"row {row} of XA" if row < m else f"row {row - m} of XB") from None
    return values.reshape(m, n) if out is None else out


def take_table(X: Any, metric: Any) -> Any:
    """`take_input`, for a function that needs rows and columns."""
    if isinstance(metric, str) and metric == "precomputed":
        raise ValueError("metric='precomputed' leaves nothing to compute: see squareform")
    return checked_table(take_input(X, metric))


def checked_table(X: Any) -> Any:
    if len(shape := X.shape) != 2:
        raise ValueError(f"the input must be a table of rows and columns, not of shape {tuple(shape)}")
    if 0 in shape:
        raise arrays.empty_error(shape)
    return X


def delivered(device: Backend, values: Array, to_gpu: bool) -> Array:
    """A result on the side that the user's table is on."""
    if not to_gpu:
        return device.to_host(values)
    return values if arrays.on_gpu(values) else open_backend("cuda", None, None, 0).asarray(values)


def _flat(out: Any, shape: tuple[int, ...]) -> Array | None:
    """The cells of the user's `out`, as a vector."""
    if out is None:
        return None
    if not hasattr(out, "flags"):
        raise TypeError(f"out must be a NumPy or CuPy array, not {type(out).__name__}")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, not {out.shape}")
    if out.dtype != np.float64:
        raise ValueError(f"out must have dtype float64, not {out.dtype}")
    if not (out.flags.c_contiguous and getattr(out.flags, "writeable", True)):
        raise ValueError("out must be C-contiguous and writeable")
    return (out if arrays.on_gpu(out) else np.asarray(out)).reshape(-1)


def _filled(pairs: Pairs, split: int | None, line: Line, options: Options, out: Array | None, to_gpu: bool) -> Array:
    """The distances among all rows, or from those before `split` to the rest, as a vector."""
    n, limit = pairs.n, options.memory_limit
    count = math.comb(n, 2) if split is None else split * (n - split)
    with (
        pairs.open(options.backend, options.n_jobs, count) as device,
        reporting(options.progress, count, "pair") as advance,
    ):
        xp = device.xp
        elsewhere = to_gpu == device.on_host  # the result is wanted on the other side, where it goes band by band
        spills = elsewhere and (out is not None or (not to_gpu and 8 * count > _WHOLE))
        if spills and out is None:
            admit(open_backend("cpu", 1, None, 0), None, 8 * count, f"holding {count:,} distances", _NO_MATRIX)
        needed = pairs.held(device) + 8 * (n if spills or out is not None else count)
        admit(device, limit, needed, f"on the {device.name} back end, finding {count:,} distances", _NO_MATRIX)
        data = pairs.prepare(device, split=split)
        out = (np if spills else xp).empty(count) if out is None else out
        step = int(_STEP_CHUNKS * device.chunk / job_cells(1, data.metric.formula.cost * data.points.shape[1]))
        if count > step or spills:
            spare = allowance(device, limit, needed + 8 * _BAND_CELLS) - needed
            _in_bands(device, data, line, split, out, min(step, _BAND_CELLS, spare // 8), advance)
        else:
            slots = xp.arange(n, dtype=np.int32)
            if split is None:
                _measured(device, data, line, slots, None, out)
            else:
                _measured(device, data, line, slots[:split], slots[split:], out.reshape(split, -1))
            advance(count)
        return out if spills else delivered(device, out, to_gpu)


def _in_bands(
    device: Backend, data: Prepared, line: Line, split: int | None, out: Array, cells: int, advance: Advance
) -> None:
    """Fill `out` from rectangles of about `cells` pairs."""
    n, top, done = len(data.points), 0, 0
    slots, last = device.xp.arange(n, dtype=np.int32), n - 1 if split is None else split
    while top < last:
        left = top + 1 if split is None else split
        bottom = min(top + max(cells // (n - left), 1), last)
        band = delivered(device, _measured(device, data, line, slots[top:bottom], slots[left:]), arrays.on_gpu(out))
        for run in [band.reshape(-1)] if split is not None else (band[r, r:] for r in range(len(band))):
            out[done : done + len(run)] = run
            done += len(run)
        advance(done)
        top = bottom


def _in_pieces(
    top: Any, bottom: Any, metric: Any, params: dict[str, Any], options: Options, out: np.ndarray | None
) -> np.ndarray | None:
    """A few rows against many, which are read once: each piece is prepared and measured while in the cache.

    None if the tables must be taken whole. That includes bad values, so that the error has their rows' numbers.
    """
    kinds = {"csr" if getattr(X, "format", None) == "csr" else type(X) for X in (top, bottom)}
    if kinds not in ({"csr"}, {np.ndarray}) or not isinstance(options.backend, str):
        return None
    flipped = top.shape[0] > bottom.shape[0]
    few, many = (bottom, top) if flipped else (top, bottom)
    pairs, m, n = Pairs(many, metric, params), few.shape[0], many.shape[0]
    if pairs.measure is None or pairs.measure.estimates:
        return None
    if not (device := pairs.open(options.backend, options.n_jobs, m * n)).on_host:
        return None
    sparse = "csr" in kinds
    cells = many.nnz // n if sparse else max(pairs.width, pairs.d // 8)
    if m > max(cells, _FEW) or 2 * (step := max(device.chunk // (cells + m), 64, 2 * m)) > n:
        return None
    tasks = spans(n, step)
    largest = max(tasks, key=lambda at: many.indptr[at.stop] - many.indptr[at.start]) if sparse else tasks[0]
    sample = Pairs(stacked(few, many[largest], metric), metric, params)
    held = sample.held(device) + 8 * sample.n * m + (24 * sample.y.nnz if sparse else 8 * sample.n * sample.d)
    del sample

    def measure(at: slice) -> bool:
        try:
            data = Pairs(stacked(few, many[at], metric), metric, params).prepare(device, split=m)
            slots = np.arange(len(data.points), dtype=np.int32)
            if sparse:  # the second rows get an index, which is cheaper for the few
                across[:, at] = _measured(device, data, SAME, slots[m:], slots[:m]).T
            else:
                across[:, at] = _measured(device, data, SAME, slots[:m], slots[m:])
        except DataError:
            return False
        return True

    with device, reporting(options.progress, count := m * n, "pair") as advance:
        task, result = f"finding {count:,} distances", 8 * count * (out is None)
        spare = admit(device, options.memory_limit, result + held, task, most=result + held * device.threads) - result
        # Once it has seen a block this large, glibc reuses each piece's memory in place of asking for new pages.
        np.empty(held, np.uint8)
        out = np.empty(count) if out is None else out
        across = out.reshape(n, m).T if flipped else out.reshape(m, n)
        for wave in waves(tasks, held, spare):
            if not all(device.each(measure, wave)):
                return None
            advance(m * wave[-1].stop)
    return out


def _measured(
    device: Backend, data: Prepared, line: Line, rows: Array, columns: Array | None, out: Array | None = None
) -> Array:
    """The distances among these rows, or from them to the columns, in the user's units and put through `line`."""
    view, exponent = Centres(*data.table), data.exponent
    at_once = -_LARGE_EXPONENT < exponent <= 0  # the change of units is a factor that cannot overflow
    first = (line[0], math.ldexp(line[1], exponent)) if at_once else SAME
    values = (
        device.tabulate(view, rows, first, out) if columns is None else device.cross(view, rows, columns, first, out)
    )
    if not at_once and values.size:
        if math.frexp(arrays.extremes(device, values)[1])[1] + exponent > 1024:
            raise DataError("the distances are too large for float64: rescale the input")
        power = np.int32(exponent)
        device.each(lambda piece: along(line, device.xp.ldexp(piece, power, out=piece)), arrays.pieces(device, values))
    return values
