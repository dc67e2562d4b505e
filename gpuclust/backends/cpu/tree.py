"""A tree of bounding boxes over live slots, and exact nearest-neighbour search through it.

A node is a run of slots that splits at their highest differing bit. After `arrange` that is the k-d tree, so no
sorting is needed however many slots have gone. Where centres have offsets the tree holds them rounded: it then only
rules pairs out, with a margin, and the view measures the rest.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.centres import box_margins, coordinate, frame
from gpuclust.backends.cpu.simd.arithmetic import LEAF, apart, leaf, pair
from gpuclust.backends.cpu.simd.lower import lower
from gpuclust.backends.cpu.simd.selection import pop_least
from gpuclust.backends.views import Centres
from gpuclust.core.jit import aligned, helper, i64, kernel, u32
from gpuclust.core.threads import Pool
from gpuclust.core.ties import BELOW_RANK, outranks

DEPTH = 34  # slots have 31 bits
MIXED = -1
_TASK_LEAVES = 512
_VISIT_COST = 2000  # of turning to a node, beside reading it; see `Trail.tally`
_LEAST_REACH = 2.0**-1056  # on the level of 0, but it keeps other slots at 0 within reach


class BoxTree(NamedTuple):
    """Nodes are in preorder, so a left child follows its parent."""

    right: np.ndarray  # by node: the right child, or ~(index of the leaf)
    parent: np.ndarray
    boxes: np.ndarray  # (nodes, 2, d)
    divisor: np.ndarray  # by node: the largest within
    group: np.ndarray  # by node: the group of all within, or MIXED
    node: np.ndarray  # by leaf
    slots: np.ndarray  # (leaves, LEAF); spare lanes are -1
    groups: np.ndarray  # (leaves, LEAF)
    leaves: np.ndarray  # (leaves, d, LEAF); spare lanes are infinite
    lane: np.ndarray  # by slot: leaf * LEAF + lane
    origin: np.ndarray
    scale: float  # a coordinate is (centre - origin) * scale
    keep: float  # a distance's rank, scaled, is at least keep * (that in the tree) - slack * |query|^2 - underflow
    slack: float
    underflow: float


class Trail(NamedTuple):
    """One thread's scratch for searching."""

    point: np.ndarray  # (1, 2, d): the query as a box
    values: np.ndarray  # (LEAF,)
    nodes: np.ndarray  # (DEPTH,): a stack
    gaps: np.ndarray  # (DEPTH,): from the query to those nodes
    tally: np.ndarray  # the searches made, and their cost: the bytes that a core could have streamed from its cache


def new_trail(tree: BoxTree) -> Trail:
    dtype = tree.boxes.dtype
    point = np.empty((1, *tree.boxes.shape[1:]), dtype)
    return Trail(point, aligned((LEAF,), dtype), np.empty(DEPTH, np.uint32), np.empty(DEPTH), np.zeros(2, np.int64))


@helper
def measuring_cost(d: int) -> int:
    """Of one pair in float64, from memory."""
    return 3 * _VISIT_COST + 64 * d


@kernel
def _branch(targets: np.ndarray, right: np.ndarray, parent: np.ndarray, runs: np.ndarray, stack: np.ndarray) -> int:
    """Lay out the nodes, note each leaf's node and run of targets, and return the number of leaves."""
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, len(targets), -1
    depth, node, leaves = 1, 0, 0
    while depth:
        depth -= 1
        start, stop, parent[node] = stack[depth, 0], stack[depth, 1], stack[depth, 2]
        if node:
            right[parent[node]] = node  # the right child comes last
        if stop - start <= LEAF:
            right[node], runs[leaves, 0], runs[leaves, 1], runs[leaves, 2] = ~leaves, node, start, stop
            leaves += 1
        else:
            shift = 0
            while (targets[start] ^ targets[stop - 1]) >> (shift + 1):
                shift += 1
            below, above = start, stop - 1
            while above - below > 1:
                middle = (below + above) // 2
                below, above = (below, middle) if (targets[middle] >> shift) & 1 else (middle, above)
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = above, stop, node
            stack[depth + 1, 0], stack[depth + 1, 1], stack[depth + 1, 2] = start, above, node
            depth += 2
        node += 1
    return leaves


@helper
def entry(array: np.ndarray | None, slot: int, default: float) -> float:
    if array is None:
        return default
    return array[slot]


