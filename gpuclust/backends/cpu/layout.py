"""Passes over a table's rows: finding repeats, and sorting them into a k-d tree."""

from typing import Any

import numpy as np

from gpuclust.backends.cpu.simd.arithmetic import LEAF
from gpuclust.backends.cpu.simd.cells import lower_table, row_of
from gpuclust.backends.cpu.simd.selection import prefetch
from gpuclust.core.jit import MIX, frozen, helper, i64, kernel, u32, u64
from gpuclust.core.threads import Pool, spans

_AHEAD = 16
_TASK_ROWS = 1 << 14
_SMALLEST = LEAF // 2
_WIDTH_SAMPLE = 32  # rows that judge which column of a range is widest


@kernel
def _hash_rows(words: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(words)):
        total = u64(0)
        for c in range(words.shape[1]):
            word = (u64(words[i, c]) ^ (u64(words[i, c]) >> u64(32))) * MIX + u64(c)
            total += (word ^ (word >> u64(29))) * (MIX + u64(2 * c))
        out[i] = total >> u64(32)


@kernel
def _first_copies(words: np.ndarray, hashes: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    mask = len(table) - 1
    for i in range(len(words)):
        prefetch(table, hashes[min(i + _AHEAD, len(words) - 1)] & mask)
        at = hashes[i] & mask
        while table[at] >= 0:
            same = hashes[table[at]] == hashes[i]
            for c in range(words.shape[1] if same else 0):
                same &= words[table[at], c] == words[i, c]
            if same:
                break
            at = (at + 1) & mask
        if table[at] < 0:
            table[at] = i
        out[i] = table[at]


def duplicates(pool: Pool, points: np.ndarray) -> np.ndarray:
    n, d = points.shape
    words, hashes, out = frozen(points, f"u{points.itemsize}"), np.empty(n, np.uint32), np.empty(n, np.int32)
    pool.each(lambda span: _hash_rows(words[span], hashes[span]), spans(n, (1 << 19) // d + 1))
    _first_copies(words, hashes, np.full(2 << n.bit_length(), -1, np.int32), out)
    return out


@helper
def _partition(keys: np.ndarray, order: np.ndarray, pivot: float, inclusive: bool) -> int:
    """Move the keys below the pivot to the front, without branching on them, and return their count."""
    count = u64(0)
    for t in range(len(keys)):
        key, row = keys[t], order[t]
        keys[t], order[t] = keys[count], order[count]
        keys[count], order[count] = key, row
        count += u64((key < pivot) | (inclusive & (key == pivot)))
    return i64(count)


@helper
def _cell(points: Any, slot: int, column: int) -> float:
    row, scale = row_of(points, slot)
    return row[u32(column)] * scale


@helper
def _split(points: Any, keys: np.ndarray, order: np.ndarray, rank: int) -> None:
    """Put the `rank` rows that are lowest in the widest column first."""
    widest, column, step = -1.0, 0, len(order) // _WIDTH_SAMPLE + 1
    for c in range(points.shape[1]):
        low = high = _cell(points, order[0], c)
        for t in range(step, len(order), step):
            low, high = min(low, _cell(points, order[t], c)), max(high, _cell(points, order[t], c))
        if high - low > widest:
            widest, column = high - low, c
    for t in range(len(order)):
        keys[t] = _cell(points, order[t], column)
    draw = u64(len(keys))
    while 0 < rank < len(keys):
        draw = draw * MIX + u64(1)
        at, third = i64(((draw >> u64(32)) * u64(len(keys) // 3)) >> u64(32)), len(keys) // 3
        a, b, c = keys[at], keys[at + third], keys[at + 2 * third]
        pivot = max(min(a, b), min(max(a, b), c))
        count = _partition(keys, order, pivot, np.bool_(False))
        if count == 0:
            count = _partition(keys, order, pivot, np.bool_(True))
            if rank <= count:
                return
        if rank < count:
            keys, order = keys[:count], order[:count]
        else:
            keys, order, rank = keys[count:], order[count:], rank - count


@kernel
def _split_levels(points: np.ndarray, keys: np.ndarray, order: np.ndarray, size: int, smallest: int) -> None:
    """Halve each aligned range of `size` rows, then each of those halves, down to ranges of `smallest`."""
    while size > smallest:
        for start in range(0, len(order) - size // 2, size):
            _split(points, keys[start : start + size], order[start : start + size], size // 2)
        size //= 2


def arrange(pool: Pool, points: np.ndarray) -> np.ndarray:
    n, points = len(points), lower_table(points)
    keys, order = np.empty(n), np.arange(n, dtype=np.int32)

    def split(size: int, smallest: int) -> None:
        pool.each(lambda span: _split_levels(points, keys[span], order[span], size, smallest), spans(n, size))

    size = 1 << (n - 1).bit_length()
    while size > _TASK_ROWS:
        split(size, size // 2)
        size //= 2
    split(size, _SMALLEST)
    return order
