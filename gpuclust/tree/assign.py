"""The flat cluster that a linkage rule puts nearest to each new row.

Single and complete linkage take the least or greatest distance to a member. Every other rule's update is linear, so
unrolling it down the tree makes a row's distance to a cluster a weighted sum over the members plus a constant.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuclust.backends.cpu import CpuBackend
from gpuclust.core.jit import kernel
from gpuclust.core.options import Options
from gpuclust.inputs import arrays
from gpuclust.inputs.precomputed import noise_level
from gpuclust.pairs.source import Pairs
from gpuclust.pairs.sweep import sweeping
from gpuclust.pairs.totals import COMBINE, Reduction, Runs, cluster_totals
from gpuclust.rules import Rule
from gpuclust.tree.nodes import LinkageTree

_EXTREMES: dict[str, Reduction] = {"single": "min", "complete": "max"}
_CELLS = 1 << 12  # totals that are put in the labels' order at once


@kernel
def _hand_down(children: np.ndarray, shares: np.ndarray, weights: np.ndarray) -> None:
    n = (len(weights) + 1) // 2
    for t in range(len(children) - 1, -1, -1):
        for side in range(2):
            weights[children[t, side]] = weights[n + t] * shares[side, t]


class Assigner:
    """For the clusters, numbered by `labels`, that the tree's first merges leave."""

    def __init__(self, tree: LinkageTree, labels: np.ndarray, rule: Rule) -> None:
        self._rule, self._how, self._runs = rule, _EXTREMES.get(rule.name, "sum"), Runs.of(labels)
        n, merged = tree.n, tree.n - len(self._runs.labels)
        children, weights = tree.children[:merged], np.ones(2 * n - 1)
        shares = np.zeros((3, merged))  # of each child's distance, and of the merge's height
        if self._how == "sum":
            sizes = tree.sizes[children].T.astype(np.float64)
            for share, distances in zip(shares, np.eye(3), strict=True):
                share[:] = rule.update(*distances, *sizes, 1.0, rule.beta)
            _hand_down(children, shares, weights)
        self._weights = weights[self._runs.order] if self._how == "sum" else None
        self._heights, self._height_weights = tree.heights[:merged], shares[2] * weights[n : n + merged]
        self._merge_labels = labels[tree.order[tree.starts[n : n + merged]]]

    def from_table(self, pairs: Pairs, options: Options) -> np.ndarray:
        """`pairs` holds the tree's rows and then the new ones."""
        n = len(self._runs.order)
        order = np.append(self._runs.order, np.arange(n, pairs.n))
        with sweeping("labelling a total", pairs, order, options, n * (pairs.n - n), split=n) as sweep:
            measuring = sweep.squared() if self._rule.squared else sweep
            bands = cluster_totals(measuring, self._runs, slice(n, pairs.n), self._how, self._weights)
            return self._nearest((totals for _, totals in bands), sweep.exponent)

    def from_distances(self, y: Any) -> np.ndarray:
        """`y` has each new row's distances to the tree's rows."""
        with CpuBackend(1) as host:
            y = host.asarray(arrays.as_array(y))
            exponent = math.frexp(max(arrays.require_finite(host, y), self._heights.max(initial=0)))[1]
            if (least := float(y.min())) < -noise_level(y.dtype, float(y.max())):
                raise ValueError(
                    f"distances cannot be negative, but one in row {y.argmin() // y.shape[1]} is {least:g}"
                )

            def totals(rows: np.ndarray) -> np.ndarray:
                values = np.ldexp(rows[:, self._runs.order].astype(np.float64), -exponent) ** (1 + self._rule.squared)
                values = values if self._weights is None else values * self._weights
                return COMBINE[self._how][0].reduceat(values, self._runs.bounds[:-1], axis=1)

            return self._nearest(map(totals, arrays.pieces(host, y)), exponent)

    def _nearest(self, bands: Iterator[np.ndarray], exponent: int) -> np.ndarray:
        """From totals by run, of distances in units of 2**exponent. Ties go to the lowest label."""
        runs = np.argsort(self._runs.labels)
        heights = np.ldexp(self._heights, -exponent) ** (1 + self._rule.squared)
        constants = np.bincount(self._merge_labels, self._height_weights * heights, len(runs))
        step = _CELLS // len(runs) + 1
        parts = (band[at : at + step] for band in bands for at in range(0, len(band), step))
        return np.concatenate([(part[:, runs] + constants).argmin(axis=1) for part in parts])
