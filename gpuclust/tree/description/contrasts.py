"""What sets groups of rows apart from the other rows.

Everything is an average of some feature: a number, or the 0 or 1 of "has this category" or "is missing". So one
score ranks them all: the difference of the averages inside and outside, in standard deviations (Cohen's d).
"""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpuclust.inputs.frames import Frame

_LEAST_SCORE = 0.3  # below this a difference is small, however sure
_PLAIN_SCORE = 1.5  # from here it is told even if it might be chance, as any may be among a handful of rows
_VARIANCE_FLOOR = 0.05  # share of the column's variance; keeps the score finite where both sides are constant
_CELLS = 1 << 22  # groups times features, or rows times columns, at once
_LEAST_COLUMNS = 16  # read at once, so that a row's cache lines are used in full


class Kind(IntEnum):
    NUMBER = 0
    BINARY = 1  # a column of numbers that are all 0 or 1
    CATEGORY = 2
    MISSING = 3
    PRESENT = 4  # a cell of a sparse matrix is not zero


# Scores are multiplied by these for features that are higher and lower in the group. What a group has says more than
# what it lacks, and for sparse data a share of the rows is easier to read than an average.
_PREFERENCE = {Kind.CATEGORY: (1.0, 0.6), Kind.MISSING: (0.8, 0.3), Kind.PRESENT: (1.5, 0.5)}
FINDING = np.dtype(
    [(name, np.intp) for name in ("group", "column", "level", "kind")]
    + [(name, np.float64) for name in ("score", "inside", "outside")]
)


class Features(NamedTuple):
    """Totals over each atom, as (atoms, features). A feature is `offsets + scales * value`."""

    kinds: Any
    columns: Any
    sums: Any  # dense or sparse
    squares: Any
    known: np.ndarray  # the rows that have a value; one column if that is the same for all features
    offsets: Any = 0.0
    scales: Any = 1.0
    preference: tuple[float, float] = (1.0, 1.0)


