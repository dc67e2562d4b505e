"""Screens: rounded copies of a view's centres, which bound its distances. See docs/internals/gpu-search.md."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclust.backends.cuda import budget, tiles
from gpuclust.backends.cuda import members as member_tiles
from gpuclust.backends.cuda.card import current_card
from gpuclust.backends.cuda.codegen import single_code, view_code
from gpuclust.backends.cuda.device import multiprocessors
from gpuclust.backends.cuda.launch import ceil_div, kernel
from gpuclust.backends.cuda.source import constant, read
from gpuclust.backends.cuda.sweep import ENTRY_BYTES, WARP, Rounded, collect, unwritten_lists
from gpuclust.backends.protocol import Backend, Precision, PrecisionName
from gpuclust.backends.single import PIECE_BYTES, SAMPLE, TYPICAL_EXPONENT, round_table, typical_frame
from gpuclust.backends.views import Array, Centres, Lists, Members
from gpuclust.measures.formulas import EUCLIDEAN, SQEUCLIDEAN, Formula
from gpuclust.measures.single import single_of

STAGE_TARGETS = constant(read("screen_fused.cu"), "STAGE_TARGETS")
WARP_ENTRIES = constant(read("screen_fused.cu"), "WARP_ENTRIES")
CHUNK_WORDS = constant(read("rounded.cuh"), "CHUNK_WORDS")
LAYER_WORDS = constant(read("rounded.cuh"), "LAYER_WORDS")
TERM_FLOATS = constant(read("rounded.cuh"), "TERM_FLOATS")

_ERROR, _REACH = 4, 5  # of a row's terms: see `LengthTerms`
_UP = 1 + 2.0**-22  # so that an error is still large enough once it is a float32
_WORD_COLUMNS = {"integer": 4, "half": 2, "single": 1}  # in the order of `enum Precision`
_MOST_INTEGER_COLUMNS = 2**17  # whose products of bytes add up within 32 bits
_WORTHWHILE = 0.75  # the most that a pair may cost in a precision, as a share of what it costs in the next finer
_LARGEST_EXPONENT = 400  # of the scale, so that bounds times their unit stay normal in float64
_LEAST_HEAVIEST = -80  # the exponent of the divisors' scale, for the same reason


class Frame(NamedTuple):
    """See ``screen_round.cu``."""

    origin: Array
    scale: float
    heaviest: float
    largest: float
    negligible: float
    precision: int


class Search(NamedTuple):
    """See ``screen_fused.cu``."""

    rows: Array
    targets: Array
    groups: Array | None
    stride: int
    unit: float
    per_unit: float
    root: bool


def possible(view: Centres | Members) -> list[PrecisionName]:
    """The precisions that can bound this view on this card, coarsest first, whatever they cost."""
    formula, spread = view.metric.formula, view.slot_spread if isinstance(view, Members) else view.spread
    if spread is not None and not (formula is SQEUCLIDEAN and isinstance(view, Centres)):
        return []
    if formula not in (SQEUCLIDEAN, EUCLIDEAN):
        return ["single"] if single_of(view.metric) else []
    able: dict[PrecisionName, bool] = {
        "integer": view.points.shape[1] <= _MOST_INTEGER_COLUMNS,
        "half": isinstance(view, Centres) and current_card().has_mma,
        "single": True,
    }
    return [name for name in able if able[name]]


def precisions(view: Centres | Members) -> list[Precision]:
    """Those of them that save enough time over the next finer."""
    offered: list[Precision] = []
    for name in reversed(possible(view)):
        words = _words(view, name)
        cost = _pair_seconds(view, name) / budget.exact_seconds(view)
        if cost <= _WORTHWHILE * (offered[0].cost if offered else 1):
            offered.insert(0, Precision(name, cost, 4 * (words + TERM_FLOATS)))
    return offered


def _words(view: Centres | Members, precision: str) -> int:
    run = CHUNK_WORDS if precision == "single" else LAYER_WORDS
    return ceil_div(view.points.shape[1], _WORD_COLUMNS[precision] * run) * run


def _is_fused(view: Centres | Members, precision: str) -> bool:
    return precision != "single" and isinstance(view, Centres) and current_card().has_mma


def _pair_seconds(view: Centres | Members, precision: str) -> float:
    if precision == "single":
        return budget.single_seconds(view)
    depth = _words(view, precision) * _WORD_COLUMNS[precision]
    return budget.fused_seconds(depth, precision) if _is_fused(view, precision) else budget.integer_seconds(depth)


def _precision_code(precision: str) -> str:
    return f'#include "rounded.cuh"\nconstexpr Precision PRECISION = {precision.upper()};\n'


def fused_code(precision: str) -> str:
    return f"{_precision_code(precision)}using Sum = {'int' if precision == 'integer' else 'float'};\n"


def tile_code(formula: Formula, precision: str, mma: bool) -> str:
    """What `tiles.Source.code` is for a screen."""
    products = '#define ON_TENSOR_CORES\n#include "screen_mma.cuh"\n' * (mma and precision == "integer")
    squared = formula is SQEUCLIDEAN
    return (
        f"{_precision_code(precision)}constexpr bool SQUARED = {str(squared).lower()};\n{products}"
        f"{single_code(EUCLIDEAN if squared else formula)}"
        '#include "screen_tile.cuh"\nusing Source = Rounded;\nusing Value = float;\n'
    )


class CudaScreen:
    """See `gpuclust.backends.protocol.Screen`."""

    def __init__(self, backend: Backend, view: Centres, precision: str) -> None:
        xp, (n, d) = backend.xp, view.points.shape
        self._backend, self._view, self._precision = backend, view, precision
        words = _words(view, precision)
        arrays = xp.empty((n, words), np.uint32), xp.empty((n, TERM_FLOATS), np.float32)
        if single_of(view.metric):  # its slots never merge, so it is never refreshed
            self._rounded, self._scale, self._heaviest = *_with_formula(backend, view, *arrays), 1.0
            return
        self._frame = _frame(backend, view, precision)
        self._scale, self._heaviest = self._frame.scale, self._frame.heaviest
        slack = {"integer": 2.0**-17, "half": math.expm1((2 * words + 16) * 2.0**-21), "single": (d + 128) * 2.0**-23}
        self._rounded = Rounded(*arrays, slack[precision])
        self._round(None, n)

    def refresh(self, slots: Array) -> None:
        self._round(slots, len(slots))

    def scan(
        self, lists: Lists, rows: Array, targets: Array, groups: Array | None = None, members: Members | None = None
    ) -> None:
        xp, scratch = self._backend.xp, self._backend.scratch
        if members is not None:
            of_points = partial(self.scan, lists, rows, targets, groups)
            member_tiles.scan(xp, scratch, members, self.source(members), lists, rows, targets, groups, of_points)
        elif _is_fused(self._view, self._precision):
            self._scan_fused(lists, rows, targets, groups)
        else:
            tiles.scan(xp, scratch, self._view, self.source(self._view), lists, rows, targets, groups)

    def tabulate(self, members: Members, slots: Array) -> Array:
        # Every pair of points is bounded twice, and about one is measured for each pair of clusters.
        share = (len(slots) / len(members.points)) ** 2
        seconds = 2 * _pair_seconds(members, self._precision) + share * budget.contender_seconds(members)
        if seconds < budget.exact_seconds(members):
            return self.measure_contenders(members, slots)
        return self._backend.tabulate(members, slots)

    def measure_contenders(self, members: Members, slots: Array) -> Array:
        """`tabulate`, whatever it costs."""
        return member_tiles.tabulate(self._backend.xp, self._backend.scratch, members, slots, self.source(members))

    def _round(self, slots: Array | None, count: int) -> None:
        launch = kernel("screen_round.cu", "round_centres", view_code(self._view))
        launch.over(count, self._view, self._frame, slots, count, self._rounded, threads_each=WARP)

    def _exponent(self, squared: bool) -> int:
        """The power of two that a bound of 1 stands for."""
        return -round((1 + squared) * math.log2(self._scale) + math.log2(self._heaviest))

    def source(self, view: Centres | Members) -> tiles.Source:
        """Of tiles for this view, or for clusters of its points."""
        formula = view.metric.formula
        code = tile_code(formula, self._precision, current_card().has_mma)
        pairs = budget.pairs_in_launch(_pair_seconds(view, self._precision))
        return tiles.Source(self._rounded, code, np.float32, self._exponent(formula is SQEUCLIDEAN), pairs)

    def _scan_fused(self, lists: Lists, rows: Array, targets: Array, groups: Array | None) -> None:
        xp, scratch, view, k = self._backend.xp, self._backend.scratch, self._view, lists.ids.shape[1]
        launch = kernel("screen_fused.cu", "screen_fused", fused_code(self._precision))
        units = math.ldexp(1, self._exponent(True)), math.ldexp(1, min(-self._exponent(True), 1000))
        root = view.metric.formula is EUCLIDEAN
        pairs, stride = budget.pairs_in_launch(_pair_seconds(view, self._precision)), _scrambling_stride(len(targets))
        block_rows = launch.threads // WARP * min(WARP_ENTRIES // k, WARP)
        for at in budget.batches(xp, len(rows), pairs // len(targets), block_rows):
            own, blocks = rows[at], ceil_div(at.stop - at.start, block_rows)
            # Few rows share out the targets, so that every multiprocessor has a block or two.
            most = min(len(targets) // STAGE_TARGETS, scratch // (len(own) * k * ENTRY_BYTES))
            parts = max(min(2 * multiprocessors() // blocks, most), 1)
            out = lists if parts == 1 else unwritten_lists(xp, len(own) * parts, lists)
            launch((blocks, parts), self._rounded, Search(own, targets, groups, stride, *units, root), out)
            if parts > 1:
                collect(out, parts, own, lists)


def _scrambling_stride(count: int) -> int:
    """Return a step that visits `count` targets in scattered order. In sorted order, each could enter every list."""
    stride = int(count * (math.sqrt(5) - 1) / 2)
    while math.gcd(stride, count) != 1:
        stride += 1
    return stride


def _with_formula(backend: Backend, view: Centres, words: Array, terms: Array) -> tuple[Rounded, float]:
    """For a metric that has no product: the arrays filled in, and their scale."""
    xp, piece_cells = backend.xp, min(backend.scratch // PIECE_BYTES, backend.chunk)
    trust = round_table(xp, backend.each, piece_cells, view, words.view(np.float32))
    terms[:, _ERROR], terms[:, _REACH] = trust.errors * _UP, trust.reaches * _UP
    columns = xp.zeros(words.shape[1], np.float32)
    columns[: len(trust.columns)] = trust.columns
    return Rounded(words, terms, trust.slack, columns, view.metric.constants), trust.scale


def _frame(backend: Backend, view: Centres, precision: str) -> Frame:
    """The kernel clamps what lies too far out."""
    n, d = view.points.shape
    origin, typical = typical_frame(backend.to_host(view.points[:: n // SAMPLE + 1].copy()))
    scale = 2.0 ** min(max(TYPICAL_EXPONENT - math.frexp(typical)[1], -_LARGEST_EXPONENT), _LARGEST_EXPONENT)
    heaviest = 0 if view.divisor is None else max(math.frexp(backend.to_host(view.divisor).max())[1], _LEAST_HEAVIEST)
    largest, negligible = 2.0 ** (35 if precision == "single" else 15), math.sqrt(d * 2.0**-120)
    number = list(_WORD_COLUMNS).index(precision)
    return Frame(backend.asarray(origin), scale, 2.0**heaviest, largest, negligible, number)
