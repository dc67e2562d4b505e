"""A file's cells, before any column has been given a meaning."""

import re
from typing import Any, NamedTuple

import numpy as np

from gpuclust.inputs.errors import listed

_ID_NAMES = {"", "id", "#", "unnamed 0", "index level 0"}
_ID_WORDS = {"id", "uuid", "identifier"}
_SUBJECTS = {
    *("name", "key", "index", "row", "no", "nr", "code", "sku", "account", "gene", "probe", "sample", "subject"),
    *("respondent", "participant", "patient", "customer", "user", "student", "case", "item", "record"),
}


class Sheet(NamedTuple):
    """Named Arrow arrays of one length. Those of a text file are all strings."""

    names: list[str]
    columns: list[Any]
    lines: np.ndarray | None = None  # of a text file: where each row starts, from 1
    separator: str | None = None

    def place(self, row: int) -> str:
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"

    def title(self, column: int) -> str:
        return self.names[column] or f"column{column + 1}"

    def find(self, name: str, flag: str) -> int:
        """The column that an option names. Letter case counts only where it has to."""
        titles = [self.title(column) for column in range(len(self.names))]
        found = [column for column, title in enumerate(titles) if title == name]
        found = found or [column for column, title in enumerate(titles) if title.casefold() == name.casefold()]
        if not found:
            raise ValueError(f"{flag}: there is no column {name!r}; the file has {listed(titles)}")
        if len(found) > 1:
            raise ValueError(f"{flag}: columns {listed([c + 1 for c in found])} are all named {name!r}; rename them")
        return found[0]


def id_likeness(name: str) -> int:
    """3 for the name of an id column, 2 for one like `storeID`, 1 for one like `patient`, and otherwise 0."""
    words = re.findall(r"[^\W_]+|#", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    if " ".join(words) in _ID_NAMES:
        return 3
    if _ID_WORDS & {words[0], words[-1]} or (words[-1].endswith("id") and words[-1][:-2] in _SUBJECTS):
        return 2
    return int(words[0] in _SUBJECTS and set(words[1:]) <= {"no", "nr", "number", "name", "code", "#"})
