"""ROCK's neighbours, and its links: how many neighbours two rows have in common."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclust.backends.cpu.simd.selection import first_bit
from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Centres
from gpuclust.core.jit import i64, kernel, u32, u64
from gpuclust.core.memory import require, waves
from gpuclust.core.progress import Advance
from gpuclust.core.threads import spans
from gpuclust.core.union_find import find
from gpuclust.measures.bits import words
from gpuclust.measures.formulas import COMMON_BITS
from gpuclust.measures.measure import make_metric

LINK_BYTES = 12
ADVICE = "pass a smaller sample_size, or raise theta"

# A component of m rows is counted densely if m^2 (m / 64 + 16) words cost less than its paths of two steps, each of
# which costs this many words.
PATH_WORDS = 16
DENSE_FROM = 64  # rows
_TASK_PATHS = 1 << 22
_PILOT_ROWS = 64


class Graph(NamedTuple):
    """The neighbours of row i are ids[starts[i]:starts[i + 1]], ascending."""

    starts: np.ndarray
    ids: np.ndarray


class Links(NamedTuple):
    """Row i has counts[t] links with row ids[t], for the first lengths[i] values of t from starts[i]."""

    starts: np.ndarray  # (n + 1,)
    lengths: np.ndarray
    ids: np.ndarray
    counts: np.ndarray  # int64


def cutoff(theta: float, columns: int) -> float:
    """A Jaccard distance that parts neighbours from the rest, however the distances are rounded.

    A similarity is a fraction with a denominator of at most 2 * columns. It meets theta if it does once correctly
    rounded, so 4/5 meets 0.8 and 2/3 meets 2 / 3. The cutoff lies midway to the nearest that another fraction can be.
    """
    union = np.arange(1, 2 * columns + 1)
    shared = np.floor(theta * union) - 1
    for _ in range(3):
        shared += shared / union < theta
    return float(((union - shared) / union).max()) + 0.5 / (2 * columns) ** 2


@kernel
def _list_bits(bits: np.ndarray, ids: np.ndarray) -> None:
    at = 0
    for row in range(len(bits)):
        for column in range(bits.shape[1]):
            word = i64(bits[row, column])
            while word:
                ids[u64(at)] = 64 * column + first_bit(word)
                word &= word - 1
                at += 1


class Search:
    """Finds neighbours among the first m slots of a view, within `spare` bytes."""

    def __init__(self, backend: Backend, view: Centres, m: int, within: float, spare: int) -> None:
        self._backend, self._view, self._m, self._within, self._spare = backend, view, m, within, spare
        cells = min(2 * backend.chunk, spare // 32)
        self._height = max(min(max(cells // m, int(cells**0.5) // 4), spare // 10 // m), 1)
        self._width = max(cells // self._height // 64, 1) * 64

    def band(self, rows: np.ndarray) -> Graph:
        """The neighbours of a few slots. A slot is not its own."""
        backend, xp, m = self._backend, self._backend.xp, self._m
        slots, bits = backend.asarray(rows), np.empty((len(rows), 8 * words(m)), np.uint8)
        for run in spans(m, self._width):
            near = xp.zeros((len(rows), 64 * words(run.stop - run.start)), bool)
            distances = backend.cross(self._view, slots, xp.arange(run.start, run.stop, dtype=np.int32))
            xp.less(distances, self._within, out=near[:, : run.stop - run.start])
            packed = backend.to_host(xp.packbits(near, bitorder="little")).reshape(len(rows), -1)
            bits[:, run.start // 8 :][:, : packed.shape[1]] = packed
        cells, own = bits.view("<u8"), np.flatnonzero(rows < m)
        cells[own, rows[own] >> 6] &= ~(u64(1) << (rows[own] & 63).astype(np.uint64))
        starts = _starts(np.bitwise_count(cells).sum(axis=1))
        graph = Graph(starts, np.empty(starts[-1], np.int32))
        _list_bits(cells, graph.ids)
        return graph

    def bands(self, rows: np.ndarray, digest: Callable[[Graph], object] = lambda graph: graph) -> Iterator[list]:
        """What `digest` makes of each band of these slots, in order, a few bands at a time."""
        band_bytes = self._height * (10 * min(self._width, self._m + 64) + 5 * self._m)
        for wave in waves(spans(len(rows), self._height), band_bytes, self._spare):
            yield self._backend.each(lambda run: digest(self.band(rows[run])), wave)


def _starts(lengths: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def _pilot(n: int) -> np.ndarray:
    """A few rows, to refuse a hopeless job by."""
    return np.arange(0, n, n // _PILOT_ROWS + 1, dtype=np.int32)


def _modest_total(counts: np.ndarray, n: int) -> float:
    """Half of what the pilot rows suggest for all n, leaving out the largest few, which may be luck."""
    return float(np.sort(counts)[:-3].sum()) / len(counts) * n / 2


def find_neighbours(search: Search, n: int, budget: int, advance: Advance) -> Graph:
    """The graph of the n slots that `search` looks among."""
    rows, task = np.arange(n, dtype=np.int32), f"listing the neighbours of {n:,} rows"
    if LINK_BYTES * n * n > budget:
        degrees = np.concatenate([np.diff(band.starts) for wave in search.bands(_pilot(n)) for band in wave])
        require((4 + LINK_BYTES) * _modest_total(degrees, n), budget, task, ADVICE)  # links are about as many, or more
    bands: list[Graph] = []
    done = found = 0
    for wave in search.bands(rows):
        bands += wave
        done, found = done + sum(len(band.starts) - 1 for band in wave), found + sum(len(band.ids) for band in wave)
        require(8 * found, budget, task, ADVICE)
        advance(done)
    graph = Graph(_starts(np.concatenate([np.diff(band.starts) for band in bands])), np.empty(found, np.int32))
    for band in reversed(bands):
        graph.ids[found - len(band.ids) : found] = band.ids
        found -= len(band.ids)
    return graph


@kernel
def _survey(graph: Graph, start: int, stop: int, parents: np.ndarray, paths: np.ndarray) -> None:
    """Join the rows' components with their neighbours', and count their paths of two steps."""
    for row in range(start, stop):
        own, paths[row] = i64(find(parents, row)), 0
        for neighbour in graph.ids[graph.starts[row] : graph.starts[row + 1]]:
            paths[row] += graph.starts[u32(neighbour + 1)] - graph.starts[u32(neighbour)]
            other = i64(find(parents, i64(neighbour)))
            parents[max(own, other)] = own = min(own, other)


def runs(work: np.ndarray, each: int) -> list[slice]:
    """Runs of items that come to about `each` of work."""
    ends = np.flatnonzero(np.diff(work.cumsum() // each)) + 1
    return [slice(start, stop) for start, stop in zip([0, *ends], [*ends, len(work)], strict=True)]


@kernel
def _walk(graph: Graph, rows: np.ndarray, links: Links, tally: np.ndarray, reached: np.ndarray) -> None:
    """Follow each row's paths of two steps, to set its length and, if `links` has room, its links."""
    for row in rows:
        count, tally[row] = 0, 1
        for neighbour in graph.ids[graph.starts[row] : graph.starts[row + 1]]:
            for other in graph.ids[graph.starts[neighbour] : graph.starts[neighbour + 1]]:
                reached[u32(count)] = other
                count += tally[u32(other)] == 0
                tally[u32(other)] += 1
        links.lengths[row], tally[row] = count, 0
        for t in range(count):
            if len(links.ids):
                links.ids[links.starts[row] + t], links.counts[links.starts[row] + t] = reached[t], tally[reached[t]]
            tally[reached[t]] = 0


