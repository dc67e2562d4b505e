"""Rows and columns that are about the table rather than in it: further headers, weights, totals and footnotes."""

import re
from collections.abc import Iterable
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.cli.messages import spans
from gpuclust.cli.reading import spelling
from gpuclust.cli.reading.columns import Column
from gpuclust.cli.reading.sheet import Sheet

_TOTAL = r"(?:grand |sub-? ?)?(?:totals?|totale|totaal|sum|summe|somme|suma|gesamt|insgesamt)"
_WEIGHTS = "EWEIGHT|EORDER"
_STATISTIC = (
    rf"(?i:(?:.* )?(?:{_TOTAL}|mean|average)(?: ?\(.*)?|avg|median|overall|weights?|std|st\.?dev)|All|{_WEIGHTS}"
)
_BESIDE_ONE = r"(?i:min(?:imum)?|max(?:imum)?|sd|se|n|count|\d+%)"  # alone, Max is a name and SD a state
_ENDS = 4  # rows at the top and at the bottom, where headers and statistics stand
_BY_CHANCE = 0.01
_QUESTION = 0.1  # the chance that an answer is twice as long as any other, or ends in a question mark
_LABELLED = 200  # rows with "total" in their label whose sums are tried


def _stray(sheet: Sheet, rows: Iterable[int], what: str) -> ValueError:
    rows = sorted(set(rows))
    if sheet.lines is None:
        return ValueError(f"row {spans(rows)} looks like {what}: remove it, or pass --keep-all if it is data")
    lines = spans(sheet.lines[rows])
    subject, them = (f"line {lines} looks", "it") if len(rows) == 1 else (f"lines {lines} look", "them")
    return ValueError(f"{subject} like {what}: leave {them} out with --skip {lines}, or pass --keep-all for data")


def _rows_where(flags: pa.Array) -> list[int]:
    return pc.indices_nonzero(flags.fill_null(False)).to_pylist()


