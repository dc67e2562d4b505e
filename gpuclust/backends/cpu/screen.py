"""The CPU's screens: products of whole numbers or of float32, scanned like any other view."""

from typing import Any, cast

import numpy as np

from gpuclust.backends.cpu import farthest, pairwise
from gpuclust.backends.cpu.centres import box_margins, frame
from gpuclust.backends.cpu.pairwise import FOLDED_CELLS, SIFTED_CELLS
from gpuclust.backends.cpu.rounded import (
    MOST_WHOLE_COLUMNS,
    SINGLE_SHARE,
    WORD_CELLS,
    Screened,
    new_rounded,
    round_rows,
    row_bytes,
    with_formula,
)
from gpuclust.backends.cpu.scan import Bound, Picker, scan
from gpuclust.backends.cpu.simd.lower import lower
from gpuclust.backends.cpu.simd.products import BIAS, DIVISOR, VNNI
from gpuclust.backends.protocol import Precision, PrecisionName
from gpuclust.backends.single import round_table
from gpuclust.backends.tuning import PAIR_CELLS
from gpuclust.backends.views import Centres, Lists, Members
from gpuclust.core.threads import Pool
from gpuclust.measures.formulas import EUCLIDEAN, SQEUCLIDEAN
from gpuclust.measures.single import single_of

_USEFUL_BOXES = 0.05  # boxes are given up if they rule out a smaller share of the pairs
_ROUNDED_DOWN = 1 - 2.0**-22  # covers a root in float32, and keeps a bound below the distance's rank
_LEAST_DIRECT_CELLS = 8  # of a pair's columns under a metric that has no product; a screen of fewer saves nothing
# Finest first. A word of whole numbers costs more than a float32 unless the processor adds as it multiplies.
_COLUMN_CELLS = {"single": WORD_CELLS, "half": 1.4 * WORD_CELLS / 2}
_COLUMN_CELLS |= {"integer": (1.0 if VNNI else 1.5) * WORD_CELLS / 4} if BIAS else {}
# The most that a pair may cost in a precision, as a share of what it costs in the next finer: among centres, and among
# members, where each loose bound costs a pair of clusters in float64.
_WORTHWHILE = 0.85, 0.7
_TASK_CELLS = 1 << 18
_PIECE_CELLS = 1 << 14  # whose temporary arrays stay in the cache


def precisions(view: Centres | Members) -> list[Precision]:
    folded, d = isinstance(view, Members), view.points.shape[1]
    pair_cells = FOLDED_CELLS if folded else SIFTED_CELLS
    if single_of(view.metric) and (view.slot_spread if isinstance(view, Members) else view.spread) is None:
        cells = d * view.metric.formula.cost
        cost = (cells * SINGLE_SHARE + pair_cells) / (cells + PAIR_CELLS)
        able = cells >= _LEAST_DIRECT_CELLS and d <= MOST_WHOLE_COLUMNS
        return [Precision("single", cost, row_bytes(d, "single"))] if able else []
    if view.metric.formula not in ((SQEUCLIDEAN, EUCLIDEAN) if folded else (SQEUCLIDEAN,)):
        return []
    offered: list[Precision] = []
    for name, cells in _COLUMN_CELLS.items() if d <= MOST_WHOLE_COLUMNS else [("single", WORD_CELLS)]:
        cost = (d * cells + pair_cells) / (d + PAIR_CELLS)
        if not offered or cost < _WORTHWHILE[folded] * offered[0].cost:
            offered.insert(0, Precision(cast(PrecisionName, name), cost, row_bytes(d, name)))
    return offered


