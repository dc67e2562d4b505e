"""A pass over pairs that needs no matrix: each tile is measured, reduced to a few numbers and dropped."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, Centres, Stored
from gpuclust.core.memory import admit
from gpuclust.core.options import Options
from gpuclust.core.progress import reporting
from gpuclust.core.threads import spans
from gpuclust.inputs.precomputed import Distances
from gpuclust.measures.formulas import square_of
from gpuclust.pairs.source import Pairs, point_view

Tile = tuple[slice, slice]  # positions down, and positions across

_LEAST_SIDE = 32
_ROW_BYTES = 200  # the tree, the labels and the bookkeeping of any one pass
_IN_FLIGHT = 1 << 29  # bytes of tiles at once: enough for many cores, and one tile on a GPU
_TILE_CHUNKS = 1 << 15  # the most work in a tile, in chunks of pairs times columns; keeps Ctrl-C prompt
_BAND_CHUNKS = 128  # the least work in a band of a tile, below which calls and copies cost more than they save
_BANDS = 8


@dataclass(frozen=True)
class Tiling:
    """Tiles of the distance matrix with its rows and columns in a chosen order, in units of 2**exponent."""

    backend: Backend
    view: Centres | Stored
    order: Array  # int32, on the device: the slot at each position
    exponent: int
    scale: float  # from the view's units to the tiles'
    spare: int  # bytes; the tiles take half, and the caller may take the rest
    count: Callable[[int], object]  # told of each further amount of work done

    @property
    def _columns(self) -> int:
        return 0 if isinstance(self.view, Stored) else self.view.points.shape[1]

    @property
    def pair_cells(self) -> float:
        """The work in one pair."""
        return (1 if isinstance(self.view, Stored) else self.view.metric.formula.cost) * (self._columns + 16)

    @cached_property
    def side(self) -> int:
        """Of the largest tile. It ignores the number of threads, since it decides the order of sums."""
        chunk = self.backend.chunk
        side = math.isqrt(2 * chunk) * 7 // 8  # the columns of a power of two would compete for one set of the cache
        while side > _LEAST_SIDE and (
            8 * _tile_bytes(side, self._columns) > self.spare or side * side * self.pair_cells > _TILE_CHUNKS * chunk
        ):
            side = max(side // 2, _LEAST_SIDE)
        return side

    def squared(self) -> "Tiling":
        """The same pass over the squares of the distances."""
        assert isinstance(self.view, Centres)
        view = self.view._replace(metric=self.view.metric._replace(formula=square_of(self.view.metric.formula)))
        return replace(self, view=view, exponent=2 * self.exponent)

    def blocks(self, start: int, stop: int) -> list[slice]:
        side = self.side
        return [slice(at, min(at + side, stop)) for at in range(start, stop, side)]

    def triangle(self, start: int, stop: int) -> Iterator[Tile]:
        """The tiles on and above the diagonal of a range of positions."""
        blocks = self.blocks(start, stop)
        return ((down, across) for at, down in enumerate(blocks) for across in blocks[at:])

    def measure(self, down: slice, across: slice) -> Array:
        """A new array of distances, for positions that are the same or do not overlap."""
        rows, columns = self.order[down], self.order[across]
        values = self._square(rows) if down == across else self.backend.cross(self.view, rows, columns)
        if self.scale != 1:
            values *= self.scale
        return values

    def _square(self, slots: Array) -> Array:
        """Where pairs are costly, the upper half is measured in bands of columns, and mirrored."""
        backend, m = self.backend, len(slots)
        bands = min(m * m * self.pair_cells // (_BAND_CHUNKS * backend.chunk), _BANDS)
        if bands < 2:
            values = backend.cross(self.view, slots, slots)
        else:
            values = backend.xp.empty((m, m))

            def fill(band: slice) -> None:
                values[: band.stop, band] = part = backend.cross(self.view, slots[: band.stop], slots[band])
                values[band, : band.start] = part[: band.start].T

            backend.each(fill, spans(m, _LEAST_SIDE * math.ceil(m / _LEAST_SIDE / bands))[::-1])
        values.reshape(-1)[:: m + 1] = 0.0  # a few metrics put a row at a distance from itself
        return values

    def map(self, reduce: Callable[[Array, slice, slice], Any], tiles: Iterable[Tile]) -> Iterator[tuple[Tile, Any]]:
        """Each tile with what `reduce` makes of its distances. They are worked on at once, but come in order."""
        batch_size = max(min(self.spare // 2, _IN_FLIGHT) // _tile_bytes(self.side, self._columns), 1)
        tiles = iter(tiles)
        while batch := list(islice(tiles, batch_size)):
            results = self.backend.each(lambda tile: reduce(self.measure(*tile), *tile), batch)
            yield from zip(batch, results, strict=True)
            del results
            self.count(sum(map(_pairs_in, batch)))

    def sums(self, tiles: Iterable[Tile], groups: np.ndarray) -> np.ndarray:
        """Each position's total distance to its own group, over these tiles. `groups` ascend."""
        backend, sums = self.backend, np.zeros(len(self.order))
        on_device = backend.asarray(groups)

        def reduce(values: Array, down: slice, across: slice) -> list[np.ndarray]:
            if groups[down.start] != groups[across.stop - 1]:
                values *= on_device[down, None] == on_device[across]
            sides = ("ij->i",) if down == across else ("ij->i", "ij->j")
            return [backend.to_host(backend.xp.einsum(side, values)) for side in sides]

        for tile, parts in self.map(reduce, tiles):
            for span, part in zip(tile, parts, strict=False):
                sums[span] += part
        return sums

    def matrix(self, mirrored: bool) -> np.ndarray:
        """All the distances, on the host. Unless `mirrored`, those below the diagonal are not filled in."""
        matrix = np.empty((len(self.order),) * 2)

        def store(values: Array, down: slice, across: slice) -> None:
            matrix[down, across] = values = self.backend.to_host(values)
            if mirrored and down != across:
                matrix[across, down] = values.T

        for _ in self.map(store, self.triangle(0, len(matrix))):
            pass
        return matrix


