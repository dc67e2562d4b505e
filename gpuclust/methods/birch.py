"""BIRCH's tree of clustering features (Zhang, Ramakrishnan and Livny 1996), grown by scikit-learn's rules.

The textbook keeps a sum and a sum of squares for each entry, and their difference, the radius, loses its digits far
from the origin. Here an entry keeps its mean and the scatter about that mean, updated as Welford does.

A node's entries lie across the lanes of a few panels, so that the nearest is found a panel at a time. Wide
rows fill a vector by themselves, so there the panels have no columns and entries are measured one by one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.simd.arithmetic import LEAF, leaf, pair
from gpuclust.backends.cpu.simd.lower import lower
from gpuclust.backends.cpu.simd.selection import pop_least
from gpuclust.backends.views import Centres
from gpuclust.core.jit import aligned, frozen, helper, i64, kernel, u64
from gpuclust.core.memory import require
from gpuclust.measures.formulas import SQEUCLIDEAN, Metric

_NONE = -1
_NODES, _ENTRIES, _ROOT, _DEPTH = range(4)  # places in the tally
_CALL_CELLS = 1 << 27  # lanes times columns that one call of the kernel measures, so that Ctrl-C works
_FIRST_ROOM = 4  # nodes and entries beyond one for each level
_WIDE = 256  # columns from which keeping the panels up to date costs more than they save
_TOP = 400  # coordinates are scaled to below 2**_TOP, where squares neither overflow nor vanish
_LOWEST = -600  # the exponent of the least magnitude that is scaled all the way up


class Entries(NamedTuple):
    """Summaries of sets of rows: the subclusters, and one for each node but the root."""

    mean: np.ndarray  # (entries, d)
    residue: np.ndarray  # (entries, d): what rounding took from the mean
    size: np.ndarray
    scatter: np.ndarray  # the sum of squared distances to the mean; kept for subclusters only
    child: np.ndarray  # the node summarised, or _NONE for a subcluster
    node: np.ndarray  # the node that holds the entry
    lane: np.ndarray


class Nodes(NamedTuple):
    means: np.ndarray  # (nodes, panels, d, LEAF): a copy of the entries' means
    entries: np.ndarray  # (nodes, panels * LEAF); spare lanes are _NONE
    filled: np.ndarray  # how many lanes are in use
    summary: np.ndarray  # the entry that stands for the node, or _NONE for the root
    successor: np.ndarray  # leaves form a chain from node 0, in scikit-learn's order


class Scratch(NamedTuple):
    rounded: Any  # a view of the entries' means
    precise: Any  # the same with their residues
    values: np.ndarray  # (LEAF,)
    members: np.ndarray  # (branching + 1,): of the node being split


@helper
def _absorb(entries: Entries, entry: int, point: np.ndarray, weight: int) -> None:
    entries.size[entry] += weight
    share, mean, residue = weight / entries.size[entry], entries.mean[entry], entries.residue[entry]
    for c in range(len(point)):
        step = ((point[c] - mean[c]) - residue[c]) * share + residue[c]
        moved = mean[c] + step
        mean[c], residue[c] = moved, step - (moved - mean[c])


@helper
def _restart(entries: Entries, entry: int, point: np.ndarray, scale: float, weight: int) -> None:
    entries.size[entry], entries.scatter[entry] = weight, 0.0
    for c in range(len(point)):
        entries.mean[entry, c], entries.residue[entry, c] = point[c] * scale, 0.0


@helper
def _publish(entries: Entries, nodes: Nodes, entry: int) -> None:
    """Copy an entry's mean into its lane."""
    mean, lane = entries.mean[entry], u64(entries.lane[entry])
    panel = nodes.means[entries.node[entry], lane // u64(LEAF)]
    for c in range(len(panel)):
        panel[c, lane % u64(LEAF)] = mean[c]


@helper
def _append(entries: Entries, nodes: Nodes, node: int, entry: int) -> None:
    entries.node[entry], entries.lane[entry] = node, nodes.filled[node]
    nodes.entries[node, nodes.filled[node]] = entry
    nodes.filled[node] += 1
    _publish(entries, nodes, entry)


@helper
def _empty(nodes: Nodes, node: int) -> None:
    nodes.filled[node] = 0
    for lane in range(nodes.entries.shape[1]):
        nodes.entries[node, lane] = _NONE


@helper
def _take(tally: np.ndarray, kind: int) -> int:
    tally[kind] += 1
    return tally[kind] - 1


@kernel
def _new_node(nodes: Nodes, tally: np.ndarray) -> int:
    node = _take(tally, i64(_NODES))
    nodes.summary[node] = nodes.successor[node] = _NONE
    for cell in range(nodes.means[node].size):
        nodes.means[node].flat[cell] = 0.0
    _empty(nodes, node)
    return node


@helper
def _measure(entries: Entries, nodes: Nodes, scratch: Scratch, node: int, panel: int, point: int) -> None:
    """Squared distances from the entry `point` to a panel's lanes; infinite for the spare ones."""
    held = nodes.entries[node]
    if nodes.means.shape[2]:
        leaf(scratch.rounded, entries.mean[point], nodes.means[node], panel, held, np.int32(_NONE), scratch.values)
        return
    for lane in range(LEAF):
        entry = held[panel * LEAF + lane]
        scratch.values[lane] = np.inf if entry == _NONE else pair(scratch.rounded, entry, point)


@helper
def _nearest(entries: Entries, nodes: Nodes, scratch: Scratch, node: int, point: int) -> int:
    least, nearest = np.inf, 0
    for panel in range((nodes.filled[node] + LEAF - 1) // LEAF):
        _measure(entries, nodes, scratch, node, panel, point)
        value, lane = pop_least(scratch.values)
        nearest, least = (panel * LEAF + lane if value < least else nearest), min(value, least)
    return i64(nodes.entries[node, nearest])


@helper
def _farthest_pair(entries: Entries, nodes: Nodes, scratch: Scratch, node: int) -> tuple[int, int]:
    count, widest, first, second = nodes.filled[node], -1.0, 0, 1
    for one in range(count - 1):
        for panel in range((one + 1) // LEAF, (count + LEAF - 1) // LEAF):
            _measure(entries, nodes, scratch, node, panel, i64(nodes.entries[node, one]))
            for other in range(max(one + 1, panel * LEAF), min(count, (panel + 1) * LEAF)):
                if scratch.values[other - panel * LEAF] > widest:
                    widest, first, second = scratch.values[other - panel * LEAF], one, other
    return nodes.entries[node, first], nodes.entries[node, second]


@helper
def _summarise(entries: Entries, nodes: Nodes, node: int, summary: int) -> None:
    nodes.summary[node], entries.child[summary] = summary, node
    _restart(entries, summary, entries.mean[nodes.entries[node, 0]], 1.0, i64(0))
    for entry in nodes.entries[node, : nodes.filled[node]]:
        _absorb(entries, summary, entries.mean[entry], entries.size[entry])


@helper
def _split(entries: Entries, nodes: Nodes, tally: np.ndarray, scratch: Scratch, node: int) -> int:
    """Share out an overfull node's entries between itself and a new node. Returns the parent of the two."""
    first, second = _farthest_pair(entries, nodes, scratch, node)
    sibling = _new_node(nodes, tally)
    nodes.successor[sibling], nodes.successor[node] = nodes.successor[node], sibling
    for lane in range(len(scratch.members)):
        scratch.members[lane] = nodes.entries[node, lane]
    _empty(nodes, node)
    for entry in scratch.members:
        nearer = pair(scratch.precise, first, entry) < pair(scratch.precise, second, entry)
        _append(entries, nodes, node if entry == first or (nearer and entry != second) else sibling, i64(entry))
    if node == tally[_ROOT]:
        root = tally[_ROOT] = _new_node(nodes, tally)
        tally[_DEPTH] += 1
        nodes.summary[node] = _take(tally, i64(_ENTRIES))
        _append(entries, nodes, root, i64(nodes.summary[node]))
    summary, added = i64(nodes.summary[node]), _take(tally, i64(_ENTRIES))
    _summarise(entries, nodes, node, summary)
    _summarise(entries, nodes, sibling, added)
    _publish(entries, nodes, summary)
    _append(entries, nodes, i64(entries.node[summary]), added)
    return i64(entries.node[summary])


@helper
def _place(entries: Entries, nodes: Nodes, tally: np.ndarray, scratch: Scratch, limit: float) -> int:
    """Add the first spare entry to those on its way down. Returns the leaf, unless a subcluster there took it in."""
    node, point = tally[_ROOT], tally[_ENTRIES]
    while nodes.filled[node]:
        entry = _nearest(entries, nodes, scratch, node, point)
        if entries.child[entry] == _NONE:
            size = entries.size[entry]
            scatter = entries.scatter[entry] + pair(scratch.precise, entry, point) * size / (size + 1)
            if scatter > limit * (size + 1):
                break
            entries.scatter[entry] = scatter
        _absorb(entries, entry, entries.mean[point], i64(1))
        _publish(entries, nodes, entry)
        node = i64(entries.child[entry])
        if node == _NONE:
            break
    return node


@kernel
def _insert(
    entries: Entries, nodes: Nodes, tally: np.ndarray, scratch: Scratch, rows: np.ndarray, scale: float, limit: float
) -> int:
    """Insert rows while there is room for the splits that one can cause. Returns how many went in."""
    work, node_cells = 0, len(scratch.members) * (rows.shape[1] + 8)
    for i in range(len(rows)):
        room = min(len(nodes.filled) - tally[_NODES], len(entries.size) - tally[_ENTRIES])
        if room < tally[_DEPTH] + 2 or work > _CALL_CELLS:
            return i
        work += tally[_DEPTH] * node_cells
        _restart(entries, tally[_ENTRIES], rows[i], scale, i64(1))
        node = _place(entries, nodes, tally, scratch, limit)
        if node != _NONE:
            entry = _take(tally, i64(_ENTRIES))
            entries.child[entry] = _NONE
            _append(entries, nodes, node, entry)
            while nodes.filled[node] == len(scratch.members):
                node = _split(entries, nodes, tally, scratch, node)
                work += len(scratch.members) * node_cells
    return len(rows)


def _resized(arrays: Any, used: int, length: int) -> Any:
    """A copy of `Entries` or `Nodes` with room for `length`."""
    copies = [aligned((length, *array.shape[1:]), array.dtype) for array in arrays]
    for copy, array in zip(copies, arrays, strict=True):
        copy[:used] = array[:used]
    return type(arrays)(*copies)


def _bytes_each(arrays: Entries | Nodes) -> int:
    return sum(array.itemsize * math.prod(array.shape[1:]) for array in arrays)


class FeatureTree:
    """The tree, which grows a run of rows at a time and pickles without its spare room."""

    def __init__(self, d: int, branching: int) -> None:
        self.branching = branching
        panels, reals, links = branching // LEAF + 1, np.empty((0, d)), np.empty(0, np.int32)
        self._entries = Entries(reals, reals, np.empty(0, np.int64), np.empty(0), links, links, links)
        means = np.empty((0, panels, d if d < _WIDE else 0, LEAF))
        self._nodes = Nodes(means, np.empty((0, panels * LEAF), np.int32), links, links, links)
        self._tally = np.zeros(4, np.int64)
        self._exponent = _LOWEST  # every coordinate so far is below 2**exponent

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self._entries, *self._nodes))

    @property
    def least_bytes(self) -> int:
        """What the first row takes."""
        return _FIRST_ROOM * (_bytes_each(self._entries) + _bytes_each(self._nodes))

    def __getstate__(self) -> dict[str, Any]:
        entries, nodes = self._in_use()
        return {**vars(self), "_nodes": nodes, "_entries": entries}

    def _in_use(self) -> tuple[Entries, Nodes]:
        """The rest of the arrays is not initialised."""
        entries = Entries(*(array[: self._tally[_ENTRIES]] for array in self._entries))
        return entries, Nodes(*(array[: self._tally[_NODES]] for array in self._nodes))

    def insert(self, rows: np.ndarray, largest: float, threshold: float, budget: int) -> None:
        """Add float64 rows, whose magnitudes are at most `largest`, keeping the tree within `budget` bytes."""
        self._reserve(budget)
        self._rescale(largest)
        scale, rows = self._scale, frozen(rows)
        limit = (threshold * scale) * (threshold * scale)
        while len(
            rows := rows[_insert(self._entries, self._nodes, self._tally, self._scratch(), rows, scale, limit) :]
        ):
            self._reserve(budget)

    def _scratch(self) -> Scratch:
        means = self._entries.mean
        view = Centres(means, Metric(SQEUCLIDEAN, np.ones(means.shape[1])))
        views = lower(view), lower(view._replace(offsets=self._entries.residue))
        return Scratch(*views, aligned((LEAF,), np.float64), np.empty(self.branching + 1, np.int32))

    def subclusters(self) -> tuple[np.ndarray, np.ndarray]:
        """Their centres and sizes, leaf by leaf."""
        leaves, successors = [0], self._nodes.successor[: self._tally[_NODES]].tolist()
        while (node := successors[leaves[-1]]) != _NONE:
            leaves.append(node)
        entries = self._nodes.entries[leaves]
        entries = entries[entries != _NONE]
        centres = self._entries.mean[entries]
        centres /= self._scale
        return centres, self._entries.size[entries]

    @property
    def _scale(self) -> float:
        return math.ldexp(1.0, _TOP - self._exponent)

    def _rescale(self, largest: float) -> None:
        if largest and (shift := self._exponent - math.frexp(largest)[1]) < 0:
            entries, nodes = self._in_use()
            for array in (entries.mean, entries.residue, nodes.means):
                np.ldexp(array, shift, out=array)
            np.ldexp(entries.scatter, 2 * shift, out=entries.scatter)
            self._exponent -= shift

    def _reserve(self, budget: int) -> None:
        """Make room for at least one more row. An unpickled tree has none, so its arrays are never written."""
        self._tally = tally = self._tally.copy()
        self._nodes = self._with_room(self._nodes, int(tally[_NODES]), budget)
        self._entries = self._with_room(self._entries, int(tally[_ENTRIES]), budget)
        if not tally[_NODES]:
            _new_node(self._nodes, tally)
            tally[_DEPTH] = 1

    def _with_room(self, arrays: Any, used: int, budget: int) -> Any:
        least, each = used + int(self._tally[_DEPTH]) + _FIRST_ROOM, _bytes_each(arrays)
        if len(arrays[0]) >= least - 1:
            return arrays
        subclusters = max(self._tally[_ENTRIES] - self._tally[_NODES] + 1, 0)
        task = f"growing BIRCH's tree beyond {subclusters:,} subclusters"
        require(self.nbytes + (least + used // 8) * each, budget, task, "a larger threshold gives fewer")
        return _resized(arrays, used, min(2 * least, (budget - self.nbytes) // each))
