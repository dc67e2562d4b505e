"""Distances between clusters from their sizes, means and spreads, in O(d) each.

With s the squared distance between two means: centroid and median linkage are s itself; Ward's is s over
1 / (2 na) + 1 / (2 nb); and the mean squared distance over pairs of points is s plus the two clusters' variances.
Median and weighted linkage take their means with the parts of each merge counted equally.
"""

import numpy as np

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, Centres
from gpuclust.core.lazy_table import new_offsets
from gpuclust.core.merges import Merges
from gpuclust.engine.spaces.points import Points, Search
from gpuclust.rules import Rule

# Centres within this many least distances of an origin lose about 1e-14 to rounding, which keeps ties together.
_ROUNDED_REACH = 30
_SMALL_TABULATION = 1 << 25  # cells, which take less time than the array operations that would halve them


def divisors(backend: Backend, rule: Rule, sizes: Array) -> Array:
    return backend.asarray(np.full(len(sizes), rule.divisor(backend.to_host(sizes))))


class Summaries(Points):
    """The metric's formula is SQEUCLIDEAN."""

    def __init__(self, backend: Backend, rule: Rule, sizes: Array, keys: Array, table: Centres, search: Search) -> None:
        xp, (points, metric, residues) = backend.xp, table[:3]
        offsets = new_offsets(xp, points, residues)
        view = Centres(points, metric, offsets, xp.zeros(len(points)), divisors(backend, rule, sizes))
        super().__init__(backend, rule, sizes, keys, view, search)

    def merge(self, merges: Merges, chained: bool = False) -> None:
        super().merge(merges, chained)
        self.ladder.refresh(self.backend.xp.unique(merges.kept) if chained else merges.kept)

    def tabulate(self, slots: Array, least: float) -> Array:
        """Where it costs no digits, adds the offsets in first, which halves the work."""
        xp, (points, metric, offsets, spread, divisor) = self.backend.xp, self.view
        if len(slots) ** 2 * points.shape[1] < _SMALL_TABULATION:
            return super().tabulate(slots, least)
        centres = points[slots]
        centres -= points[slots[:1]]
        centres += offsets[slots]
        reach = float(xp.einsum("ij,ij->i", centres, centres).max())
        if reach > _ROUNDED_REACH**2 * least * float(divisor[slots].min()):
            return super().tabulate(slots, least)
        rounded = Centres(centres, metric, None, spread[slots], divisor[slots])
        return self.backend.tabulate(rounded, xp.arange(len(slots), dtype=np.int32))
