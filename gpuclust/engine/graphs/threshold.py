"""The bottom of a tree, from the pairs within a ceiling.

Under a reducible rule a merged cluster is no nearer to a third than both its parts were. So a merge at or below the
ceiling needs a pair of rows that close, and the components of those pairs are independent jobs. Single and complete
linkage need nothing but the pairs. Otherwise small components, with all their pairs, make one pair list, and each
large one takes the usual route.
"""

import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gpuclust.backends.protocol import Backend
from gpuclust.core.merges import Merges, concatenated, rescale
from gpuclust.core.progress import Advance
from gpuclust.core.sorting import grouped
from gpuclust.core.ties import row_keys
from gpuclust.core.union_find import connect
from gpuclust.engine import plan
from gpuclust.engine.graphs import closest
from gpuclust.engine.graphs.run import loosened, memory, merges_along, serves
from gpuclust.engine.graphs.spanning import spanning_forest
from gpuclust.engine.run import merges_of
from gpuclust.inputs.precomputed import Distances
from gpuclust.measures import Prepared
from gpuclust.pairs.listed import Edges, measure
from gpuclust.pairs.source import Pairs, stored
from gpuclust.pairs.within import sample_rows, summing, within
from gpuclust.rules import Rule

logger = logging.getLogger("gpuclust")

_LEAST_ROWS = 512  # the whole tree of fewer takes a millisecond or two
_LOOSE_SHARE = 1 / 64  # of all pairs; handling a close pair costs about as much as measuring so many
_LISTED_SHARE = 1 / 512  # and merging along it, so many
_SMALL_COMPONENT = 128  # rows; as a pair list, a larger one costs more than a call of the usual route
_BATCH_EDGES = 1 << 17  # a pair list this long stays in the cache
_EDGE_BYTES = 200  # for an edge of a batch, with its rows and temporary arrays
_ROW_BYTES = 400  # the least budget for a row
_LABEL_BYTES = 80  # for a row's component, and the merges so far
_GIANT_SHARE = 0.9  # of the rows; a copy of so many saves too little
_SEARCH_SHARE = 0.9  # of the progress bar


def merges_up_to(
    backend: Backend, rule: Rule, pairs: Pairs, weights: np.ndarray, ceiling: float, budget: int, advance: Advance
) -> Merges:
    """The whole tree's merges, at least up to the ceiling. No weight is below 1."""
    n, ceiling = pairs.n, loosened(ceiling)
    if ceiling < math.inf and serves(rule) and pairs.function is None and n > _LEAST_ROWS:
        spare = budget - (pairs.held_as_points(backend) - pairs.held(backend))
        if spare > _ROW_BYTES * n:
            job = _Job(backend, rule, pairs.read(backend, infinite=True), weights, ceiling, spare)
            return job.from_pairs(advance) if job.gains_from_pairs() else job.as_a_whole(advance, budget)
    return merges_of(backend, rule, pairs, np.arange(n, dtype=np.int32), weights, budget, advance, ceiling)