@helper
def place(tree: BoxTree, view: Any, slot: int) -> None:
    """Write a slot's centre into its lane, and widen its leaf's box to hold it."""
    index, lane = u32(tree.lane[slot] // LEAF), u32(tree.lane[slot] % LEAF)
    node = u32(tree.node[index])
    for c in range(len(tree.origin)):
        tree.leaves[index, c, lane] = coordinate(view.points, view.offsets, tree.origin, slot, c) * tree.scale
        tree.boxes[node, 0, c] = min(tree.boxes[node, 0, c], tree.leaves[index, c, lane])
        tree.boxes[node, 1, c] = max(tree.boxes[node, 1, c], tree.leaves[index, c, lane])
    tree.divisor[node] = max(tree.divisor[node], entry(view.divisor, slot, 0.5))


@helper
def clear(tree: BoxTree, index: int, lane: int) -> None:
    tree.slots[index, lane] = -1
    for c in range(len(tree.origin)):
        tree.leaves[index, c, lane] = np.inf


@helper
def enclose(tree: BoxTree, node: int) -> bool:
    """Fit an inner node to its children. Returns whether that changed it."""
    own, left, right = u32(node), u32(node + 1), u32(tree.right[u32(node)])
    divisor = max(tree.divisor[left], tree.divisor[right])
    changed, tree.divisor[own] = divisor != tree.divisor[own], divisor
    for c in range(len(tree.origin)):
        low = min(tree.boxes[left, 0, c], tree.boxes[right, 0, c])
        high = max(tree.boxes[left, 1, c], tree.boxes[right, 1, c])
        changed |= (low != tree.boxes[own, 0, c]) | (high != tree.boxes[own, 1, c])
        tree.boxes[own, 0, c], tree.boxes[own, 1, c] = low, high
    return changed


@helper
def remove(tree: BoxTree, slot: int) -> None:
    """Take a slot out of its leaf, and shrink the leaf's box. An empty box is infinitely far from everything."""
    index = tree.lane[slot] // LEAF
    clear(tree, index, tree.lane[slot] % LEAF)
    for c in range(len(tree.origin)):
        line, box = tree.leaves[index, c], tree.boxes[tree.node[index]]
        low, high = np.inf, -np.inf
        for x in line:
            low, high = min(low, x), max(high, x if x < np.inf else high)
        box[0, c], box[1, c] = low, high


@helper
def refit_above(tree: BoxTree, slot: int) -> None:
    node = i64(tree.node[tree.lane[slot] // LEAF])
    while node:
        node = i64(tree.parent[node])
        if not enclose(tree, node):
            break


@kernel
def _fill_leaves(tree: BoxTree, view: Centres, targets: np.ndarray, runs: np.ndarray, first: int, last: int) -> None:
    for index in range(first, last):
        node, start, stop = runs[index, 0], runs[index, 1], runs[index, 2]
        tree.node[index], tree.divisor[node] = node, 0.0
        for c in range(len(tree.origin)):
            tree.boxes[node, 0, c], tree.boxes[node, 1, c] = np.inf, -np.inf
        for lane in range(stop - start):
            slot = targets[start + lane]
            tree.slots[index, lane], tree.lane[slot] = slot, index * LEAF + lane
            place(tree, view, slot)
        for lane in range(stop - start, LEAF):
            clear(tree, index, lane)


@kernel
def _enclose_all(tree: BoxTree) -> None:
    for node in range(len(tree.right) - 1, -1, -1):
        if tree.right[node] >= 0:
            enclose(tree, node)


@kernel
def label(tree: BoxTree, groups: np.ndarray) -> None:
    """Note the group of each lane and node. Without groups, each slot is its own."""
    for node in range(len(tree.right) - 1, -1, -1):
        right = tree.right[node]
        if right >= 0:
            tree.group[node] = tree.group[right] if tree.group[right] == tree.group[node + 1] else MIXED
            continue
        slots, labels, mixed = tree.slots[~right], tree.groups[~right], False
        for lane in range(LEAF):
            slot = u32(max(slots[lane], slots[0]))
            labels[lane] = groups[slot] if len(groups) else slot
            mixed |= labels[lane] != labels[0]
        tree.group[node] = MIXED if mixed else labels[0]


def build(pool: Pool, view: Centres, targets: np.ndarray, dtype: Any = np.float64) -> BoxTree:
    """A tree over `targets`, yet to be labelled. Float32 needs a view with offsets."""
    (n, d), most = view.points.shape, len(targets)
    right, parent, runs = np.empty(2 * most, np.int32), np.empty(2 * most, np.int32), np.empty((most, 3), np.int32)
    count = _branch(targets, right, parent, runs, np.empty((DEPTH, 3), np.int64))
    nodes = 2 * count - 1
    origin, scale, keep, slack, underflow = np.zeros(d), 1.0, 1.0, 0.0, 0.0
    if view.offsets is not None:
        origin, scale = frame(pool, view) if dtype == np.float32 else (view.points[targets[most // 2]].copy(), 1.0)
        keep, slack = box_margins(dtype, d)
        underflow = d * float(np.finfo(dtype).tiny)
    tree = BoxTree(
        right[:nodes].copy(),
        parent[:nodes].copy(),
        np.empty((nodes, 2, d), dtype),
        np.empty(nodes),
        np.empty(nodes, np.int32),
        np.empty(count, np.int32),
        np.empty((count, LEAF), np.int32),
        aligned((count, LEAF), np.int32),
        aligned((count, d, LEAF), dtype),
        np.empty(n, np.int32),
        *(origin, scale, keep * BELOW_RANK, slack, underflow),
    )
    lowered = lower(view)
    pool.each(lambda at: _fill_leaves(tree, lowered, targets, runs, at.start, at.stop), pool.split(count, _TASK_LEAVES))
    _enclose_all(tree)
    return tree


@helper
def nearest(tree: BoxTree, view: Any, trail: Trail, keys: np.ndarray, slot: int, best: float) -> tuple[float, int]:
    """The distance to a slot's first-ranked neighbour in another group, and that slot; or else `best` and -1.

    It searches the slot's own leaf, and then each sibling on the way to the root.
    """
    index, lane = u32(tree.lane[slot] // LEAF), u32(tree.lane[slot] % LEAF)
    group, norm = tree.groups[index, lane], 0.0
    for c in range(len(tree.origin)):
        x = trail.point[0, 0, c] = trail.point[0, 1, c] = tree.leaves[index, c, lane]
        norm += (tree.slack * x) * x
    # A node is out of reach when its gap is at least best * unit * (divisor + its divisor) + extra.
    unit, divisor = tree.scale * tree.scale / tree.keep, entry(view.divisor, slot, 0.5)
    extra = (norm + tree.underflow) / tree.keep - entry(view.spread, slot, 0.0) * unit
    plain = not tree.slack and not entry(view.divisor, slot, 0.0)  # the tree's distances are the view's
    top = node = u32(tree.node[index])
    depth, gap, near, key = 0, 0.0, -1, u32(0)
    row_cost, cost = 2 * len(tree.origin) * tree.leaves.itemsize, 0  # leaves stream at half the speed
    while True:
        right, weight = tree.right[node], unit * (divisor + tree.divisor[node])
        if gap < best * weight + extra and tree.group[node] != group:
            cost += _VISIT_COST + (4 if right >= 0 else LEAF) * row_cost
            if right >= 0:
                left = u32(node + 1)
                to_left = apart(view, trail.point, 0, tree.boxes, left)
                to_right = apart(view, trail.point, 0, tree.boxes, right)
                node, trail.nodes[depth] = (left, u32(right)) if to_left <= to_right else (u32(right), left)
                gap, trail.gaps[depth] = min(to_left, to_right), max(to_left, to_right)
                depth += 1
                continue
            leaf(view, trail.point, tree.leaves, ~right, tree.groups, group, trail.values)
            value, at = pop_least(trail.values)
            while value < best * weight + extra:
                other = i64(tree.slots[~right, at])
                distance = value if plain else pair(view, slot, other)
                cost += 0 if plain else measuring_cost(len(tree.origin))
                if outranks(distance, keys[other], best, key):
                    best, near, key = max(distance, _LEAST_REACH), other, keys[other]
                value, at = pop_least(trail.values)
        if depth:
            depth -= 1
            node, gap = trail.nodes[depth], trail.gaps[depth]
        elif top:
            above = u32(tree.parent[top])
            node, top = u32(tree.right[above] if top == above + 1 else above + 1), above
            gap = apart(view, trail.point, 0, tree.boxes, node)
        else:
            trail.tally[0] += 1
            trail.tally[1] += cost
            return best * (best > _LEAST_REACH), near
