"""Distances between clusters, stored and updated by the rule's Lance-Williams formula."""

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, Stored, condensed_starts
from gpuclust.engine.spaces.space import Space
from gpuclust.rules import Rule


class Matrix(Space):
    """One triangle, 8 bytes a pair. Merging overwrites `values`; the spanning tree only reads them.

    A slot's distances to lower slots are scattered, and cost a cache miss each. So merging is two or three times
    faster if the slots that go first are the lowest.
    """

    def __init__(
        self, backend: Backend, rule: Rule, sizes: Array, keys: Array, values: Array, starts: Array | None = None
    ) -> None:
        super().__init__(backend, rule, sizes, keys)
        self.view = Stored(values, condensed_starts(backend.xp, len(sizes)) if starts is None else starts)

    @classmethod
    def among(cls, space: Space, slots: Array, least: float) -> "Matrix":
        """Some of another space's clusters, none nearer than `least`. Slot t stands for its slots[t]."""
        return cls(
            space.backend, space.rule, space.sizes.take(slots), space.keys.take(slots), space.tabulate(slots, least)
        )
