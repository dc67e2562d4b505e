"""Points for formulas whose rows lie elsewhere: each is the number of a row."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def row_keys(rows: Sequence[Any] | np.ndarray, contents: Callable[[Any], bytes] = np.ndarray.tobytes) -> np.ndarray:
    """For each row, the first one with the same contents, so that copies are equal points."""
    firsts: dict[int, int] = {}
    keys = np.empty((len(rows), 1))
    for i, row in enumerate(rows):
        first = firsts.setdefault(hash(own := contents(row)), i)
        keys[i] = first if first == i or contents(rows[first]) == own else i
    return keys
