"""Matrices of distances whose lines differ in length, as PHYLIP, mothur and Mash write them."""

import re
from collections.abc import Callable

import numpy as np

from gpuclust.cli.reading import spelling
from gpuclust.cli.reading.sheet import Row, Sheet, gather

_BARE, _ZERO = re.compile(spelling.BARE), re.compile(r"-?0*[.,]?0+([eE][-+]?\d+)?|0\.|.*[eE]-(0?[7-9]|[1-9]\d)")
_TOP = re.compile(r"1(00)?([.,]0*)?")  # on the diagonal of similarities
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
    (first, text), *rest = [(number, line.rstrip()) for number, line in enumerate(lines, 1) if line.strip()]
    size, rows = int(text), list[Row]()
    for number, line in rest:
        words = line.split()
        if rows and len(rest) > size and line[0].isspace() and _BARE.match(words[0]):
            rows[-1][1].extend(words)
        else:
            rows.append((number, words))
    sheet = _square(rows, spaced_names=True)
    sheet = sheet or _square([(line, _unjoined(words)) for line, words in rows], spaced_names=True)
    cut_short = all(len(w) == size + 1 and _ZERO.fullmatch(w[at + 1]) for at, (_, w) in enumerate(rows[:size]))
    if len(rows) != size and (sheet or cut_short):
        raise ValueError(f"line {first} promises {size:,} rows of distances, but the file has {len(rows):,}")
    return sheet and sheet._replace(content="distances")


def _unjoined(words: list[str]) -> list[str]:
    """PHYLIP proper gives a name ten characters, and a number may follow with no space."""
    parts = re.fullmatch(r"(.{10})(\d+\.\d+)", words[0])
    return [*parts.groups(), *words[1:]] if parts else words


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


def _is_score(cell: str) -> bool:
    return cell == "NA" or bool(_BARE.match(cell))


def _is_own(cell: str) -> bool:
    """Whether it could be a row's score with itself."""
    return bool(_ZERO.fullmatch(cell) or _TOP.fullmatch(cell))


def _square(rows: list[Row], spaced_names: bool = False, diagonal: bool = False) -> Sheet | None:
    """The square sheet, with an empty half, if the rows have one of the shapes."""
    n = len(rows)
    for shape in _SHAPES[1 - spaced_names : 3 if diagonal else None]:
        names, square = [], []
        for row, (line, cells) in enumerate(rows):
            columns = shape(row, n)
            name, values = cells[: (split := len(cells) - len(columns))], cells[split:]
            if split < 1 or (split > 1 and not spaced_names) or not all(map(_is_score, values)):
                break
            if any(_BARE.match(word) for word in name[1:-1]) or (
                "." in name[-1] and split > 1 and _BARE.match(name[-1])
            ):
                break  # a name may end in a whole number, like Sample 1, but these are distances
            if row in columns and shape is not _SHAPES[0] and not _is_own(values[row - columns.start]):
                break
            names.append(" ".join(name))
            square.append((line, [names[-1], *[""] * columns.start, *values, *[""] * (n - columns.stop)]))
        else:
            return gather(["", *names], square)._replace(keys=(0,)) if n > 1 else None
    return None
