"""Errors that say where in the data the fault is, in a form that a caller can read or reword."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

NAMED = 5  # rows, columns or cells that a message lists

Axis = Literal["row", "column"]


def listed(items: Sequence[Any]) -> str:
    """The first few items, for a message."""
    more = f" and {len(items) - NAMED} more" if len(items) > NAMED else ""
    return ", ".join(map(str, items[:NAMED])) + more


class Place(NamedTuple):
    """The part of a message that names some rows or columns."""

    axis: Axis
    members: tuple[Any, ...]
    text: str

    def renamed(self, name: Callable[[Any], str]) -> "Place":
        names = [name(member) if at < NAMED else "" for at, member in enumerate(self.members)]
        return self._replace(text=" and ".join(names) if len(names) == 2 else listed(names))


Part = str | Place


def at_row(row: Any) -> Place:
    return Place("row", (int(row),), f"row {row}")


def at_pair(first: Any, second: Any) -> Place:
    return Place("row", (int(first), int(second)), f"rows {first} and {second}")


def at_column(name: Any) -> Place:
    return Place("column", (name,), f"column {name!r}")


def at_all(axis: Axis, members: Sequence[Any]) -> Place:
    """A bare list, for a message that has already said of what."""
    return Place(axis, tuple(members), listed(members))


class DataError(ValueError):
    """A fault in particular rows or columns of the input.

    Attributes
    ----------
    rows : list of int
        The rows at fault, counted from 0. Of many bad cells only the first few are looked for.
    columns : list
        The columns at fault: by name where the metric reads a frame's columns by name, and else by position.
    """

    def __init__(self, *parts: Part) -> None:
        super().__init__("".join(part.text if isinstance(part, Place) else part for part in parts))
        self.parts = parts

    @property
    def rows(self) -> list[int]:
        return self._members("row")

    @property
    def columns(self) -> list[Any]:
        return self._members("column")

    def _members(self, axis: Axis) -> list[Any]:
        places = (part for part in self.parts if isinstance(part, Place) and part.axis == axis)
        return list(dict.fromkeys(member for place in places for member in place.members))

    def reworded(
        self, row: Callable[[int], str] | None = None, column: Callable[[Any], str] | None = None
    ) -> "DataError":
        """The same error, with what these functions return in place of "row 3" and "column 'age'"."""
        names = {"row": row, "column": column}
        return type(self)(*(p.renamed(f) if isinstance(p, Place) and (f := names[p.axis]) else p for p in self.parts))


class UndefinedDistanceError(DataError):
    """The values are valid, but the metric gives no distance for these rows."""


def cells_error(problem: str, cells: Iterable[Sequence[Any]], advice: str = "") -> DataError:
    """Names the first few of these (row, column) cells."""
    parts: list[Part] = []
    for row, column in list(cells)[:NAMED]:
        parts += ["; " if parts else ", first at ", at_row(row), ", ", at_column(column)]
    return DataError(problem, *parts, advice)
