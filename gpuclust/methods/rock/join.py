"""ROCK (Guha, Rastogi and Shim 1999): join the clusters that have the most links for their sizes.

A merge can raise a third cluster's goodness, so pairs are joined strictly one at a time. Each pair is the charge of
its more recently formed cluster, whose list has their links exactly until one of them merges again. So a merge
rewrites one list, and every other cluster's best goodness stays an upper bound.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Centres
from gpuclust.core.jit import helper, i64, kernel, u32
from gpuclust.core.memory import require
from gpuclust.core.progress import Advance
from gpuclust.core.queue import (
    Queue,
    bound,
    formed_at,
    front,
    is_current,
    live_count,
    neighbour,
    new_queue,
    record_merge,
    seed,
    set_neighbour,
)
from gpuclust.core.union_find import connect, find
from gpuclust.measures.binary import COEFFICIENTS
from gpuclust.measures.bits import counted
from gpuclust.measures.measure import make_metric
from gpuclust.methods.rock.links import ADVICE, Graph, Links, Search, count_links, cutoff, find_neighbours, runs

OUTLIER = -1
_END = -1
_CALL_ENTRIES = 1 << 23  # of lists, visited in one call of a kernel, so that Ctrl-C works
_ROW_BYTES = 140  # for all that is kept by row
_LEAST_SPARE = 1 << 14


class Clusters(NamedTuple):
    """A cluster's list runs through the room of its rows in `Links`, and so never needs more."""

    parents: np.ndarray
    following: np.ndarray  # by row: whose room the list goes on in, or _END
    powers: np.ndarray  # size ** (1 + 2 f), by size
    tally: np.ndarray  # by cluster: zero between merges
    reached: np.ndarray


def _exponent(theta: float) -> float:
    """The paper's f: a row in a cluster of m is expected to have m ** f neighbours there."""
    return (1 - theta) / (1 + theta)


def _powers(sizes: np.ndarray, exponent: float) -> np.ndarray:
    """NumPy's float64 power rounds differently from one processor to the next, and that would decide ties."""
    return (sizes.astype(np.longdouble) ** exponent).astype(np.float64)


@helper
def _look(queue: Queue, links: Links, clusters: Clusters, own: int) -> int:
    """Note the best of the pairs in a cluster's charge. Returns the entries visited."""
    size, born, powers = queue.sizes[own], formed_at(queue, own), clusters.powers
    best, near, visited, row = -np.inf, own, 1, own
    while row != _END:
        ids, counts = links.ids[links.starts[row] :], links.counts[links.starts[row] :]
        for t in range(links.lengths[row]):
            other = u32(ids[t])
            if formed_at(queue, other) < born or (formed_at(queue, other) == born and ids[t] > own):
                other_size = u32(queue.sizes[other])
                goodness = counts[t] / (powers[u32(size + other_size)] - (powers[u32(size)] + powers[other_size]))
                if goodness > best or (goodness == best and ids[t] < near):
                    best, near = goodness, i64(ids[t])
        visited, row = visited + links.lengths[row], i64(clusters.following[row])
    set_neighbour(queue, own, -best, near)
    return visited


@kernel
def _look_first(queue: Queue, links: Links, clusters: Clusters, start: int, stop: int) -> None:
    for row in range(start, stop):
        _look(queue, links, clusters, row)


@helper
def _join(links: Links, clusters: Clusters, kept: int, gone: int) -> int:
    """Add up two clusters' lists as that of `kept`. Returns the entries visited."""
    following, tally = clusters.following, clusters.tally
    clusters.parents[gone], last = kept, kept
    while following[last] != _END:
        last = i64(following[last])
    following[last] = gone
    count, visited, row, tally[kept] = 0, 0, kept, 1
    while row != _END:
        ids, counts = links.ids[links.starts[row] :], links.counts[links.starts[row] :]
        for t in range(links.lengths[row]):
            other = clusters.reached[u32(count)] = find(clusters.parents, i64(ids[t]))
            count += tally[u32(other)] == 0
            tally[u32(other)] += counts[t]
        visited, row = visited + links.lengths[row], i64(following[row])
    left, row, tally[kept] = clusters.reached[:count], kept, 0
    while True:
        ids, counts = links.ids[links.starts[row] :], links.counts[links.starts[row] :]
        length = links.lengths[row] = min(len(left), links.starts[row + 1] - links.starts[row])
        for t in range(length):
            ids[t], counts[t], tally[u32(left[t])] = left[t], tally[u32(left[t])], 0
        if length == len(left):
            following[row] = _END
            return visited
        left, row = left[length:], i64(following[row])


