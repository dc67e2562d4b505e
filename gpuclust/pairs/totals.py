"""The sum, least or greatest distance from points to the members of each flat cluster."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise, product
from typing import Literal, NamedTuple

import numpy as np

from gpuclust.backends.views import Array, Centres
from gpuclust.measures.formulas import SQEUCLIDEAN
from gpuclust.pairs.tiling import Tiling

Reduction = Literal["sum", "min", "max"]

COMBINE = {"sum": (np.add, 0.0), "min": (np.minimum, np.inf), "max": (np.maximum, -np.inf)}
_BAND_BYTES = 1 << 28
_ROUNDED_REACH = 1e4  # a mean within this many standard deviations of the origin loses 1e-12 to rounding
_SHORT_RUN = 8  # NumPy reduces shorter ones slowly if they lie along memory


class Runs(NamedTuple):
    """Rows laid out cluster by cluster. Clusters go by size, so that equal ones can be reduced as one array."""

    order: np.ndarray  # the row at each position; rows ascend within a run
    owners: np.ndarray  # the run at each position
    bounds: np.ndarray  # run r is positions bounds[r] to bounds[r + 1]
    labels: np.ndarray  # the cluster of each run

    @classmethod
    def of(cls, labels: np.ndarray) -> "Runs":
        """For labels that use every number from 0 up."""
        sizes = np.bincount(labels)
        by_size = np.argsort(sizes, kind="stable")
        runs = np.argsort(by_size)[labels]
        order = np.argsort(runs, kind="stable")
        return cls(order, runs[order], np.append(0, np.cumsum(sizes[by_size])), by_size)

    def within(self, span: slice) -> slice:
        """The runs that have a position in the span."""
        return slice(int(self.owners[span.start]), int(self.owners[span.stop - 1]) + 1)


def _fold(tiling: Tiling, values: Array, runs: Runs, span: slice, how: Reduction = "sum") -> Array:
    """Reduce the rows of `values`, which are the span's positions, to one for each run."""
    inside = runs.within(span)
    edges = runs.bounds[inside.start : inside.stop + 1].clip(span.start, span.stop) - span.start
    if len(values) < _SHORT_RUN * len(edges):
        values = tiling.backend.xp.ascontiguousarray(values)
    changes = [0, *(np.flatnonzero(np.diff(edges, 2)) + 1).tolist(), len(edges) - 1]
    groups = (values[edges[a] : edges[b]].reshape(b - a, -1, values.shape[1]) for a, b in pairwise(changes))
    return tiling.backend.xp.concatenate([getattr(group, how)(axis=1) for group in groups])


def has_means(tiling: Tiling, runs: Runs, queries: int = 0) -> bool:
    """Whether distances are squares, so that a mean can stand for its cluster, and there is room to use that."""
    view = tiling.view
    if not isinstance(view, Centres) or view.metric.formula is not SQEUCLIDEAN:
        return False
    return 8 * (view.points.shape[1] + 1) * (4 * len(runs.labels) + 2 * queries + 4 * tiling.side) <= tiling.spare // 2


def means(tiling: Tiling, runs: Runs, weights: np.ndarray) -> tuple[Array, Array, np.ndarray]:
    """Each run's weighted mean, as one of its points and an offset; and each position's squared distance to it."""
    assert isinstance(tiling.view, Centres)
    backend, points, residues = tiling.backend, tiling.view.points, tiling.view.offsets
    owners, blocks = backend.asarray(runs.owners), tiling.blocks(0, len(runs.order))
    shares = backend.asarray(weights / np.bincount(runs.owners, weights)[runs.owners])
    firsts = tiling.order[backend.asarray(runs.bounds[:-1])]
    anchors = points[firsts]

    def from_anchors(span: slice) -> Array:
        """Differences from a member keep their digits, and are exactly zero among copies."""
        differences = points[tiling.order[span]] - anchors[owners[span]]
        if residues is not None:
            differences += residues[tiling.order[span]] - residues[firsts[owners[span]]]
        return differences

    offsets, squares = backend.xp.zeros(anchors.shape), backend.xp.empty(len(owners))
    for span in blocks:
        offsets[runs.within(span)] += _fold(tiling, from_anchors(span) * shares[span, None], runs, span)
    for span in blocks:
        differences = from_anchors(span) - offsets[owners[span]]
        squares[span] = (differences * differences).sum(axis=1)
    if residues is not None:
        offsets += residues[firsts]
    return anchors, offsets, backend.to_host(squares)


