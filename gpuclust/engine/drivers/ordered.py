"""Strictly the closest pair first: right for every rule. The loop itself runs inside the back end."""

from collections.abc import Iterator

import numpy as np

from gpuclust.core.merges import Merges
from gpuclust.engine.drivers.neighbours import Neighbours
from gpuclust.engine.spaces import Matrix, Space

_WIDTH = 4  # only the first neighbour is used


def ordered(space: Space, ceiling: float = np.inf) -> Iterator[Merges]:
    """Merge until one cluster is left, or the closest pair is beyond `ceiling`."""
    lists = None
    if not isinstance(space, Matrix):
        neighbours = Neighbours(space, _WIDTH)
        neighbours.prove()
        lists = neighbours.lists
    return space.backend.ordered(space.view, space.rule, space.sizes, ceiling, lists)
