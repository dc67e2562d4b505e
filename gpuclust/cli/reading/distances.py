"""Distances in a sheet: a matrix, whole or half filled, and a list of pairs."""

from argparse import Namespace
from itertools import combinations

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
_PAIR_HEADINGS = {"source", "target"}, {"from", "to"}, {"query", "subject"}, {"query", "target"}, {"i", "j"}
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
    if len(columns) < 3 or not any(column.is_numeric and not column.is_empty for column in columns[2:]):
        return None
    return next((pair for pair in combinations(front, 2) if _are_pairs(*pair, columns)), None)


def _are_pairs(first: Column, second: Column, columns: list[Column]) -> bool:
    """Both draw on one set of names, and hardly a pair comes twice."""
    narrow = len([column for column in columns if column.heading != Heading.ROW_NAMES]) == 3
    if first.is_numeric != second.is_numeric or first.is_date or (first.is_numeric and not (first.is_whole and narrow)):
        return False
    if second is columns[-1] or first.is_empty or (first.is_numeric and not second.is_whole):
        return False
    headed = {first.name.casefold(), second.name.casefold()} in _PAIR_HEADINGS
    if first.is_numeric and not headed and first.heading < Heading.KEY:
        return _is_every_pair(first.plain, second.plain, columns[-1].plain)
    n, shared = len(first.cells), pc.sum(pc.is_in(first.distinct, second.distinct)).as_py() or 0
    names = len(first.distinct) + len(second.distinct) - shared
    if names < 3 or 2 * shared < min(len(first.distinct), len(second.distinct)) or len(first.distinct) == n:
        return headed and narrow and names > 2 and shared > 0
    others = (column for column in columns[:_LABEL_COLUMNS] if column not in (first, second))
    if any(column.is_text and not column.is_numeric and len(column.distinct) == n for column in others):
        return False  # each row has a name of its own
    return len(pa.table([first.text, second.text], ["a", "b"]).group_by(["a", "b"]).aggregate([])) >= 0.9 * n


def _is_every_pair(first: np.ndarray | None, second: np.ndarray | None, values: np.ndarray | None) -> bool:
    """Numbered things: a triangle of pairs, or a square that is zero from each to itself. A grid is neither."""
    if first is None or second is None or values is None or len(first) < 6:
        return False
    n, things = len(first), len(np.union1d(first, second))
    half, own = things * (things - 1) // 2, first == second
    if n not in (half, half + things, 2 * half, 2 * half + things) or values[own].any():
        return False
    return len(np.unique([first, second], axis=1).T) == n and (n == half or n == 2 * half or own.sum() == things)
