"""MONA's input: two-valued columns as rows of packed bits, with missing values filled by the textbook rule."""

from typing import NamedTuple

import numpy as np

from gpuclust.inputs.errors import (
    DataError,
    at_column,
    at_row,
)
from gpuclust.inputs.frames import Frame
from gpuclust.measures.bits import words
from gpuclust.methods.categories import Levels, truths


class Proxies(NamedTuple):
    """A missing value in column f takes the value of column source[f], or its opposite. A source of -1 is none.

    One more column, of zeros, follows the table's. It fills the columns whose known values are all the same.
    """

    source: np.ndarray
    opposite: np.ndarray


def _plane(cells: np.ndarray) -> np.ndarray:
    """A column of truth values, 64 rows to a word."""
    packed = np.zeros(8 * words(len(cells)), np.uint8)
    packed[: (len(cells) + 7) // 8] = np.packbits(cells)
    return packed.view(np.uint64)


def _total(planes: np.ndarray) -> np.ndarray:
    return np.bitwise_count(planes).sum(axis=-1, dtype=np.int64)


def _find_proxies(ones: np.ndarray, missing: np.ndarray, n: int) -> Proxies:
    """For each incomplete column, the leftmost complete one most associated with it over the rows where it is known."""
    incomplete = missing[:-1].any(axis=1)
    proxies, whole = Proxies(np.full(len(ones), -1), np.zeros(len(ones), bool)), np.flatnonzero(~incomplete)
    if not len(whole):
        raise DataError("every column has missing values, but MONA fills them from a complete one: fill or add one")
    sources = ones[whole]
    for column in np.flatnonzero(incomplete):
        known, own = n - _total(missing[column]), _total(ones[column])
        if own in (0, known):
            proxies.source[column], proxies.opposite[column] = len(ones) - 1, own > 0
            continue
        association = known * _total(sources & ones[column]) - own * _total(sources & ~missing[column])
        best = np.abs(association).argmax()
        proxies.source[column], proxies.opposite[column] = whole[best], association[best] < 0
    return proxies


def pack_filled(frame: Frame, levels: Levels, proxies: Proxies | None = None) -> tuple[np.ndarray, Proxies]:
    """The rows as `gpuclust.methods.mona` takes them, and the proxies, which are found unless given."""
    n, p = frame.shape
    ones, missing = np.zeros((2, p + 1, words(n)), np.uint64)
    for at, column in enumerate(frame.columns):
        ones[at], missing[at] = map(_plane, truths(column, levels[at]))
    proxies = proxies or _find_proxies(ones, missing, n)
    for at in np.flatnonzero(missing.any(axis=1)).tolist():
        source = proxies.source[at]
        if (unfilled := missing[at] if source < 0 else missing[at] & missing[source]).any():
            row, name = np.unpackbits(unfilled.view(np.uint8)).argmax(), frame.columns[at].name
            cause = "had none in fitting" if source < 0 else f"needs the missing {frame.columns[source].name!r}"
            raise DataError(at_row(row), " has a missing value in ", at_column(name), f", which {cause}")
        ones[at] |= missing[at] & (~ones[source] if proxies.opposite[at] else ones[source])
    octets = np.zeros((n, 8 * words(p)), np.uint8)
    for first in range(0, p, 8):
        octet = np.zeros(n, np.uint8)
        for shift, plane in enumerate(ones[first : first + 8]):
            octet |= np.unpackbits(plane.view(np.uint8), count=n) * np.uint8(1 << shift)
        octets[:, first // 8] = octet
    return octets.view("<u8"), proxies
