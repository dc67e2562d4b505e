"""Screening on tensor cores: half-precision centres, single-precision sums. See docs/internals/gpu-search.md."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cuda import source
from gpuclust.backends.cuda.budget import paced, screened_pairs
from gpuclust.backends.cuda.codegen import view_code
from gpuclust.backends.cuda.launch import ceil_div, kernel
from gpuclust.backends.cuda.sweep import ENTRY_BYTES, WARP, collect, count_parts, empty_lists
from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, Centres, Lists

CHUNK_HALVES = source.constant(source.read("screen.cuh"), "CHUNK_HALVES")
STAGE_TARGETS = source.constant(source.read("screen.cuh"), "STAGE_TARGETS")
SELECT_ROWS = source.constant(source.read("screen.cu"), "SELECT_ROWS")
FUSED_ROWS = source.constant(source.read("screen_fused.cu"), "FUSED_THREADS")
LAYER = 32  # columns are padded to a multiple of this
FUSED_DEPTHS = (32, 64, 96, 128)  # beyond these, a warp's rows no longer fit its registers

_FUSED_CAPABILITY = 75  # the first with the instructions of screen_mma.cuh
_CACHED_BYTES = 2**24  # a batch of targets that every block reads should stay in the level-2 cache
_LARGEST_SCRATCH = 2**31  # keeps cuBLAS within 32-bit indices
_SAMPLE = 255  # rows that decide the frame
_TYPICAL_EXPONENT = 2  # a typical row's largest coordinate, midway through the exponents of half precision
_LARGEST_EXPONENT = 400  # of the scale, so that scores times their unit stay normal in float64


class Frame(NamedTuple):
    """See ``screen_round.cu``."""

    origin: Array
    scale: float
    heaviest: float
    slack: float


class Rounded(NamedTuple):
    """See ``screen.cuh``."""

    coordinates: Array
    starts: Array
    divisors: Array
    slots: Array | None = None
    groups: Array | None = None


class Search(NamedTuple):
    """See ``screen.cuh``."""

    rows: Rounded
    targets: Rounded
    partial: Lists
    parts: int
    unit: float
    per_unit: float


def fused_code(depth: int) -> str:
    return f"constexpr int DEPTH = {depth};\n"


class CudaScreen:
    """See `gpuclust.backends.protocol.Screen`."""

    def __init__(self, backend: Backend, view: Centres) -> None:
        xp, (n, d) = backend.xp, view.points.shape
        self._backend, self._view = backend, view
        self._depth = ceil_div(d, LAYER) * LAYER
        self._fused = self._depth in FUSED_DEPTHS and int(xp.cuda.Device().compute_capability) >= _FUSED_CAPABILITY
        self._frame = _frame(backend, view, self._depth)
        self._all = Rounded(xp.zeros((n, self._depth), np.float16), xp.empty(n, np.float32), xp.empty(n, np.float32))
        self.refresh(xp.arange(n, dtype=np.int32))

    def refresh(self, slots: Array) -> None:
        launch = kernel("screen_round.cu", "round_centres", view_code(self._view))
        launch.over(len(slots), self._view, self._frame, slots, len(slots), self._all, threads_each=WARP)

    def scan(self, lists: Lists, rows: Array, targets: Array, groups: Array | None = None) -> None:
        if not len(rows):
            return
        xp, k = self._backend.xp, lists.ids.shape[1]
        height, width, parts = self._shape(len(rows), len(targets), k)
        row_room, target_room = self._room(height), self._room(width)
        products = None if self._fused else xp.empty(height * width, np.float32)
        per_unit, stride = self._frame.scale**2 * self._frame.heaviest, _scrambling_stride(len(targets))
        for top in paced(xp, range(0, len(rows), height)):
            own = rows[top : top + height]
            down, partial = self._gather(row_room, own, 0, 1, groups, WARP), empty_lists(xp, len(own) * parts, lists)
            for left in paced(xp, range(0, len(targets), width), screened_pairs(self._depth) // (height * width)):
                across = self._gather(target_room, targets, left, stride, groups, STAGE_TARGETS)
                self._rank(Search(down, across, partial, parts, 1 / per_unit, per_unit), products)
            collect(partial, parts, own, lists)
            del partial

    def _shape(self, rows: int, targets: int, k: int) -> tuple[int, int, int]:
        """Return how many rows and targets make a batch, and how many parts, so that all they need fits scratch."""
        scratch, centre_bytes = min(self._backend.scratch, _LARGEST_SCRATCH), 2 * self._depth + 16
        share, cells = (scratch // 3, scratch) if self._fused else (scratch // 12, 3 * scratch // 16)
        most_lists, most_centres = share // (k * ENTRY_BYTES), share // centre_bytes
        height = _whole(rows, min(most_centres, most_lists, cells if self._fused else math.isqrt(cells)), WARP)
        most_targets = _CACHED_BYTES // centre_bytes if self._fused else cells // height
        width = _whole(targets, min(most_centres, most_targets, screened_pairs(self._depth) // height), STAGE_TARGETS)
        warps = ceil_div(height, FUSED_ROWS) * FUSED_ROWS // WARP if self._fused else height // SELECT_ROWS
        return height, width, count_parts(warps, min(width // STAGE_TARGETS, most_lists // height))

    def _room(self, count: int) -> Rounded:
        xp = self._backend.xp
        terms = (xp.empty(count, dtype) for dtype in (np.float32, np.float32, np.int32, np.int32))
        return Rounded(xp.empty((count, self._depth), np.float16), *terms)

    def _gather(self, room: Rounded, slots: Array, first: int, stride: int, groups: Array | None, run: int) -> Rounded:
        count = _whole(len(slots) - first, len(room.starts), run)
        batch = Rounded(*(array[:count] for array in room))  # type: ignore[index]
        launch = kernel("screen.cu", "gather")
        launch.over(count * self._depth // CHUNK_HALVES, self._all, slots, len(slots), first, stride, groups, batch)
        return batch

    def _rank(self, search: Search, products: Array | None) -> None:
        rows = len(search.rows.starts)
        if products is None:
            launch = kernel("screen_fused.cu", "screen_fused", fused_code(self._depth))
            launch((ceil_div(rows, FUSED_ROWS), search.parts), search)
        else:
            _multiply(self._backend.xp, search.rows.coordinates, search.targets.coordinates, products)
            launch = kernel("screen.cu", "select_products")
            launch.over(rows // SELECT_ROWS * search.parts, search, products, threads_each=WARP)


def _whole(count: int, most: int, run: int) -> int:
    """Return a multiple of `run`: enough for `count` if `most` allows, and one run at least."""
    return run * max(min(ceil_div(count, run), most // run), 1)


def _scrambling_stride(count: int) -> int:
    """Return a step that visits `count` targets in scattered order. In sorted order, each could enter every list."""
    stride = int(count * (math.sqrt(5) - 1) / 2)
    while math.gcd(stride, count) != 1:
        stride += 1
    return stride


def _frame(backend: Backend, view: Centres, depth: int) -> Frame:
    """Medians, so that outliers do not cost the other rows their digits. The kernel clamps what lies too far out."""
    sample = backend.to_host(view.points[:: len(view.points) // _SAMPLE + 1].copy())
    origin = np.sort(sample, axis=0)[len(sample) // 2]
    reaches = np.abs(sample - origin).max(axis=1)
    typical = float(np.median(reaches[reaches > 0])) if reaches.any() else 1.0
    exponent = min(max(_TYPICAL_EXPONENT - math.frexp(typical)[1], -_LARGEST_EXPONENT), _LARGEST_EXPONENT)
    heaviest = 1.0 if view.divisor is None else 2.0 ** math.frexp(float(view.divisor.max()))[1]
    return Frame(backend.asarray(origin), 2.0**exponent, heaviest, math.expm1((depth + 16) * 2.0**-21))


def _multiply(xp: Any, rows: Array, targets: Array, out: Array) -> None:
    """out = rows @ targets.T. `matmul` would round it to half precision; here every type is explicit."""
    cublas, runtime, handle = xp.cuda.cublas, xp.cuda.runtime, xp.cuda.get_cublas_handle()
    (height, depth), width = rows.shape, len(targets)
    one, zero = np.ones(1, np.float32), np.zeros(1, np.float32)
    mode = cublas.getPointerMode(handle)
    cublas.setPointerMode(handle, cublas.CUBLAS_POINTER_MODE_HOST)
    try:
        # cuBLAS reads each array as its transpose.
        cublas.gemmEx(
            *(handle, cublas.CUBLAS_OP_T, cublas.CUBLAS_OP_N, width, height, depth, one.ctypes.data),
            *(targets.data.ptr, runtime.CUDA_R_16F, depth),
            *(rows.data.ptr, runtime.CUDA_R_16F, depth),
            *(zero.ctypes.data, out.data.ptr, runtime.CUDA_R_32F, width),
            *(cublas.CUBLAS_COMPUTE_32F, cublas.CUBLAS_GEMM_DEFAULT),
        )
    finally:
        cublas.setPointerMode(handle, mode)
