"""The primitives that merge clusters: a batch of given merges, or the ordered loop."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cuda import source
from gpuclust.backends.cuda.budget import batches, block_pairs, lone_pairs
from gpuclust.backends.cuda.codegen import rule_code, view_code
from gpuclust.backends.cuda.device import multiprocessors
from gpuclust.backends.cuda.launch import ceil_div, kernel
from gpuclust.backends.cuda.sweep import WARP
from gpuclust.backends.cuda.tiles import BLOCKS_PER_MULTIPROCESSOR
from gpuclust.backends.views import Array, Centres, Lists, Stored
from gpuclust.core.merges import Merges
from gpuclust.rules import Rule

CLAIM_DOUBLES = source.constant(source.read("ordered.cu"), "CLAIM_DOUBLES")
RESIDENT_BLOCKS = source.constant(source.read("ordered.cu"), "RESIDENT_BLOCKS")
# Steps of the ordered loop, or chained merges, in one launch: enough to make the round trip after it negligible.
LAUNCH_STEPS = 8192


class Neighbours(NamedTuple):
    """The ordered loop's cache; see ``ordered.cu``."""

    near: Array
    dist: Array
    rest: Array


class GridBarrier(NamedTuple):
    arrivals: Array


def merge_stored(xp: Any, view: Stored, rule: Rule, merges: Merges, sizes: Array) -> None:
    count, slots = len(merges.kept), len(sizes)
    if not count:
        return
    assign_roles, update_merged_rows, update_other_rows, update_sizes = (
        kernel("merge_stored.cu", name, view_code(view) + rule_code(rule))
        for name in ("assign_roles", "update_merged_rows", "update_other_rows", "update_sizes")
    )
    roles = xp.zeros(slots, np.int32)
    wanted = ceil_div(4 * BLOCKS_PER_MULTIPROCESSOR * multiprocessors(), count)
    parts = min(wanted, ceil_div(slots, update_merged_rows.threads))
    assign_roles.over(count, merges, roles)
    update_merged_rows((count, parts), view, rule, merges, sizes, roles)
    update_other_rows.over(slots, view, rule, merges, sizes, roles, threads_each=WARP)
    update_sizes.over(count, merges, sizes)


def merge_centres(view: Centres, rule: Rule, merges: Merges, sizes: Array, chained: bool) -> None:
    launch = kernel("merge_centres.cu", "merge_centres", view_code(view) + rule_code(rule))
    if not chained:
        launch.over(len(merges.kept), view, rule, merges, sizes, 1, threads_each=WARP)
        return
    steps = min(max(block_pairs(view) // launch.threads, 1), LAUNCH_STEPS)
    for start in range(0, len(merges.kept), steps):
        launch(1, view, rule, Merges(*(field[start : start + steps] for field in merges)), sizes, steps)


def ordered_code(view: Stored | Centres, rule: Rule) -> str:
    header = "ordered_stored.cuh" if isinstance(view, Stored) else "ordered_centres.cuh"
    return f'{view_code(view)}{rule_code(rule)}#include "{header}"\n'


def ordered(
    xp: Any, view: Stored | Centres, rule: Rule, sizes: Array, ceiling: float, lists: Lists | None
) -> Iterator[Merges]:
    code = ordered_code(view, rule)
    loop = kernel("ordered.cu", "merge_in_order", code)
    slots = _live(xp, sizes)
    if isinstance(view, Centres) and lists is not None:
        neighbours = Neighbours(lists.near.copy(), lists.dist.copy(), lists.dist.copy())
    else:
        neighbours = Neighbours(xp.empty(len(sizes), np.int32), xp.empty(len(sizes)), xp.empty(len(sizes)))
        find = kernel("ordered.cu", "find_neighbours", code)
        for at in batches(xp, len(slots), lone_pairs(view) // max(len(slots), 1)):
            find.over(at.stop - at.start, view, slots, len(slots), at.start, at.stop, neighbours, threads_each=WARP)

    most_blocks = RESIDENT_BLOCKS * multiprocessors()
    boards = xp.empty(4 * most_blocks * CLAIM_DOUBLES)
    barrier = GridBarrier(xp.zeros(1, np.uint32))
    room = min(LAUNCH_STEPS, len(slots))
    out = Merges(xp.empty(room, np.int32), xp.empty(room, np.int32), xp.empty(room))
    outcome = xp.empty(2, np.int32)
    while len(slots) > 1:
        # A step measures a pair for each slot. With few slots it leaves multiprocessors idle, and is no quicker.
        steps = min(max(lone_pairs(view) // max(len(slots), multiprocessors() * loop.threads), 1), LAUNCH_STEPS)
        blocks = min(ceil_div(len(slots), loop.threads), most_blocks)
        loop(blocks, view, rule, sizes, slots, len(slots), neighbours, ceiling, steps, out, outcome, boards, barrier)
        merged, finished = outcome.tolist()
        if merged:
            yield Merges(*(field[:merged].get() for field in out))
        if finished:
            return
        slots = _live(xp, sizes)


def _live(xp: Any, sizes: Array) -> Array:
    return xp.flatnonzero(sizes).astype(np.int32)
