"""A matrix of bounds on the distances between clusters under complete linkage, one byte each.

The clusters that it is made for are its *atoms*. The distance between two later clusters is the greatest between their
atoms, so the matrix is never updated, and it saves every later pass over the points. See docs/internals/members.md.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu import pairwise
from gpuclust.backends.cpu.atoms import Atoms, contend, farthest_atoms, greatest_code
from gpuclust.backends.cpu.candidates import pad
from gpuclust.backends.cpu.rounded import Screened, upper_bounds
from gpuclust.backends.cpu.screen import CpuScreen, precisions
from gpuclust.backends.cpu.simd.arithmetic import ROWS
from gpuclust.backends.cpu.simd.lower import lower
from gpuclust.backends.cpu.simd.panels import BYTE_SIDE, mirror_bytes
from gpuclust.backends.cpu.simd.selection import bytes_under, first_bit, insert
from gpuclust.backends.cpu.strips import Block, new_block, pack, strip
from gpuclust.backends.views import Lists, Members
from gpuclust.core.jit import aligned, helper, i64, kernel, u32, u64
from gpuclust.core.threads import Pool, spans
from gpuclust.core.ties import ranked

_TOP = 255  # the last code, which has no upper bound
_PRECISION = 22  # bits of a scale's factor
_SAMPLED_ROWS, _RANK = 32, 16  # those rows' distances to their atoms of this rank stand for the bounds of lists
_LOOSEST = 0.02  # of a distance, between its two bounds
_PROVEN_SHARE = 0.8  # of those rows, at least
_MIRRORED = 64  # rows, whose columns are one cache line wide
_SIFTED = 256  # atoms at once
_SMALL = 4  # points in a cluster
_LOPSIDED = 16  # times as many atoms as the other cluster: its rows of codes are then read, not this one's columns
_TASK_BYTES = 1 << 22


class _Scale(NamedTuple):
    """Codes rise evenly with a bound's leading 32 bits, and so about as its logarithm."""

    first: int  # the bits at which code 1 starts
    span: int  # from there to those of the last code
    factor: int
    starts: np.ndarray  # by code: its least bound; and then infinity


