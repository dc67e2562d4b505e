"""The primitives that merge clusters: a batch of given merges, or the ordered loop."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuclust.backends.cuda import source
from gpuclust.backends.cuda.budget import batches, block_pairs, lone_pairs
from gpuclust.backends.cuda.codegen import rule_code, view_code
from gpuclust.backends.cuda.device import multiprocessors
from gpuclust.backends.cuda.launch import ceil_div, kernel
from gpuclust.backends.cuda.rounds import GridBarrier
from gpuclust.backends.cuda.sweep import WARP
from gpuclust.backends.cuda.tiles import BLOCKS_PER_MULTIPROCESSOR
from gpuclust.backends.views import Array, Centres, Lists, Stored
from gpuclust.core.merges import Merges
from gpuclust.rules import Rule

CLAIM_DOUBLES = source.constant(source.read("ordered.cu"), "CLAIM_DOUBLES")
_SLOT_FIELD = 4  # of a claim read as int32
# Steps of the ordered loop, or chained merges, in one launch: enough to make the round trip after it negligible.
LAUNCH_STEPS = 8192
ONE_BLOCK_CELLS = 2048  # slots times columns that one block sweeps in less time than a grid takes to meet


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
        launch.over(len(merges.kept), view, merges, sizes, 1, threads_each=WARP)
        return
    steps = min(max(block_pairs(view) // launch.threads, 1), LAUNCH_STEPS)
    for start in range(0, len(merges.kept), steps):
        launch(1, view, Merges(*(field[start : start + steps] for field in merges)), sizes, steps)


def ordered_code(view: Stored | Centres, rule: Rule) -> str:
    header = "ordered_stored.cuh" if isinstance(view, Stored) else "ordered_centres.cuh"
    return f'{view_code(view)}{rule_code(rule)}#include "{header}"\n'


def ordered(
    xp: Any,
    view: Stored | Centres,
    rule: Rule,
    sizes: Array,
    keys: Array,
    live: Array,
    ceiling: float,
    out: Merges,
    lists: Lists | None,
) -> Iterator[int]:
    code, left = ordered_code(view, rule), len(live)
    find, loop = (kernel("ordered.cu", name, code) for name in ("find_neighbours", "merge_in_order"))
    claims = xp.empty((left, CLAIM_DOUBLES))
    start = Lists(xp.empty((0, 4), np.int32), None, None, None, keys) if lists is None else lists
    for at in batches(xp, left, lone_pairs(view) // max(left, 1) if lists is None else left):
        find.over(at.stop - at.start, view, start, live, left, at.start, at.stop, claims, threads_each=WARP)

    boards, barrier = xp.empty(4 * multiprocessors() * CLAIM_DOUBLES), GridBarrier(xp.zeros(1, np.uint32))
    outcome, columns = xp.empty(2, np.int32), 1 if isinstance(view, Stored) else view.points.shape[1]
    while left > 1:
        # A step measures a pair for each slot. With few slots it leaves multiprocessors idle, and is no quicker.
        steps = min(max(lone_pairs(view) // max(left, multiprocessors() * loop.threads), 1), LAUNCH_STEPS)
        blocks = 1 if left * columns <= ONE_BLOCK_CELLS else min(ceil_div(left, loop.threads), multiprocessors())
        room = Merges(*(field[len(live) - left :] for field in out))
        loop(blocks, view, rule, sizes, keys, claims, left, ceiling, steps, room, outcome, boards, barrier)
        merged, finished = outcome.tolist()
        yield merged
        if finished:
            return
        left -= merged
        claims = claims[claims.view(np.int32)[:, _SLOT_FIELD] >= 0]
