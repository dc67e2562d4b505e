"""The flat cluster that a linkage rule puts nearest to each new row, and the height at which it would join.

Single and complete linkage take the least or greatest distance to a member. Any other rule's update must be linear, so
that unrolling it down the tree makes a row's distance to a cluster a weighted sum over the members plus a constant.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuclust.backends import open_backend
from gpuclust.core.jit import kernel
from gpuclust.core.options import Options
from gpuclust.core.ties import levels
from gpuclust.inputs import arrays
from gpuclust.inputs.precomputed import check_new_distances
from gpuclust.pairs import joining
from gpuclust.pairs.source import Pairs
from gpuclust.pairs.tiling import Tiling, open_tiling
from gpuclust.pairs.totals import COMBINE, Reduction, Runs, cluster_totals, has_means
from gpuclust.rules import Rule
from gpuclust.tree.nodes import LinkageTree

_EXTREMES: dict[str, Reduction] = {"single": "min", "complete": "max"}
_CELLS = 1 << 12  # totals that are put in the labels' order at once
_HEADROOM = 480  # stored distances are brought near this power of two, which leaves their squares the widest range

Nearest = tuple[np.ndarray, np.ndarray]  # each new row's cluster, and its distance to it


@kernel
def _hand_down(children: np.ndarray, shares: np.ndarray, weights: np.ndarray) -> None:
    n = (len(weights) + 1) // 2
    for t in range(len(children) - 1, -1, -1):
        for side in range(2):
            weights[children[t, side]] = weights[n + t] * shares[side, t]


@kernel
def _add_up(children: np.ndarray, masses: np.ndarray) -> None:
    n = len(masses) - len(children)
    for t in range(len(children)):
        masses[n + t] = masses[children[t, 0]] + masses[children[t, 1]]


class Assigner:
    """For the clusters, numbered by `labels`, that the tree's first merges leave. A new row weighs 1."""

    def __init__(
        self, tree: LinkageTree, labels: np.ndarray, rule: Rule, sample_weight: np.ndarray | None = None
    ) -> None:
        self._rule, self._how, self._runs = rule, _EXTREMES.get(rule.name, "sum"), Runs.of(labels)
        n, merged = tree.n, tree.n - len(self._runs.labels)
        children, weights = tree.children[:merged], np.ones(2 * n - 1)
        shares = np.zeros((3, merged))  # of each child's distance, and of the merge's height
        if self._how == "sum":
            masses = np.append(np.ones(n) if sample_weight is None else sample_weight, np.empty(merged))
            _add_up(children, masses)
            for share, distances in zip(shares, np.eye(3), strict=True):
                share[:] = rule.update(*distances, *masses[children].T, 1.0, rule.beta)
            if not np.allclose(rule.update(2.0, 3.0, 1.0, *masses[children].T, 1.0, rule.beta), [2, 3, 1] @ shares):
                raise ValueError(f"cannot label new rows under {rule.name} linkage, whose update is not linear")
            _hand_down(children, shares, weights)
            if rule.over_means == "ward":
                weights[:n] *= 2 * masses[:n] / (masses[:n] + 1)
        self._weights = weights[self._runs.order] if self._how == "sum" else None
        self._heights, self._height_weights = tree.heights[:merged], shares[2] * weights[n : n + merged]
        self._merge_labels = labels[tree.order[tree.starts[n : n + merged]]]

    def from_table(self, pairs: Pairs, options: Options) -> Nearest:
        """`pairs` holds the tree's rows and then the new ones."""
        n = len(self._runs.order)
        order = np.append(self._runs.order, np.arange(n, pairs.n))
        with open_tiling("labelling a total", pairs, order, options, n * (pairs.n - n), split=n) as tiling:
            measuring = tiling.squared() if self._rule.squared else tiling
            if found := self._search(measuring):
                return self._runs.labels[found[0]], self._heights_of(found[1], tiling.exponent)
            bands = cluster_totals(measuring, self._runs, slice(n, pairs.n), self._how, self._weights)
            return self._nearest((totals for _, totals in bands), tiling.exponent)

    def _search(self, tiling: Tiling) -> joining.Found:
        rule, runs = self._rule, self._runs
        if rule.over_pairs == "min":
            return joining.by_nearest_member(tiling, runs)
        if self._weights is not None and (rule.over_means or rule.over_pairs) and has_means(tiling, runs):
            # Under a rule over means, the constant takes the sum of squares away again.
            return joining.by_means(tiling, runs, self._weights, with_spreads=not rule.over_means)
        return joining.by_members(tiling, runs, self._weights) if rule.over_pairs else None

    def from_distances(self, y: Any, leaves: np.ndarray | slice = slice(None)) -> Nearest:
        """`y` has each new row's distances, and its columns `leaves` are the tree's rows. Infinity means never."""
        with open_backend("cpu", 1, None, 0) as host:
            y = host.asarray(arrays.as_array(y))
            columns = np.arange(y.shape[1])[leaves][self._runs.order]
            largest = check_new_distances(host, y)
            exponent = math.frexp(max(largest, self._heights.max(initial=0)))[1] - _HEADROOM

            def totals(rows: np.ndarray) -> np.ndarray:
                values = np.ldexp(rows[:, columns].astype(np.float64).clip(0), -exponent)
                values **= 1 + self._rule.squared
                if self._weights is not None:  # deep in a chain a weight can underflow to 0
                    np.multiply(values, self._weights, out=values, where=values < np.inf)
                return COMBINE[self._how][0].reduceat(values, self._runs.bounds[:-1], axis=1)

            return self._nearest(map(totals, arrays.pieces(host, y)), exponent)

    def _nearest(self, bands: Iterator[np.ndarray], exponent: int) -> Nearest:
        """From totals by run, of distances in units of 2**exponent. Ties go to the lowest label."""
        runs = np.argsort(self._runs.labels)
        heights = np.ldexp(self._heights, -exponent) ** (1 + self._rule.squared)
        constants = np.bincount(self._merge_labels, self._height_weights * heights, len(runs))
        step = _CELLS // len(runs) + 1
        parts = (band[at : at + step, runs] + constants for band in bands for at in range(0, len(band), step))
        labels, least = map(np.concatenate, zip(*map(_first_least, parts), strict=True))
        return labels, self._heights_of(least, exponent)

    def _heights_of(self, distances: np.ndarray, exponent: int) -> np.ndarray:
        distances = distances.clip(0)
        return np.ldexp(np.sqrt(distances) if self._rule.squared else distances, exponent)


def _first_least(distances: np.ndarray) -> Nearest:
    """By the tie rule's levels, which do not tell apart the negative values of flexible linkage."""
    least = distances.min(axis=1)
    return np.where(least < 0, distances.argmin(axis=1), levels(distances).argmin(axis=1)), least
