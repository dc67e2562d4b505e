"""Matrices of distances whose lines differ in length, as PHYLIP, mothur and Mash write them."""

import re
from collections.abc import Callable

import numpy as np

from gpuclust.cli.reading import spelling
from gpuclust.cli.reading.sheet import Row, Sheet, gather

_BARE, _ZERO = re.compile(spelling.BARE), re.compile(r"-?0*[.,]?0+([eE][-+]?\d+)?|0\.|.*[eE]-(0?[7-9]|[1-9]\d)")
_BLANKS = {"", *spelling.MISSING_NUMBERS, *spelling.DASHES}
_SHAPES: tuple[Callable[[int, int], range], ...] = (  # the columns that a row has; the fuller shapes come first
    lambda row, n: range(n),
    lambda row, n: range(row + 1),
    lambda row, n: range(row, n),
    lambda row, n: range(row),
    lambda row, n: range(row + 1, n),
)


def read_phylip(lines: list[str]) -> Sheet | None:
    """The first line counts the rows. Each has a name, perhaps of several words, and may go on over several lines."""
    (_, (size,)), *rest = [(number, line.split()) for number, line in enumerate(lines, 1) if line.strip()]
    rows: list[Row] = []
    for number, words in rest:
        if rows and len(rest) > int(size) and lines[number - 1][0].isspace() and _BARE.match(words[0]):
            rows[-1][1].extend(words)
        else:
            rows.append((number, words))
    sheet = _square(rows, spaced_names=True) if len(rows) == int(size) else None
    return sheet and sheet._replace(content="distances")


def _filled(cells: list[str]) -> list[str]:
    return [cells[0].strip(), *(cell for cell in map(str.strip, cells[1:]) if cell not in _BLANKS)]


def is_staircase(head: list[Row]) -> bool:
    """Whether, below the first, each row is a cell longer than the one before, or each a cell shorter."""
    return len(head) > 2 and set(np.diff([len(_filled(cells)) for _, cells in head[1:]])) in ({1}, {-1})


def read_triangle(rows: list[Row]) -> Sheet | None:
    """One triangle, with or without names, a header and the diagonal."""
    even = len({len(cells) for _, cells in rows}) == 1
    rows = [(line, _filled(cells)) for line, cells in rows]
    if sheet := _square([(line, [str(at), *cells]) for at, (line, cells) in enumerate(rows)], diagonal=True):
        return sheet
    (line, header), body = rows[0], rows[1:]
    names = [cells[0] for _, cells in body]
    if header[-len(names) :] == names:  # the usual reading takes lines of one length
        return None if even else _square(body)
    if header[1 - len(names) :] == names[:-1] and len(header) >= len(names):  # R prints no first row or last column
        return None if even else _square([(line, [header[-len(names)]]), *body])
    return _square(rows) if header[0] else None


def _square(rows: list[Row], spaced_names: bool = False, diagonal: bool = False) -> Sheet | None:
    """The square sheet, with an empty half, if the rows have one of the shapes."""
    n = len(rows)
    for shape in _SHAPES[1 - spaced_names : 3 if diagonal else None]:
        names, square = [], []
        for row, (line, cells) in enumerate(rows):
            columns = shape(row, n)
            name, values = cells[: (split := len(cells) - len(columns))], cells[split:]
            if split < 1 or (split > 1 and not spaced_names) or not all(map(_BARE.match, values)):
                break
            if row in columns and not _ZERO.fullmatch(values[row - columns.start]):
                break
            names.append(" ".join(name))
            square.append((line, [names[-1], *[""] * columns.start, *values, *[""] * (n - columns.stop)]))
        else:
            return gather(["", *names], square)._replace(keys=(0,)) if n > 1 else None
    return None