@kernel
def _set_bits(graph: Graph, rows: np.ndarray, places: np.ndarray, bits: np.ndarray) -> None:
    for r in range(len(rows)):
        for neighbour in graph.ids[graph.starts[rows[r]] : graph.starts[rows[r] + 1]]:
            place = places[u32(neighbour)]
            bits[r, u32(place >> 6)] |= u64(1) << u64(place & 63)


@kernel
def _keep_positive(shared: np.ndarray, rows: np.ndarray, members: np.ndarray, links: Links) -> None:
    """As `_walk`, from the numbers of neighbours that the rows share with each member of their component."""
    for r in range(len(rows)):
        count, at = 0, links.starts[rows[r]]
        for c in range(len(members)):
            if shared[r, c] > 0 and members[c] != rows[r]:
                if len(links.ids):
                    links.ids[u64(at + count)], links.counts[u64(at + count)] = members[c], i64(shared[r, c])
                count += 1
        links.lengths[rows[r]] = count


def _count_sparse(
    backend: Backend, graph: Graph, rows: np.ndarray, paths: np.ndarray, links: Links, spare: int
) -> None:
    n = len(links.lengths)

    def task(run: slice) -> None:
        _walk(graph, rows[run], links, np.zeros(n, np.int32), np.empty(n, np.int32))

    for wave in waves(runs(paths[rows], _TASK_PATHS + 4 * n), 8 * n, spare):
        backend.each(task, wave)


