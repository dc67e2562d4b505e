"""The origins about which a sweep codes its centres. Any give the right neighbours; near ones give tight bounds."""

import math

import numpy as np

from gpuclust.backends.cpu import pairwise
from gpuclust.backends.views import Centres
from gpuclust.core.threads import Pool, spans

_SAMPLE = 511  # centres
_GROUP_REACH = 3  # squared, over that of a typical neighbour in the sample: it spans a Gaussian of 30 columns or more
_MOST_GROUPS, _LEAST_GROUP, _LEAST_SAMPLED = 64, 256, 4
_HUB_POWER = 1.5
_TASK_PAIRS = 1 << 15


def groups_of(pool: Pool, view: Centres, live: np.ndarray) -> np.ndarray:
    """By slot: a number that it shares with those around it. All are 0 unless the centres form separate groups."""
    groups, most = np.zeros(len(view.points), np.uint8), min(len(live) // _LEAST_GROUP, _MOST_GROUPS)
    if most < 2:
        return groups
    count = min(len(live), _SAMPLE, math.isqrt(len(live) * view.points.shape[1] // 2))  # no larger than the table
    sample = np.random.default_rng(0).choice(live, count, replace=False)  # not evenly, since groups may take turns
    squares = pairwise.cross(pool, view, sample, sample)
    covers = squares <= _GROUP_REACH * np.median(np.partition(squares, 1)[:, 1])
    gains, uncovered = covers.sum(axis=0), np.ones(len(sample), bool)
    chosen: list[int] = []
    while len(chosen) < most and gains.max() >= _LEAST_SAMPLED:
        chosen.append(gains.argmax())
        covered = uncovered & covers[:, chosen[-1]]
        gains, uncovered = gains - covers[covered].sum(axis=0), uncovered & ~covered

    def assign(at: slice) -> None:
        groups[live[at]] = pairwise.cross(pool, view, live[at], sample[chosen]).argmin(axis=1)

    if len(chosen) > 1:
        pool.each(assign, spans(len(live), _TASK_PAIRS // len(chosen)))
    return groups


def origin_of(view: Centres, slots: np.ndarray, sizes: np.ndarray | None) -> np.ndarray:
    """The median of some of these centres. With `sizes` it favours large clusters, from which most searches start."""
    count = min(len(slots) // 32 + 1, _SAMPLE)
    weights = np.cumsum(np.ones(len(slots)) if sizes is None else (sizes[slots] / sizes[slots].max()) ** _HUB_POWER)
    sample = slots[np.searchsorted(weights, (np.arange(count) + 0.5) / count * weights[-1])]
    centres = view.points[sample] + view.offsets[sample]  # type: ignore[index]
    return np.partition(centres, count // 2, axis=0)[count // 2].copy()
