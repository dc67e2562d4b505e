"""A screen that does nothing until it has to scan. On a cluster, a given process takes only some of the scans."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust.backends.protocol import Screen
from gpuclust.backends.views import Array, Members


class LazyScreen:
    """`make` builds the real one. `elsewhere` is offered each scan first, and says whether it has done it."""

    def __init__(
        self,
        make: Callable[[], Screen],
        asarray: Callable[[np.ndarray], Array],
        elsewhere: Callable[..., bool] | None = None,
    ) -> None:
        self._make, self._asarray, self._elsewhere = make, asarray, elsewhere
        self._screen: Screen | None = None
        self._stale: list[np.ndarray] = []

    def refresh(self, slots: np.ndarray) -> None:
        """The slots are on the host."""
        if self._screen is not None:
            self._stale.append(np.array(slots))

    def scan(self, *arguments: Any, **options: Any) -> None:
        if self._elsewhere is None or not self._elsewhere(*arguments, **options):
            self._current().scan(*arguments, **options)

    def tabulate(self, members: Members, slots: Array) -> Array:
        return self._current().tabulate(members, slots)

    def _current(self) -> Screen:
        if self._screen is None:
            self._screen = self._make()
        elif self._stale:
            self._screen.refresh(self._asarray(np.unique(np.concatenate(self._stale))))
            self._stale = []
        return self._screen