def _count_dense(backend: Backend, graph: Graph, members: np.ndarray, links: Links, spare: int) -> None:
    """Links as the bits that two rows of a component's matrix of neighbours share."""
    xp, m = backend.xp, len(members)
    bits, places = np.zeros((m, words(m)), np.uint64), np.empty(len(links.lengths), np.int32)
    places[members] = np.arange(m)
    for run in spans(m, _TASK_PATHS // m + 1):
        _set_bits(graph, members[run], places, bits[run])
    points = backend.asarray(bits.view(np.float64))
    view = Centres(points, make_metric(backend, COMMON_BITS, points, 0, 1))
    slots, spare = xp.arange(m, dtype=np.int32), spare - bits.nbytes
    height = max(min(max(2 * backend.chunk // m, 128), spare // (16 * m)), 1)

    def task(run: slice) -> None:
        _keep_positive(backend.to_host(backend.cross(view, slots[run], slots)), members[run], members, links)

    for wave in waves(spans(m, height), 12 * m * height, spare):  # a tile, and the packed rows behind it
        backend.each(task, wave)


def count_links(backend: Backend, graph: Graph, budget: int, spare: int) -> Links:
    """The square of the graph's matrix, in `budget` bytes with the graph, and `spare` more while it is counted.

    Links stay within a connected component. A crowded one goes to the back end; the rest follow their paths.
    """
    n = len(graph.starts) - 1
    components, paths = np.arange(n, dtype=np.int32), np.empty(n, np.int64)
    for run in runs(np.diff(graph.starts), _TASK_PATHS):
        _survey(graph, run.start, run.stop, components, paths)
    while not np.array_equal(higher := components[components], components):
        components = higher
    sizes = np.bincount(components, minlength=n).astype(np.float64)
    crowded = sizes**2 * (sizes / 64 + 16) <= PATH_WORDS * np.bincount(components, paths, n)
    crowded &= (sizes >= DENSE_FROM) & (sizes * (sizes + 64) / 8 <= spare / 2)
    dense = [np.flatnonzero(components == first).astype(np.int32) for first in np.flatnonzero(crowded)]
    sparse = np.flatnonzero(~crowded[components]).astype(np.int32)
    counters = [partial(_count_sparse, backend, graph, sparse, paths)]
    counters += [partial(_count_dense, backend, graph, members) for members in dense]

    # Room for each row: a bound while the total fits, and otherwise what a first pass finds.
    lengths = np.minimum(sizes[components] - 1, paths).astype(np.int32)
    budget, task = budget - graph.ids.nbytes, f"counting the links of {n:,} rows"
    if LINK_BYTES * int(lengths.sum()) > budget:
        pilot, measured = _pilot(n), Links(graph.starts, lengths, np.empty(0, np.int32), np.empty(0, np.int64))
        _count_sparse(backend, graph, pilot, paths, measured, spare)
        require(LINK_BYTES * _modest_total(lengths[pilot], n), budget, task, ADVICE)
        for counter in counters:
            counter(measured, spare)
        require(LINK_BYTES * int(lengths.sum()), budget, task, ADVICE)
    starts = _starts(lengths)
    links = Links(starts, lengths, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int64))
    for counter in counters:
        counter(links, spare)
    return links
