"""Clusters and the edges between them: how long an edge is now, and what a merge does to the edges of its parts.

An edge is *owned* by the end that merged last, which alone measures it. So a merge need tell no neighbour: whatever
the neighbour still owns is as long as it was. Each end has the edge in one of two lists, for those that it owned when
it last looked and for the rest, unless the owner has shelved it.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.simd.lower import lower
from gpuclust.backends.cpu.simd.selection import prefetch
from gpuclust.backends.cpu.strips import between
from gpuclust.backends.views import Centres
from gpuclust.core.jit import helper, i64, u32
from gpuclust.engine.graphs import shelves
from gpuclust.engine.graphs.adjacency import Adjacency, append, drain
from gpuclust.rules import RULES

# How an edge's length follows from its record.
STORED = 0  # it is the stored value; a merge updates only the edges that both parts have (scikit-learn's connectivity)
CENTRES = 1  # it is Ward's squared distance between the clusters' means
WHOLE = 2  # it is the stored value if every pair of the two clusters' rows is listed, and else `absent`
BY_SIZE = 3  # rows that have joined either end since the value was stored count as `absent` away
BY_HALVES = 4  # each merge of either end since then has moved it halfway to `absent`

METHODS = ("complete", "average", "weighted", "ward")
_complete, _average, _weighted, _ward = (helper(RULES[method].update) for method in METHODS)

_FETCHED = 4096  # edges; more would push each other out of the cache
LOOSE, DEAD = -1, -2
EDGE = np.dtype(
    [
        ("value", "f8"),
        ("stamp", "f8"),  # the state of its ends when the value was stored: see `_stamp`
        ("ends", "i4"),  # their slots, combined by exclusive or
        ("place", "i4"),  # its shelf, LOOSE or DEAD
    ]
)
CLUSTER = np.dtype(
    [
        ("size", "f8"),  # its weight; for BY_HALVES, the number of its merges
        ("merged", "i4"),  # the number of its last merge; before any, a negative number of its own
        ("key", "u4"),
        ("mark", "i4"),  # one of its edges: that to the larger part, during a merge
        ("degree", "i4"),  # of all its rows
        ("scans", "i4"),
        ("tidied", "i4"),  # the number of merges when it last shelved edges
        ("taken", "i4"),  # the slot that it last took in, which still has that cluster's size and mean
        ("drift", "f8"),  # for CENTRES: the most that its mean's moves can have shortened a shelved edge
        ("slope", "f8"),  # and the most that a move of unit length can
    ],
    align=True,
)


class Graph(NamedTuple):
    clusters: np.ndarray
    edges: np.ndarray
    lists: Adjacency  # a cluster's owned edges are in list 2 * slot, and the others in the next
    shelves: shelves.Shelves  # shelf 2 * slot is the usual one, and the next is for edges to identical clusters
    found: np.ndarray  # the edges of the cluster at hand
    centres: Any  # a lowered `Centres` view; empty unless `kind` is CENTRES
    kind: int
    method: int  # a position in METHODS
    absent: float


def movable(centres: Centres) -> Any:
    """The view as a `Graph` holds it, with offsets of its own for merges to move."""
    offsets = np.zeros(centres.points.shape) if centres.offsets is None else centres.offsets.copy()
    return lower(centres._replace(offsets=offsets))


@helper
def ward_factor(size: float, other_size: float) -> float:
    return 2.0 * size * other_size / (size + other_size)


@helper
def _stamp(kind: int, size: float, other_size: float, merges: int) -> float:
    return size * other_size if kind == BY_SIZE else size + other_size if kind == BY_HALVES else float(merges)


@helper
def length(graph: Graph, edge: Any, slot: int, other: int) -> float:
    here, there = graph.clusters[u32(slot)], graph.clusters[u32(other)]
    if graph.kind == CENTRES:
        return between(graph.centres, slot, other) * ward_factor(here.size, there.size)
    if graph.kind == STORED:
        return edge.value
    if graph.kind == WHOLE:
        return edge.value if max(here.merged, there.merged) <= edge.stamp else graph.absent
    now = _stamp(graph.kind, here.size, there.size, 0)
    share = edge.stamp / now if graph.kind == BY_SIZE else 0.5 ** (now - edge.stamp)
    return share * edge.value + (1.0 - share) * graph.absent


@helper
def _update(method: int, ac: float, bc: float, ab: float, na: float, nb: float, nc: float) -> float:
    if method == 0:
        return _complete(ac, bc, ab, na, nb, nc, 0.0)
    if method == 1:
        return _average(ac, bc, ab, na, nb, nc, 0.0)
    return _weighted(ac, bc, ab, na, nb, nc, 0.0) if method == 2 else _ward(ac, bc, ab, na, nb, nc, 0.0)


@helper
def unshelve(graph: Graph, number: int) -> None:
    shelves.remove(graph.shelves, i64(graph.edges[number].place), number)
    graph.edges[number].place = LOOSE


@helper
def clear_shelf(graph: Graph, shelf: int, count: int) -> int:
    """Move its edges to found[count:]. Returns the new count."""
    while shelves.root(graph.shelves, shelf) >= 0:
        graph.found[count] = shelves.root(graph.shelves, shelf)
        unshelve(graph, i64(graph.found[count]))
        count += 1
    return count


@helper
def identical(graph: Graph, first: int, second: int) -> bool:
    """For CENTRES: whether two clusters are equally far from any other."""
    same_size = graph.clusters[first].size == graph.clusters[second].size
    return same_size and between(graph.centres, first, second) == 0


@helper
def fetch(graph: Graph, slot: int, start: int, stop: int) -> None:
    """Ask memory for a cluster's edges in found[start:stop] and for their other ends, so that the waits overlap."""
    for at in range(start, min(stop, start + _FETCHED)):
        prefetch(graph.edges, i64(graph.found[u32(at)]))
    for at in range(start, min(stop, start + _FETCHED)):
        prefetch(graph.clusters, i64(graph.edges[u32(graph.found[u32(at)])].ends ^ slot))


