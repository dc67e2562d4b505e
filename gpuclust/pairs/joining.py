"""The flat cluster that is nearest to each new row, found by a search, which measures few of them in float64.

The runs fill a tiling's first positions, and each later position is the slot of a new row. Each function gives the
nearest run and its distance, or None where `totals.cluster_totals` would be as quick. Ties go to the lowest label.
"""

from functools import partial

import numpy as np

from gpuclust.backends.views import Array, Centres, Members, new_lists
from gpuclust.pairs import nearest
from gpuclust.pairs.ladder import Rung
from gpuclust.pairs.tiling import Tiling
from gpuclust.pairs.totals import Runs, has_means, summaries

LEAST_CELLS = 1e9  # of work; less is over before a screen is made
_LEAST_NEW_ROWS = 64  # and so is a pass for fewer than these
# The winner is measured pair by pair, at several times the cost of a tile. So a row's cluster may hold this share of
# the rows, on average.
LARGEST_SHARE = 0.1
_ROUGH_SHARE = 0.015  # beyond this, the rivals that bytes leave cost more than a finer screen
_MEMBER_WIDTH = 16  # of a list; many clusters are about as far on average

Found = tuple[np.ndarray, np.ndarray] | None


def by_nearest_member(tiling: Tiling, runs: Runs) -> Found:
    if (room := _room(tiling, runs, n := len(runs.order))) is None:
        return None
    run_of_row = np.empty(n, np.intp)
    run_of_row[runs.order] = runs.owners
    assert isinstance(tiling.view, Centres)
    found = nearest.nearest_of_first(
        tiling.backend, tiling.view, runs.labels[run_of_row], room, lambda rows: tiling.count(rows * n)
    )
    near, distances = map(tiling.backend.to_host, found)
    return run_of_row[near], distances


def by_means(tiling: Tiling, runs: Runs, weights: np.ndarray, with_spreads: bool) -> Found:
    """The distance is a run's total weight times the square to its mean, and maybe its sum of squares about that."""
    backend, n, k = tiling.backend, len(runs.order), len(runs.labels)
    count = len(tiling.order) - n
    if k < nearest.SCREEN_FROM or (room := _room(tiling, runs, k)) is None or not has_means(tiling, runs, count):
        return None
    view, masses, spreads = summaries(tiling, runs, slice(n, n + count), weights)
    own = 0.5 / masses.max()  # a new row's divisor
    spread = np.pad(spreads / masses * with_spreads, (0, count))
    divisor = np.pad(1 / masses - own, (0, count), constant_values=own)
    view = view._replace(spread=backend.asarray(spread), divisor=backend.asarray(divisor))
    near, distances = nearest.nearest_of_first(
        backend, view, runs.labels, room / 2, lambda rows: tiling.count(rows * n)
    )
    return backend.to_host(near), backend.to_host(distances)


def by_members(tiling: Tiling, runs: Runs, weights: np.ndarray | None) -> Found:
    """The distance is the mean under `weights`, which add up to 1 in each run; or without them the maximum."""
    backend, n, slots = tiling.backend, len(runs.order), len(tiling.order)
    share = ((np.diff(runs.bounds) / n) ** 2).sum()
    if (room := _room(tiling, runs, n)) is None or share > LARGEST_SHARE:
        return None
    view, targets = _members(tiling, runs, weights)
    offered = [each for each in backend.precisions(view) if each.name != "integer" or share < _ROUGH_SHARE]
    if not offered or offered[0].row_bytes * slots > room:
        return None
    rungs = [Rung(partial(backend.screen, view.table, name), cost, size * slots, 0) for name, cost, size in offered]
    labels = np.zeros(slots, np.intp)
    labels[targets] = runs.labels
    lists = new_lists(backend.xp, slots, _MEMBER_WIDTH, backend.asarray(nearest.tie_keys(labels)))
    rows, sent = backend.xp.arange(n, slots, dtype=np.int32), backend.asarray(np.sort(targets))
    nearest.find_nearest(backend, view, rungs, room, lists, rows, sent, lambda rows: tiling.count(rows * n))
    return np.argsort(runs.labels)[labels[backend.to_host(lists.near[n:])]], backend.to_host(lists.dist[n:])


def _members(tiling: Tiling, runs: Runs, weights: np.ndarray | None) -> tuple[Members, np.ndarray]:
    """A view of the runs and the new rows, and each run's slot."""
    assert isinstance(tiling.view, Centres)
    backend, slots = tiling.backend, len(tiling.order)
    targets = runs.order[runs.bounds[:-1]].astype(np.int32)
    first, count, shares = np.arange(slots, dtype=np.int32), np.ones(slots, np.int32), np.ones(slots)
    first[targets], count[targets] = runs.bounds[:-1], np.diff(runs.bounds)
    if weights is not None:
        shares[runs.order] = weights
    unprofiled = np.full(slots, -1, np.int32), np.empty((0, slots))
    arrays: list[Array] = [tiling.order, *map(backend.asarray, (first, count, shares, *unprofiled))]
    return Members(*tiling.view[:2], weights is None, *arrays, tiling.view.offsets), targets  # type: ignore[call-arg]


def _room(tiling: Tiling, runs: Runs, targets: int) -> float | None:
    """The bytes for screens, if a search among so many points is worth starting and fits."""
    count = len(tiling.order) - len(runs.order)
    if count < _LEAST_NEW_ROWS or count * targets * tiling.pair_cells < LEAST_CELLS:
        return None
    assert isinstance(tiling.view, Centres)
    d = tiling.view.points.shape[1]
    room = tiling.spare / 2 - (targets + count) * (nearest.row_bytes(d) + 12 * _MEMBER_WIDTH)
    return room + 8 * d * (targets + count) if room > 0 else None