@kernel
def _merge(queue: Queue, links: Links, clusters: Clusters, fewest: int) -> bool:
    """Go on merging for a while. Returns whether there may be more to do."""
    visited = 0
    while live_count(queue) > fewest and bound(queue, front(queue)) < np.inf:
        if visited > _CALL_ENTRIES:
            return True
        own = front(queue)
        other = neighbour(queue, own)
        if is_current(queue, own):
            own, gone = min(own, other), max(own, other)
            visited += _join(links, clusters, own, gone)
            queue.sizes[own] += queue.sizes[gone]
            record_merge(queue, own, gone)
        visited += _look(queue, links, clusters, own)
    return False


def _agglomerate(links: Links, fewest: int, theta: float, advance: Advance) -> np.ndarray:
    """For each row, a lower row of its cluster, or itself if there is none."""
    n = len(links.lengths)
    queue, powers = new_queue(np.ones(n, np.int32), n), _powers(np.arange(n + 1), 1 + 2 * _exponent(theta))
    rows, following = np.arange(n, dtype=np.int32), np.full(n, _END, np.int32)
    clusters = Clusters(rows, following, powers, np.zeros(n, np.int64), np.empty(n, np.int32))
    seed(queue)
    for run in runs(links.lengths, _CALL_ENTRIES):
        _look_first(queue, links, clusters, run.start, run.stop)
    while _merge(queue, links, clusters, fewest):
        advance(n - live_count(queue))
    advance(n)
    return clusters.parents


def _search(backend: Backend, items: np.ndarray, m: int, columns: int, theta: float, spare: int) -> Search:
    points, jaccard = counted(backend, backend.asarray(items)), COEFFICIENTS["jaccard"]
    metric = make_metric(backend, jaccard.bits, points, *jaccard.constants(64 * items.shape[1]))
    return Search(backend, Centres(points, metric), m, cutoff(theta, columns), spare)


def least_memory(n: int, words: int) -> int:
    """The least budget for n rows of this many words, were there no links."""
    return 2 * n * (_ROW_BYTES + 12 * words) + 4 * (_LEAST_SPARE + 1024 * words)


def rock(
    backend: Backend,
    items: np.ndarray,
    columns: int,
    fewest: int,
    theta: float,
    budget: int,
    advance: Advance,
) -> np.ndarray:
    """Labels by first appearance for rows of packed items, one at most from each column. `advance` counts to 2 n."""
    n = len(items)
    require(least_memory(*items.shape), budget, f"ROCK of {n:,} rows", ADVICE)
    budget -= n * _ROW_BYTES + items.nbytes
    spare = budget // 4
    graph = find_neighbours(_search(backend, items, n, columns, theta, spare), n, budget - spare, advance)
    links = count_links(backend, graph, budget - spare, spare)
    del graph
    parents = _agglomerate(links, fewest, theta, lambda done: advance(n + done))
    return connect(n, np.arange(n, dtype=np.int32), parents)[1]


@kernel
def _vote(graph: Graph, labels: np.ndarray, expected: np.ndarray, tally: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        neighbours, best, out[row] = graph.ids[graph.starts[row] : graph.starts[row + 1]], 0.0, OUTLIER
        for other in neighbours:
            tally[u32(labels[u32(other)])] += 1
        for other in neighbours:
            label = labels[u32(other)]
            if tally[u32(label)]:
                score, tally[label] = tally[label] / expected[label], 0
                if score > best or (score == best and label < out[row]):
                    best, out[row] = score, label


def assign(
    backend: Backend, sample: np.ndarray, labels: np.ndarray, items: np.ndarray, columns: int, theta: float, spare: int
) -> np.ndarray:
    """For each row of `items`, the sample's cluster where it has the most neighbours for the cluster's size."""
    m, expected = len(sample), _powers(np.bincount(labels) + 1, _exponent(theta))

    def vote(graph: Graph) -> np.ndarray:
        out = np.empty(len(graph.starts) - 1, np.int32)
        _vote(graph, labels, expected, np.zeros(len(expected), np.int32), out)
        return out

    search = _search(backend, np.concatenate([sample, items]), m, columns, theta, spare)
    rows = np.arange(m, m + len(items), dtype=np.int32)
    return np.concatenate([band for wave in search.bands(rows, vote) for band in wave])
