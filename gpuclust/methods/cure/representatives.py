"""CURE's sequential loop: join the closest clusters and choose the new one's representatives.

A cluster lives in the slot of its lowest row. A representative is kept in the row of the point that it was drawn
from, so it stays near its neighbours in a k-d tree over the rows, and one tree serves from start to end. A merge can
bring a cluster nearer to others, but the new cluster's own search covers those pairs; so the old bounds stay good
enough, and are repaired only when they come to the front of the queue.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu import tree as trees
from gpuclust.backends.cpu.simd.arithmetic import LEAF, pair
from gpuclust.core.jit import helper, i64, kernel, u32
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
    set_neighbour,
)

NONE = -1
_BATCH_CELLS = 1 << 31  # as if no search pruned anything: at most half a second


class Clusters(NamedTuple):
    """Lists are linked through the rows, and end in NONE."""

    table: np.ndarray  # (2n, d): the points, and then each slot's mean
    source: Any  # a view of `table`, lowered
    shrunk: np.ndarray  # (n, d): the representatives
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
    gaps: np.ndarray  # to the nearest of the first `compared` picks
    compared: np.ndarray


class Index(NamedTuple):
    """A tree over the representatives, grouped by owner."""

    source: Any  # a view of `shrunk`, lowered
    tree: trees.BoxTree
    trail: trees.Trail
    keys: np.ndarray


@helper
def _choose(clusters: Clusters, slot: int) -> tuple[int, int]:
    """Fill `picks` with well-scattered members. Returns how many picks and how many members there are."""
    picks, members, gaps, compared = clusters.picks, clusters.members, clusters.gaps, clusters.compared
    count, row = 0, slot
    while row != NONE:
        members[count], gaps[count], compared[count] = row, np.inf, 0
        count, row = count + 1, i64(clusters.next_member[u32(row)])
    if count <= len(picks):
        for t in range(count):
            picks[t] = members[t]
        return count, count
    best = -1.0
    for t in range(count):
        gap = pair(clusters.source, members[t], len(members) + slot)
        if gap > best:
            best, picks[0] = gap, members[t]
    for chosen in range(1, len(picks)):
        best = 0.0
        for t in range(count):
            while gaps[t] > best:  # gaps only fall, so a member that cannot win need not be brought up to date
                if compared[t] == chosen:
                    best, picks[chosen] = gaps[t], members[t]
                else:
                    gaps[t] = min(gaps[t], pair(clusters.source, members[t], picks[u32(compared[t])]))
                    compared[t] += 1
        if not best:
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
    table, n = clusters.table, len(clusters.owners)
    queue.sizes[kept] += queue.sizes[gone]
    share = queue.sizes[gone] / queue.sizes[kept]
    for c in range(table.shape[1]):
        table[n + kept, c] += share * (table[n + gone, c] - table[n + kept, c])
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
        for c in range(table.shape[1]):
            clusters.shrunk[row, c] = table[row, c] + clusters.shrink * (table[n + kept, c] - table[row, c])
        clusters.next_pick[row], clusters.first_pick[kept] = clusters.first_pick[kept], row
        _refit(clusters, index, i64(row))
    queue.sizes[gone] = 0.0
    record_merge(queue, kept, gone)
    require_search(queue, kept)
    return chosen * count


@helper
def _search(clusters: Clusters, queue: Queue, index: Index, slot: int) -> int:
    """Find a cluster's nearest. Returns the most pairs that it may have measured."""
    best, near, row, pairs = np.inf, slot, i64(clusters.first_pick[slot]), 0
    while row != NONE:
        best, other = trees.nearest(index.tree, index.source, index.trail, index.keys, row, best)
        near = near if other < 0 else i64(clusters.owners[other])
        row, pairs = i64(clusters.next_pick[row]), pairs + len(clusters.owners)
    set_neighbour(queue, slot, best, near)
    return pairs


@kernel
def advance(clusters: Clusters, queue: Queue, index: Index | None, wanted: int) -> None:
    """Merge until `wanted` clusters are left, a batch is done or, without an index, a search is due."""
    pairs = 0
    while live_count(queue) > wanted and pairs * (clusters.table.shape[1] + 4) < _BATCH_CELLS:
        slot = front(queue)
        near = neighbour(queue, slot)
        if is_current(queue, slot):
            pairs += _merge(clusters, queue, index, min(slot, near), max(slot, near))
        elif index is None:
            return
        else:
            pairs += _search(clusters, queue, index, slot)


@kernel
def record(clusters: Clusters, queue: Queue, rows: np.ndarray, near: np.ndarray, dist: np.ndarray) -> None:
    """Note the searches of some whole clusters' representatives: rows[t] is dist[t] from the row near[t]."""
    for row in rows:
        set_neighbour(queue, i64(clusters.owners[row]), np.inf, i64(clusters.owners[row]))
    for t in range(len(rows)):
        slot = i64(clusters.owners[rows[t]])
        if dist[t] < bound(queue, slot):
            set_neighbour(queue, slot, dist[t], i64(clusters.owners[near[t]]))


@kernel
def drop(clusters: Clusters, queue: Queue, index: Index | None, slots: np.ndarray) -> None:
    """Take clusters out altogether."""
    for slot in slots:
        _disown(clusters, slot)
        _withdraw(clusters, index, i64(clusters.first_pick[slot]))
        queue.sizes[slot] = 0.0
        retire(queue, i64(slot))