@helper
def _parallel(graph: Graph, kept: int, other: int) -> int:
    """The edge between these two, or -1. Those in the lists of `kept` are marked."""
    number = i64(graph.clusters[u32(other)].mark)
    if number >= 0 and graph.edges[u32(number)].ends == kept ^ other and graph.edges[u32(number)].place == LOOSE:
        return number
    for shelf in range(2 * kept, 2 * kept + 2):
        number = shelves.first_in_bucket(graph.shelves, shelf, other) if shelves.root(graph.shelves, shelf) >= 0 else -1
        while number >= 0:
            if graph.edges[number].place == shelf and graph.edges[number].ends == kept ^ other:
                return number
            number = shelves.next_in_bucket(graph.shelves, number)
    return -1


@helper
def _move_centre(graph: Graph, kept: int, gone: int, share: float) -> float:
    """Returns how far it moved."""
    points, offsets, squares = graph.centres.points, graph.centres.offsets, 0.0
    for j in range(points.shape[1]):
        step = share * ((points[gone, j] - points[kept, j]) + (offsets[gone, j] - offsets[kept, j]))
        offsets[kept, j] += step
        squares += step * step
    return np.sqrt(squares)


@helper
def merge(graph: Graph, kept: int, gone: int, height: float, merges: int) -> int:
    """Make merge number `merges`. Returns how many edges it has left in `found`: all of kept's but those shelved."""
    clusters, edges, lists, found = graph.clusters, graph.edges, graph.lists, graph.found
    a, b = clusters[kept], clusters[gone]
    size = a.size + (1.0 if graph.kind == BY_HALVES else b.size)
    own = drain(lists, 2 * kept + 1, found, drain(lists, 2 * kept, found, i64(0)))
    total = drain(lists, 2 * gone + 1, found, drain(lists, 2 * gone, found, own))
    for shelf in range(2 * gone, 2 * gone + 2):
        total = clear_shelf(graph, shelf, total)
    fetch(graph, kept, i64(0), own)
    fetch(graph, gone, own, total)
    count = 0
    for at in range(total):
        number = i64(found[u32(at)])
        edge = edges[u32(number)]
        if edge.place == DEAD:
            continue
        other = edge.ends ^ (kept if at < own else gone)
        if edge.place != LOOSE:
            unshelve(graph, number)
            append(lists, 2 * other + 1, number)
        if at < own:
            clusters[u32(other)].mark = number
        else:
            parallel = _parallel(graph, kept, other)
            survivor = edge if parallel < 0 else edges[u32(parallel)]
            if graph.kind != CENTRES and (parallel >= 0 or graph.kind != STORED):
                to_kept = graph.absent if parallel < 0 else length(graph, survivor, kept, other)
                to_gone, other_size = length(graph, edge, gone, other), clusters[u32(other)].size
                survivor.value = _update(graph.method, to_kept, to_gone, height, a.size, b.size, other_size)
                survivor.stamp = _stamp(graph.kind, size, other_size, merges)
            edge.ends = kept ^ other
            if parallel >= 0:
                edge.place, number = DEAD, parallel
                if survivor.place == LOOSE:
                    continue
                unshelve(graph, parallel)
        found[u32(count)] = number
        count += 1
    if graph.kind == CENTRES:
        a.drift += a.slope * _move_centre(graph, kept, gone, b.size / size)
    a.size, a.merged, a.key, a.degree = size, merges, min(a.key, b.key), a.degree + b.degree
    a.taken = gone
    return count