class CpuScreen:
    """See `gpuclust.backends.protocol.Screen`."""

    def __init__(self, pool: Pool, view: Centres, precision: str) -> None:
        n, d = view.points.shape
        self._pool, self._view, self._fenced = pool, view, True
        self.table, self._slack = new_rounded(n, d, precision), d * box_margins(np.float32, d)[1]
        if single_of(view.metric):  # its slots never merge, so it is never refreshed
            trust = round_table(np, pool.each, _PIECE_CELLS, view, self.table.words)
            self.table = with_formula(self.table, view.metric, trust)
            self.unit, self._slack = 1 / trust.scale, 2 * float(trust.errors.max())
            return
        self._origin, self._scale = frame(pool, view)
        self._heaviest = 1.0 if view.divisor is None else float(np.ldexp(1.0, np.frexp(view.divisor.max())[1]))
        self.unit = 1 / self._scale / self._scale / self._heaviest
        self.refresh(np.arange(n, dtype=np.int32))

    def refresh(self, slots: np.ndarray) -> None:
        view, d = lower(self._view), len(self._origin)
        arrays = view.points, view.offsets, view.spread, view.divisor

        def task(at: slice) -> None:
            scratch = np.zeros((2, d + -d % 4))
            round_rows(self.table, arrays, self._origin, self._scale, self._heaviest, slots[at], scratch)

        self._pool.each(task, self._pool.split(len(slots), _TASK_CELLS // d + 1))

    def scan(
        self, lists: Lists, rows: Any, targets: Any, groups: Any = None, members: Any = None, pick: Picker | None = None
    ) -> None:
        if members is None:
            self._scan_centres(lists, rows, targets, groups, pick)
            return
        view, bound = self.screened(members), self._box_bound()
        if bound is not None:  # the box's formula is the members' own, so under a root its slack is too
            bound = Bound(bound.boxed, bound.keep * view.unit, bound.slack ** (0.5 if view.rooted else 1) * view.unit)
        self._scan(view, lists, rows, targets, groups, 1.0, bound, pick)

    def scan_farthest(self, lists: Lists, rows: Any, targets: Any, members: Members, means: Any) -> None:
        means._scan_centres(lists, rows, targets, members=self.screened(members))

    def _scan_centres(
        self,
        lists: Lists,
        rows: Any,
        targets: Any,
        groups: Any = None,
        pick: Picker | None = None,
        members: Screened | None = None,
    ) -> None:
        if (bound := self._box_bound()) is not None:
            bound = bound._replace(boxed=bound.boxed._replace(divisor=self.table.terms[:, DIVISOR]))
        self._scan(self.table, lists, rows, targets, groups, self.unit, bound, pick, members)

    def _box_bound(self) -> Bound | None:
        """A box of rounded rows is measured as one of a table with as many columns."""
        d, metric = self._view.points.shape[1], self._view.metric
        keep = min(box_margins(np.float32, d)[0], self.table.keep)
        return Bound(Centres(np.empty((0, d), np.float32), metric), keep, self._slack) if metric.formula.boxed else None

    def _scan(
        self, view: Any, lists: Lists, rows: Any, targets: Any, groups: Any, unit: float, bound: Any, *rest: Any
    ) -> None:
        skipped = scan(
            self._pool, view, lists, rows, targets, groups, unit, bound, self._fenced or rows is targets, *rest
        )
        if rows is targets and groups is None:
            self._fenced = skipped > _USEFUL_BOXES

    def tabulate(self, members: Members, slots: np.ndarray) -> np.ndarray:
        screened = self.screened(members)
        saved = pairwise.pair_cells(members, slots) - pairwise.pair_cells(screened, slots)
        if screened.rooted or saved < farthest.ENTRY_CELLS:
            return pairwise.tabulate(self._pool, members, slots)
        return self.measure_contenders(members, slots)

    def measure_contenders(self, members: Members, slots: np.ndarray) -> np.ndarray:
        """`tabulate`, whatever it costs."""
        return farthest.tabulate(self._pool, self.screened(members), members, slots)

    def screened(self, members: Members) -> Screened:
        rooted = members.metric.formula is EUCLIDEAN
        return Screened(self.table, rooted, _ROUNDED_DOWN * (1 / self._scale if rooted else self.unit), *members[2:9])
