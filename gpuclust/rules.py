"""The linkage rules: how far a merged cluster is from a third one (Lance and Williams 1967).

An update takes the distances `ac`, `bc` and `ab` between the merging clusters a and b and a third cluster c, their
sizes, and the rule's constant `beta`. Like the metrics, these functions are traced into each back end's code.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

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
    """One linkage method."""

    name: str
    update: Callable[..., Real]
    reducible: bool = True  # a merge of mutual neighbours brings nothing nearer, so such merges commute
    squared: bool = False  # works on squared Euclidean distances
    ordinal: bool = False  # only compares distances, so any increasing function of them gives the same merges
    halves: bool = False  # the two parts of a cluster count equally, whatever their sizes
    averages: bool = False  # a weighted mean over pairs of points
    inertial: bool = False  # Ward's: the squared distance between means, times 2 na nb / (na + nb)
    beta: float = 0.0


RULES = {
    rule.name: rule
    for rule in (
        Rule("single", _nearest, ordinal=True),
        Rule("complete", _farthest, ordinal=True),
        Rule("average", _average, averages=True),
        Rule("weighted", _weighted, averages=True, halves=True),
        Rule("centroid", _centroid, reducible=False, squared=True),
        Rule("median", _median, reducible=False, squared=True, halves=True),
        Rule("ward", _ward, squared=True, inertial=True),
        Rule("flexible", _flexible, reducible=False, halves=True, beta=-0.25),
    )
}
