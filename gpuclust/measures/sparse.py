"""SciPy's sparse matrices. A pair is measured on the cells that either row stores, so nothing is made dense."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpuclust.core.jit import MIX
from gpuclust.inputs.arrays import NOT_FINITE, Device, read_raw
from gpuclust.inputs.columns import may_round
from gpuclust.inputs.errors import (
    NAMED,
    DataError,
    at_all,
    cells_error,
)
from gpuclust.measures import angles, incomplete, quantitative, relative, scaling
from gpuclust.measures.binary import NOT_BINARY, Coefficient, not_binary
from gpuclust.measures.bits import counted, words
from gpuclust.measures.formulas import (
    BRAYCURTIS,
    CANBERRA,
    SPARSE_CHORD,
    SPARSE_CORRELATION,
    SPARSE_JENSENSHANNON,
    UNEQUAL,
    Formula,
    Metric,
    over_sparse,
    weighted,
)
from gpuclust.measures.keys import row_keys
from gpuclust.measures.magnitudes import magnitudes
from gpuclust.measures.measure import PairCheck, Prepared, column_weights, make_metric, refuse, row_scales

_WORDS_PER_CELL = 8  # binary rows are packed unless that takes more words than this for each stored cell
_WIDE = 1 << 21  # every task keeps a bit for each column, so beyond this many the empty ones are left out
_PIECE = 1 << 14  # cells whose terms are worked out at once


class Rows(NamedTuple):
    """Compressed rows, each with ascending columns and no zeros. It is the `Metric.columns` of a sparse formula."""

    starts: np.ndarray  # int64 (n + 1,)
    columns: np.ndarray  # int64
    values: np.ndarray
    weights: np.ndarray  # by column; until the rows are prepared, the default of ones takes no memory
    alone: np.ndarray = np.empty((0, 2, 0))  # (n, 2, totals): a formula's totals for (row, zeros) and (zeros, row)
    longest: int = 0  # the most cells in a row
    # For a formula's second pass: the values before their rounding, and by row what they were multiplied by.
    exact: np.ndarray = np.empty(0)
    factors: np.ndarray = np.empty(0)

    @property
    def counts(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]

    @property
    def total_weight(self) -> float:
        return float(self.weights.sum() if self.weights.strides[0] else len(self.weights))

    def reduced(self, reduce: np.ufunc, values: np.ndarray) -> np.ndarray:
        """A reduction of each row's part of `values`; 0 for an empty row."""
        if (filled := self.counts > 0).all():
            return reduce.reduceat(values, self.starts[:-1])
        out = np.zeros(len(filled), values.dtype)
        out[filled] = reduce.reduceat(values, self.starts[:-1][filled])
        return out

    def pieces(self) -> Iterator[tuple[slice, "Rows"]]:
        """Runs of rows with few enough cells to stay in the cache."""
        edges = np.searchsorted(self.starts, range(_PIECE, len(self.values), _PIECE)).tolist()
        for top, bottom in pairwise(sorted({0, *edges, len(self.starts) - 1})):
            cells = slice(self.starts[top], self.starts[bottom])
            starts = self.starts[top : bottom + 1] - cells.start
            yield slice(top, bottom), Rows(starts, self.columns[cells], self.values[cells], self.weights)

    def times(self, factors: np.ndarray) -> "Rows":
        """Each row multiplied by its factor."""
        return self._replace(values=self.values * np.repeat(factors, self.counts))

    def rescaled(self) -> "Rows":
        return self.times(row_scales(np, self.reduced(np.maximum, abs(self.values))).ravel())

    def refuse(self, wrong: np.ndarray, problem: str) -> None:
        if len(at := np.flatnonzero(wrong)[:8]):
            rows = np.searchsorted(self.starts, at, "right") - 1
            raise cells_error(problem, list(zip(rows.tolist(), self.columns[at].tolist(), strict=True)))


