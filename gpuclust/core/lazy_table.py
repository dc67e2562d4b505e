"""A float64 table that is never held whole."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuclust.core.threads import spans

_PIECE_CELLS = 1 << 17


@dataclass(frozen=True)
class LazyTable:
    """Row i is cells[picks[i]], in float64 and times scales[picks[i]]. Only the CPU back end takes it.

    As points, the cells are the user's float32 table. As offsets, they are float64 rows for the few slots that have
    any, and all the other slots pick row 0, which is zero.
    """

    cells: np.ndarray
    picks: np.ndarray  # int32
    scales: np.ndarray | None = None

    @classmethod
    def zeros(cls, shape: tuple[int, int], rows: np.ndarray, spare: int = 0) -> "LazyTable":
        """Offsets in which these rows have cells of their own, in order from 1, and so many more rows can."""
        picks = np.zeros(shape[0], np.int32)
        picks[rows] = np.arange(1, len(rows) + 1)
        return cls(np.zeros((1 + len(rows) + spare, shape[1])), picks)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.picks), self.cells.shape[1]

    @property
    def nbytes(self) -> int:
        """Beside the user's table."""
        return self.picks.nbytes + (self.cells if self.scales is None else self.scales).nbytes

    def __len__(self) -> int:
        return len(self.picks)

    def __getitem__(self, rows: Any) -> np.ndarray:
        """A new array, for a slice or an array of rows."""
        picks = self.picks[rows]
        out = np.empty((len(picks), self.shape[1]))
        for at in spans(len(picks), _PIECE_CELLS // self.shape[1] + 1):
            out[at] = self.cells.take(picks[at], axis=0)
            if self.scales is not None:
                out[at] *= self.scales.take(picks[at])[:, None]
        return out

    def reordered(self, rows: np.ndarray) -> "LazyTable":
        return replace(self, picks=self.picks.take(rows))
