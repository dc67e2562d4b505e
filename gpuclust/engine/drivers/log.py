"""The merges that a driver has made."""

from typing import Any

import numpy as np

from gpuclust.core.merges import Merges
from gpuclust.core.progress import Advance


class Log:
    """They stay on the device until the end, so that recording them never waits for it."""

    def __init__(self, xp: Any, slots: int, advance: Advance) -> None:
        self._merges = Merges(xp.empty(slots - 1, np.int32), xp.empty(slots - 1, np.int32), xp.empty(slots - 1))
        self._advance = advance
        self.count = 0

    def room(self) -> Merges:
        """Where the next merges are to be written."""
        return Merges(*(field[self.count :] for field in self._merges))

    def commit(self, count: int) -> Merges:
        """Keep so many of those written to the room, and return them."""
        self.count += count
        self._advance(self.count)
        return self.since(self.count - count)

    def since(self, first: int) -> Merges:
        return Merges(*(field[first : self.count] for field in self._merges))
