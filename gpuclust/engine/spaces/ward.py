"""Ward linkage of rows that have no mean: sparse ones, those with missing values, and those under Gower's distance.

With m(A, B) the mean of the squared distances over pairs of points, Ward's squared height is
(m(A, B) - m(A, A) / 2 - m(B, B) / 2) / (1 / (2 na) + 1 / (2 nb)). See docs/internals/members.md.
"""

import numpy as np

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array
from gpuclust.core.jit import kernel
from gpuclust.core.merges import Merges
from gpuclust.engine.spaces.members import MemberSpace
from gpuclust.engine.spaces.points import Search
from gpuclust.measures import Prepared
from gpuclust.rules import Rule


@kernel
def _follow(merges: Merges, sizes: np.ndarray, squares: np.ndarray) -> None:
    """A merge adds half its squared height to the sum of squares, which is na m(A, A) / 2. So nothing cancels."""
    for t in range(len(merges.kept)):
        a, b = merges.kept[t], merges.gone[t]
        sizes[a] += sizes[b]
        squares[a] += squares[b] + max(merges.height[t], 0.0) / 2


class WardSpace(MemberSpace):
    """The metric is the square of the distance. No screen bounds it, so every search is a scan."""

    def __init__(self, backend: Backend, rule: Rule, sizes: Array, keys: Array, data: Prepared, profiles: int) -> None:
        super().__init__(backend, rule, sizes, keys, data, Search("scan"), profiles)
        self._sizes, self._squares = backend.to_host(sizes).copy(), np.zeros(len(sizes))
        self._weigh()

    def merge(self, merges: Merges, chained: bool = False) -> None:
        super().merge(merges, chained)
        _follow(Merges(*map(self.backend.to_host, merges)), self._sizes, self._squares)
        self._weigh()

    def _weigh(self) -> None:
        spread, divisor = map(self.backend.asarray, (-self._squares / self._sizes, self.rule.divisor(self._sizes)))
        self.view = self.view._replace(slot_spread=spread, slot_divisor=divisor)
