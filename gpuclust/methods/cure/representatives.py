"""CURE's sequential loop: join the closest clusters and choose the new one's representatives.

A cluster lives in the slot of one of its rows. A representative is kept in the row of the point that it was drawn
from, so it stays near its neighbours in a k-d tree over the rows, and one tree serves from start to end. A merge can
bring a cluster nearer to others, but the new cluster's own search covers those pairs; so the old bounds stay good
enough, and are repaired only when they come to the front of the queue.

Pairs of representatives rank by the level of their distance and then by their rows' keys (see `gpuclust.core.ties`).
So neither rounding nor the order of the searches decides a tie.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu import tree as trees
from gpuclust.backends.cpu.simd.arithmetic import LEAF, pair
from gpuclust.backends.cpu.simd.lower import lower
from gpuclust.backends.views import Centres
from gpuclust.core.jit import helper, i64, kernel, u32, u64
from gpuclust.core.queue import (
    Queue,
    bound,
    front,
    is_current,
    live_count,
    neighbour,
    record_merge,
    require_search,
    retire,
    set_ranked,
    tie_of,
)
from gpuclust.core.threads import Pool
from gpuclust.core.ties import ceiling, floor, outranks, pair_key
from gpuclust.measures.formulas import SQEUCLIDEAN, Metric

NONE = -1
_LEAST = 5e-324  # the least positive distance
_VECTOR_COLUMNS = 16  # from which a sum in vectors repays storing its terms first
_BATCH_CELLS = 1 << 29  # as if no search pruned anything: at most a third of a second


class Clusters(NamedTuple):
    """Lists are linked through the rows, and end in NONE."""

    points: np.ndarray  # (n, d)
    keys: np.ndarray  # by row
    source: Any  # a view of `points`, lowered
    means: np.ndarray  # by slot: its cluster's mean less its own point, which loses no digits far from the origin
    shrunk: np.ndarray  # (n, d): the representatives, less their points if `as_offsets`
    as_offsets: bool
    owners: np.ndarray  # by row: the slot that it represents, or NONE
    parents: np.ndarray  # by slot: the slot that it joined, or itself
    next_member: np.ndarray  # a slot is its own first member
    last_member: np.ndarray
    first_pick: np.ndarray
    next_pick: np.ndarray
    shrink: float
    # Scratch for choosing:
    picks: np.ndarray  # (representatives wanted,)
    members: np.ndarray
    distances: np.ndarray  # to the nearest of the first `compared` picks
    compared: np.ndarray
    to_mean: np.ndarray  # (2, d): from a point to its cluster's mean, and zeros
    to_mean_source: Any  # a view of that, lowered


class Index(NamedTuple):
    """A tree over the representatives, grouped by owner."""

    source: Any  # their view, lowered
    tree: trees.BoxTree
    trail: trees.Trail


def _view(points: np.ndarray, offsets: np.ndarray | None = None) -> Centres:
    return Centres(points, Metric(SQEUCLIDEAN, np.ones(points.shape[1])), offsets)


def new_clusters(points: np.ndarray, keys: np.ndarray, picks: int, shrink: float, as_offsets: bool) -> Clusters:
    """Each row alone."""
    n, d = points.shape
    slots, ends, to_mean = np.arange(n, dtype=np.int32), np.full(n, NONE, np.int32), np.zeros((2, d))
    return Clusters(
        points=points,
        keys=keys,
        source=lower(_view(points)),
        means=np.zeros((n, d)),
        shrunk=np.zeros((n, d)) if as_offsets else points.copy(),
        as_offsets=as_offsets,
        owners=slots.copy(),
        parents=slots.copy(),
        next_member=ends,
        last_member=slots.copy(),
        first_pick=slots,
        next_pick=ends.copy(),
        shrink=shrink,
        picks=np.empty(1 if shrink == 1 else min(picks, n), np.int32),
        members=np.empty(n, np.int32),
        distances=np.empty(n),
        compared=np.empty(n, np.int32),
        to_mean=to_mean,
        to_mean_source=lower(_view(to_mean)),
    )


def view_of(clusters: Clusters) -> Centres:
    """The representatives, by row."""
    return _view(clusters.points, clusters.shrunk) if clusters.as_offsets else _view(clusters.shrunk)


def new_index(clusters: Clusters) -> Index:
    view, slots = view_of(clusters), np.arange(len(clusters.owners), dtype=np.int32)
    tree = trees.build(Pool(1), view, slots)
    trees.label(tree, slots)
    tree.group[:] = NONE  # owners change, so no node may be skipped as one cluster's own
    return Index(lower(view), tree, trees.new_trail(tree))


@helper
def _aim(clusters: Clusters, row: int, slot: int) -> None:
    """Fill `to_mean` for a member of the slot's cluster."""
    for c in range(clusters.points.shape[1]):
        clusters.to_mean[0, c] = (clusters.points[slot, c] - clusters.points[row, c]) + clusters.means[slot, c]


