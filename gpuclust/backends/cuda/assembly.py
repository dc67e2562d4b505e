"""`gpuclust.core.assembly.Assembler` on the device. See ``assemble.cu``."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cuda import source
from gpuclust.backends.cuda.device import multiprocessors
from gpuclust.backends.cuda.launch import ceil_div, kernel
from gpuclust.backends.cuda.rounds import BLOCK_ITEMS, GridBarrier
from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array
from gpuclust.core.ties import pair_keys

ROW_BYTES = 160  # at the peak
_RESIDENT_BLOCKS = source.constant(source.read("assemble.cu"), "RESIDENT_BLOCKS")


class Ends(NamedTuple):
    clusters: Array
    sizes: Array
    keys: Array


class Sets(NamedTuple):
    parents: Array
    tops: Array
    sizes: Array
    keys: Array
    hooked: Array


class CudaAssembler:
    def __init__(self, backend: Backend) -> None:
        self.xp, self.asarray, self.to_host, self.each = backend.xp, backend.asarray, backend.to_host, backend.each

    def argsort(self, values: Array) -> Array:
        return values.argsort()

    def link(self, kept: Array, gone: Array, keys: Array) -> tuple[Array, Array]:
        xp, n, launch = self.xp, len(keys), kernel("assemble.cu", "halve_runs")
        rows = xp.stack([kept, gone])
        ends, barrier = Ends(rows, xp.ones_like(rows), keys.take(rows)), GridBarrier(xp.zeros(1, np.uint32))
        parents, tops, sizes = xp.empty((3, 2 * n), np.int32)
        sets = Sets(parents, tops, sizes, xp.empty(2 * n, np.uint32), xp.empty(n, np.int32))
        blocks = min(ceil_div(n, BLOCK_ITEMS), _RESIDENT_BLOCKS * multiprocessors())
        for level in reversed(range((n - 2).bit_length())):
            launch(blocks, ends, sets, 1 << level, barrier)
        del sets, parents, tops, sizes
        parts = xp.where(ends.clusters < n, ~ends.clusters, ends.clusters - n)
        return xp.stack([*parts, xp.add(*ends.sizes)], axis=1), pair_keys(*ends.keys)

    def rows(self, nodes: Array, heights: Array, order: Array) -> Any:
        xp, n = self.xp, len(nodes) + 1
        made, numbers = xp.arange(n, 2 * n - 1, dtype=np.int32), xp.empty(n - 1, np.int32)
        numbers[order] = made
        *parts, sizes = nodes.take(order, axis=0).T
        parts = [xp.where(part < 0, ~part, numbers.take(xp.maximum(part, 0))) for part in parts]
        z = xp.empty((n - 1, 4))
        z[:, 0], z[:, 1] = xp.minimum(*parts), xp.maximum(*parts)
        z[:, 2], z[:, 3] = xp.maximum(heights.take(order), 0.0), sizes
        return self.to_host(z) if (z[:, 1] < made).all() else None
