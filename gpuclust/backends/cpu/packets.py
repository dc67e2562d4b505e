"""Searching the tree for many rows. Neighbouring rows walk it together, one in each lane of a vector.

A walk for one row spends most of its time on branches that cannot be predicted. A packet pays for them once.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.candidates import take_first
from gpuclust.backends.cpu.simd.arithmetic import LEAF, ROWS, gaps, tiles
from gpuclust.backends.cpu.simd.lower import lower
from gpuclust.backends.cpu.simd.selection import first_bit
from gpuclust.backends.cpu.simd.vectors import (
    WIDTH,
    as_ranks,
    as_truths,
    as_word,
    count_true,
    load,
    repeated,
    store,
    where,
)
from gpuclust.backends.cpu.strips import Block, new_block, pack
from gpuclust.backends.cpu.tree import DEPTH, MIXED, BoxTree, build, entry, label
from gpuclust.backends.views import Centres, Lists, new_lists
from gpuclust.core.jit import aligned, helper, i64, kernel, u32
from gpuclust.core.threads import Pool, spans
from gpuclust.core.ties import BELOW_RANK, ceiling

_TASK_ROWS = 1024
_PROBES = 12
_STACK = DEPTH + WIDTH


class _Packet(NamedTuple):
    """One thread's scratch. The last axis of each array but `targets` and `stack` is the lane."""

    corners: np.ndarray  # (d,): the rows in the tree's coordinates
    terms: np.ndarray  # (2,): a node is out of reach at a gap of limit * (terms[0] + its divisor) + terms[1]
    floors: np.ndarray  # the rows' floors, if the lists have any
    labels: np.ndarray  # int32 (2,): the row's group, and its leaf's node
    low: np.ndarray  # (k,): the lists
    ids: np.ndarray
    targets: np.ndarray  # int32 (LEAF,): the slots of a leaf
    values: np.ndarray  # (LEAF,): the distances to them
    stack: np.ndarray  # int64 (_STACK, 2): a node, and a word of the lanes that may need it
    gaps: np.ndarray  # (_STACK,): to those nodes


def _new_packet(d: int, k: int) -> _Packet:
    reals, whole = aligned((_STACK + LEAF + 3 + k + d, WIDTH), np.float64), aligned((k + 2, WIDTH), np.int32)
    gaps, values, rest = reals[:_STACK], reals[_STACK : _STACK + LEAF], reals[_STACK + LEAF :]
    targets, stack = np.empty(LEAF, np.int32), np.empty((_STACK, 2), np.int64)
    corners, terms, floors, low = rest[3 + k :], rest[:2], rest[2], rest[3 : 3 + k]
    return _Packet(corners, terms, floors, whole[:2], low, whole[2:], targets, values, stack, gaps)


