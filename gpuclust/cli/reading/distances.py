"""Distances in a sheet: a matrix, whole or half filled, and a list of pairs."""

from argparse import Namespace
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.cli.messages import count, say
from gpuclust.cli.reading import spelling
from gpuclust.cli.reading.columns import Column
from gpuclust.cli.reading.decimals import decimal_marks
from gpuclust.cli.reading.frame import Frame
from gpuclust.cli.reading.headings import Heading
from gpuclust.cli.reading.ids import named_id, read_ids
from gpuclust.cli.reading.sheet import Sheet

_NOISE = 1e-5  # of the largest distance
_LABEL_COLUMNS = 4  # the names in a list of pairs, and of a matrix's rows, are among this many first columns
_PAIR_HEADINGS = (
    "source target",
    "from to",
    "query subject",
    "query target",
    "query hit",
    "query reference",
    "i j",
    "u v",
)
MATRIX_ADVICE = (
    "the table looks like a matrix of distances or similarities: pass --metric precomputed for distances, or --metric "
    "euclidean to cluster its rows as measurements"
)


def read_matrix(sheet: Sheet, options: Namespace) -> Frame:
    """No column is judged here, since a column of distances may be empty or count from 0."""
    key, names, matrix = _square(sheet, options)
    say("read", f"distances among {count(len(matrix), 'row')}")
    if len(matrix) > sheet.height:
        say("id", "the names of the rows and columns")
        return Frame(len(matrix), completed(matrix), [], names, "id", content="distances")
    return Frame(len(matrix), completed(matrix), [], *read_ids(key), sheet.lines, "distances")


def is_matrix(sheet: Sheet, options: Namespace) -> bool:
    """Whether a sheet that would be clustered as measurements is rather a matrix of its rows against themselves."""
    if not 0 <= len(sheet.names) - sheet.height <= _LABEL_COLUMNS + len(options.exclude):
        return False
    try:
        _, names, matrix = _square(sheet, options)
    except ValueError:
        return False
    return looks_like_matrix(matrix, names is not None and not all(map(str.isdecimal, names)))


def _square(sheet: Sheet, options: Namespace) -> tuple[Column | None, list[str] | None, np.ndarray]:
    """The column of ids; the names that rows and columns share, if they do; and the numbers in the rows' order."""
    n, missing = sheet.height, options.gaps or ()
    columns = [Column(sheet, index, options.gaps) for index in range(len(sheet.names))]
    columns = [
        Column(sheet, c.index, [*missing, *spelling.DASHES]) if c.index and c.plain is None else c for c in columns
    ]
    excluded = {sheet.find(name, "--exclude") for name in options.exclude}
    chosen = [columns[sheet.find(name, "--columns")] for name in options.columns] or columns
    key = named_id(columns, options.id) if options.id else next(iter(sheet.keys), None)
    used = [
        c for c in chosen if c.index not in excluded and c.index != key and (c.is_numeric or c.index > _LABEL_COLUMNS)
    ]
    while len(used) > n and used[-1].is_empty and not sheet.names[used[-1].index]:  # after a trailing separator
        used.pop()
    if key is None and options.id is None:
        used = used[1:] if len(used) == n + 1 or (used and used[0].heading == Heading.ROW_NAMES) else used
        key = next((c.index for c in columns if c not in used and c.index not in excluded and not c.is_empty), None)
    if len(used) != n:
        raise ValueError(
            f"--metric precomputed needs a square matrix, but the file has {count(n, 'row')} and "
            f"{count(len(used), 'column')} of numbers: see --id, --exclude, --skip and --header"
        )
    marks = decimal_marks(used, options.decimal)
    matrix = np.column_stack([column.numbers(mark, finite=False) for column, mark in zip(used, marks, strict=True)])
    across = [column.name for column in used]
    down = across if key is None else [" ".join((name or "").split()) for name in columns[key].text.to_pylist()]
    label = None if key is None else columns[key]
    if key is not None and len(set(down)) == n and set(down) == set(across):
        places = {name: place for place, name in enumerate(across)}
        return label, down, matrix if down == across else matrix[:, [places[name] for name in down]]
    if down[:-1] == across[1:] and down != across and not across[0].isdecimal():  # R prints no first row or last column
        return label, [across[0], *down], np.pad(matrix, ((1, 0), (0, 1)), constant_values=np.nan)
    return label, None, matrix


