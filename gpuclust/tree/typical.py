"""A typical row for each group of rows: its medoid, in about linear time however large the group."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from gpuclust.core.jit import kernel
from gpuclust.core.options import Options
from gpuclust.pairs.source import Pairs
from gpuclust.pairs.tiling import Tiling, open_tiling
from gpuclust.tree.medoids import medoids
from gpuclust.tree.nodes import LinkageTree

_EXHAUSTIVE_CELLS = 4e10  # pairs times (columns + 16) that two cores measure in about a second
_ALWAYS_EXHAUSTIVE = 1000  # rows; narrowing down would measure as many pairs
_FIRST_SAMPLE = 64
_FINALISTS = 32
_NARROWING = 4  # each round keeps this share of the candidates, and has this many times the sample
_SECTIONS = 4
_TIE = 1e-12


def cluster_medoids(labels: np.ndarray, y: Any, metric: Any, options: Options, params: dict[str, Any]) -> np.ndarray:
    """The medoid of each cluster. Labels use every number from 0 up, and -1 for no cluster."""
    sizes = np.bincount(labels + 1)[1:]
    small = _exhaustive(sizes, Pairs(y, metric, params))
    rows = np.empty(len(sizes), np.intp)
    if small.any():
        kept = np.where(np.append(small, False)[labels], labels, -1)
        rows[small] = medoids(kept, y, metric, **options._asdict(), **params)
    if not small.all():
        members = np.split(np.argsort(labels, kind="stable"), np.bincount(labels + 1).cumsum()[:-1])[1:]
        rows[~small] = group_medoids([members[at] for at in np.flatnonzero(~small)], y, metric, options, params)
    return rows


def group_medoids(
    groups: Sequence[np.ndarray], y: Any, metric: Any, options: Options, params: dict[str, Any]
) -> np.ndarray:
    """The medoid of each of a few groups of rows, which may overlap."""
    pairs, sizes = Pairs(y, metric, params), np.array([len(rows) for rows in groups], np.int64)
    small = _exhaustive(sizes, pairs)
    rounds = np.log(sizes / _FINALISTS) / np.log(_NARROWING)
    work = int(np.where(small, sizes * (sizes - 1) / 2, sizes * (rounds * _FIRST_SAMPLE + _FINALISTS)).sum())
    with open_tiling("finding the medoids", pairs, np.arange(0), options, work) as tiling:
        found = [
            (_among_all if few else _narrowed)(tiling, np.sort(rows)) for rows, few in zip(groups, small, strict=True)
        ]
    return np.array(found, np.intp)


def _exhaustive(sizes: np.ndarray, pairs: Pairs) -> np.ndarray:
    """Which groups have all their pairs measured: the smallest, for as long as that is quick."""
    width = pairs.y.nnz / pairs.n * 16 if hasattr(pairs.y, "nnz") else pairs.width
    ascending = np.sort(sizes).astype(np.float64)
    quick = ascending[np.cumsum(ascending**2 / 2) * (width + 16) <= _EXHAUSTIVE_CELLS]
    first_slow = ascending[len(quick)] if len(quick) < len(sizes) else np.inf
    return (sizes < first_slow) | (sizes <= _ALWAYS_EXHAUSTIVE)


def _over(tiling: Tiling, rows: np.ndarray) -> Tiling:
    return replace(tiling, order=tiling.backend.asarray(rows.astype(np.int32)))


def _first_least(rows: np.ndarray, sums: np.ndarray) -> int:
    return int(rows[np.argmax(sums <= max(sums.min(), 0) * (1 + _TIE))])


def _among_all(tiling: Tiling, rows: np.ndarray) -> int:
    if len(rows) <= 2:
        return int(rows[0])
    tiling = _over(tiling, rows)
    return _first_least(rows, tiling.sums(tiling.triangle(0, len(rows)), np.zeros(len(rows), np.int32)))


def _narrowed(tiling: Tiling, rows: np.ndarray) -> int:
    """Rank all candidates against one sample, keep the best, and repeat with a larger sample.

    Sharing the sample makes its luck cancel between candidates. It is spread evenly from one end of the group to the
    other, and the best of each section of that line are kept too, so that neither of two like lumps is dropped early.
    The finalists are measured against every row.
    """
    far = rows[[_sums(tiling, rows, rows[:1]).argmax()]]
    line = np.argsort(_sums(tiling, rows, far), kind="stable")
    lined_up, sections = rows[line], np.empty(len(rows), np.intp)
    sections[line] = np.arange(len(rows)) * _SECTIONS // len(rows)
    candidates, sample = rows, _FIRST_SAMPLE
    while len(candidates) > _FINALISTS:
        step = max(len(rows) // sample, 1)
        best = np.argsort(_sums(tiling, candidates, lined_up[step // 2 :: step]), kind="stable")
        ranks = np.arange(len(best))
        for section in range(_SECTIONS):
            own = np.flatnonzero(sections[best] == section)
            ranks[own] = np.minimum(own, _SECTIONS * np.arange(len(own)))
        kept = np.sort(best[np.argsort(ranks, kind="stable")[: max(len(best) // _NARROWING, _FINALISTS)]])
        candidates, sections, sample = candidates[kept], sections[kept], sample * _NARROWING
    return _first_least(candidates, _sums(tiling, candidates, rows))


def _sums(tiling: Tiling, candidates: np.ndarray, others: np.ndarray) -> np.ndarray:
    tiling, sums = _over(tiling, np.concatenate([candidates, others])), np.zeros(len(candidates))
    tiles = product(tiling.blocks(0, len(candidates)), tiling.blocks(len(candidates), len(tiling.order)))
    for (down, _), part in tiling.map(lambda values, *_: tiling.backend.to_host(values.sum(axis=1)), tiles):
        sums[down] += part
    return sums


def tree_medoids(tree: LinkageTree) -> np.ndarray:
    """For every node, the leaf with the least total cophenetic distance to its other leaves. It needs no data."""
    best = np.arange(2 * tree.n - 1, dtype=np.int32)
    _choose_leaves(tree.children, tree.heights, tree.sizes, best, np.zeros(len(best)))
    return best


@kernel
def _choose_leaves(
    children: np.ndarray, heights: np.ndarray, sizes: np.ndarray, best: np.ndarray, totals: np.ndarray
) -> None:
    n = len(heights) + 1
    for t in range(n - 1):
        left, right = children[t, 0], children[t, 1]
        by_left, by_right = totals[left] + heights[t] * sizes[right], totals[right] + heights[t] * sizes[left]
        takes_left = sizes[left] >= sizes[right] if by_left == by_right else by_left < by_right
        best[n + t], totals[n + t] = best[left if takes_left else right], min(by_left, by_right)