def contrasts(
    values: Any, atoms: np.ndarray, groups: sparse.csr_array, top: int, least: float = _LEAST_SCORE
) -> np.ndarray:
    """Up to `top` findings about each group, in the order of the groups, the strongest first and one a column.

    `atoms` puts each row in an atom, and `groups` (groups, atoms) is 1 where a group holds an atom, so groups that
    overlap cost one pass over the table.
    """
    n = len(atoms)
    members = sparse.csc_array((np.ones(n), atoms, np.arange(n + 1)), (groups.shape[1], n))
    best = np.empty(0, FINDING)
    # By chance, the most extreme of d columns is about sqrt(2 log d) standard errors out.
    bars = least, 0.0 if values is None else max(2.0, 0.3 + np.sqrt(2 * np.log(values.shape[1])))
    for features in _features(values, atoms, members):
        # Groups that are the atoms themselves cannot have more features between them than the table has cells.
        disjoint = sparse.issparse(features.sums) and groups.nnz <= groups.shape[1]
        step = max(1, groups.shape[0] if disjoint else 4 * _CELLS // features.sums.shape[1])
        found = [_findings(features, groups[at : at + step], at, top, bars) for at in range(0, groups.shape[0], step)]
        best = _strongest(np.concatenate([best, *found]), top)
    return best


def _features(values: Any, atoms: np.ndarray, members: sparse.csc_array) -> Iterator[Features]:
    sizes = np.bincount(atoms, minlength=members.shape[0]).astype(np.float64)[:, None]
    width = max(_LEAST_COLUMNS, _CELLS // len(atoms))
    if sparse.issparse(values):
        cells, by_atom, columns = values.astype(np.float64), members.tocsr(), np.arange(values.shape[1])
        cells.sum_duplicates()
        present = by_atom @ (cells != 0)
        yield Features(Kind.PRESENT, columns, present, present, sizes, preference=_PREFERENCE[Kind.PRESENT])
        sums, squares = by_atom @ cells, by_atom @ cells.power(2)
        yield Features(Kind.NUMBER, columns, sums, squares, sizes, preference=(1.0, 0.3))
    elif isinstance(values, Frame):
        numeric = [at for at, column in enumerate(values.columns) if column.labels is None]
        for start in range(0, len(numeric), width):
            columns = np.array(numeric[start : start + width])
            block = np.column_stack([values.columns[at].values for at in columns])
            yield from _numbers(block, columns, members, sizes)
        for at, column in enumerate(values.columns):
            if column.labels:
                yield from _categories(column.values, len(column.labels), at, atoms, sizes)
    elif values is not None:
        for start in range(0, values.shape[1], width):
            block = values[:, start : start + width]
            yield from _numbers(block, start + np.arange(block.shape[1]), members, sizes)


def _numbers(block: np.ndarray, columns: np.ndarray, members: Any, sizes: np.ndarray) -> Iterator[Features]:
    cells, known = np.array(block, np.float64, order="C"), sizes
    missing = ~np.isfinite(cells)
    if missing.any():
        cells[missing] = np.nan
        absent = members @ missing.astype(np.float64)
        known = sizes - absent
        yield Features(Kind.MISSING, columns, absent, absent, sizes, preference=_PREFERENCE[Kind.MISSING])
    low, high = (np.nan_to_num(end.reduce(cells)) for end in (np.fmin, np.fmax))
    binary = (low == 0) & (high == 1)
    binary[binary] = (np.isin(cells[:, binary], (0, 1)) | missing[:, binary]).all(axis=0)
    # From 0 to 1, no square overflows and an offset costs no digits.
    scales = np.where(high > low, high - low, 1.0)
    cells -= low
    cells /= scales
    cells[missing] = 0
    sums = members @ cells
    squares = members @ np.square(cells, out=cells)
    yield Features(np.where(binary, Kind.BINARY, Kind.NUMBER), columns, sums, squares, known, low, scales)


def _categories(codes: np.ndarray, count: int, column: int, atoms: np.ndarray, sizes: np.ndarray) -> Iterator[Features]:
    given = codes == codes
    places = atoms[given], codes[given].astype(np.intp)
    counts = sparse.csr_array((np.ones(len(places[0])), places), (len(sizes), count))
    known = counts.sum(axis=1)[:, None]
    yield Features(Kind.CATEGORY, column, counts, counts, known, preference=_PREFERENCE[Kind.CATEGORY])
    if not given.all():
        yield Features(Kind.MISSING, column, sizes - known, sizes - known, sizes, preference=_PREFERENCE[Kind.MISSING])


def _findings(
    features: Features, groups: sparse.csr_array, first_group: int, top: int, bars: tuple[float, float]
) -> np.ndarray:
    parts = features.sums, features.squares, features.known
    inside, totals = [groups @ part for part in parts], [np.asarray(part.sum(axis=0)) for part in parts]
    shape = inside[0].shape
    if sparse.issparse(inside[0]) and shape[0] * shape[1] > _CELLS:  # too many to ask what each group lacks
        for part in inside[:2]:
            part.sort_indices()  # or each look-up below would scan its row
        group, feature = inside[0].nonzero()
    else:
        inside = [part.toarray() if sparse.issparse(part) else part for part in inside]
        group, feature = np.indices(shape).reshape(2, -1)
    if not len(group):
        return np.empty(0, FINDING)
    places = [feature if part.shape[1] == shape[1] else np.zeros_like(feature) for part in inside]
    own = [part[group, at] for part, at in zip(inside, places, strict=True)]
    scores, means, others = _compare(own, [total[at] for total, at in zip(totals, places, strict=True)], *bars)
    scores *= np.where(means > others, *features.preference)
    if features.kinds is Kind.CATEGORY or features.kinds is Kind.PRESENT:
        scores[(own[0] == 1) & (own[2] > 2) & (means > others)] = 0  # one row's name says nothing of the others
    if len(scores) == shape[0] * shape[1] and shape[1] > top:
        table = scores.reshape(shape)
        table[table < np.partition(table, -top)[:, -top, None]] = 0
    kept = np.flatnonzero(scores > 0)
    feature, found = feature[kept], np.empty(len(kept), FINDING)
    kinds, columns, offsets, scales = (
        np.broadcast_to(field, shape[1])[feature]
        for field in (features.kinds, features.columns, features.offsets, features.scales)
    )
    found["group"], found["level"], found["score"] = group[kept] + first_group, feature, scores[kept]
    found["kind"], found["column"] = kinds, columns
    found["inside"], found["outside"] = offsets + scales * means[kept], offsets + scales * others[kept]
    return _strongest(found, top)


def _compare(
    inside: list[np.ndarray], totals: list[np.ndarray], least_score: float, least_significance: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From sums, sums of squares and counts: the score, or 0 if it is not worth telling, and both averages."""
    outside = [total - part for total, part in zip(totals, inside, strict=True)]
    with np.errstate(divide="ignore", invalid="ignore"):
        mean, other, overall = (sums / counts for sums, _, counts in (inside, outside, totals))
        own, rest, whole = (
            (squares / counts - centre**2).clip(0)
            for (_, squares, counts), centre in ((inside, mean), (outside, other), (totals, overall))
        )
        difference = abs(mean - other)
        score = difference / np.sqrt((own + rest) / 2 + _VARIANCE_FLOOR * whole)
        significance = difference / np.sqrt(whole * (1 / inside[2] + 1 / outside[2]))
    told = (score >= _PLAIN_SCORE) | ((score >= least_score) & (significance >= least_significance))
    return np.where(told & (outside[2] > 0) & (whole > 1e-12 * overall**2), score, 0.0), mean, other


def _strongest(found: np.ndarray, top: int) -> np.ndarray:
    group, column, rank = found["group"], found["column"], -found["score"].astype(np.float32)  # ties ignore rounding
    order = np.lexsort((rank, column, group))
    order = order[(np.diff(group[order], prepend=-1) != 0) | (np.diff(column[order], prepend=-1) != 0)]
    order = order[np.lexsort((rank[order], group[order]))]
    return found[order[np.arange(len(order)) - np.searchsorted(group[order], group[order]) < top]]
