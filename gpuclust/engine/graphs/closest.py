"""Merge the closest linked pair again and again, for complete, average, weighted and Ward linkage.

Each cluster offers the best edge that it owns. If the best offer's other end has merged since, the offer was only a
lower bound, and its cluster looks again. A merge moves the edges of the part with fewer, so each moves O(log n) times.

A cluster that is scanned often shelves its idle edges under scores that give lower bounds however it grows, and then
takes down only those that could beat its best. So a hub with n neighbours costs about n log n. Under Ward's rule no
bound separates identical neighbours, which all come nearer as a hub takes them in one after another. They get a shelf
of their own, where the least key stands for all.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuclust.backends.views import Centres
from gpuclust.core.jit import helper, i64, kernel, u32, u64
from gpuclust.core.merges import Merges
from gpuclust.core.threads import spans
from gpuclust.core.ties import ceiling_of, floor, floor_of, pair_key
from gpuclust.engine.graphs import shelves
from gpuclust.engine.graphs.adjacency import append, cell_count, drain, new_adjacency
from gpuclust.engine.graphs.graph import (
    BY_HALVES,
    BY_SIZE,
    CENTRES,
    CLUSTER,
    DEAD,
    EDGE,
    LOOSE,
    METHODS,
    STORED,
    WHOLE,
    Graph,
    clear_shelf,
    fetch,
    identical,
    length,
    merge,
    movable,
    unshelve,
    ward_factor,
)
from gpuclust.engine.graphs.offers import OFFER, new_offers, outranks, post, winner
from gpuclust.measures.formulas import SQEUCLIDEAN, Metric
from gpuclust.pairs.listed import Edges
from gpuclust.rules import Rule

MOST_EDGES = 500_000_000  # positions in the lists are int32
_CALL_EDGES = 1 << 21  # edges that one call of a kernel visits, which keeps Ctrl-C prompt
_IDLE_SCANS = 32  # shelving an edge and taking it down costs about as much as this many scans of it
_LEAST_HUB = 32  # edges in a scan
_SLACK = 2.0**-50  # covers the rounding errors of a score
_PROGRESS = np.dtype([("offered", "i8"), ("merges", "i8"), ("visits", "i8")])


def memory(n: int, m: int) -> int:
    """Peak bytes for n rows and m edges, beyond the edges as they are given."""
    by_row = CLUSTER.itemsize + 2 * OFFER.itemsize + 80
    return n * by_row + m * (EDGE.itemsize + shelves.EDGE_BYTES + 8) + 4 * cell_count(2 * n, 2 * m)


class Agglomeration:
    """The merges along edges that are all different, in their order.

    With `absent`, rows that no edge links are that far apart, and no merge is made at that height. Without it they
    have no distance, and Ward linkage measures `centres`. Ward's distances and heights are squares.
    """

    def __init__(
        self,
        rule: Rule,
        edges: Edges,
        weights: np.ndarray,
        keys: np.ndarray,
        absent: float | None,
        centres: Centres | None = None,
    ) -> None:
        n, m = len(weights), len(edges.first)
        if absent is None:
            kind = STORED if centres is None else CENTRES
        else:
            kind = WHOLE if absent == np.inf or rule.over_pairs != "mean" else BY_HALVES if rule.halves else BY_SIZE
        clusters = np.zeros(n, CLUSTER)
        clusters["size"], clusters["key"] = 0 if kind == BY_HALVES else weights, keys
        clusters["merged"], clusters["mark"] = -1 - np.arange(n, dtype=np.int32), -1
        centres = centres or Centres(np.empty((0, 1)), Metric(SQEUCLIDEAN, np.ones(1)))
        self._graph = Graph(
            clusters,
            edges=np.empty(m, EDGE),
            lists=new_adjacency(2 * n, 2 * m),
            shelves=shelves.new_shelves(2 * n, m),
            found=np.empty(2 * m, np.int32),
            centres=movable(centres),
            kind=kind,
            method=METHODS.index(rule.name),
            absent=np.inf if absent is None else float(absent),
        )
        for part in spans(m, _CALL_EDGES):
            _link(self._graph, *edges, part.start, part.stop)
        self._progress = np.zeros(1, _PROGRESS)

    @property
    def visits(self) -> int:
        """How often an edge has been measured or moved."""
        return int(self._progress["visits"][0])

    def batches(self, ceiling: float = np.inf) -> Iterator[Merges]:
        """Until the closest pair is above the ceiling."""
        graph, n = self._graph, len(self._graph.clusters)
        offers, merges = new_offers(n), Merges(np.empty(n, np.int32), np.empty(n, np.int32), np.empty(n))
        limit = min(ceiling_of(ceiling), floor_of(graph.absent))
        step, done, finished = _CALL_EDGES * 32 // (32 + graph.centres.points.shape[1]), 0, False
        while not finished:
            finished = _run(graph, offers, limit, self.visits + step, self._progress, merges)
            start, done = done, int(self._progress["merges"][0])
            yield Merges(*(array[start:done] for array in merges))


@kernel
def _link(graph: Graph, first: np.ndarray, second: np.ndarray, values: np.ndarray, start: int, stop: int) -> None:
    for number in range(start, stop):
        i, j = i64(min(first[number], second[number])), i64(max(first[number], second[number]))
        edge, a, b = graph.edges[number], graph.clusters[i], graph.clusters[j]
        edge.value, edge.ends, edge.place = values[number], i ^ j, LOOSE
        edge.stamp = a.size * b.size if graph.kind == BY_SIZE else 0.0
        a.degree, b.degree = a.degree + 1, b.degree + 1
        append(graph.lists, 2 * i, number)
        append(graph.lists, 2 * j + 1, number)


@kernel
def _run(graph: Graph, offers: np.ndarray, limit: float, until: int, progress: np.ndarray, merges: Merges) -> bool:
    """Go on until so many visits have been made. Returns whether no pair is left below the limit."""
    state, clusters = progress[0], graph.clusters
    while state.visits < until:
        slot, other, number = state.offered, -1, -1
        if slot < len(clusters):
            state.offered += 1
        elif winner(offers).level >= limit:
            return True
        else:
            slot, number = i64(winner(offers).owner), i64(winner(offers).edge)
            if graph.edges[number].place != DEAD:
                other = graph.edges[number].ends ^ slot
        if other >= 0 and clusters[other].merged < clusters[slot].merged:
            height = length(graph, graph.edges[number], slot, other)
            if graph.edges[number].place != LOOSE:
                unshelve(graph, number)
            graph.edges[number].place = DEAD
            merges.kept[state.merges], merges.gone[state.merges] = min(slot, other), max(slot, other)
            merges.height[state.merges] = height
            state.merges += 1
            if clusters[other].degree > clusters[slot].degree:
                slot, other = other, slot
            count = merge(graph, slot, other, height, state.merges)
            post(offers, other, np.inf, u64(0), i64(-1))
        else:
            count = drain(graph.lists, 2 * slot, graph.found, i64(0))
            fetch(graph, slot, i64(0), count)
        state.visits += 1 + _offer(graph, offers, slot, count, state.merges)
    return False


@helper
def _offer(graph: Graph, offers: np.ndarray, slot: int, count: int, merges: int) -> int:
    """Post the best of the cluster's edges, which are in `found` or shelved, and put them back. Returns the visits."""
    here = graph.clusters[slot]
    here.scans += 1
    tidying = here.scans >= _IDLE_SCANS and count >= _LEAST_HUB
    copying = tidying and graph.kind == CENTRES and here.merged > 0
    if copying:
        copy = shelves.root(graph.shelves, 2 * slot + 1)
        if copy >= 0 and not identical(graph, graph.edges[copy].ends ^ slot, i64(here.taken)):
            count = clear_shelf(graph, 2 * slot + 1, count)
    best_level, best_keys, best, at = np.inf, u64(0), -1, 0
    while True:
        if at < count:
            number = i64(graph.found[u32(at)])
        else:
            number = _contender(graph, slot, best_level, best_keys)
            if number < 0:
                break
            unshelve(graph, number)
        at += 1
        edge = graph.edges[u32(number)]
        if edge.place == DEAD:
            continue
        other = edge.ends ^ slot
        there = graph.clusters[u32(other)]
        if there.merged > here.merged:
            append(graph.lists, 2 * slot + 1, number)
            continue
        distance = length(graph, edge, slot, other)
        if distance >= graph.absent and graph.kind >= WHOLE:
            edge.place = DEAD
            continue
        level, keys = floor(distance), pair_key(here.key, there.key)
        if outranks(level, keys, best_level, best_keys):
            best_level, best_keys, best = level, keys, number
        if tidying and at <= count and there.merged <= here.tidied:
            is_copy = copying and identical(graph, other, i64(here.taken))
            edge.place, score = 2 * slot + is_copy, 0.0 if is_copy else _score(graph, here, there, distance)
            shelves.insert(graph.shelves, i64(edge.place), other, number, score, there.key)
        else:
            append(graph.lists, 2 * slot, number)
    if tidying:
        here.scans, here.tidied = 0, merges
    post(offers, slot, best_level, best_keys, best)
    return at