@helper
def _square_to_mean(clusters: Clusters, row: int, slot: int) -> float:
    points, total = clusters.points, 0.0
    if points.shape[1] >= _VECTOR_COLUMNS:
        _aim(clusters, row, slot)
        return pair(clusters.to_mean_source, 0, 1)
    for c in range(points.shape[1]):
        difference = (points[slot, c] - points[row, c]) + clusters.means[slot, c]
        total += difference * difference
    return total


@helper
def _choose(clusters: Clusters, slot: int) -> tuple[int, int]:
    """Fill `picks` with well-scattered members, the first of any that tie. Returns how many picks and members."""
    picks, members, distances, compared = clusters.picks, clusters.members, clusters.distances, clusters.compared
    count, row = 0, slot
    while row != NONE:
        members[count], distances[count], compared[count] = row, np.inf, 0
        count, row = count + 1, i64(clusters.next_member[u32(row)])
    if count <= len(picks):
        for t in range(count):
            picks[t] = members[t]
        return count, count
    beyond = 0.0  # where the level above the farthest so far begins
    for t in range(count):
        distance = _square_to_mean(clusters, u32(members[t]), u32(slot))
        if distance >= beyond:
            beyond, picks[0] = ceiling(distance), members[t]
    for chosen in range(1, len(picks)):
        beyond = _LEAST
        for t in range(count):
            while distances[t] >= beyond:  # they only fall, so a member that cannot win need not be brought up to date
                if compared[t] == chosen:
                    beyond, picks[chosen] = ceiling(distances[t]), members[t]
                else:
                    distances[t] = min(distances[t], pair(clusters.source, members[t], picks[u32(compared[t])]))
                    compared[t] += 1
        if beyond == _LEAST:
            return chosen, count
    return len(picks), count


@helper
def _refit(clusters: Clusters, index: Index | None, row: int) -> None:
    """Bring the tree up to date with a row of `shrunk` and `owners`."""
    if index is not None:
        tree = index.tree
        trees.remove(tree, row)
        if clusters.owners[row] != NONE:
            leaf, lane = tree.lane[row] // LEAF, tree.lane[row] % LEAF
            tree.slots[leaf, lane], tree.groups[leaf, lane] = row, clusters.owners[row]
            trees.place(tree, index.source, row)
        trees.refit_above(tree, row)


@helper
def _withdraw(clusters: Clusters, index: Index | None, row: int) -> None:
    """Take the picks from `row` on out of the search, but for those chosen again."""
    while row != NONE:
        if clusters.owners[row] == NONE:
            _refit(clusters, index, row)
        row = i64(clusters.next_pick[row])


@helper
def _disown(clusters: Clusters, slot: int) -> None:
    row = i64(clusters.first_pick[slot])
    while row != NONE:
        clusters.owners[row] = NONE
        row = i64(clusters.next_pick[row])


