"""CSV and its relatives: from bytes to rows of cells."""

import bz2
import csv
import gzip
import io
import lzma
import os
import re
import zlib
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from gpuclust.cli.arguments import SEPARATORS
from gpuclust.cli.reading.layout import HEAD, lay_out, usual_width
from gpuclust.cli.reading.sheet import Content, Row, Sheet
from gpuclust.cli.reading.triangles import read_phylip
from gpuclust.core import memory

COMPRESSIONS: dict[str, Callable[[BinaryIO], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_CHUNK = 1 << 20
_TEXT_COPIES, _CELL_BYTES = 2, 32  # a cell has an offset in each copy of the text, and is held twice as a number
_ANNOTATED: dict[str, tuple[tuple[str, ...], Content]] = {  # how a format starts, how its notes do, and what it holds
    r'"?(!Series_|!Sample_|!series_matrix|\^[A-Z]+ = )': (("!", '"!', "^", "#"), "one unit"),  # GEO
    r"# (\w*BLAST|DIAMOND)": (("#",), "anything"),
}


class _Metered(io.RawIOBase):
    """A file's unpacked bytes. Refuses as soon as the part read so far shows that the whole cannot fit in memory."""

    def __init__(self, packed: BinaryIO, path: Path) -> None:
        self.packed, self.path, self.size = packed, path, os.fstat(packed.fileno()).st_size
        self.stream = COMPRESSIONS.get(path.suffix.lower(), lambda plain: plain)(packed)
        self.needed, self.free = 0, memory.free_host_memory()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            chunk = self.stream.read(_CHUNK if len(buffer) > _CHUNK else len(buffer))
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise ValueError(f"{self.path} is damaged or cut short: {error}") from error
        cells = len(chunk) - len(chunk.translate(None, b",\t;|\n"))
        self.needed += _TEXT_COPIES * len(chunk) + _CELL_BYTES * cells
        if self.needed > _CHUNK:
            share = self.packed.tell() / self.size if self.size else 1  # a pipe has no size
            memory.require(self.needed / share, self.free, f"reading {self.path}")
        buffer[: len(chunk)] = chunk
        return len(chunk)


def read_delimited(path: Path, options: Namespace) -> Sheet:
    try:
        with path.open("rb") as packed:
            unpacked = io.BufferedReader(_Metered(packed, path), _CHUNK)
            return _read(io.TextIOWrapper(unpacked, options.encoding, newline=""), options)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {options.encoding.removesuffix('-sig')} text: name its encoding, such as "
            "--encoding cp1252 (Excel's CSV in Western Europe and the Americas) or --encoding utf-16 (its Unicode text)"
        ) from error


def _read(lines: Iterator[str], options: Namespace) -> Sheet:
    """Lines that are left out become empty, so that the others keep their numbers."""
    if options.skip:
        lines = ("" if number in options.skip else line for number, line in enumerate(lines, 1))
    head, content = _head(lines), "anything"
    for start, (notes, holds) in _ANNOTATED.items():
        if re.match(start, next(filter(str.strip, head), "")):
            lines = _without_notes(chain(head, lines), notes)
            head, content = _head(lines), holds
    filled = [line for line in head if line.strip()]
    if filled and filled[0].strip().isdecimal() and any(len(line.split()) > 1 for line in filled):
        head += lines
        if sheet := read_phylip(head):
            return sheet
    separator = options.sep or _choose_separator(filled)
    quoted = all(line.startswith('"') for line in [line for line in filled if not line.startswith("#")][:2])
    sheet = lay_out(_rows(chain(head, lines), separator), separator, options, quoted)
    return sheet._replace(content="one unit", keys=(0,)) if content == "one unit" else sheet


def _without_notes(lines: Iterable[str], notes: tuple[str, ...]) -> Iterator[str]:
    return ("" if line.startswith(notes) else line for line in lines)


def _head(lines: Iterator[str]) -> list[str]:
    """The lines that the layout is read from. Comments and empty lines do not count."""
    head, filled = [], 0
    for line in lines:
        head.append(line)
        if (filled := filled + bool(line.strip() and not line.startswith("#"))) == HEAD:
            break
    return head


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows that hold something."""
    trimmed = (line.rstrip(" \r\n") + "\n" for line in lines)
    reader = csv.reader(
        trimmed, delimiter=separator, skipinitialspace=True, strict=True
    )  # else a stray quote eats rows
    start = 1
    try:
        for cells in reader:
            if cells and (cells[0].strip() or any(map(str.strip, cells))):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {start} cannot be read ({error}): correct a stray or unclosed quote, or pass --skip {start}"
        ) from error


def _choose_separator(lines: list[str]) -> str:
    """The one that gives the most lines the same number of cells. Spaces count only where nothing else does."""
    lines = [line for line in lines if not line.startswith("#")] or lines
    scores: dict[str, int] = {}
    for separator in filter("".join(lines).__contains__, SEPARATORS.values()):
        try:
            width, rows = usual_width(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        except csv.Error:  # the wrong separator can make a whole line one overlong cell
            continue
        if width > 1 and (separator != " " or not scores):
            scores[separator] = rows
    return max(scores, key=scores.__getitem__, default=",")
