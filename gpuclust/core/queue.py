"""Clusters in order of a lower bound on the distance to their nearest neighbour."""

from typing import NamedTuple

import numpy as np

from gpuclust.core.jit import helper, kernel, u64

GONE = np.iinfo(np.int32).max


class Queue(NamedTuple):
    """A tournament: node t plays 2t against 2t + 1, slot i enters at len(keys) / 2 + i, and ties go to the lower."""

    sizes: np.ndarray
    low: np.ndarray  # by slot: its part of `keys`
    near: np.ndarray
    born: np.ndarray  # the step at which the slot last merged; the largest int32 once it is gone
    seen: np.ndarray  # the step at which `near` was found
    winners: np.ndarray  # by node
    keys: np.ndarray  # by node: the winner's `low`
    clock: np.ndarray  # merges done, and slots left


def new_queue(sizes: np.ndarray, live: int) -> Queue:
    """Every bound is infinite. Call `seed` once they are filled in."""
    n, half = len(sizes), 1 << (len(sizes) - 1).bit_length()
    steps, keys = np.zeros((3, n), np.int32), np.empty(2 * half)
    keys.fill(np.inf)
    winners, clock = np.empty(2 * half, np.int32), np.array([0, live])
    return Queue(sizes, keys[half : half + n], steps[0], steps[1], steps[2], winners, keys, clock)


@helper
def note(queue: Queue, slot: int, low: float, near: int) -> None:
    queue.low[slot], queue.near[slot], queue.seen[slot] = low, near, queue.clock[0]
    node, winner, one = u64(len(queue.keys) // 2 + slot), np.int32(slot), u64(1)
    while node > one:
        key, rival = queue.keys[node ^ one], queue.winners[node ^ one]
        winner = rival if (key < low) | ((key == low) & (rival < winner)) else winner
        low, node = key if key < low else low, node >> one
        queue.keys[node], queue.winners[node] = low, winner


@kernel
def seed(queue: Queue) -> None:
    half = len(queue.keys) // 2
    for slot in range(half):
        queue.winners[half + slot] = min(slot, len(queue.low) - 1)
    for node in range(half - 1, 0, -1):
        child = 2 * node + (queue.keys[2 * node + 1] < queue.keys[2 * node])
        queue.keys[node], queue.winners[node] = queue.keys[child], queue.winners[child]