@helper
def _score(graph: Graph, here: Any, there: Any, distance: float) -> float:
    if graph.kind == BY_SIZE:  # the shortfall from `absent` is shared among more rows as the cluster grows
        return (distance - graph.absent) * here.size
    if graph.kind == CENTRES:  # growth only lengthens an edge, and by the triangle inequality a move is worth so much
        here.slope = max(here.slope, np.sqrt(ward_factor(here.size, there.size)))
        return np.sqrt(distance) + here.drift
    return distance


@helper
def _least_level(graph: Graph, here: Any, number: int) -> float:
    """A lower bound for a shelved edge. It rises with the score."""
    bound = graph.shelves.entries[number].score
    if graph.kind == BY_SIZE:
        bound = max(graph.absent * (1 - _SLACK) + bound / here.size, 0.0)
    elif graph.kind == CENTRES:
        bound = max(bound * (1 - _SLACK) - here.drift, 0.0) ** 2
    return floor(bound)


@helper
def _contender(graph: Graph, slot: int, level: float, keys: int) -> int:
    """A shelved edge that may outrank this one, or -1."""
    here, copy = graph.clusters[slot], i64(shelves.root(graph.shelves, 2 * slot + 1))
    if copy >= 0:
        other = graph.edges[copy].ends ^ slot
        distance = length(graph, graph.edges[copy], slot, other)
        if outranks(floor(distance), pair_key(here.key, graph.clusters[other].key), level, keys):
            return copy
    number = i64(shelves.root(graph.shelves, 2 * slot))
    lowest = first_tied = -1
    while number >= 0:
        if first_tied < 0 and _least_level(graph, here, number) <= level:
            first_tied = number
        lowest, number = number, i64(shelves.lower(graph.shelves, number))
    if first_tied < 0:
        return -1
    if _least_level(graph, here, lowest) < level:
        return lowest
    return first_tied if pair_key(here.key, graph.shelves.entries[first_tied].key) < keys else -1