@dataclass(frozen=True)
class _Job:
    backend: Backend
    rule: Rule
    data: Prepared | Distances
    weights: np.ndarray
    ceiling: float
    budget: int

    @property
    def batch_edges(self) -> int:
        return min(self.budget // 4 // _EDGE_BYTES, _BATCH_EDGES)

    def close_pairs(self, rows: np.ndarray, advance: Advance) -> Iterator[Edges]:
        """In batches that are long enough to repay a step over all the rows."""
        batches, count, least = [], 0, max(len(self.weights), self.batch_edges)
        for edges in within(self.backend, self.data, rows, self.ceiling, self.budget // 2, summing(advance)):
            batches.append(edges)
            count += len(edges.first)
            if count >= least:
                yield Edges.joined(batches)
                batches, count = [], 0
        yield Edges.joined(batches)

    def gains_from_pairs(self) -> bool:
        """Not if the usual route can skip most pairs, or a sample shows many close ones or a giant component."""
        n = len(self.weights)
        if isinstance(self.data, Prepared):
            job = plan.Job.for_table(
                self.backend, self.rule, n, self.data.points.shape[1], self.data.metric, self.data.floor
            )
            route = plan.choose(job._replace(lazy=self.data.lazy), self.budget)
            if route.search == "tree" and route.space != "members":
                return False
        sample, components = sample_rows(n), _Components(n)
        for edges in self.close_pairs(sample, lambda _: None):
            if components.add(edges) > _LOOSE_SHARE * math.comb(len(sample), 2):
                return False
        return self.rule.ordinal or components.largest() <= len(sample) / 2

    def from_pairs(self, advance: Advance) -> Merges:
        n, total = len(self.weights), math.comb(len(self.weights), 2)
        logger.info("%s linkage of %d rows, from the pairs within %g", self.rule.name, n, self.ceiling)
        searched = int(_SEARCH_SHARE * (n - 1))
        batches = self.close_pairs(np.arange(n, dtype=np.int32), lambda done: advance(searched * done // total))
        if self.rule.over_pairs == "min":
            return Merges(*_forest(batches, n))
        most = min(max(_LISTED_SHARE * total, n), closest.MOST_EDGES)
        components = _Components(n)
        kept: list[Edges] | None = [] if self.rule.ordinal else None
        for edges in batches:
            count = components.add(edges)
            if kept is not None and count <= most and memory(self.rule, n, count) <= self.budget // 2:
                kept.append(edges)
            else:
                kept = None
        if kept is not None:
            edges = Edges.joined(kept)
            kept.clear()
            return merges_along(self.rule, edges, self.weights, math.inf, self.ceiling, lambda _: advance(searched))
        return concatenated(self.by_component(components.labels, lambda done: advance(searched + done // 10)))

    def by_component(self, labels: np.ndarray, advance: Advance) -> Iterator[Merges]:
        sizes, done = np.bincount(labels), 0
        small = sizes <= min(_SMALL_COMPONENT, math.isqrt(2 * self.batch_edges))
        rows, ends, large = grouped(labels), np.cumsum(sizes), np.flatnonzero(~small & (sizes > 1))
        largest, budget = int(sizes.max()), self.budget - _LABEL_BYTES * len(labels)
        if len(large) and (largest > _GIANT_SHARE * len(labels) or self.copy_bytes(largest) > budget // 4):
            yield self.as_a_whole(advance, budget)
            return
        for label in large:
            members = rows[ends[label] - sizes[label] : ends[label]]
            yield self.of_component(members, budget - self.copy_bytes(len(members)), _after(done, advance))
            done += len(members) - 1
        small &= sizes > 1
        rows, sizes = rows[np.repeat(small, sizes)], sizes[small]
        starts = np.append(0, np.cumsum(sizes))
        batches = np.cumsum(sizes * (sizes - 1) // 2) // self.batch_edges
        for first, last in pairwise([*np.flatnonzero(np.diff(batches, prepend=-1)), len(sizes)]):
            yield self.of_small_components(rows[starts[first] : starts[last]], sizes[first:last])
            advance(done + int(starts[last] - last))

    def as_a_whole(self, advance: Advance, budget: int) -> Merges:
        rows = np.arange(len(self.weights), dtype=np.int32)
        return merges_of(self.backend, self.rule, self.data, rows, self.weights, budget, advance, self.ceiling)

    def copy_bytes(self, count: int) -> int:
        """Of the input for so many of the rows."""
        if isinstance(self.data, Distances):
            return self.data.values.itemsize * math.comb(count, 2)
        return (
            8 * count * (1 if self.data.lazy else self.data.points.shape[1]) * (1 if self.data.residues is None else 2)
        )

    def of_component(self, rows: np.ndarray, budget: int, advance: Advance) -> Merges:
        backend, data, chosen = self.backend, self.data, self.backend.asarray(rows)
        if isinstance(data, Distances):
            values, starts = stored(backend, data)
            condensed, at = backend.xp.empty(math.comb(len(rows), 2), values.dtype), 0
            for place, start in enumerate(backend.to_host(starts[chosen[:-1]]), 1):
                condensed[at : at + len(rows) - place] = values[start + chosen[place:]]
                at += len(rows) - place
            data = data._replace(values=condensed, n=len(rows), square=False)
        else:
            data = data.take(chosen)
        return merges_of(backend, self.rule, data, rows, self.weights[rows], budget, advance, self.ceiling)

    def of_small_components(self, rows: np.ndarray, sizes: np.ndarray) -> Merges:
        """`rows` has one component after another, each ascending."""
        places = np.arange(len(rows), dtype=np.int32)
        later = np.repeat(np.cumsum(sizes), sizes) - places - 1
        first = np.repeat(places, later)
        second = (first + 1 + np.arange(len(first)) - np.repeat(np.cumsum(later) - later, later)).astype(np.int32)
        distances, exponent = measure(self.backend, self.data, rows[first], rows[second]), self.data.exponent
        with np.errstate(over="ignore", under="ignore"):
            distances = np.ldexp(distances, -exponent) if isinstance(self.data, Distances) else distances
            ceiling = float(np.ldexp(self.ceiling, -exponent))
        edges = Edges(first, second, distances)
        merges = merges_along(self.rule, edges, self.weights[rows], math.inf, ceiling, lambda _: None, row_keys(rows))
        rescale(merges.height, exponent)
        return Merges(rows[merges.kept], rows[merges.gone], merges.height)


def _after(done: int, advance: Advance) -> Advance:
    return lambda more: advance(done + more)


class _Components:
    """The components of the edges so far, which are not kept."""

    def __init__(self, n: int) -> None:
        self.labels, self._edges = np.arange(n, dtype=np.int32), 0

    def add(self, edges: Edges) -> int:
        """Returns the number of edges so far."""
        labels = self.labels
        self.labels = connect(int(labels.max()) + 1, labels[edges.first], labels[edges.second])[1][labels]
        self._edges += len(edges.first)
        return self._edges

    def largest(self) -> int:
        return int(np.bincount(self.labels).max())


def _forest(batches: Iterable[Edges], n: int) -> Edges:
    """An edge that the least forest of some edges lacks is not in that of more."""
    keys, forest = row_keys(np.arange(n)), Edges.joined([])
    for edges in batches:
        forest = spanning_forest(Edges.joined([forest, edges]), keys)
    return forest
