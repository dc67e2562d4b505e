"""Every public name of `scipy.spatial.distance`, and similarities. What builds a matrix runs here."""

import math
from typing import Any

import numpy as np

from gpuclust.backends import open_backend
from gpuclust.backends.cpu import CpuBackend
from gpuclust.backends.cpu.pairwise import cross, pair_cells, tabulate
from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, Centres, new_lists
from gpuclust.core.memory import admit, allowance, waves
from gpuclust.core.progress import Advance, Progress, reporting
from gpuclust.core.reexport import standing_in
from gpuclust.core.threads import spans, usable_cores
from gpuclust.inputs import arrays, frames
from gpuclust.inputs.errors import (
    DataError,
    at_all,
)
from gpuclust.measures import Prepared, quantitative, scaling
from gpuclust.measures.formulas import MIRROR
from gpuclust.measures.measure import make_metric
from gpuclust.pairs.fitted import stacked
from gpuclust.pairs.source import Pairs, take_input

__getattr__, __dir__ = standing_in(__name__, "scipy.spatial.distance", "point_symmetry", "similarity", "standardize")

# How far a similarity falls as the distance of the same name grows by 1.
_SIMILARITIES = {"matching": 1, "jaccard": 1, "phi": 1, "nominal": 1, "ordinal": 1, "cosine": 1, "pearson": 2}
_AS_IS = 0
_STEP_WORK = {"cpu": 1 << 35, "cuda": 1 << 41}  # pairs times columns between two reports of progress
_BAND_CELLS = 1 << 24  # pairs in a band of rows
_FEW, _FEW_IF_WIDE = 32, 128  # against more rows than these, measuring a table costs far more than copying it
_LARGE_EXPONENT = 1000  # a power of two beyond this may not be a float
_NO_MATRIX = "`linkage` takes the table itself, and needs no matrix"
_WHOLE = 1 << 28  # bytes of a result that a GPU hands to the host in one piece


def pdist(
    X: Any,
    metric: Any = "euclidean",
    *,
    backend: Any = "auto",
    memory_limit: float | str | None = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
    **params: Any,
) -> Array:
    """The distance between every two rows, as `scipy.spatial.distance.pdist` gives it.

    Parameters
    ----------
    X : array_like, DataFrame or sparse matrix
        A table of shape ``(n, d)``, on the host or on a GPU.
    metric : str or callable
        Any name that SciPy takes; ``pearson``, ``spearman``, ``phi``, ``nominal``, ``ordinal``, ``gower`` or
        ``haversine``; or a function of two rows.
    backend, memory_limit, n_jobs, progress
        As in `linkage`. The result counts towards the memory limit.
    **params
        Parameters of the metric, such as ``p``, ``w`` and ``missing="pairwise"``.

    Returns
    -------
    array of shape (n (n - 1) / 2,)
        Float64, on the device that `X` is on, for the pairs (0, 1), (0, 2), ..., (1, 2), ...

    Raises
    ------
    ValueError
        If a pair has no distance. The message names its rows.
    MemoryError
        Before any work, if the result cannot fit.

    Examples
    --------
    >>> from gpuclust import pdist
    >>> pdist([[-8], [-2], [0]], "gower")
    array([0.75, 1.  , 0.25])
    """
    pairs = Pairs(X, metric, params, _take_table)
    return _distances(pairs, None, arrays.on_gpu(X), _AS_IS, backend, memory_limit, n_jobs, progress)


def cdist(
    XA: Any,
    XB: Any,
    metric: Any = "euclidean",
    *,
    backend: Any = "auto",
    memory_limit: float | str | None = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
    **params: Any,
) -> Array:
    """The distance from each row of `XA` to each row of `XB`, as a matrix. The other arguments are those of `pdist`.

    What a metric estimates, such as a covariance or a column's range, comes from the rows of both tables together.
    The result is on a GPU if either table is.

    Examples
    --------
    >>> from gpuclust import cdist
    >>> cdist([[0, 0]], [[3, 4], [6, 8]])
    array([[ 5., 10.]])
    """
    frames.require_same_names(XA, XB)
    top, bottom = _take_table(XA, metric), _take_table(XB, metric)
    (m, d), (n, other) = top.shape, bottom.shape
    if d != other:
        raise ValueError(f"XA and XB must have the same number of columns, not {d} and {other}")
    params = frames.by_names(XA if frames.is_frame(XA) else XB, metric, params)
    if min(m, n) <= _FEW_IF_WIDE and (m + n) * d > 2 * CpuBackend.chunk:
        out = _in_pieces(top, bottom, metric, params, backend, memory_limit, n_jobs, progress)
        if out is not None:
            return out
    pairs = Pairs(stacked(top, bottom, metric), metric, params)
    pairs.copied, to_gpu = True, arrays.on_gpu(XA) or arrays.on_gpu(XB)
    try:
        out = _distances(pairs, m, to_gpu, _AS_IS, backend, memory_limit, n_jobs, progress)
    except DataError as error:
        raise error.reworded(lambda row: f"row {row} of XA" if row < m else f"row {row - m} of XB") from None
    return out.reshape(m, n)


