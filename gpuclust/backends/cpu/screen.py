"""The CPU's screens: products of whole numbers or of float32, scanned like any other view."""

from typing import Any

import numpy as np

from gpuclust.backends.cpu import farthest, pairwise
from gpuclust.backends.cpu.centres import box_margins, frame
from gpuclust.backends.cpu.pairwise import FOLDED_CELLS, SIFTED_CELLS, WORD_CELLS
from gpuclust.backends.cpu.rounded import MOST_WHOLE_COLUMNS, Screened, new_rounded, round_rows, row_bytes
from gpuclust.backends.cpu.scan import Bound, Picker, scan
from gpuclust.backends.cpu.simd.lower import lower
from gpuclust.backends.cpu.simd.products import DIVISOR, WHOLE
from gpuclust.backends.protocol import Precision
from gpuclust.backends.tuning import PAIR_CELLS
from gpuclust.backends.views import Centres, Lists, Members
from gpuclust.core.threads import Pool, spans
from gpuclust.measures.formulas import EUCLIDEAN, SQEUCLIDEAN

_USEFUL_BOXES = 0.05  # boxes are given up if they rule out a smaller share of the pairs
_ROUNDED_DOWN = 1 - 2.0**-22  # covers a root in float32, and keeps a bound below the distance's rank
_TASK_CELLS = 1 << 18


def precisions(view: Centres | Members) -> list[Precision]:
    folded, d = isinstance(view, Members), view.points.shape[1]
    if view.metric.formula not in ((SQEUCLIDEAN, EUCLIDEAN) if folded else (SQEUCLIDEAN,)):
        return []

    def cost(words: float) -> float:
        return (words * WORD_CELLS + (FOLDED_CELLS if folded else SIFTED_CELLS)) / (d + PAIR_CELLS)

    whole = Precision("integer", cost(d * WHOLE.itemsize / 4), row_bytes(d, True))
    single = Precision("single", cost(d), row_bytes(d, False))
    return [whole, single] if d <= MOST_WHOLE_COLUMNS and whole.cost < 0.8 * single.cost else [single]


class CpuScreen:
    """See `gpuclust.backends.protocol.Screen`."""

    def __init__(self, pool: Pool, view: Centres, precision: str) -> None:
        n, d = view.points.shape
        self._pool, self._view, self._fenced = pool, view, True
        self._origin, self._scale = frame(pool, view)
        self._heaviest = 1.0 if view.divisor is None else float(np.ldexp(1.0, np.frexp(view.divisor.max())[1]))
        self.table = new_rounded(n, d, precision == "integer")
        self.unit = 1 / self._scale / self._scale / self._heaviest
        self.refresh(np.arange(n, dtype=np.int32))

    def refresh(self, slots: np.ndarray) -> None:
        view, d = lower(self._view), len(self._origin)
        arrays = view.points, view.offsets, view.spread, view.divisor

        def task(at: slice) -> None:
            scratch = np.zeros((2, d + -d % 4))
            round_rows(self.table, arrays, self._origin, self._scale, self._heaviest, slots[at], scratch)

        self._pool.each(task, spans(len(slots), _TASK_CELLS // d + 1))

    def scan(
        self, lists: Lists, rows: Any, targets: Any, groups: Any = None, members: Any = None, pick: Picker | None = None
    ) -> None:
        d, fenced = len(self._origin), self._fenced or rows is targets
        keep, slack = box_margins(np.float32, d)
        # A box of rounded rows is measured as one of a table with this many columns.
        boxed = Centres(np.empty((0, d), np.float32), self._view.metric)
        view: Any = self.table
        bound: Bound | None = Bound(boxed._replace(divisor=self.table.terms[:, DIVISOR]), keep, slack * d)
        if members is not None:
            view = self._screened(members)
            # The box's formula is the members' own, so under a root its slack is too.
            bound = Bound(boxed, keep * view.unit, (slack * d) ** (0.5 if view.rooted else 1) * view.unit)
        unit = self.unit if members is None else 1.0
        skipped = scan(self._pool, view, lists, rows, targets, groups, unit, bound, fenced, pick)
        if rows is targets and groups is None:
            self._fenced = skipped > _USEFUL_BOXES

    def tabulate(self, members: Members, slots: np.ndarray) -> np.ndarray:
        if members.metric.formula is not SQEUCLIDEAN:
            return pairwise.tabulate(self._pool, members, slots)
        return farthest.tabulate(self._pool, self._screened(members), members, slots)

    def _screened(self, members: Members) -> Screened:
        rooted = members.metric.formula is EUCLIDEAN
        return Screened(self.table, rooted, _ROUNDED_DOWN * (1 / self._scale if rooted else self.unit), *members[2:9])
