"""Clusters in order of a lower bound on the distance to their nearest neighbour.

Closest-pair-first merging takes the `front` slot. If it `is_current`, it and its `neighbour` are the closest pair, and
the caller joins them and calls `record_merge`. Otherwise the caller searches again and calls `set_neighbour`. Only
`Queue.sizes` is the caller's to read and write; the other fields are private to this file.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from gpuclust.core.jit import OPTIONS, helper, i64, kernel, u32, u64

_GONE = np.iinfo(np.int32).max
_UNSEARCHED = -1  # a step before every cluster's, so that the neighbour counts as out of date
_MERGES, _LIVE = 0, 1

# For kernels and for Python, where a slot may also be an array of them.
_accessor = register_jitable(**OPTIONS, forceinline=True)


class Queue(NamedTuple):
    """A tournament: node t plays 2t against 2t + 1, and slot i enters at len(keys) / 2 + i. `ties` break draws."""

    sizes: np.ndarray
    low: np.ndarray  # by slot: its part of `keys`
    ties: np.ndarray  # uint64 by slot: the slot's own number, unless `set_ranked` gave another
    near: np.ndarray
    born: np.ndarray  # the step at which the slot last merged, or _GONE
    seen: np.ndarray  # the step at which `near` was found, or _UNSEARCHED
    winners: np.ndarray  # by node
    keys: np.ndarray  # by node: the winner's `low`
    counts: np.ndarray  # of merges done, and of live slots


def new_queue(sizes: np.ndarray, live: int) -> Queue:
    """Every bound is infinite. Give the live slots theirs with `preset`, and then call `seed`."""
    n, half = len(sizes), 1 << (len(sizes) - 1).bit_length()
    steps, keys = np.zeros((3, n), np.int32), np.empty(2 * half)
    keys.fill(np.inf)
    winners, counts = np.empty(2 * half, np.int32), np.array([0, live])
    return Queue(
        sizes, keys[half : half + n], np.arange(n, dtype=np.uint64), steps[0], steps[1], steps[2], winners, keys, counts
    )


def unsearched_queue(sizes: np.ndarray) -> Queue:
    """A seeded queue in which every slot is live and waits for its first search."""
    queue = new_queue(sizes, len(sizes))
    require_searches(queue, slice(None))
    return queue


def require_searches(queue: Queue, slots: Any) -> None:
    """As `require_search`, for many slots at once."""
    queue.low[slots], queue.seen[slots] = -np.inf, _UNSEARCHED
    seed(queue)


@_accessor
def preset(queue: Queue, slot: Any, distance: Any, near: Any) -> None:
    """As `set_neighbour`, before `seed`. Threads may preset different slots at once."""
    queue.low[slot], queue.near[slot] = distance, near


@_accessor
def preset_ranked(queue: Queue, slot: int, distance: float, near: int, tie: int) -> None:
    """As `set_ranked`, before `seed`."""
    queue.low[slot], queue.near[slot], queue.ties[slot] = distance, near, tie


@kernel
def seed(queue: Queue) -> None:
    half = len(queue.keys) // 2
    for slot in range(half):
        queue.winners[half + slot] = min(slot, len(queue.low) - 1)
    for node in range(half - 1, 0, -1):
        left, right = 2 * node, 2 * node + 1
        child = left + (queue.keys[right] < queue.keys[left])
        if queue.keys[right] == queue.keys[left]:
            child += queue.ties[queue.winners[right]] < queue.ties[queue.winners[left]]
        queue.keys[node], queue.winners[node] = queue.keys[child], queue.winners[child]


@_accessor
def front(queue: Queue) -> int:
    """The slot with the lowest bound."""
    return i64(queue.winners[1])


@_accessor
def bound(queue: Queue, slot: Any) -> Any:
    """The distance to the slot's neighbour if that is current, and otherwise a lower bound."""
    return queue.low[slot]


@_accessor
def neighbour(queue: Queue, slot: Any) -> Any:
    return i64(queue.near[slot])


@_accessor
def is_current(queue: Queue, slot: Any) -> Any:
    """Whether the slot's neighbour is unchanged since it was found."""
    return queue.born[queue.near[slot]] <= queue.seen[slot]


@_accessor
def formed_at(queue: Queue, slot: Any) -> Any:
    """How many merges were done when the slot's cluster formed. A slot that is gone comes after all others."""
    return queue.born[slot]


@_accessor
def live_count(queue: Queue) -> int:
    return int(queue.counts[_LIVE])


@helper
def set_neighbour(queue: Queue, slot: int, distance: float, near: int) -> None:
    queue.low[slot], queue.near[slot], queue.seen[slot] = distance, near, queue.counts[_MERGES]
    node, winner, low, one = u64(len(queue.keys) // 2 + slot), np.int32(slot), distance, u64(1)
    while node > one:
        key, rival = queue.keys[node ^ one], queue.winners[node ^ one]
        if key == low and low < np.inf:
            winner = rival if queue.ties[u32(rival)] < queue.ties[u32(winner)] else winner
        winner = rival if key < low else winner
        low, node = key if key < low else low, node >> one
        queue.keys[node], queue.winners[node] = low, winner


@helper
def set_ranked(queue: Queue, slot: int, distance: float, near: int, tie: int) -> None:
    """As `set_neighbour`, with what orders the slot among those of an equal bound."""
    queue.ties[slot] = tie
    set_neighbour(queue, slot, distance, near)


@helper
def set_bound(queue: Queue, slot: int, distance: float) -> None:
    """Leave a slot to wait, first among those of this lower bound, with a neighbour that is not current."""
    set_ranked(queue, slot, distance, slot, u64(0))
    queue.seen[slot] = _UNSEARCHED


@_accessor
def tie_of(queue: Queue, slot: int) -> Any:
    return queue.ties[slot]


@helper
def require_search(queue: Queue, slot: int) -> None:
    """Send a slot to the front, with a neighbour that is not current."""
    set_neighbour(queue, slot, -np.inf, slot)
    queue.seen[slot] = _UNSEARCHED


@helper
def retire(queue: Queue, slot: int) -> None:
    """Take a slot out for good."""
    queue.born[slot] = _GONE
    queue.counts[_LIVE] -= 1
    set_neighbour(queue, slot, np.inf, slot)


@helper
def record_merge(queue: Queue, kept: int, gone: int) -> None:
    """Outdate every neighbour that is either slot. The caller adds the sizes, and finds `kept` a new neighbour."""
    queue.counts[_MERGES] += 1
    queue.born[kept] = queue.counts[_MERGES]
    retire(queue, gone)