def similarity(
    X: Any,
    measure: str,
    *,
    backend: Any = "auto",
    memory_limit: float | str | None = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
    **params: Any,
) -> Array:
    """The similarity of every two rows, in the order of `pdist`, whose keyword arguments it takes.

    `measure` is ``matching``, ``jaccard``, ``phi``, ``nominal``, ``ordinal``, ``cosine`` or ``pearson`` (r itself).

    Examples
    --------
    >>> from gpuclust import similarity
    >>> similarity([[1, 1, 0, 0], [1, 0, 1, 0]], "matching")
    array([0.5])
    """
    if not isinstance(measure, str) or measure.lower() not in _SIMILARITIES:
        raise ValueError(f"unknown measure {measure!r}; choose from {', '.join(_SIMILARITIES)}")
    pairs, fall = Pairs(X, measure, params, _take_table), _SIMILARITIES[measure.lower()]
    return _distances(pairs, None, arrays.on_gpu(X), fall, backend, memory_limit, n_jobs, progress)


def standardize(X: Any, q: float = 2) -> Array:
    """Each column as ``(x - mean) / mean(abs(x - mean) ** q) ** (1 / q)``, over its known values. Gaps stay NaN.

    q = 2 divides by the population standard deviation, and q = 1 by the mean absolute deviation. The result is a
    float64 array on the device that `X` is on.

    Examples
    --------
    >>> from gpuclust import standardize
    >>> standardize([[1], [3]])
    array([[-1.],
           [ 1.]])
    """
    X = _checked_table(arrays.as_array(X))
    with open_backend("cuda" if arrays.on_gpu(X) else "cpu", None, X, 0) as device:
        return scaling.standardize(device, arrays.read_raw(device, X), q)


def point_symmetry(X: Any, centers: Any, *, backend: Any = "auto", n_jobs: int | None = None) -> Array:
    """How far each row is from having a mirror image in `X` about each centre (Su and Chou 2001), as ``(n, k)``.

    With u and v the offsets of this row and another from the centre, it is the least ``|u + v| / (|u| + |v|)`` over
    the other rows, from 0 to 1.

    Examples
    --------
    >>> from gpuclust import point_symmetry
    >>> point_symmetry([[-1], [1], [3]], [[0]]).ravel()
    array([0. , 0. , 0.5])
    """
    pairs = Pairs(arrays.as_array(X), "euclidean", {}, _take_table)
    n, d = pairs.n, pairs.d
    if n < 2:
        raise ValueError("point symmetry needs at least two rows")
    with pairs.open(backend, n_jobs) as device:
        xp, table, origins = device.xp, arrays.read_table(device, pairs.y), arrays.host_reals(device, centers)
        if origins.ndim != 2 or origins.shape[1] != d or not np.isfinite(origins).all():
            raise ValueError(f"centers must be a finite table of {d} columns, but has shape {origins.shape}")
        table, _ = quantitative.in_range(device, xp.concatenate([table, device.asarray(origins)]))
        points, rows, out = xp.empty((n, d + 1)), xp.arange(n, dtype=np.int32), xp.empty((n, len(origins)))
        view = Centres(points, make_metric(device, MIRROR, points, weights=np.append(np.ones(d), 0.0)))
        lists = new_lists(xp, n)
        for k in range(len(origins)):
            points[:, :d] = table[:n] - table[n + k]
            points[:, d] = xp.sqrt(xp.einsum("ij,ij->i", points[:, :d], points[:, :d]))
            if len(central := device.to_host(xp.flatnonzero(points[:, d] == 0)).tolist()) > 1:
                raise DataError(
                    f"point symmetry is 0 / 0 for rows that all lie on centre {k}: ", at_all("row", central)
                )
            device.scan(view, lists, rows, rows)
            out[:, k] = xp.minimum(lists.dist, 1.0)
        return _delivered(device, out, arrays.on_gpu(X))


def _take_table(X: Any, metric: Any) -> Any:
    if isinstance(metric, str) and metric == "precomputed":
        raise ValueError("metric='precomputed' leaves nothing to compute: see scipy.spatial.distance.squareform")
    return _checked_table(take_input(X, metric))


def _checked_table(X: Any) -> Any:
    if len(shape := X.shape) != 2:
        raise ValueError(f"the input must be a table of rows and columns, not of shape {tuple(shape)}")
    if 0 in shape:
        raise arrays.empty_error(shape)
    return X


def _delivered(device: Backend, out: Array, to_gpu: bool) -> Array:
    if not to_gpu:
        return device.to_host(out)
    return (device if device.name == "cuda" else open_backend("cuda", None, None, 0)).asarray(out)


