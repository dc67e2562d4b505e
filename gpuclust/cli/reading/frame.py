"""What reading a file comes to: the numbers that are clustered, and the names of their rows and columns."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.cli.reading.sheet import Content
from gpuclust.inputs.arrays import is_sparse


class Variable(NamedTuple):
    """A column of numbers. Those made from one column of vectors share its name."""

    name: str
    kind: str  # one of Gower's
    labels: tuple[str, ...] = ()  # of categories, or of declared levels: what each number stands for
    asked_for: bool = False  # an option names it


class Frame(NamedTuple):
    n: int
    values: Any  # (n, d), perhaps sparse, with categories numbered and NaN for missing values; or distances
    variables: list[Variable]  # one for each column; none for distances
    ids: list[str] | None = None  # without them, rows are numbered from 0
    id_name: str = "row"
    lines: np.ndarray | None = None
    content: Content = "anything"
    kept: np.ndarray | None = None  # `positions`, if some rows were left out
    top: float | None = None  # if the distances were read as similarities: the one that stands for 0

    def positions(self) -> np.ndarray:
        """Where each row is among all the file's rows."""
        return np.arange(self.n) if self.kept is None else self.kept

    def take(self, rows: np.ndarray) -> "Frame":
        ids, lines = self.ids and [self.ids[row] for row in rows], None if self.lines is None else self.lines[rows]
        return self._replace(n=len(rows), values=self.values[rows], ids=ids, lines=lines, kept=self.positions()[rows])

    def leaf_names(self) -> list[str] | None:
        """The ids, or else the rows' numbers, if those are no longer the leaves' own."""
        return self.ids or (None if self.kept is None else list(map(str, self.kept)))

    def has_missing(self) -> bool:
        return bool(np.isnan(self.values.min()))

    def has_every_distance(self) -> bool:
        """Silhouettes and medoids need them all, and finite."""
        return self.content != "distances" or not (is_sparse(self.values) or np.isinf(self.values.max()))

    def place(self, row: int) -> str:
        """A row, for a message."""
        place = f"row {self.positions()[row]}" if self.lines is None else f"line {self.lines[row]}"
        return place if self.ids is None else f"{place} ({self.ids[row]})"

    def title(self, column: int) -> str:
        """A column, for a message."""
        return f"column {self.variables[column].name}"
