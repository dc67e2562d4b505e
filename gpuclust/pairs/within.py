"""The pairs of rows that are at most some distance apart."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from gpuclust.backends import gathered
from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, Centres
from gpuclust.core.memory import require
from gpuclust.core.progress import Progress, reporting
from gpuclust.core.ties import ceiling_of
from gpuclust.inputs.precomputed import Distances
from gpuclust.measures import Prepared
from gpuclust.pairs import boxes, counts, screened
from gpuclust.pairs.listed import Edges
from gpuclust.pairs.source import Pairs, point_view
from gpuclust.pairs.tiling import Tiling, spare_bytes

_SAMPLE_SHARE, _LARGEST_SAMPLE = 8, 2048  # one row in eight makes a sixty-fourth of the pairs
_RESULT_BYTES = 44  # for each pair: its batch, the batches joined, and the matrix
_SURE_COUNT = 100  # pairs in a sample that give the total to well within a factor of two


def within(
    backend: Backend, data: Prepared | Distances, rows: np.ndarray, radius: float, spare: int, count: Callable
) -> Iterator[Edges]:
    """Batches of the pairs among `rows` (int32, ascending) whose distance is below `radius` or ties with it.

    Each pair comes once, on the host, with its lower row first and its distance in the user's units. The search takes
    at most half of `spare` bytes, and tells `count` of each further number of pairs that it has been through.
    """
    view, exponent = point_view(backend, data)
    tiling, xp = Tiling(backend, view, backend.asarray(rows), exponent, 1.0, spare, count), backend.xp
    with np.errstate(over="ignore"):
        limit = max(float(np.ldexp(ceiling_of(radius), -exponent)), math.ulp(0.0))
    tiles = tiling.triangle(0, len(rows))
    if isinstance(view, Centres) and boxes.can_prune(view, len(rows), tiling.side):
        tiling = replace(tiling, order=backend.arrange(view.points))
        rows = backend.to_host(tiling.order)
        tiles = boxes.near_tiles(backend, view, tiling.order, tiling.side, limit, count)
    elif isinstance(view, Centres) and screened.serves(backend, view, rows, spare):
        batches = screened.close_pairs(backend, view, limit, spare, count)
        return (edges._replace(distance=np.ldexp(edges.distance, exponent)) for edges in batches)
    elif isinstance(view, Centres) and view.metric.formula.counted:
        rows, ones = counts.by_count(backend, view, rows)
        if backend.on_host and counts.fits(view, spare):
            return counts.close_pairs(view, rows, ones, limit, spare, backend.threads, count)
        tiling = replace(tiling, order=backend.asarray(rows))
        tiles = counts.near_tiles(tiling, ones, limit)

    def select(values: Array, down: slice, across: slice) -> Edges:
        places = xp.flatnonzero(values < limit)
        distances = backend.to_host(values.reshape(-1)[places])
        i, j = np.divmod(backend.to_host(places).astype(np.int32), values.shape[1])
        ends = rows[down][i], rows[across][j]
        edges = Edges(np.minimum(*ends), np.maximum(*ends), np.ldexp(np.maximum(distances, 0.0), exponent))
        return edges.take(i < j) if down == across else edges

    return (edges for _, edges in tiling.map(select, tiles) if len(edges.first))


def sample_rows(n: int) -> np.ndarray:
    """A fixed random choice of rows, whose pairs cost little beside all of them."""
    size = min(n // _SAMPLE_SHARE, _LARGEST_SAMPLE)
    return np.sort(np.random.default_rng(0).choice(n, size, replace=False)).astype(np.int32)


def read_distance(value: Any, name: str) -> float:
    """An argument that is a distance."""
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 0:
        raise ValueError(f"{name} must be a number that is not negative, not {value!r}")
    return float(value)


def pairs_within(
    X: Any,
    radius: float,
    metric: Any = "euclidean",
    *,
    backend: Any = "auto",
    memory_limit: float | str | None = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
    **params: Any,
) -> Any:
    """Every pair of rows that is at most `radius` apart, found exactly and with no matrix of all the pairs.

    Parameters
    ----------
    X : array_like
        The table, a condensed vector of distances, or a square matrix of them with ``metric="precomputed"``.
    radius : float
        A distance that is above it only by rounding counts as equal to it.
    metric : str or callable
        How far apart two rows are.
    backend, memory_limit, n_jobs, progress, **params
        As for `linkage`. The result counts towards the memory.

    Returns
    -------
    scipy.sparse.csr_array of shape (n, n)
        The distances, above the diagonal. Identical rows get a stored zero. `linkage` takes it with
        ``metric="precomputed"``.

    Raises
    ------
    MemoryError
        As soon as it is clear that the pairs will not fit.

    Examples
    --------
    >>> from gpuclust import pairs_within
    >>> pairs_within([[0], [1], [5]], 4).toarray()
    array([[0., 1., 0.],
           [0., 0., 4.],
           [0., 0., 0.]])
    """
    from scipy.sparse import csr_array

    radius, pairs = read_distance(radius, "radius"), Pairs(gathered(X, backend), metric, params).lazily()
    n, total = pairs.n, math.comb(pairs.n, 2)
    task, advice = f"listing the pairs within {radius:g} of {n:,} rows", "use a smaller radius"
    with pairs.open(backend, n_jobs) as device, reporting(progress, total, "pair") as advance:
        spare = spare_bytes(device, "finding the close pairs", pairs, memory_limit, 0, 8 * total)
        data, searching = pairs.read(device, infinite=True), spare // 4
        if total * _RESULT_BYTES > (room := spare - searching // 2):
            sample = sample_rows(n)
            seen = sum(len(edges.first) for edges in within(device, data, sample, radius, searching, lambda _: None))
            if seen >= _SURE_COUNT and (likely := seen * total / math.comb(len(sample), 2) * _RESULT_BYTES) > 2 * room:
                require(likely, room, f"by a sample, {task}", advice)
        batches, found = [], 0
        for edges in within(device, data, np.arange(n, dtype=np.int32), radius, searching, summing(advance)):
            batches.append(edges)
            found += len(edges.first)
            require(found * _RESULT_BYTES, room, task, advice)
    first, second, distances = Edges.joined(batches)
    batches.clear()
    return csr_array((distances, (first, second)), shape=(n, n))


def summing(advance: Callable[[int], object]) -> Callable[[int], None]:
    """Turns reports of further work into reports of all the work so far."""
    done = 0

    def count(amount: int) -> None:
        nonlocal done
        done += amount
        advance(done)

    return count
