"""Clusters in order of a lower bound on the distance to their nearest neighbour."""

from typing import NamedTuple

import numpy as np

from gpuclust.jit import helper, kernel

GONE = np.iinfo(np.int32).max


class Queue(NamedTuple):
    sizes: np.ndarray
    low: np.ndarray
    near: np.ndarray
    born: np.ndarray  # the step at which the slot last merged; the largest int32 once it is gone
    seen: np.ndarray  # the step at which `near` was found
    winners: np.ndarray  # a tournament over `low`: node t plays 2t against 2t + 1, and slot i enters at len / 2 + i
    clock: np.ndarray  # merges done, and slots left


def new_queue(sizes: np.ndarray, live: int) -> Queue:
    """Every bound is infinite. Call `seed` once they are filled in."""
    n = len(sizes)
    near, born, seen = np.zeros((3, n), np.int32)
    winners = np.empty(2 << (n - 1).bit_length(), np.int32)
    return Queue(sizes, np.full(n, np.inf), near, born, seen, winners, np.array([0, live]))


@helper
def _play(queue: Queue, node: int) -> None:
    left, right = queue.winners[2 * node], queue.winners[2 * node + 1]
    queue.winners[node] = right if queue.low[right] < queue.low[left] else left


@helper
def note(queue: Queue, slot: int, low: float, near: int) -> None:
    queue.low[slot], queue.near[slot], queue.seen[slot] = low, near, queue.clock[0]
    node = (len(queue.winners) // 2 + slot) // 2
    while node:
        _play(queue, node)
        node //= 2


@kernel
def seed(queue: Queue) -> None:
    half = len(queue.winners) // 2
    for slot in range(half):
        queue.winners[half + slot] = min(slot, len(queue.low) - 1)
    for node in range(half - 1, 0, -1):
        _play(queue, node)