def _means_over_queries(
    tiling: Tiling, anchors: Array, offsets: Array, variances: np.ndarray, queries: slice
) -> Centres:
    """A view of the means and then the queries. Offsets double the work, so they are added in where that is safe."""
    assert isinstance(tiling.view, Centres)
    xp, (points, metric, residues), k = tiling.backend.xp, tiling.view[:3], len(anchors)

    def stacked(top: Array, table: Array | None) -> Array:
        stack = xp.zeros((k + queries.stop - queries.start, top.shape[1]))
        stack[:k] = top
        if table is None:
            return stack
        for span in tiling.blocks(queries.start, queries.stop):
            stack[k + span.start - queries.start : k + span.stop - queries.start] = table[tiling.order[span]]
        return stack

    far = tiling.backend.to_host(xp.einsum("ij,ij->i", anchors, anchors)) > _ROUNDED_REACH**2 * variances
    if residues is None and not (far & (variances > 0)).any():
        return Centres(stacked(anchors + offsets, points), metric)
    return Centres(stacked(anchors, points), metric, stacked(offsets, residues))


def summaries(
    tiling: Tiling, runs: Runs, queries: slice, weights: np.ndarray
) -> tuple[Centres, np.ndarray, np.ndarray]:
    """A view of the runs' means and then the queries; and each run's total weight and sum of squares."""
    anchors, offsets, squares = means(tiling, runs, weights)
    masses, spreads = np.bincount(runs.owners, weights), np.bincount(runs.owners, weights * squares)
    return _means_over_queries(tiling, anchors, offsets, spreads / masses, queries), masses, spreads


def cluster_totals(
    tiling: Tiling, runs: Runs, queries: slice, how: Reduction = "sum", weights: np.ndarray | None = None
) -> Iterator[tuple[slice, np.ndarray]]:
    """Bands of the query positions, each with a host array (queries, runs) that is valid until the next.

    The runs fill the tiling's first positions. The queries are either those same positions, with no weights, or later
    ones. `weights`, by position, apply to sums.
    """
    count, k = queries.stop - queries.start, len(runs.labels)
    if how != "sum" or 4 * k > len(runs.order) or not has_means(tiling, runs, count):
        yield from _by_members(tiling, runs, queries, how, weights)
        return
    view, masses, spreads = summaries(tiling, runs, queries, np.ones(len(runs.order)) if weights is None else weights)
    slots = tiling.backend.xp.arange(k + count, dtype=np.int32)
    summary = replace(tiling, view=view, order=slots, spare=tiling.spare // 2)
    for band, totals in _by_members(summary, Runs.of(np.arange(k)), slice(k, k + count), how, masses):
        totals += spreads
        yield slice(band.start - k + queries.start, band.stop - k + queries.start), totals


def _by_members(
    tiling: Tiling, runs: Runs, queries: slice, how: Reduction, weights: np.ndarray | None
) -> Iterator[tuple[slice, np.ndarray]]:
    backend, n, k = tiling.backend, len(runs.order), len(runs.labels)
    combine, identity = COMBINE[how]
    factors = None if weights is None else backend.asarray(weights)
    width = max(min(tiling.spare // 2, _BAND_BYTES) // (8 * k), 1)
    buffer = np.empty((min(width, queries.stop - queries.start), k))
    for start in range(queries.start, queries.stop, width):
        band = slice(start, min(start + width, queries.stop))

        def reduce(values: Array, down: slice, across: slice, band: slice = band) -> list:
            """Inside the band a tile serves both its rows and its columns."""
            if factors is not None:
                values *= factors[down, None]
            sides = [(values, down, across)]
            if down != across and band.start <= down.start < band.stop:
                sides.append((values.T, across, down))
            return [(a, b, backend.to_host(_fold(tiling, side, runs, a, how))) for side, a, b in sides]

        outside = tiling.blocks(0, min(band.start, n)) + tiling.blocks(band.stop, n)
        tiles = chain(product(outside, tiling.blocks(start, band.stop)), tiling.triangle(start, min(band.stop, n)))
        totals = buffer[: band.stop - start]
        totals.fill(identity)
        for _, sides in tiling.map(reduce, tiles):
            for members, asking, part in sides:
                cells = totals[asking.start - start : asking.stop - start, runs.within(members)]
                combine(cells, part.T, out=cells)
        yield band, totals
