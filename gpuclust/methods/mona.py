"""MONA (Kaufman and Rousseeuw 1990, chapter 7): split each cluster on the variable most associated with the rest.

Rows are packed bits, column c being bit c % 64 of word c // 64. All that a split needs is the number of rows that
have each pair of variables, and those are counted 64 rows at a time.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.backends.cpu.simd.selection import first_bit
from gpuclust.backends.cpu.simd.steps import count_ones
from gpuclust.backends.protocol import Backend
from gpuclust.core.jit import helper, i64, kernel, u32, u64
from gpuclust.core.memory import waves
from gpuclust.core.progress import Advance
from gpuclust.core.threads import spans
from gpuclust.measures.bits import words

_GROUPS = 16  # of 64 rows, turned into columns at once
_SMALL_ROWS = 4096
_STACK = 32  # enough, since the smaller part is always split first
_CALL_PAIRS = 1 << 28  # pairs of columns that one call of a kernel visits, so that Ctrl-C works


class Splits(NamedTuple):
    """A cluster is a run of `order`. Split t is the one that parts order[t] from order[t + 1], if any does."""

    order: np.ndarray  # (n,)
    step: np.ndarray  # (n - 1,): the depth of the split, from 1; or 0
    column: np.ndarray  # (n - 1,)
    # Entry 2 t + v is where the rows of split t with value v go, and the last entry is where all rows start: to a
    # split or, as ~position, to the final cluster that starts at that position of `order`.
    branches: np.ndarray  # (2 n - 1,)


class Cluster(NamedTuple):
    start: int
    stop: int
    depth: int
    branch: int  # the entry of `Splits.branches` that leads here


class Scratch(NamedTuple):
    columns: np.ndarray  # (p,): the variables being counted
    together: np.ndarray  # (p * p,): for c of those, the upper triangle of a (c, c) table of rows that have both
    ones: np.ndarray  # (p,): its diagonal
    scores: np.ndarray  # (p,)
    planes: np.ndarray  # (_GROUPS, p): for each group of rows, a word for each variable
    words: np.ndarray  # (64,): one word of each row of a group


@helper
def _bit(bits: np.ndarray, row: int, column: int) -> int:
    return i64(bits[u32(row), u32(column >> 6)] >> u64(column & 63)) & 1


@kernel
def _start_count(bits: np.ndarray, rows: np.ndarray, scratch: Scratch) -> int:
    """List the variables that take both values among the rows, clear their table, and return how many there are."""
    count = 0
    for word in range(bits.shape[1]):
        first, varying = bits[rows[0], word], i64(0)
        for row in rows:
            varying |= i64(bits[u32(row), word] ^ first)
        while varying:
            scratch.columns[count] = 64 * word + first_bit(varying)
            varying &= varying - 1
            count += 1
    for cell in range(count * count):
        scratch.together[cell] = 0
    return count


@helper
def _transpose(bits: np.ndarray, rows: np.ndarray, scratch: Scratch, count: int, plane: np.ndarray) -> None:
    loaded = -1
    for a in range(count):
        word, shift, packed = scratch.columns[a] >> 6, u64(scratch.columns[a] & 63), u64(0)
        if word != loaded:
            for t in range(len(rows)):
                scratch.words[t] = bits[u32(rows[t]), u32(word)]
            loaded = word
        for t in range(len(rows)):
            packed |= ((scratch.words[t] >> shift) & u64(1)) << u64(t)
        plane[a] = packed


@kernel
def _count(bits: np.ndarray, rows: np.ndarray, scratch: Scratch, count: int, sign: int) -> None:
    """Add the rows to the table, or with a sign of -1 take them away."""
    for start in range(0, len(rows), 64 * _GROUPS):
        groups = min((len(rows) - start + 63) // 64, _GROUPS)
        for group in range(groups):
            _transpose(bits, rows[start + 64 * group :][:64], scratch, count, scratch.planes[group])
        for a in range(count):
            line = scratch.together[a * count + a : (a + 1) * count]
            for group in range(groups):
                own, others = scratch.planes[group, a], scratch.planes[group, a:]
                for b in range(len(line) if own else 0):
                    line[b] += sign * count_ones(own & others[b])


@helper
def _choose(scratch: Scratch, count: int, size: int) -> int:
    """The leftmost variable with the highest total association, or -1 if none varies."""
    for a in range(count):
        scratch.ones[a], scratch.scores[a] = scratch.together[a * count + a], 0
    best, chosen = -1, -1
    for a in range(count):
        own, score = scratch.ones[a], scratch.scores[a]
        if 0 < own < size:
            line = scratch.together[a * count + a + 1 : (a + 1) * count]
            ones, scores = scratch.ones[a + 1 :], scratch.scores[a + 1 :]
            for b in range(len(line)):
                association = abs(size * line[b] - own * ones[b])
                scores[b] += association
                score += association
            if score > best:
                best, chosen = score, scratch.columns[a]
    return chosen


@kernel
def _split(
    bits: np.ndarray, splits: Splits, spare: np.ndarray, scratch: Scratch, count: int, cluster: Cluster
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The larger and the smaller part of a cluster that is counted in `scratch`. Both are empty if it is final."""
    start, stop, depth, branch = cluster
    column = _choose(scratch, count, stop - start)
    if column < 0:
        return (start, start, depth, branch), (start, start, depth, branch)
    rows, others = splits.order[start:stop], spare[start:stop]
    value, kept = _bit(bits, rows[0], column), 0
    for t in range(len(rows)):
        row = rows[u64(kept)] = others[u64(t - kept)] = rows[t]
        kept += _bit(bits, row, column) == value
    for t in range(len(rows) - kept):
        rows[u64(kept + t)] = others[t]
    middle = start + kept
    split = splits.branches[branch] = middle - 1
    splits.step[split], splits.column[split] = depth + 1, column
    first = Cluster(start, middle, depth + 1, 2 * split + value)
    second = Cluster(middle, stop, depth + 1, 2 * split + 1 - value)
    splits.branches[first.branch], splits.branches[second.branch] = ~start, ~middle
    return (first[:], second[:]) if 2 * kept >= len(rows) else (second[:], first[:])