def held(matrix: Any, threads: int, parameters: dict[str, Any]) -> int:
    """The most bytes that reading and preparing a matrix, and each thread's index of it, can take."""
    n, d = matrix.shape
    packed = 16 * n * (words(d) + 1) * _packs(matrix.shape, matrix.nnz)
    longest = int((matrix.indptr[1:] - matrix.indptr[:-1]).max()) if matrix.format == "csr" else min(matrix.nnz, d)
    weighted = any(parameters.get(name) is not None for name in ("w", "V"))
    by_column = 64 * (d if weighted else min(d, matrix.nnz)) + (8 + threads) * d * (not _is_wide(d, matrix.nnz))
    return 64 * matrix.nnz + packed + 300 * longest * threads + 128 * min(matrix.nnz, _PIECE) + 256 * n + by_column


def _is_wide(columns: int, cells: int) -> bool:
    return columns > max(_WIDE, cells)


def read(device: Device, matrix: Any, nominal: bool) -> Rows:
    """If the values are `nominal`, any that are distinct will do."""
    matrix = (matrix.get() if type(matrix).__module__.startswith("cupy") else matrix).tocsr()
    starts, columns = matrix.indptr.astype(np.int64), matrix.indices[: matrix.indptr[-1]].astype(np.int64)
    values = read_raw(device, matrix.data)[: len(columns)]
    if not _tidy(starts, columns, values):
        matrix = type(matrix)((values.copy(), columns, starts), matrix.shape)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        starts, columns, values = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data
    if nominal and values.dtype.kind != "f" and may_round(values):
        values = np.searchsorted(np.sort(values), values) + 1
    rows = Rows(starts, columns, values.astype(np.float64), np.broadcast_to(1.0, matrix.shape[1]))
    rows.refuse(~np.isfinite(rows.values), NOT_FINITE)
    return rows


def _tidy(starts: np.ndarray, columns: np.ndarray, values: np.ndarray) -> bool:
    """Whether there are no zeros, and each row's columns ascend. SciPy's own flag may be stale."""
    rising = np.ones(len(columns) + 1, bool)
    np.less(columns[:-1], columns[1:], out=rising[1:-1])
    rising[starts] = True
    return bool(rising.all() and (values != 0).all())


def _first_copies(rows: Rows) -> np.ndarray:
    """As `row_keys`, which only rows whose fingerprint another shares need go through."""
    words = rows.values.view(np.uint64) >> np.uint64(29)
    words ^= rows.values.view(np.uint64)
    words += rows.columns.view(np.uint64)
    words *= MIX
    words ^= words >> np.uint64(32)
    order = np.argsort(prints := rows.reduced(np.add, words))
    same = prints[order[1:]] == prints[order[:-1]]
    points = np.arange(len(order), dtype=np.float64)[:, None]
    if same.any():
        suspects = np.union1d(order[1:][same], order[:-1][same])
        spans = list(map(slice, rows.starts[suspects].tolist(), rows.starts[suspects + 1].tolist()))
        keys = row_keys(spans, lambda span: rows.columns[span].tobytes() + rows.values[span].tobytes())
        points[suspects] = suspects[keys.astype(np.intp)]
    return points


def _prepared(device: Device, formula: Formula, rows: Rows, *constants: float, exponent: int = 0) -> Prepared:
    points = _first_copies(rows)
    metric = make_metric(device, over_sparse(formula), points, *constants)
    alone = np.zeros((len(points), 2, formula.totals))
    for at, part in rows.pieces():
        zeros, weights = np.zeros(len(part.values)), rows.weights[part.columns]
        for side, cells in enumerate([(part.values, zeros), (zeros, part.values)][: formula.totals]):
            for k, terms in enumerate(formula.terms(*cells, weights, metric.constants)):
                alone[at, side:, k] = part.reduced(np.add, terms)[:, None]  # a sole term is the same both ways
    if _is_wide(len(rows.weights), len(rows.values)):
        used, columns = np.unique(rows.columns, return_inverse=True)
        rows = rows._replace(columns=columns, weights=rows.weights[used])
    rows = rows._replace(
        weights=np.require(rows.weights, requirements=["C", "W"]), alone=alone, longest=int(rows.counts.max())
    )
    return Prepared(points, Metric(metric.formula, rows, metric.constants), exponent)


def _in_range(device: Device, rows: Rows, p: float = 2.0) -> tuple[Rows, int]:
    if not len(rows.values):
        return rows, 0
    values, exponent = quantitative.in_range(device, rows.values, p)
    return rows._replace(values=values), exponent


