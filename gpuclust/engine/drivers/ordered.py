"""Strictly the first-ranked pair first: right for every rule. The loop itself runs inside the back end."""

import numpy as np

from gpuclust.backends.views import Array
from gpuclust.engine.drivers.log import Log
from gpuclust.engine.drivers.neighbours import Neighbours
from gpuclust.engine.spaces import Matrix, Space


def ordered(space: Space, log: Log, ceiling: float, live: Array | None = None, width: int = 4) -> None:
    """Merge the slots of `live`, or else all, until one cluster is left or the first pair reaches `ceiling`.

    Unless the space is a matrix, each slot starts with a list of `width` candidates.
    """
    backend, lists = space.backend, None
    if not isinstance(space, Matrix):
        neighbours = Neighbours(space, width)
        neighbours.prove(neighbours.everything, 0.0, log.room())
        lists = neighbours.lists
    live = backend.xp.arange(len(space.sizes), dtype=np.int32) if live is None else live
    for count in backend.ordered(space.view, space.rule, space.sizes, space.keys, live, ceiling, log.room(), lists):
        log.commit(count)