@kernel
def _finish(
    bits: np.ndarray, splits: Splits, spare: np.ndarray, scratch: Scratch, stack: np.ndarray, deepest: int
) -> None:
    """Split the cluster in the stack's first row all the way down."""
    top = 1
    while top:
        top -= 1
        cluster = Cluster(stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3])
        rows = splits.order[cluster.start : cluster.stop]
        count = _start_count(bits, rows, scratch)
        _count(bits, rows, scratch, count, i64(1))
        for start, stop, depth, branch in _split(bits, splits, spare, scratch, count, cluster):
            if stop - start > 1 and depth < deepest:
                stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3] = start, stop, depth, branch
                top += 1


def _new_scratch(p: int) -> Scratch:
    together, planes = np.empty(p * p, np.int32), np.empty((_GROUPS, p), np.uint64)
    columns, ones, scores = np.empty((3, p), np.int64)
    return Scratch(columns, together, ones, scores, planes, np.empty(64, np.uint64))


def _scratch_bytes(p: int) -> int:
    return 4 * p * p + 8 * (_GROUPS + 3) * p + (1 << 13)


def row_bytes(p: int) -> int:
    """For each row: its bits in the few forms that filling needs, its splits, and the results."""
    return 80 + 8 * words(p) + p * 5 // 8


def least_memory(n: int, p: int) -> int:
    return n * row_bytes(p) + _scratch_bytes(p)


def _count_large(bits: np.ndarray, rows: np.ndarray, scratch: Scratch, count: int, sign: int) -> None:
    for run in spans(len(rows), 64 * (_CALL_PAIRS // (count + 16) ** 2 + 1)):
        _count(bits, rows[run], scratch, count, sign)


def divide(host: Backend, bits: np.ndarray, p: int, deepest: int, budget: int, advance: Advance) -> Splits:
    """Split until the rows of each cluster are identical or it is `deepest` splits down."""
    n = len(bits)
    step, column = np.zeros((2, n - 1), np.int32)
    splits = Splits(np.arange(n, dtype=np.int32), step, column, np.full(2 * n - 1, ~0, np.int32))
    spare, scratch = np.empty(n, np.int32), _new_scratch(p)
    small_rows = max(min(_SMALL_ROWS, _CALL_PAIRS // p**2), 1)
    pending, small = [Cluster(0, n, 0, 2 * n - 2)], []
    while pending:
        cluster, count = pending.pop(), -1
        # Follow the larger part down. Its table is the parent's less that of the smaller part, so that a row is
        # counted O(log n) times however uneven the splits are.
        while cluster.stop - cluster.start > small_rows and cluster.depth < deepest:
            if count < 0:
                count = _start_count(bits, rows := splits.order[cluster.start : cluster.stop], scratch)
                _count_large(bits, rows, scratch, count, 1)
            cluster, smaller = map(Cluster._make, _split(bits, splits, spare, scratch, count, cluster))
            _count_large(bits, splits.order[smaller.start : smaller.stop], scratch, count, -1)
            pending.append(smaller)
        if cluster.stop - cluster.start > 1 and cluster.depth < deepest:
            small.append(cluster)
    del scratch

    def finish(task: slice) -> int:
        cluster = small[task.start]
        _finish(bits, splits, spare, _new_scratch(p), np.tile(cluster, (_STACK, 1)), deepest)
        return cluster.stop - cluster.start

    left = sum(cluster.stop - cluster.start for cluster in small)
    for wave in waves(spans(len(small), 1), _scratch_bytes(p), budget - n * row_bytes(p)):
        left -= sum(host.each(finish, wave))
        advance(n - left)
    advance(n)
    return splits


@kernel
def _descend(bits: np.ndarray, column: np.ndarray, branches: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(bits)):
        at = i64(branches[-1])
        while at >= 0:
            at = i64(branches[2 * at + _bit(bits, row, column[at])])
        out[row] = ~at


def positions(host: Backend, splits: Splits, bits: np.ndarray) -> np.ndarray:
    """For each row, where in `splits.order` the final cluster starts that the splits lead it to."""
    out = np.empty(len(bits), np.int32)
    host.each(lambda run: _descend(bits[run], splits.column, splits.branches, out[run]), spans(len(bits), 1 << 15))
    return out


def number_clusters(splits: Splits) -> np.ndarray:
    """Each row's final cluster, numbered by first appearance. A cluster's lowest row is the first of its run."""
    opens = np.concatenate([[True], splits.step > 0])
    firsts, labels = splits.order[opens], np.zeros(len(opens), np.int32)
    labels[firsts] = 1
    labels[splits.order] = (labels.cumsum(dtype=np.int32) - 1)[firsts][opens.cumsum(dtype=np.int32) - 1]
    return labels