def _pairs_in(tile: Tile) -> int:
    height, width = (span.stop - span.start for span in tile)
    return height * (height - 1) // 2 if tile[0] == tile[1] else height * width


def _tile_bytes(side: int, d: int) -> int:
    """The distances, three temporaries of their size, and the back end's packed copy of the rows across."""
    return 32 * side * side + 8 * max(side, 64) * (d + 16)


def require_same_rows(pairs: Pairs, n: int, name: str) -> None:
    if pairs.n != n:
        raise ValueError(f"{name} is for {n:,} rows, but y is for {pairs.n:,}")


def spare_bytes(
    backend: Backend, task: str, pairs: Pairs, memory_limit: float | str | None, own: int, work: int
) -> int:
    """What is left for `work` pairs beside the input and `own` bytes of the caller's. Refuses a job that cannot fit."""
    held = own + pairs.held_as_points(backend) + _ROW_BYTES * pairs.n
    needed = held + 2 * _tile_bytes(_LEAST_SIDE, pairs.width)
    return admit(backend, memory_limit, needed, f"{task} of {pairs.n:,} rows", most=needed + 16 * work) - held


@contextmanager
def open_tiling(
    task: str, pairs: Pairs, order: np.ndarray, options: Options, work: int, own: int = 0, split: int | None = None
) -> Iterator[Tiling]:
    """Read the input for a task of `work` pairs, which itself takes `own` bytes of the host's memory.

    With `split`, the table was stacked for this task, and only pairs across that row need have a distance.
    """
    done = 0

    def count(amount: int) -> None:
        nonlocal done
        done += amount
        advance(min(done, work))

    with (
        pairs.open(options.backend, options.n_jobs, work) as backend,
        reporting(options.progress, work, "pair") as advance,
    ):
        stack = 0 if split is None else getattr(pairs.y, "nbytes", 0)
        spare = spare_bytes(backend, task, pairs, options.memory_limit, stack + own * backend.on_host, work)
        data = pairs.read(backend) if split is None else pairs.prepare(backend, split=split)
        view, exponent = point_view(backend, data)
        spare -= getattr(getattr(view, "offsets", None), "nbytes", 0)
        shift = data.exponent if isinstance(data, Distances) else 0
        slots = backend.asarray(order.astype(np.int32))
        yield Tiling(backend, view, slots, exponent + shift, 2.0**-shift, spare, count)
        count(work)