def _scale(least: float, greatest: float) -> _Scale:
    first, last = (np.array([max(least, 2.0**-40 * greatest, 2.0**-1000), greatest]).view(np.int64) >> 32).tolist()
    factor = ((_TOP - 1) << _PRECISION) // max(last - first, _TOP)
    steps = -(-(np.arange(_TOP) << _PRECISION) // factor)
    return _Scale(first, int(steps[-1]), factor, np.r_[0.0, ((first + steps) << 32).view(np.float64), np.inf])


@helper
def _code(scale: _Scale, bound: float) -> int:
    step: Any = min(max(i64(np.float64(bound).view(np.int64) >> 32) - scale.first, -1), scale.span)
    return i64(np.int32(np.int32(step) * np.int32(scale.factor)) >> np.int32(_PRECISION)) + 1


@kernel
def _fill(view: Screened, block: Block, slots: np.ndarray, tile: tuple, scale: _Scale, codes: np.ndarray) -> None:
    """The cells of a tile that are above the diagonal, and some that are not."""
    first, last, left, right = tile
    while left < right:
        count, lanes = pack(view, block, slots[left:right])
        for top in range(first, min(last, left + count - 1), ROWS):
            for r in range(strip(view, block, slots[left : left + count], lanes, slots[first:last], top - first)):
                bounds, line = block.out[r], codes[top + r, left:]
                for c in range(u64(count)):
                    line[c] = _code(scale, bounds[c])
        left += count


@kernel
def _mirror(codes: np.ndarray, first: int) -> None:
    """Fill in _MIRRORED rows up to the diagonal."""
    for left in range(0, first, BYTE_SIDE):
        for top in range(first, first + _MIRRORED, BYTE_SIDE):
            mirror_bytes(codes, top, left)
    for i in range(first, first + _MIRRORED):
        for j in range(first, i + 1):
            codes[i, j] = codes[j, i] * (j < i)


@helper
def _fold_rows(atoms: Atoms, slot: int, profile: np.ndarray) -> None:
    """The greatest code from a slot to each atom."""
    for j in range(u64(len(atoms.codes))):
        profile[j] = 0
    for atom in atoms.held[atoms.starts[slot] : atoms.stops[slot]]:
        line = atoms.codes[atom]
        for j in range(u64(len(atoms.codes))):
            profile[j] = max(profile[j], line[j])


@kernel
def _scan(atoms: Atoms, scale: _Scale, lists: Lists, rows: np.ndarray, targets: tuple, scratch: tuple) -> None:
    """A target's first atom rules most targets out, and its last most of the rest, with no branch.

    `targets` has, by atom, whether it is the first of one and then its slot. They fill whole runs of _SIFTED.
    """
    (profile, kept), (leads, slots), last = scratch, targets, lists.low.shape[1] - 1
    for row in rows:
        _fold_rows(atoms, row, profile)
        pad(lists.low, lists.ids, row, np.inf)
        limit, home = _TOP + 1, atoms.held[atoms.starts[row]] // _SIFTED * _SIFTED  # its neighbours lower it soonest
        for turn in range(home, home + len(profile), _SIFTED):
            start, count = turn - len(profile) * (turn >= len(profile)), u64(0)
            for left in range(start, start + _SIFTED * (limit > 0), 64):
                hits = bytes_under(profile, leads, left, limit - 1)
                while hits:
                    kept[count] = met = slots[u32(left + first_bit(hits))]
                    count += u64(profile[u32(atoms.held[u32(atoms.stops[u32(met)] - 1)])] < limit)
                    hits &= hits - 1
            for slot in kept[:count]:
                code = greatest_code(atoms, profile, slot)
                if code < limit and slot != row:
                    insert(lists.low, lists.ids, row, ranked(atoms.bounds[code], 0), slot)
                    limit = limit if lists.ids[row, last] < 0 else _code(scale, lists.low[row, last] * (1 + 2.0**-30))


@kernel
def _tabulate(view: Any, slots: np.ndarray, small: np.ndarray, at: tuple, profile: np.ndarray, out: np.ndarray) -> None:
    """But for the pairs of `small` slots. Atoms with the greatest code are measured first."""
    atoms, m = view.atoms, len(slots)
    for s in range(at[0], at[1]):
        own, widest = atoms.held[atoms.starts[slots[s]] : atoms.stops[slots[s]]], 0.0
        _fold_rows(atoms, slots[s], profile)
        for a in own:
            widest = max(widest, atoms.slacks[u32(a)])
        for t in range(s + 1, m):
            if small[s] and small[t]:
                continue
            if len(own) > _LOPSIDED * (atoms.stops[slots[t]] - atoms.starts[slots[t]]):
                out[s * (2 * m - 3 - s) // 2 - 1 + t] = farthest_atoms(view, atoms, slots[s], slots[t], np.inf)
                continue
            top, best = greatest_code(atoms, profile, slots[t]), 0.0
            for leading in (True, False):
                for b in atoms.held[atoms.starts[slots[t]] : atoms.stops[slots[t]]]:
                    reach = atoms.bounds[profile[u32(b)] + 1] * atoms.gain + (widest + atoms.slacks[u32(b)])
                    if reach > best and (profile[u32(b)] == top or not leading):
                        for a in own:
                            if (atoms.codes[u32(a), u32(b)] == top) == leading:
                                best = contend(view, atoms, a, b, best)
            out[s * (2 * m - 3 - s) // 2 - 1 + t] = best


def byte_matrix(pool: Pool, view: Members, slots: np.ndarray) -> "ByteMatrix | None":
    """As `Host.bound_matrix`, from the cheapest screen whose bounds tell a sample's neighbours apart."""
    if len(slots) <= _RANK:
        return None
    sample = pairwise.cross(pool, view, slots[:: len(slots) // _SAMPLED_ROWS + 1].copy(), slots)
    sample.partition([1, _RANK], axis=1)  # a cluster's distance to itself is about the least
    first, last = sample[:, [1, _RANK]].T
    scale = _scale(float(last.min()), float(sample.max()))
    del sample
    lowered = scale.starts[np.searchsorted(scale.starts, last, "right") - 1]
    for name in (precision.name for precision in precisions(view.table) if precision.name != "integer"):
        screened = CpuScreen(pool, view.table, name).screened(view)
        gain, slacks = upper_bounds(screened.table)
        slacks *= screened.unit
        doubt = 2 * np.median(slacks)
        if doubt <= _LOOSEST * np.median(last) and np.mean(first * gain + doubt < lowered) >= _PROVEN_SHARE:
            return ByteMatrix(pool, view, slots, scale, screened, gain, slacks)
        del screened
    return None


class ByteMatrix:
    """See `gpuclust.backends.protocol.BoundMatrix`. `gain` and `slacks` are the screen's `upper_bounds`."""

    def __init__(
        self, pool: Pool, view: Members, slots: np.ndarray, scale: _Scale, screened: Screened, gain: float, slacks: Any
    ) -> None:
        self._pool, self._scale, m = pool, scale, len(slots)
        self._atom_of = np.full(len(view.order), -1, np.int32)
        self._atom_of[slots] = np.arange(m)
        live, first = np.flatnonzero(view.count), view.first[slots]
        slacks = np.maximum.reduceat(slacks[view.order], view.first[live])[live.searchsorted(slots)]
        codes = aligned((m + -m % _MIRRORED,) * 2, np.uint8)
        self._fixed: Any = codes, scale.starts, gain, slacks, view.order, first, first + view.count[slots]

        def fill(tile: tuple[int, int, int, int]) -> None:
            _fill(screened, new_block(screened, slots[tile[2] : tile[3]]), slots, tile, scale, codes)

        pool.each(fill, pairwise.triangle_tiles(m, pairwise.pair_cells(screened, slots)))
        pool.each(lambda first: _mirror(codes, first), range(0, m, _MIRRORED)[::-1])

    def attached(self, members: Members) -> Members:
        atoms: Any = self._atom_of.take(members.order)
        before = np.append(0, np.cumsum(atoms >= 0)).astype(np.int32)
        runs = before.take(members.first), before.take(members.first + members.count)
        return members._replace(atoms=Atoms._make((*self._fixed, atoms[atoms >= 0], *runs)))

    def scan(self, lists: Lists, rows: np.ndarray, targets: np.ndarray, members: Members) -> None:
        atoms = members.atoms
        slots = np.full(m := len(atoms.codes) + -len(atoms.codes) % _SIFTED, -1, np.int32)
        slots[atoms.held[atoms.starts[targets]]] = targets
        wanted = (slots >= 0).view(np.uint8), slots

        def task(at: slice) -> None:
            _scan(atoms, self._scale, lists, rows[at], wanted, (np.empty(m, np.uint8), np.empty(_SIFTED + 1, np.int32)))

        self._pool.each(task, self._pool.split(len(rows), _TASK_BYTES // m + 1))

    def tabulate(self, members: Members, slots: np.ndarray) -> np.ndarray:
        """Tiles measure all the pairs of small clusters in less time than it takes to pick out a few."""
        small, lowered = members.count[slots] <= _SMALL, lower(members)
        if np.mean(small) > 0.5:
            counts = np.where(members.count <= _SMALL, members.count, 1).astype(np.int32)
            out = pairwise.tabulate(self._pool, members._replace(count=counts, atoms=None), slots)
        else:
            out, small = np.empty(len(slots) * (len(slots) - 1) // 2), np.zeros_like(small)

        def task(at: slice) -> None:
            _tabulate(lowered, slots, small, (at.start, at.stop), np.empty(len(members.atoms.codes), np.uint8), out)

        self._pool.each(task, spans(len(slots), 4))
        return out