def _weighted(device: Device, rows: Rows, w: Any, some: bool = True) -> Rows:
    return rows if w is None else rows._replace(weights=column_weights(device, w, len(rows.weights), some))


def _require_complete(options: dict[str, Any]) -> None:
    if incomplete.allowed_overlap(**options):
        raise ValueError("missing='pairwise' needs a dense table: the cells that a sparse matrix leaves out are zeros")


def minkowski(device: Device, rows: Rows, p: float = 2.0, w: Any = None, **options: Any) -> Prepared:
    _require_complete(options)
    d = len(rows.weights)
    formula, shift = quantitative.norm_formula(p, d), 0
    if w is not None:
        weights = column_weights(device, w, d, some=False, most=np.inf)
        if p < 1:
            weights, shift = quantitative.term_weights(weights, float(p))
            rows = rows._replace(weights=weights)
        else:
            powers, rests = quantitative.split_factors(quantitative.weight_factors(weights, p))
            rows = rows._replace(values=rows.values * powers[rows.columns], weights=rests)
            formula = weighted(formula) if quantitative.has_rests(rests) else formula
    rows, exponent = _in_range(device, rows, p)
    return _prepared(device, formula, rows, p, exponent=exponent + shift)


def seuclidean(device: Device, rows: Rows, V: Any = None, fitted: int | None = None) -> Prepared:
    n, d = fitted or len(rows.counts), len(rows.weights)
    if V is None and d > len(rows.values):  # some columns are empty, and may be too many to list
        empty = np.setdiff1d(np.arange(min(d, len(rows.values) + NAMED)), rows.columns)[:NAMED]
        raise DataError(f"{scaling.CONSTANT_COLUMNS}, such as columns ", at_all("column", empty.tolist()))
    if V is None:
        columns, largest = rows.columns[: rows.starts[n]], np.zeros(d)
        np.maximum.at(largest, columns, abs(rows.values[: len(columns)]))
        rows = rows._replace(values=rows.values * row_scales(np, largest)[rows.columns, 0])
        values, stored, sample = rows.values[: len(columns)], np.bincount(columns, minlength=d), np.zeros(d)
        sample[columns] = values
        varied = np.bincount(columns, values != sample[columns], d) > 0
        refuse(device, ~varied & (stored % n == 0), scaling.CONSTANT_COLUMNS, "column")
        means = np.bincount(columns, values, d) / n
        offsets = values - means[columns]
        missed = np.bincount(columns, offsets, d) - (n - stored) * means  # by rounding the means
        V = (np.bincount(columns, offsets**2, d) + (n - stored) * means**2 - missed**2 / n) / (n - 1)
    return minkowski(device, rows, w=1 / scaling.checked_variances(device, V, d))


def cosine(device: Device, rows: Rows, w: Any = None, **options: Any) -> Prepared:
    _require_complete(options)
    if w is not None:
        weights = column_weights(device, w, len(rows.weights))
        rows = rows._replace(values=rows.values * np.sign(weights)[rows.columns], weights=weights / weights.max())
    rows = rows if w is None and quantitative.is_moderate(magnitudes(device, rows.values)) else rows.rescaled()
    exact = rows.values
    if w is not None:
        rows = rows._replace(values=exact * np.sqrt(rows.weights)[rows.columns])
    lengths = np.sqrt(rows.reduced(np.add, rows.values**2))
    refuse(device, lengths == 0, angles.ZERO_ROWS)
    rows = rows.times(1 / lengths)._replace(exact=exact, factors=1 / lengths)
    return _prepared(device, SPARSE_CHORD, rows, exponent=-1)


