"""Where a hub puts the edges that it would otherwise measure again after each of its merges.

Each shelf is a treap: a search tree by score, and a heap by the key of the edge's other end. So of all the
edges up to some score, the one that wins a tie is the first of them on the path from the root to the lowest score.
A hash table finds a shelved edge by its shelf and its other end.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.core.jit import MIX, helper, i64, u32, u64

_ENTRY = np.dtype([("score", "f8"), ("key", "u4"), ("other", "i4")])
EDGE_BYTES = _ENTRY.itemsize + 13


class Shelves(NamedTuple):
    entries: np.ndarray  # by edge
    links: np.ndarray  # the two children of each edge, then each shelf's root; -1 for none
    chains: np.ndarray  # the next edge in each edge's bucket, then each bucket's first


def new_shelves(count: int, m: int) -> Shelves:
    """Few graphs have hubs, so the parts that go by edge are not touched until they are used."""
    shelves = Shelves(np.empty(m, _ENTRY), np.empty(2 * m + count, np.int32), np.empty(m + m // 4 + 1, np.int32))
    shelves.links[2 * m :] = shelves.chains[m:] = -1
    return shelves


@helper
def root(shelves: Shelves, shelf: int) -> int:
    return shelves.links[2 * len(shelves.entries) + shelf]


@helper
def lower(shelves: Shelves, edge: int) -> int:
    """The next edge on the path to the lowest score, or -1."""
    return shelves.links[2 * edge]


@helper
def _bucket(shelves: Shelves, shelf: int, other: int) -> int:
    m, mixed = len(shelves.entries), (u64(shelf) << u64(32) | u64(other)) * MIX >> u64(32)
    return m + i64(mixed * u64(len(shelves.chains) - m) >> u64(32))


@helper
def first_in_bucket(shelves: Shelves, shelf: int, other: int) -> int:
    """With `next_in_bucket`, the few edges among which is any that is on this shelf and leads to `other`."""
    return shelves.chains[_bucket(shelves, shelf, other)]


@helper
def next_in_bucket(shelves: Shelves, edge: int) -> int:
    return shelves.chains[edge]


@helper
def _side(entries: np.ndarray, node: int, edge: int) -> int:
    """0 if the edge belongs before the node, and 1 if after."""
    score, rival = entries[u32(edge)].score, entries[u32(node)].score
    return int((score > rival) | ((score == rival) & (edge > node)))


@helper
def insert(shelves: Shelves, shelf: int, other: int, edge: int, score: float, key: int) -> None:
    entries, links, chains = shelves
    entries[edge].score, entries[edge].key, entries[edge].other = score, key, other
    bucket = _bucket(shelves, shelf, other)
    chains[edge], chains[bucket] = chains[bucket], edge
    at = 2 * len(entries) + shelf
    while links[at] >= 0 and entries[links[at]].key < key:
        at = 2 * links[at] + _side(entries, links[at], edge)
    node, links[at] = links[at], edge
    before, after = 2 * edge, 2 * edge + 1
    while node >= 0:  # what hung here splits into the edge's two subtrees
        if _side(entries, node, edge):
            links[before] = node
            before = 2 * node + 1
            node = links[before]
        else:
            links[after] = node
            after = 2 * node
            node = links[after]
    links[before] = links[after] = -1


@helper
def remove(shelves: Shelves, shelf: int, edge: int) -> None:
    entries, links, chains = shelves
    at = _bucket(shelves, shelf, entries[edge].other)
    while chains[at] != edge:
        at = chains[at]
    chains[at] = chains[edge]
    at = 2 * len(entries) + shelf
    while links[at] != edge:
        at = 2 * links[at] + _side(entries, links[at], edge)
    before, after = links[2 * edge], links[2 * edge + 1]
    while before >= 0 and after >= 0:  # its two subtrees join in its place
        if entries[before].key < entries[after].key:
            links[at] = before
            at = 2 * before + 1
            before = links[at]
        else:
            links[at] = after
            at = 2 * after
            after = links[at]
    links[at] = max(before, after)