@helper
def _merge(clusters: Clusters, queue: Queue, index: Index | None, kept: int, gone: int) -> int:
    """Returns the pairs that choosing may have measured."""
    points, means = clusters.points, clusters.means
    queue.sizes[kept] += queue.sizes[gone]
    share = queue.sizes[gone] / queue.sizes[kept]
    for c in range(points.shape[1]):
        means[kept, c] += share * ((points[gone, c] - points[kept, c]) + (means[gone, c] - means[kept, c]))
    clusters.next_member[clusters.last_member[kept]], clusters.parents[gone] = gone, kept
    clusters.last_member[kept] = clusters.last_member[gone]
    chosen, count = _choose(clusters, kept)
    for part in (kept, gone):
        _disown(clusters, part)
    for row in clusters.picks[:chosen]:
        clusters.owners[row] = kept
    for part in (kept, gone):
        _withdraw(clusters, index, i64(clusters.first_pick[part]))
    clusters.first_pick[kept] = NONE
    for t in range(chosen - 1, -1, -1):
        row = clusters.picks[t]
        _aim(clusters, u32(row), u32(kept))
        for c in range(points.shape[1]):
            start = 0.0 if clusters.as_offsets else points[row, c]
            clusters.shrunk[row, c] = start + clusters.shrink * clusters.to_mean[0, c]
        clusters.next_pick[row], clusters.first_pick[kept] = clusters.first_pick[kept], row
        _refit(clusters, index, i64(row))
    queue.sizes[gone] = 0.0
    record_merge(queue, kept, gone)
    require_search(queue, kept)
    return chosen * count


@helper
def _search(clusters: Clusters, queue: Queue, index: Index, slot: int) -> int:
    """Find a cluster's nearest. Returns the most pairs that it may have measured."""
    best, tie, near, row, pairs = np.inf, u64(0), slot, i64(clusters.first_pick[slot]), 0
    while row != NONE:
        distance, other = trees.nearest(index.tree, index.source, index.trail, clusters.keys, row, ceiling(best))
        if other >= 0:
            key = pair_key(clusters.keys[row], clusters.keys[other])
            if outranks(distance, key, best, tie):
                best, tie, near = distance, key, i64(clusters.owners[other])
        row, pairs = i64(clusters.next_pick[row]), pairs + len(clusters.owners)
    set_ranked(queue, slot, floor(best), near, tie)
    return pairs


@kernel
def advance(clusters: Clusters, queue: Queue, index: Index | None, wanted: int) -> None:
    """Merge until `wanted` clusters are left, a batch is done or, without an index, a search is due."""
    pairs = 0
    while live_count(queue) > wanted and pairs * (clusters.points.shape[1] + 4) < _BATCH_CELLS:
        slot = front(queue)
        near = neighbour(queue, slot)
        if is_current(queue, slot):
            kept = slot if clusters.keys[slot] < clusters.keys[near] else near
            pairs += _merge(clusters, queue, index, kept, slot + near - kept)
        elif index is None:
            return
        else:
            pairs += _search(clusters, queue, index, slot)


@kernel
def search(clusters: Clusters, queue: Queue, index: Index, slots: np.ndarray) -> None:
    for slot in slots:
        _search(clusters, queue, index, i64(slot))


@kernel
def record(clusters: Clusters, queue: Queue, rows: np.ndarray, near: np.ndarray, dist: np.ndarray) -> None:
    """Note the searches of some whole clusters' representatives: rows[t] is dist[t] from the row near[t]."""
    for row in rows:
        set_ranked(queue, i64(clusters.owners[row]), np.inf, i64(clusters.owners[row]), u64(0))
    for t in range(len(rows)):
        slot, key = i64(clusters.owners[rows[t]]), pair_key(clusters.keys[rows[t]], clusters.keys[near[t]])
        if outranks(dist[t], key, bound(queue, slot), tie_of(queue, slot)):
            set_ranked(queue, slot, floor(dist[t]), i64(clusters.owners[near[t]]), key)


@kernel
def drop(clusters: Clusters, queue: Queue, index: Index | None, slots: np.ndarray) -> None:
    """Take clusters out altogether."""
    for slot in slots:
        _disown(clusters, slot)
        _withdraw(clusters, index, i64(clusters.first_pick[slot]))
        queue.sizes[slot] = 0.0
        retire(queue, i64(slot))
