"""The exact distance between two clusters under complete linkage, from a byte for each pair of their atoms."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.simd.arithmetic import pair
from gpuclust.core.jit import helper, i64, u32


class Atoms(NamedTuple):
    """A `ByteMatrix` as kernels take it, with the atoms that each cluster now has."""

    codes: np.ndarray  # uint8, by two atoms
    bounds: np.ndarray  # by code: the least lower bound that has it; and then infinity
    gain: float  # a distance is at most this times the next code's bound, plus its two atoms' slacks
    slacks: np.ndarray
    order: np.ndarray  # the points of atom a are order[first[a]:last[a]]
    first: np.ndarray
    last: np.ndarray
    held: np.ndarray  # the atoms of a slot are held[starts[slot]:stops[slot]]
    starts: np.ndarray
    stops: np.ndarray


@helper
def has_atoms(atoms: Atoms, slot: int) -> bool:
    """A cluster that a ceiling had put out of play has none, though old lists may still name it."""
    return atoms.starts[u32(slot)] < atoms.stops[u32(slot)]


@helper
def greatest_code(atoms: Atoms, line: np.ndarray, slot: int) -> int:
    """Among a slot's atoms, in a line of codes."""
    code = 0
    for at in range(atoms.starts[u32(slot)], atoms.stops[u32(slot)]):
        code = max(code, i64(line[u32(atoms.held[u32(at)])]))
    return code


@helper
def contend(view: Any, atoms: Atoms, a: int, b: int, best: float) -> float:
    """The greater of `best` and the distance between two atoms, which is measured only if it may be the greater."""
    slack = atoms.slacks[u32(a)] + atoms.slacks[u32(b)]
    if atoms.bounds[atoms.codes[u32(a), u32(b)] + 1] * atoms.gain + slack > best:
        for s in range(atoms.first[u32(a)], atoms.last[u32(a)]):
            for t in range(atoms.first[u32(b)], atoms.last[u32(b)]):
                best = max(best, pair(view, atoms.order[u32(s)], atoms.order[u32(t)]))
    return best


@helper
def farthest_atoms(view: Any, atoms: Atoms, i: int, j: int, limit: float) -> float:
    """As `between_below`. A pair of atoms with the greatest code is measured first."""
    if atoms.stops[u32(i)] - atoms.starts[u32(i)] > atoms.stops[u32(j)] - atoms.starts[u32(j)]:
        i, j = j, i
    own, others = (
        atoms.held[atoms.starts[u32(i)] : atoms.stops[u32(i)]],
        atoms.held[atoms.starts[u32(j)] : atoms.stops[u32(j)]],
    )
    top, down, across = -1, own[0], others[0]
    for a in own:
        code = greatest_code(atoms, atoms.codes[u32(a)], j)
        if code > top:
            top, down = code, a
            if atoms.bounds[top] >= limit:
                return atoms.bounds[top]
    for b in others:
        across = b if atoms.codes[u32(down), u32(b)] == top else across
    best = contend(view, atoms, down, across, 0.0)
    for a in own:
        for b in others[: len(others) * (best < limit)]:
            if a != down or b != across:
                best = contend(view, atoms, a, b, best)
    return best