def _distances(
    pairs: Pairs,
    split: int | None,
    to_gpu: bool,
    fall: int,
    backend: Any,
    memory_limit: Any,
    n_jobs: Any,
    progress: Progress,
) -> Array:
    """The distances among all rows, or from those before `split` to the rest; or 1 less `fall` times those."""
    n = pairs.n
    count = math.comb(n, 2) if split is None else split * (n - split)
    with pairs.open(backend, n_jobs, count) as device, reporting(progress, count, "pair") as advance:
        xp, spills = device.xp, device.name == "cuda" and not to_gpu and 8 * count > _WHOLE
        if spills:  # the result goes to the host band by band
            admit(CpuBackend(1), None, 8 * count, f"holding {count:,} distances", _NO_MATRIX)
        needed = pairs.held(device) + (8 * n if spills else 8 * count)
        task = f"on the {device.name} back end, finding {count:,} distances"
        admit(device, memory_limit, needed, task, _NO_MATRIX)
        data = pairs.prepare(device, split=split)
        slots = xp.arange(n, dtype=np.int32)
        step = int(_STEP_WORK[device.name] / pair_cells(Centres(data.points, data.metric), slots))
        if count > step or spills:
            spare = allowance(device, memory_limit, needed + 8 * _BAND_CELLS) - needed
            out = (np if spills else xp).empty(count)
            _in_bands(device, data, fall, split, out, min(step, _BAND_CELLS, spare // 8), advance)
        else:
            out = _measured(device, data, fall, slots[:split], None if split is None else slots[split:])
            advance(count)
        return _delivered(device, out, to_gpu)


def _in_pieces(
    top: Any,
    bottom: Any,
    metric: Any,
    params: dict[str, Any],
    backend: Any,
    memory_limit: Any,
    n_jobs: Any,
    progress: Progress,
) -> np.ndarray | None:
    """`cdist` of a few rows and many, which are read once: each piece is prepared and measured while in the cache.

    None if the tables must be taken whole. That includes bad values, so that the error has their rows' numbers.
    """
    kinds = {"csr" if getattr(X, "format", None) == "csr" else type(X) for X in (top, bottom)}
    if kinds not in ({"csr"}, {np.ndarray}) or not isinstance(backend, str):
        return None
    flipped = top.shape[0] > bottom.shape[0]
    few, many = (bottom, top) if flipped else (top, bottom)
    pairs, m, n = Pairs(many, metric, params), few.shape[0], many.shape[0]
    if pairs.measure is None or pairs.measure.estimates or (device := pairs.open(backend, n_jobs, m * n)).name != "cpu":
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
                across[:, at] = _measured(device, data, _AS_IS, slots[m:], slots[:m]).T
            else:
                across[:, at] = _measured(device, data, _AS_IS, slots[:m], slots[m:])
        except ValueError:
            return False
        return True

    with device, reporting(progress, count := m * n, "pair") as advance:
        task, most = f"finding {count:,} distances", 8 * count + held * usable_cores()
        spare = admit(device, memory_limit, 8 * count + held, task, most=most) - 8 * count
        # Once it has seen a block this large, glibc reuses each piece's memory in place of asking for new pages.
        np.empty(held, np.uint8)
        out = np.empty((top.shape[0], bottom.shape[0]))
        across = out.T if flipped else out
        for wave in waves(tasks, held, spare):
            if not all(device.each(measure, wave)):
                return None
            advance(m * wave[-1].stop)
    return out


def _in_bands(
    device: Backend, data: Prepared, fall: int, split: int | None, out: Array, cells: int, advance: Advance
) -> None:
    """Fill `out` from rectangles of about `cells` pairs."""
    n, top, done = len(data.points), 0, 0
    slots, last = device.xp.arange(n, dtype=np.int32), n - 1 if split is None else split
    while top < last:
        left = top + 1 if split is None else split
        bottom = min(top + max(cells // (n - left), 1), last)
        band = _measured(device, data, fall, slots[top:bottom], slots[left:])
        band = device.to_host(band) if isinstance(out, np.ndarray) else band
        for run in [band.reshape(-1)] if split is not None else (band[r, r:] for r in range(len(band))):
            out[done : done + len(run)] = run
            done += len(run)
        advance(done)
        top = bottom


def _measured(device: Backend, data: Prepared, fall: int, rows: Array, columns: Array | None = None) -> Array:
    """The distances among these rows, or from them to the columns; with a `fall`, the similarities."""
    view, exponent, xp = Centres(data.points, data.metric), data.exponent, device.xp
    offset, slope = (1.0, -fall) if fall else (0.0, 1.0)
    if type(device) is CpuBackend and -_LARGE_EXPONENT < exponent <= 0:  # its loop can spare a pass over the result
        line = offset, math.ldexp(slope, exponent)
        return tabulate(device, view, rows, line) if columns is None else cross(device, view, rows, columns, line)
    values = device.tabulate(view, rows) if columns is None else device.cross(view, rows, columns)

    def finish(piece: Array) -> None:
        if exponent:
            xp.ldexp(piece, np.int32(exponent), out=piece)
        if fall:
            piece *= slope
            piece += offset

    if (exponent or fall) and values.size:
        if exponent > 0 and math.frexp(arrays.extremes(device, values)[1])[1] + exponent > 1024:
            raise ValueError("the distances are too large for float64: rescale the input")
        device.each(finish, arrays.pieces(device, values))
    return values
