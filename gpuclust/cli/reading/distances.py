"""A matrix of distances or similarities, whole or half filled."""

from argparse import Namespace

import numpy as np

from gpuclust.cli.messages import count, say
from gpuclust.cli.reading import scores, spelling
from gpuclust.cli.reading.columns import Column
from gpuclust.cli.reading.decimals import decimal_marks
from gpuclust.cli.reading.frame import Frame
from gpuclust.cli.reading.headings import Heading
from gpuclust.cli.reading.ids import named_id, read_ids
from gpuclust.cli.reading.sheet import Sheet

_LABEL_COLUMNS = 4  # the names of the rows are among this many first columns
_SAMPLED_ROWS = 20
MATRIX_ADVICE = (
    "the table looks like a matrix of distances or similarities: pass --metric precomputed for distances, "
    "--similarity for similarities, or --metric euclidean to cluster its rows as measurements"
)


def read_matrix(sheet: Sheet, options: Namespace) -> Frame:
    """No column is judged here, since a column of distances may be empty or count from 0."""
    key, names, matrix = _square(sheet, options)
    say("read", f"{'similarities' if options.similarity else 'distances'} among {count(len(matrix), 'row')}")
    if len(matrix) > sheet.height:
        say("id", "the names of the rows and columns")
        return completed(Frame(len(matrix), matrix, [], names, "id", content="distances"), options)
    return completed(Frame(len(matrix), matrix, [], *read_ids(key), sheet.lines, "distances"), options)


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
            f"distances or similarities need a square matrix, but the file has {count(n, 'row')} and "
            f"{count(len(used), 'column')} of numbers: see --pairs, --metric, --id, --exclude, --skip and --header"
        )
    marks = decimal_marks(used, options.decimal)
    matrix = np.column_stack([column.numbers(mark, scores=True) for column, mark in zip(used, marks, strict=True)])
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
    noise = scores.NOISE * float(np.fmax.reduce(abs(table), None, where=np.isfinite(table), initial=0))
    hollow = noise > 0 and not (abs(table.diagonal()) > noise).any()
    if hollow and (named_alike or (len(table) > 2 and any(_is_blank_above(side, True) for side in (table, table.T)))):
        return True
    even = len(table) > 2 and np.ptp(table.diagonal().astype(np.float64)) <= noise < table[0, 0] > table[0, 1:].min()
    return (hollow or even or named_alike) and np.allclose(table, table.T, rtol=0, atol=noise, equal_nan=True)


def completed(frame: Frame, options: Namespace) -> Frame:
    """With a distance in every cell of the matrix or condensed vector. One that needs nothing is not copied."""
    matrix, square = frame.values, frame.values.ndim == 2
    if square:
        lower = next((side for side in (matrix, matrix.T) if _is_blank_above(side, zeros=True)), None)
        matrix = matrix if lower is None else np.where(np.tri(frame.n, dtype=bool), lower, lower.T)
        rows = range(0, frame.n, frame.n // _SAMPLED_ROWS + 1)
        own, others = matrix.diagonal(), np.concatenate([np.delete(matrix[row], row) for row in rows])
        scores.refuse_similarities(scores.sign_of_similarity(own, others), own, options)
    matrix, top = scores.as_distances(matrix, options)
    incomplete = np.isnan(matrix.min())
    if square and (incomplete or top is not None):
        matrix = np.where(np.isnan(matrix), matrix.T, matrix)
        np.fill_diagonal(matrix, np.nan_to_num(matrix.diagonal()) if top is None else 0)
    if square and options.directions:
        matrix = scores.DIRECTIONS[options.directions](matrix, matrix.T)
    if incomplete and (blank := np.isnan(matrix)).any():
        pairs = count(int(blank.sum()) // (1 + square), "pair")
        if options.absent is None:
            first = (
                ", first {} and {}".format(*map(frame.place, divmod(int(blank.argmax()), frame.n))) if square else ""
            )
            advice = "--absent inf if they never join" if top is None else "--absent 0 if they have nothing in common"
            raise ValueError(f"there is no score for {pairs}{first}: give them one, such as {advice}")
        say("absent", f"{pairs}, given the score {options.absent.value:g}")
        matrix = np.where(blank, scores.distance_of(options.absent, top, "--absent"), matrix)
    return frame._replace(values=matrix, top=top)


def refuse_asymmetry(frame: Frame, rows: list[int]) -> None:
    """In the command's words, if that is why the library has refused the matrix and named these rows."""
    if not isinstance(matrix := frame.values, np.ndarray) or matrix.ndim != 2 or len(rows) not in (0, 2):
        return
    one, other = rows or divmod(int((matrix != matrix.T).argmax()), frame.n)
    if min(both := np.array([matrix[one, other], matrix[other, one]])) >= 0 and both[0] != both[1]:
        there, back = both if frame.top is None else frame.top - both
        raise ValueError(
            f"the matrix is not symmetric: {frame.place(one)} and {frame.place(other)} have {there:.9g} one way and "
            f"{back:.9g} the other; pass --directions mean, or nearer or farther"
        )
