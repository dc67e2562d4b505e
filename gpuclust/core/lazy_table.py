"""A float64 table that is never held whole."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuclust.core.threads import spans

_PIECE_CELLS = 1 << 17
_MOST_PIECES = 64  # each costs a GPU a few launches


@dataclass(frozen=True)
class LazyTable:
    """Row i is cells[picks[i]], in float64 and times scales[picks[i]]. The arrays are NumPy's or CuPy's.

    As points, the cells are the user's float32 table. As offsets, they are float64 rows for the few slots that have
    any, and all the other slots pick row 0, which is zero.
    """

    cells: Any
    picks: Any  # int32
    scales: Any = None  # of points
    taken: Any = None  # of offsets: an int32 array of one, the last row of `cells` that a slot has been given

    @classmethod
    def zeros(cls, xp: Any, shape: tuple[int, int], rows: Any, spare: int = 0) -> "LazyTable":
        """Offsets in which these rows have cells of their own, in order from 1, and so many more rows can."""
        picks = xp.zeros(shape[0], np.int32)
        picks[rows] = xp.arange(1, len(rows) + 1, dtype=np.int32)
        return cls(xp.zeros((1 + len(rows) + spare, shape[1])), picks, taken=xp.full(1, len(rows), np.int32))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.picks), self.cells.shape[1]

    @property
    def nbytes(self) -> int:
        """Beside the user's table."""
        return self.picks.nbytes + (self.cells if self.scales is None else self.scales).nbytes

    def __len__(self) -> int:
        return len(self.picks)

    def __getitem__(self, rows: Any) -> Any:
        """A new array, for a slice or an array of rows."""
        picks = self.picks[rows]
        out = np.empty_like(picks, np.float64, shape=(len(picks), self.shape[1]))
        for at in spans(len(picks), max(_PIECE_CELLS // self.shape[1], len(picks) // _MOST_PIECES) + 1):
            out[at] = self.cells.take(picks[at], axis=0)
            if self.scales is not None:
                out[at] *= self.scales.take(picks[at])[:, None]
        return out

    def reordered(self, rows: Any) -> "LazyTable":
        return replace(self, picks=self.picks.take(rows))

    def mapped(self, change: Any) -> "LazyTable":
        """With each of its arrays changed, as by moving it to another device."""
        return LazyTable(*(None if array is None else change(array) for array in vars(self).values()))


def new_offsets(xp: Any, points: Any, residues: Any) -> Any:
    """For centres that start at these points and residues, and then merge. They are lazy if the points are.

    Only a merge of two rows without cells needs new ones, so there are at most half as many of those as such rows.
    """
    if not isinstance(points, LazyTable):
        return xp.zeros(points.shape) if residues is None else residues.copy()
    rows = xp.empty(0, np.int32) if residues is None else xp.flatnonzero(residues.picks)
    offsets = LazyTable.zeros(xp, points.shape, rows, (len(points) - len(rows)) // 2)
    if residues is not None:
        offsets.cells[1 : len(rows) + 1] = residues[rows]
    return offsets
