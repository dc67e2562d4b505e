"""Find a pair of rows that has no distance, before any work relies on there being none."""

from collections.abc import Iterator

import numpy as np

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Centres
from gpuclust.inputs.errors import (
    UndefinedDistanceError,
    at_pair,
)
from gpuclust.measures import Prepared
from gpuclust.measures.measure import PairCheck


def require_defined(backend: Backend, data: Prepared, cells: int, split: int | None = None) -> None:
    """Raise an error that names such a pair, measuring at most `cells` pairs at a time.

    With `split`, only pairs of a row before it and one from it on matter.
    """
    xp = backend.xp
    for check in data.checks:
        view = Centres(check.points, check.metric)
        for rows, columns in _tiles(backend, check, cells, split):
            down, across = backend.asarray(rows), backend.asarray(columns)
            tile = backend.cross(view, down, across)
            if float(tile.min()) >= 0 or not bool((wrong := (tile < 0) & (down[:, None] != across)).any()):
                continue
            r, c = divmod(int(xp.argmax(wrong)), len(columns))
            raise UndefinedDistanceError(at_pair(*sorted((rows[r], columns[c]))), f" {check.reason}")


def _tiles(
    backend: Backend, check: PairCheck, cells: int, split: int | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rectangles that cover each pair with a suspect in it."""
    suspect = backend.to_host(check.suspects)
    if not (count := int(np.count_nonzero(suspect))):
        return
    order = np.argsort(~suspect, kind="stable").astype(np.int32)
    height = max(1, min(count, int(cells**0.5)))
    for top in range(0, count, height):
        rows, later = order[top : min(top + height, count)], order[top:]
        sides = [(rows, later)]
        if split is not None:
            sides = [(rows[rows < split], later[later >= split]), (rows[rows >= split], later[later < split])]
        for part, columns in sides:
            for left in range(0, len(columns) if len(part) else 0, cells // height):
                yield part, columns[left : left + cells // height]