def correlation(device: Device, rows: Rows, w: Any = None, **options: Any) -> Prepared:
    """A row whose mean could swamp its spread is moved to make one column zero. That rounds none of its values."""
    _require_complete(options)
    if w is not None:
        raise ValueError("w cannot be used for the correlation of a sparse matrix")
    d, rows = len(rows.weights), rows.rescaled()
    offsets = np.zeros(len(rows.counts))
    if (full := rows.counts == d).any():
        least, most = (rows.reduced(end, rows.values) for end in (np.minimum, np.maximum))
        offsets = np.where(full & (most - least <= abs(least) / 2), least, 0.0)
    rows = rows._replace(values=rows.values - np.repeat(offsets, rows.counts))
    refuse(device, rows.reduced(np.maximum, abs(rows.values)) == 0, angles.CONSTANT_ROWS)
    return _prepared(
        device, SPARSE_CORRELATION, rows._replace(exact=rows.values, factors=np.ones(len(offsets))), 0.0, d
    )


def spearman(device: Device, rows: Rows, **options: Any) -> Prepared:
    """Ranks are counted from that of the zeros, which so stay zero."""
    ranks = np.empty(len(rows.values))
    for at, part in rows.pieces():
        owners = np.repeat(np.arange(len(part.counts)), part.counts)
        order = np.lexsort((part.values, owners))
        ascending, first = part.values[order], np.ones(len(order) + 1, bool)
        first[1:-1] = (ascending[1:] != ascending[:-1]) | (owners[1:] != owners[:-1])
        bounds = np.flatnonzero(first)  # of the runs of equal values
        middles = np.repeat((bounds[:-1] + bounds[1:]) / 2, np.diff(bounds))
        origins, zeros = part.starts[:-1] + part.reduced(np.add, 1 * (ascending < 0)), len(rows.weights) - part.counts
        ranks[rows.starts[at.start] + order] = middles - origins[owners] + np.sign(ascending) * zeros[owners] / 2
    return angles.halved(correlation(device, rows._replace(values=ranks), **options))


def canberra(device: Device, rows: Rows, w: Any = None) -> Prepared:
    return _prepared(device, CANBERRA, _in_range(device, _weighted(device, rows, w, some=False), p=1)[0])


def braycurtis(device: Device, rows: Rows, w: Any = None) -> Prepared:
    rows, _ = _in_range(device, _weighted(device, rows, w), p=1)
    data, signs = _prepared(device, BRAYCURTIS, rows), np.sign(rows.values * rows.weights[rows.columns])
    suspects = relative.opposed(np, rows.reduced(np.add, signs * (rows.columns + 1)))
    return data._replace(checks=(PairCheck(suspects, data.points, data.metric, relative.ZERO_SUM),))


def jensenshannon(device: Device, rows: Rows) -> Prepared:
    rows.refuse(rows.values < 0, relative.NEGATIVE_CELLS)
    refuse(device, rows.counts == 0, relative.EMPTY_ROWS)
    rows = rows.rescaled()
    factors = 1 / rows.reduced(np.add, rows.values)
    return _prepared(device, SPARSE_JENSENSHANNON, rows.times(factors)._replace(exact=rows.values, factors=factors))


def hamming(device: Device, rows: Rows, w: Any = None) -> Prepared:
    rows = _weighted(device, rows, w)
    return _prepared(device, UNEQUAL, rows, rows.total_weight)


def _packs(shape: tuple[int, int], cells: int) -> bool:
    return shape[0] * words(shape[1]) <= _WORDS_PER_CELL * cells


def binary(coefficient: Coefficient, device: Device, rows: Rows, w: Any = None, u: Any = None) -> Prepared:
    if coefficient.strict:
        rows.refuse(not_binary(rows.values), NOT_BINARY)
    rows = _weighted(device, rows, w)._replace(values=np.ones(len(rows.values)))
    n, d, total = len(rows.counts), len(rows.weights), rows.total_weight
    constants = coefficient.constants(total, u)
    if w is None and _packs((n, d), len(rows.values)):
        bits = np.zeros((n, words(d)), np.uint64)
        cells = np.repeat(np.arange(n) * words(d), rows.counts) + rows.columns // 64
        np.add.at(bits.ravel(), cells, np.uint64(1) << (rows.columns % 64).view(np.uint64))
        points = counted(device, bits)
        data = Prepared(points, make_metric(device, coefficient.bits, points, *constants))
    else:
        data = _prepared(device, coefficient.reals, rows, *constants)
    return coefficient.checked(device, data, rows.reduced(np.add, rows.weights[rows.columns]), total)
