"""CSV and its relatives: find the separator, the header and the rows."""

import csv
import gzip
import re
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpuclust.cli.arguments import SEPARATORS
from gpuclust.cli.messages import count, say
from gpuclust.cli.reading import spelling
from gpuclust.cli.reading.sheet import Sheet, id_likeness
from gpuclust.inputs.errors import listed

_HEAD = 100  # lines that the layout is read from
_BATCH = 200_000  # cells held as Python strings at a time
_BARE, _NUMBER_LIKE = re.compile(spelling.BARE), re.compile(spelling.NUMBER_LIKE)
_GAPS = {"", *spelling.NUMBER_GAPS}


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_delimited(path: Path, options: Namespace) -> Sheet:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding=options.encoding, newline="") as file:
            return _read(file, options)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {options.encoding.removesuffix('-sig')} text: name its encoding, such as "
            "--encoding cp1252 (Excel's CSV in Western Europe and the Americas) or --encoding utf-16 (its Unicode text)"
        ) from error


def _read(file: Iterator[str], options: Namespace) -> Sheet:
    first_lines = list(islice(file, _HEAD + max(options.skip, default=0)))
    if any(line.count("\0") > len(line) // 3 for line in first_lines):
        raise UnicodeError
    separator = options.sep or _choose_separator(first_lines)
    rows = _rows(chain(first_lines, file), separator, set(options.skip))
    head = [Row(*row) for row in islice(rows, _HEAD)]
    if not head:
        raise ValueError("the file has no rows")
    width = _usual_width(row.cells for row in head)[0]
    titles = 0
    while options.header is not False and titles < len(head) - 2 and _is_title(head[titles].cells, width):
        titles += 1
    if titles:
        say("skipped", f"line {listed([row.line for row in head[:titles]])}, above the table")
    head = head[titles:]
    if len(head) == 1:
        raise ValueError(f"clustering needs at least two rows, but the file has only line {head[0].line}")
    if titles and not first_lines[0].startswith("#") and all(map(_BARE.match, head[0].cells)):
        raise ValueError(
            f"the lines above line {head[0].line} have too few cells to be its header: check the separator (--sep), "
            "or leave them out with --skip"
        )
    if options.header or (options.header is None and _has_header(head, width)):
        names, head = _names(head, width, separator), head[1:]
    else:
        say("header", f"none, so line {head[0].line} is data (--header if it names the columns)")
        names = [f"column{column + 1}" for column in range(width)]
    return _gather(names, chain(head, rows), separator)


def _rows(lines: Iterable[str], separator: str, skip: set[int]) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something. A `Row` would take as long to make as a short line does to parse."""
    kept = ("" if number in skip else line.rstrip(" \r\n") + "\n" for number, line in enumerate(lines, 1))
    reader = csv.reader(kept, delimiter=separator, skipinitialspace=True, strict=True)  # else a stray quote eats rows
    start = 1
    try:
        for cells in reader:
            if cells and (cells[0].strip() or any(map(str.strip, cells))):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {start} cannot be read ({error}): look for a stray or unclosed quote") from error


def _usual_width(rows: Iterable[list[str]]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    return max(Counter(map(len, rows)).items(), key=lambda item: item[::-1], default=(0, 0))


def _choose_separator(lines: list[str]) -> str:
    """The one that gives the most lines the same number of cells. Spaces count only where nothing else does."""
    lines = [line for line in lines if line.strip() and not line.startswith("#")] or lines
    scores: dict[str, int] = {}
    for separator in filter("".join(lines).__contains__, SEPARATORS.values()):
        try:
            width, rows = _usual_width(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        except csv.Error:  # the wrong separator can make a whole line one overlong cell
            continue
        if width > 1 and (separator != " " or not scores):
            scores[separator] = rows
    return max(scores, key=scores.__getitem__, default=",")


def _is_title(cells: list[str], width: int) -> bool:
    if cells[0].startswith("#") and len(cells) != width:
        return True
    return width > 1 and (len(cells) < width - 1 or not any(cells[1:]))


def _numberness(cell: str) -> int:
    return 2 if _BARE.match(cell) else bool(_NUMBER_LIKE.match(cell))


def _is_above_header(top: list[str], rows: list[list[str]]) -> bool:
    """Whether this is a row of headings that each span several columns, with the columns' own names below."""
    if not any(cell and not name for name, cell in zip(top[1:], rows[0][1:], strict=True)):
        return False
    return all(cell not in rest and not _numberness(cell) for cell, *rest in zip(*rows, strict=True) if cell)


def _has_header(head: list[Row], width: int) -> bool:
    """Whether the first row names the columns. Taking a row for the header, or the reverse, would go unnoticed."""
    top = [cell.strip() for cell in head[0].cells]
    if len(top) != width:
        return True
    rows = [row.cells for row in head[1:] if len(row.cells) == width]
    if len(rows) > 2 and _is_above_header(top, rows):
        raise ValueError(
            f"line {head[0].line} leaves columns unnamed that line {head[1].line} seems to name: pass "
            f"--skip {head[0].line}, or --header if it is the only header"
        )
    numbers, words, recurring = [], [], 0
    for name, column in zip(top, zip(*rows, strict=True), strict=False):
        known = [cell for cell in map(str.strip, column) if cell not in _GAPS]
        if not known or name in _GAPS:
            continue
        if not (usual := median_low(map(_numberness, known))):
            words.append(name)
            recurring += name in known
        elif _numberness(name) < usual:
            return True
        else:
            numbers.append(name)
    whole = [int(name) for name in numbers if name.isdecimal()]
    counting = len(whole) == len(numbers) > 1 and whole == sorted(set(whole))  # like years or time points
    if numbers and not counting and (recurring or not words) and (top[0] or not all(row[0] for row in rows)):
        return False
    if not recurring and (not numbers or (id_likeness(top[0]) and (words or not top[0]))):
        return True
    if counting and words and not recurring and whole[0] >= 1500 and whole[-1] <= 2200:
        return True
    raise ValueError(
        f"line {head[0].line} ({listed(top)}) could be column names or a row of data: pass --header or --no-header"
    )


def _names(head: list[Row], width: int, separator: str) -> list[str]:
    names = [" ".join(cell.split()) for cell in head[0].cells]
    if len(names) == width - 1:
        if not any(row.cells[-1].strip() for row in head[1:]):
            return [*names, ""]
        if separator in "\t " and not id_likeness(names[0]):  # R's write.table gives the row names no heading
            return ["", *names]
    while len(names) > width and not names[-1]:
        names.pop()
    return names


def _gather(names: list[str], rows: Iterator[tuple[int, list[str]]], separator: str) -> Sheet:
    width, lines, batches, batch = len(names), [], [], []
    for line, cells in rows:
        if len(cells) != width:
            _trim(cells, names, line, separator)
        lines.append(line)
        batch += cells
        if len(batch) >= _BATCH:
            batches.append(pa.array(batch, pa.large_string()))
            batch.clear()
    text = pa.concat_arrays([*batches, pa.array(batch, pa.large_string())])
    batches.clear()
    columns = [text.take(np.arange(column, len(text), width)) for column in range(width)]
    return Sheet(names, columns, np.array(lines), separator)


def _trim(cells: list[str], names: list[str], line: int, separator: str) -> None:
    """Forgive a row its trailing separators, or their lack, and nothing else."""
    if any(map(str.strip, cells[len(names) :])) or any(names[len(cells) :]):
        name = next((name for name, symbol in SEPARATORS.items() if symbol == separator), repr(separator))
        raise ValueError(
            f"line {line} has {count(len(cells), 'cell')} where the table has {len(names)}, with {name} as the "
            f"separator: correct the line, leave it out with --skip {line}, or name another separator with --sep"
        )
    cells[:] = (cells + [""] * len(names))[: len(names)]
