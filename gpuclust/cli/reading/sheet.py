"""A file's cells, before any column has been given a meaning."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from gpuclust.inputs.errors import listed

_BATCH = 200_000  # cells held as Python strings at a time

Row = tuple[int, list[str]]  # the line where it starts, from 1, and its cells
Content = Literal["anything", "one unit", "distances"]  # what a file's format says that its numbers are


class Sheet(NamedTuple):
    """Named Arrow arrays of one length. Those of a text file or a workbook are all strings."""

    names: list[str]
    columns: list[Any]
    lines: np.ndarray | None = None  # of a text file or a workbook: where each row starts, from 1
    separator: str | None = None  # of a text file
    headed: bool = True  # whether the names come from the file
    keys: tuple[int, ...] = ()  # the columns that the format says name the rows
    notes: tuple[int, ...] = ()  # those that it says only describe them
    content: Content = "anything"

    @property
    def height(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def place(self, row: int) -> str:
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"

    def title(self, column: int) -> str:
        return self.names[column] or f"column{column + 1}"

    def matches(self, name: str) -> list[int]:
        """The columns of this name. Letter case counts only where it has to."""
        titles = [self.title(column) for column in range(len(self.names))]
        found = [column for column, title in enumerate(titles) if title == name]
        return found or [column for column, title in enumerate(titles) if title.casefold() == name.casefold()]

    def find(self, name: str, flag: str) -> int:
        """The column that an option names."""
        if not (found := self.matches(name)):
            titles = [self.title(column) for column in range(len(self.names))]
            raise ValueError(f"{flag}: there is no column {name!r}; the file has {listed(titles)}")
        if len(found) > 1:
            raise ValueError(f"{flag}: columns {listed([c + 1 for c in found])} are all named {name!r}; rename them")
        return found[0]


def gather(names: list[str], rows: Iterable[Row]) -> Sheet:
    """The sheet of rows that each have a cell for every name."""
    lines, batches, batch = [], [], []
    for line, cells in rows:
        lines.append(line)
        batch += cells
        if len(batch) >= _BATCH:
            batches.append(pa.array(batch, pa.large_string()))
            batch.clear()
    text = pa.concat_arrays([*batches, pa.array(batch, pa.large_string())])
    batches.clear()
    columns = [text.take(np.arange(column, len(text), len(names))) for column in range(len(names))]
    return Sheet(names, columns, np.array(lines))