def _is_blank_above(matrix: np.ndarray, zeros: bool) -> bool:
    """Whether there is nothing above the diagonal. Most matrices are settled by their first row."""
    rows = (matrix[row, row + 1 :] for row in range(len(matrix)))
    return all(np.isnan(row).all() or (zeros and not np.nan_to_num(row).any()) for row in rows)


def looks_like_matrix(table: np.ndarray, named_alike: bool = False) -> bool:
    if not 1 < table.shape[0] == table.shape[1] or table.dtype == bool:
        return False
    if len(table) > 2 and any(_is_blank_above(side, zeros=False) for side in (table, table.T)):
        return True
    noise = _NOISE * float(np.fmax.reduce(abs(table), None, where=np.isfinite(table), initial=0))
    hollow = noise > 0 and not (abs(table.diagonal()) > noise).any()
    if hollow and (named_alike or (len(table) > 2 and any(_is_blank_above(side, True) for side in (table, table.T)))):
        return True
    return (hollow or named_alike) and np.allclose(table, table.T, rtol=0, atol=noise, equal_nan=True)


def completed(matrix: np.ndarray) -> np.ndarray:
    """With an empty diagonal set to zero, and a half that is empty or all zeros mirrored from the other."""
    if matrix.ndim != 2:
        return matrix
    lower = next((side for side in (matrix, matrix.T) if _is_blank_above(side, zeros=True)), None)
    if lower is not None:
        matrix = np.where(np.tri(len(lower), dtype=bool), lower, lower.T)
    if np.isnan(diagonal := matrix.diagonal()).any():
        matrix = matrix.copy()
        np.fill_diagonal(matrix, np.nan_to_num(diagonal))
    return matrix


def find_pairs(columns: list[Column]) -> tuple[Column, Column] | None:
    """The two columns of names, if each row of the sheet says how near two things are."""
    front = [column for column in columns[:_LABEL_COLUMNS] if not (column.is_vector or column.is_opaque)]
    return next((pair for pair in combinations(front, 2) if _are_pairs(*pair, columns)), None)


def _are_pairs(first: Column, second: Column, columns: list[Column]) -> bool:
    """Both draw on one set of names, or are headed so, and hardly a pair comes twice."""
    if first.is_numeric != second.is_numeric or any(c.is_date or c.is_empty for c in (first, second)):
        return False
    others = [c for c in columns if c not in (first, second) and c.heading != Heading.ROW_NAMES]
    n, narrow = len(first.cells), len(others) == 1
    if not any(column.is_numeric and not column.is_empty for column in others):
        return False
    headed = narrow and f"{first.name} {second.name}".casefold() in _PAIR_HEADINGS
    if first.is_numeric:
        if not (narrow and first.is_whole and second.is_whole):
            return False
        if not (headed or first.heading >= Heading.KEY or _is_triangle(first.plain, second.plain, others[0].plain)):
            return False
    elif any(not column.is_numeric and column.is_text and len(column.distinct) == n for column in others[:2]):
        return False  # each row has a name of its own
    elif (
        narrow
        and first.name[:-1] == second.name[:-1] != "column"
        and first.name[-1] + second.name[-1] in ("12", "ab", "AB")
    ):
        headed = len(first.name) > 2  # doc1 and doc2, but not Q1 and Q2
    shared = pc.sum(pc.is_in(first.distinct, second.distinct)).as_py() or 0
    sizes = len(first.distinct), len(second.distinct)
    if not headed and (sum(sizes) - shared < 3 or 2 * shared < min(sizes) or sizes[0] == n):
        return False
    return len(pa.table([first.text, second.text], ["a", "b"]).group_by(["a", "b"]).aggregate([])) >= 0.9 * n


def _is_triangle(first: Any, second: Any, values: np.ndarray | None) -> bool:
    """Of numbered things: pairs in one order only, or all pairs, with zero from each to itself. A grid is neither."""
    own, things = first == second, len(np.union1d(first, second))
    if values is None or len(first) < 6 or values[own].any():
        return False
    one_order = (first <= second).all() or (first >= second).all()
    return len(first) in (things * (things - 1), things**2) or bool(one_order and len(first) > things)