@helper
def _board(tree: BoxTree, view: Any, packet: _Packet, slot: int, lane: int, reach: float) -> None:
    index, place, norm = u32(tree.lane[slot] // LEAF), u32(tree.lane[slot] % LEAF), 0.0
    for c in range(len(tree.origin)):
        x = packet.corners[c, lane] = tree.leaves[index, c, place]
        norm += (tree.slack * x) * x
    packet.terms[0, lane] = entry(view.divisor, slot, 0.5)
    packet.terms[1, lane] = (norm + tree.underflow - entry(view.spread, slot, 0.0)) / tree.keep
    packet.labels[0, lane], packet.labels[1, lane] = tree.groups[index, place], tree.node[index]
    for t in range(len(packet.low)):
        packet.low[t, lane], packet.ids[t, lane] = ceiling(reach), -1


@helper
def _insert(packet: _Packet, values: Any, slot: np.int32) -> None:
    """Into each lane's sorted list, after its equals."""
    moving, ids = values, repeated(slot)
    for t in range(len(packet.low)):
        low, held = load(packet.low, t * WIDTH), load(packet.ids, t * WIDTH)
        later = values < low
        store(packet.low, t * WIDTH, where(later, moving, low))
        store(packet.ids, t * WIDTH, where(later, ids, held))
        moving, ids = where(later, low, moving), where(later, held, ids)


@helper
def _visit(tree: BoxTree, view: Centres, block: Block, packet: _Packet, lists: Lists, index: int, active: Any) -> None:
    """Offer a leaf's slots to the active lanes."""
    size = 0
    for t in range(LEAF):
        packet.targets[t] = max(tree.slots[index, t], tree.slots[index, 0])
        size += tree.slots[index, t] >= 0
    for top in range(0, size, ROWS):
        tiles(view, packet.targets[top:], block.panels, WIDTH, packet.values[top:])
    for t in range(size if len(lists.floors) else 0):
        values, floors, own = (
            load(packet.values, t * WIDTH),
            load(packet.floors, 0),
            lists.floors[u32(packet.targets[t])],
        )
        floors = where(floors < own, repeated(own), floors)
        store(packet.values, t * WIDTH, where(values < floors, floors, values))
    groups, limits, hits = load(packet.labels, 0), load(packet.low, packet.low.size - WIDTH) * (1 / BELOW_RANK), 0
    for t in range(size):
        hits |= (
            i64(as_word(active & (groups != tree.groups[index, t]) & (load(packet.values, t * WIDTH) < limits)) != 0)
            << t
        )
    while hits:
        t = u32(first_bit(hits))
        hits &= hits - 1
        ranks = as_ranks(load(packet.values, t * WIDTH), lists.keys[u32(packet.targets[t])])
        _insert(packet, where(active & (groups != tree.groups[index, t]), ranks, np.inf), packet.targets[t])


@helper
def _walk(tree: BoxTree, view: Centres, block: Block, packet: _Packet, lists: Lists, lanes: int) -> int:
    """Each lane first meets its own leaf, which gives it a limit, then the rest from the root. Counts the leaves."""
    stack, groups, homes = packet.stack, load(packet.labels, 0), load(packet.labels, WIDTH)
    node, allowed, depth = 0, lanes & as_word(homes != 0), 0
    while True:
        stack[depth, 0], stack[depth, 1] = node, allowed
        store(packet.gaps, depth * WIDTH, repeated(0.0))
        depth += 1
        if not lanes:
            break
        node = i64(packet.labels[1, u32(first_bit(lanes))])
        allowed = lanes & as_word(homes == node)
        lanes ^= allowed
    divisors, extra, unit = load(packet.terms, 0), load(packet.terms, WIDTH), 1 / tree.keep
    visits = 0
    while depth:
        depth -= 1
        node = u32(stack[u32(depth), 0])
        reach = load(packet.low, packet.low.size - WIDTH) * unit * (divisors + tree.divisor[node]) + extra
        active = (
            as_truths(stack[u32(depth), 1]) & (load(packet.gaps, depth * WIDTH) < reach) & (groups != tree.group[node])
        )
        if not as_word(active):
            continue
        left, right = i64(node + 1), i64(tree.right[node])
        if right < 0:
            _visit(tree, view, block, packet, lists, u32(~right), active)
            visits += 1
            continue
        to_left, to_right = gaps(view, packet.corners, tree.boxes, left), gaps(view, packet.corners, tree.boxes, right)
        rightward = count_true(active & (to_right < to_left)) > count_true(active & (to_left < to_right))
        for child, gap, at in ((left, to_left, depth + (not rightward)), (right, to_right, depth + rightward)):
            stack[u32(at), 0], stack[u32(at), 1] = child, as_word(active & (homes != child))
            store(packet.gaps, at * WIDTH, gap)
        depth += 2
    return visits


@kernel
def _search(
    tree: BoxTree, view: Centres, block: Block, packet: _Packet, lists: Lists, rows: np.ndarray, ceilings: np.ndarray
) -> int:
    group, found = MIXED, np.inf  # the last group met, and the least distance found for it
    visits = 0
    for start in range(0, len(rows), WIDTH):
        queries = rows[start : start + WIDTH]
        pack(view, block, queries)
        for lane in range(WIDTH):
            at = min(start + lane, len(rows) - 1)
            slot, reach = rows[at], ceilings[at] if len(ceilings) else np.inf
            kin = len(ceilings) and tree.groups.flat[tree.lane[slot]] == group
            _board(tree, view, packet, slot, lane, min(reach, found) if kin else reach)
            packet.floors[lane] = lists.floors[slot] if len(lists.floors) else 0.0
        visits += _walk(tree, view, block, packet, lists, (1 << len(queries)) - 1)
        for lane, slot in enumerate(queries):
            for t in range(len(packet.low)):
                lists.low[slot, t], lists.ids[slot, t] = packet.low[t, lane], packet.ids[t, lane]
            take_first(view, lists, slot)
            found = min(found, packet.low[0, lane]) if packet.labels[0, lane] == group else packet.low[0, lane]
            group = packet.labels[0, lane]
    return visits


def descend(
    pool: Pool, tree: BoxTree, view: Centres, lists: Lists, rows: np.ndarray, ceilings: np.ndarray | None
) -> int:
    """As `Backend.descend`, through a labelled float64 tree. Returns how many times a packet visited a leaf."""
    d, lowered, limits = view.points.shape[1], lower(view), np.empty(0) if ceilings is None else ceilings
    step = WIDTH * (min(max(_TASK_ROWS, len(rows) // 64), (1 << 17) // d**2) // WIDTH + 1)

    def task(at: slice) -> int:
        block, packet = new_block(view, rows[:WIDTH]), _new_packet(d, lists.low.shape[1])
        return _search(tree, lowered, block, packet, lists, rows[at], limits[at])

    return sum(pool.each(task, spans(len(rows), step)))


def visits(pool: Pool, view: Centres) -> float:
    """How many leaves a packet visits, on average, in a table of at least WIDTH arranged rows."""
    slots = np.arange(n := len(view.points), dtype=np.int32)
    tree, packets = build(pool, view, slots), slots[: n - n % WIDTH].reshape(-1, WIDTH)
    label(tree, slots)
    packets = packets[:: len(packets) // _PROBES + 1]
    return descend(pool, tree, view, new_lists(np, n), packets.flatten(), None) / len(packets)