def refuse_headers(sheet: Sheet, columns: list[Column]) -> None:
    """Among categories a second header would pass for a row with rare answers. These are the columns in use."""
    if sheet.lines is None or not (columns := [column for column in columns if column.is_text]):
        return
    repeats = _rows_where(pc.equal(pc.utf8_trim_whitespace(sheet.columns[0]), sheet.names[0]))
    if repeats := [row for row in repeats[:_LABELLED] if _cells(sheet, row) == sheet.names and len(sheet.names) > 1]:
        raise _stray(sheet, repeats, "the header again")
    numbers = [column for column in columns if column.is_numeric]
    words = [column for column in columns if not column.is_numeric]
    for depth in range(min(_ENDS, (sheet.height - 1) // 2), 0, -1):
        if _are_headers(depth, numbers, words):
            raise _stray(sheet, range(depth), "more of the header")
    if len(columns) > 2 and columns[0] in words[:1]:
        last = sheet.height
        while last > sheet.height - _ENDS > 0 and _is_footnote(columns[0], last - 1):
            last -= 1
        if last < sheet.height:
            raise _stray(sheet, range(last, sheet.height), "a footnote")


def _cells(sheet: Sheet, row: int) -> list[str]:
    return [" ".join(column[row].as_py().split()) for column in sheet.columns]


def _is_footnote(first: Column, row: int) -> bool:
    text, *others = _cells(first.sheet, row)
    return not any(others) and len(_rows_where(pc.equal(first.text, text))) == 1


def _are_headers(depth: int, numbers: list[Column], words: list[Column]) -> bool:
    """Whether the first rows have no number and no answer that a later row has, and chance does not explain it."""
    said = np.zeros(depth, int)  # cells of each row that are unlike their column
    for column in numbers:
        top = column.text[:depth]
        if pc.any(pc.match_substring_regex(top, spelling.AMOUNT)).as_py():
            return False
        said += column.known[:depth].is_valid().to_numpy(zero_copy_only=False)
    chance = 1.0 if not said.all() or said.sum() < 2 else 0.0
    for column in words:
        top, rest = column.known[:depth], column.known[depth:].drop_null()
        if pc.any(pc.is_in(top, rest)).as_py():
            return False
        known = top.is_valid().to_numpy(zero_copy_only=False)
        singles = np.count_nonzero(pc.value_counts(rest).field("counts").to_numpy() == 1)
        chance *= ((singles + 1) / (len(rest) + 2)) ** known.sum()
        longest = pc.max(pc.utf8_length(rest)).as_py() or 0
        chance *= _QUESTION ** sum(len(cell) > 2 * longest or cell[-1] == "?" for cell in top.drop_null().to_pylist())
        said += known
    return bool(said.all() and said.sum() > 1 and chance < _BY_CHANCE)


def refuse_summaries(sheet: Sheet, labels: list[Column], numbers: np.ndarray, turned: bool) -> None:
    """A row of totals would be clustered as a far outlier. `labels` are the columns of text, the id first.

    The rows of a file that is to be `turned` are variables, which may well be called a weight or a mean.
    """
    rows = _sums_of_the_rest(numbers) if numbers.size else []
    for column in labels:
        totals = _rows_like(column, rf"(?i).*\b(?:{_TOTAL}{'|all' * column.is_naming})\b.*")[:_LABELLED]
        rows += [row for row in totals if _sums_its_neighbours(numbers, row)]
    if labels and turned:
        rows += _rows_like(labels[0], _WEIGHTS)
    elif labels:
        rows += _statistics(labels[0])
    if rows:
        raise _stray(sheet, rows, "a summary of the others, or their weights")


def _rows_like(column: Column, pattern: str) -> list[int]:
    return _rows_where(pc.match_substring_regex(column.text, f"^(?:{pattern}):?$"))


def _statistics(labels: Column) -> list[int]:
    """Rows labelled Total, and runs at either end that are labelled as statistics or are alone in having no label."""
    n, totals = len(labels.cells), _rows_like(labels, f"(?i:{_TOTAL})")
    if not labels.is_naming:  # one of the categories may be called Average
        return totals if len(totals) == 1 else []
    named = set(_rows_like(labels, _STATISTIC + ("|" if labels.known.null_count == 1 and n > _ENDS else "")))
    either = named | set(_rows_like(labels, _BESIDE_ONE))
    runs = [list(takewhile(either.__contains__, side)) for side in (range(n), reversed(range(n)))]
    return totals + [row for run in runs if named.intersection(run) and len(named) <= 2 * _ENDS for row in run]


def _sums_of_the_rest(numbers: np.ndarray) -> list[int]:
    """The rows that are, in half their columns or more, the sum of three or more other numbers."""
    with np.errstate(all="ignore"):
        halves = np.asarray(np.nansum(numbers, axis=0, dtype=np.float64)) / 2
        filled = np.count_nonzero(abs(numbers) > 0, axis=0)
        tried = np.flatnonzero((filled > 3) & (halves != 0))
        rows = np.nanargmax(abs(numbers[:, tried]), axis=0) if len(tried) else tried
        adds_up = np.isclose(numbers[rows, tried], halves[tried], rtol=1e-4, atol=0)
    found = []
    for row in np.unique(rows[adds_up]).tolist():
        sums, others = tried[adds_up & (rows == row)], np.count_nonzero(numbers[row, tried] == numbers[row, tried])
        at_an_end = row in (0, len(numbers) - 1)
        telling = len(sums) > 1 or (at_an_end and filled[sums[0]] > 4 and (others == 1 or halves[sums[0]] > 100))
        found += [row] if telling and 2 * len(sums) >= others else []
    return found


def _sums_its_neighbours(numbers: np.ndarray, row: int) -> bool:
    """Whether, in most of its columns, the row is the sum of a run of rows just above it or just below."""
    columns = np.flatnonzero(abs(numbers[row]) > 0)[:_ENDS]
    for run in (numbers[:row, columns][::-1], numbers[row + 1 :, columns]):
        sums = np.isclose(np.nancumsum(run, axis=0)[1:], numbers[row, columns], rtol=1e-4, atol=0)
        if 2 * sums.sum(axis=1).max(initial=0) > len(columns):
            return True
    return False


def total_column(names: list[str], numbers: np.ndarray) -> int | None:
    """The column that is called a total and is the sum of all the others."""
    for at, name in enumerate(names if len(names) > 2 else ()):
        if re.search(rf"(?<![a-z])(?:{_TOTAL}|all)(?![a-z])", name, re.IGNORECASE):
            with np.errstate(all="ignore"):
                if np.allclose(2 * numbers[:, at], np.nansum(numbers, axis=1), rtol=1e-4, atol=0):
                    return at
    return None
