"""The linkage rules: how far a merged cluster is from a third one (Lance and Williams 1967).

An update takes the distances `ac`, `bc` and `ab` between the merging clusters a and b and a third cluster c, their
sizes, and the rule's constant `beta`. Like the metrics, these functions are traced into each back end's code.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Real = Any  # a number, an array or a traced symbol


def _nearest(ac: Real, bc: Real, ab: Real, na: Real, nb: Real, nc: Real, beta: Real) -> Real:
    return np.minimum(ac, bc)


def _farthest(ac: Real, bc: Real, ab: Real, na: Real, nb: Real, nc: Real, beta: Real) -> Real:
    return np.maximum(ac, bc)


def _average(ac: Real, bc: Real, ab: Real, na: Real, nb: Real, nc: Real, beta: Real) -> Real:
    return na / (na + nb) * ac + nb / (na + nb) * bc


def _weighted(ac: Real, bc: Real, ab: Real, na: Real, nb: Real, nc: Real, beta: Real) -> Real:
    return 0.5 * ac + 0.5 * bc


def _centroid(ac: Real, bc: Real, ab: Real, na: Real, nb: Real, nc: Real, beta: Real) -> Real:
    return _average(ac, bc, ab, na, nb, nc, beta) - na / (na + nb) * (nb / (na + nb)) * ab


def _median(ac: Real, bc: Real, ab: Real, na: Real, nb: Real, nc: Real, beta: Real) -> Real:
    return 0.5 * ac + 0.5 * bc - 0.25 * ab


def _ward(ac: Real, bc: Real, ab: Real, na: Real, nb: Real, nc: Real, beta: Real) -> Real:
    return ((na + nc) * ac + (nb + nc) * bc - nc * ab) / (na + nb + nc)


def _flexible(ac: Real, bc: Real, ab: Real, na: Real, nb: Real, nc: Real, beta: Real) -> Real:
    return (1.0 - beta) * (0.5 * ac + 0.5 * bc) + beta * ab


@dataclass(frozen=True)
class Rule:
    """One linkage method. Each fact that it declares opens a faster route; with none, it runs in order on a matrix."""

    name: str
    update: Callable[..., Real]
    # The distance between two clusters is the least, the greatest or a weighted mean of those between their points.
    over_pairs: Literal["min", "max", "mean"] | None = None
    # Or it is the squared distance between their means; or for Ward's, that times 2 na nb / (na + nb).
    over_means: Literal["distance", "ward"] | None = None
    reducible: bool = False  # a merge of mutual neighbours brings nothing nearer, so such merges commute
    squared: bool = False  # works on squared Euclidean distances
    halves: bool = False  # the two parts of a cluster count equally, whatever their sizes
    beta: float = 0.0

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Format 1 of pickled estimators described a rule by other fields."""
        vars(self).update(state if "over_pairs" in state else vars(RULES[state["name"]]) | {"beta": state["beta"]})

    @property
    def ordinal(self) -> bool:
        """Whether it only compares distances, so that any increasing function of them gives the same merges."""
        return self.over_pairs in ("min", "max")

    def divisor(self, size: Real) -> Real:
        """A cluster's part of what the squared distance between means is divided by."""
        return 0.5 / size if self.over_means == "ward" else 0.5

    def summary(self, na: Real, nb: Real, spread_a: Real, spread_b: Real, square: Real) -> tuple[Real, Real, Real]:
        """The union of a and b, whose means are the root of `square` apart, as a `Centres` view holds it.

        That is the share of the way to b's mean by which a's moves, the variance that counts, and the divisor.
        """
        share, rest = (0.5, 0.5) if self.halves else (nb / (na + nb), na / (na + nb))
        spread = rest * spread_a + share * spread_b + share * rest * square if self.over_pairs == "mean" else 0.0
        return share, spread, self.divisor(na + nb)


RULES = {
    rule.name: rule
    for rule in (
        Rule("single", _nearest, over_pairs="min", reducible=True),
        Rule("complete", _farthest, over_pairs="max", reducible=True),
        Rule("average", _average, over_pairs="mean", reducible=True),
        Rule("weighted", _weighted, over_pairs="mean", reducible=True, halves=True),
        Rule("centroid", _centroid, over_means="distance", squared=True),
        Rule("median", _median, over_means="distance", squared=True, halves=True),
        Rule("ward", _ward, over_means="ward", reducible=True, squared=True),
        Rule("flexible", _flexible, halves=True, beta=-0.25),
    )
}
