"""How the ordered loop searches among centres: through boxes or by a sweep, whichever is proving cheaper.

All give the same neighbours. Boxes win where the rows lie in few dimensions or far-apart groups, a sweep of four bits a
column where they are spread evenly over many, and one of seven bits in between.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu import sweep as sweeps
from gpuclust.backends.cpu import tree as trees
from gpuclust.backends.cpu.centres import box_margins, frame, join
from gpuclust.backends.cpu.origins import groups_of, origin_of
from gpuclust.backends.cpu.simd.lower import lower
from gpuclust.backends.cpu.sweep import BYTE, NIBBLE, Sweep
from gpuclust.backends.views import Centres
from gpuclust.core.queue import Queue
from gpuclust.core.threads import Pool
from gpuclust.rules import Rule

BOXES = 0  # the other kinds of search are named by their largest digit
_FLOAT32_COLUMNS = 8  # beyond this a search is bound by memory, and rounded coordinates halve it
_BOXED_COLUMNS = 64  # beyond this boxes seldom win
_REBUILD = 0.7  # share of slots left at which the store is built again
_BUILD_COST, _COMPILE_COST = 100, 1 << 31  # of a cell, and what keeps a small job to one kind; see `tree.Trail`
_FADE = 0.5  # of a kind's excess at each rebuild: less than `_REBUILD`, so that it is tried again in the end
_SWEPT = 1 / 16  # the share of centres that a sweep is hoped to read, until their groups are known


class _Boxes(NamedTuple):
    source: Centres
    keys: np.ndarray
    tree: trees.BoxTree
    trail: trees.Trail


def _boxes_nearest(store: _Boxes, queue: Queue, rule: Any, slot: int) -> tuple[float, int]:
    return trees.nearest(store.tree, store.source, store.trail, store.keys, slot, np.inf)


def _boxes_merge(store: _Boxes, queue: Queue, rule: Any, a: int, b: int, height: float) -> None:
    tree = store.tree
    join(store.source, rule, queue.sizes, a, b)
    store.keys[a] = min(store.keys[a], store.keys[b])
    trees.place(tree, store.source, a)
    trees.remove(tree, b)
    trees.refit_above(tree, a)
    trees.refit_above(tree, b)


def _sweep_nearest(store: Sweep, queue: Queue, rule: Any, slot: int) -> tuple[float, int]:
    return sweeps.nearest(store, slot)


def _sweep_merge(store: Sweep, queue: Queue, rule: Any, a: int, b: int, height: float) -> None:
    join(store.source, rule, queue.sizes, a, b)
    store.keys[a] = min(store.keys[a], store.keys[b])
    sweeps.remove(store, b)
    sweeps.move(store, a)


NEAREST = {_Boxes: _boxes_nearest, Sweep: _sweep_nearest}
MERGE = {_Boxes: _boxes_merge, Sweep: _sweep_merge}


class Index:
    """Changes its kind once it has paid more than a new store would cost, over what the best other kind promises."""

    def __init__(
        self, pool: Pool, view: Centres, rule: Rule, sizes: np.ndarray, keys: np.ndarray, nearest: np.ndarray
    ) -> None:
        self._pool, self._view, self._sizes, self._keys = pool, view, sizes, keys
        self._halves, self._scale = rule.halves, frame(pool, view)[1]
        self._dtype = _precision(view.points.shape[1], nearest, self._scale)
        # By kind: what a search cost when it was last in use, beyond the least that it can.
        self._excess = dict.fromkeys(_kinds(rule, view.points.shape[1]), 0.0)
        self._kind, self._overpaid = next(iter(self._excess)), 0.0
        self._compiled = {self._kind == BOXES}  # the two sweeps share their code
        self._store: Any = None
        self._groups: np.ndarray | None = None
        self._built, self._swept = len(nearest), _SWEPT

    def run[Result](self, live: int, advance: Callable[[Any, np.ndarray], Result]) -> Result:
        """Call `advance(store, tally)` with a store of the `live` clusters."""
        if live <= _REBUILD * self._built:
            self._store, self._excess = None, {kind: excess * _FADE for kind, excess in self._excess.items()}
        if self._store is None:
            self._store, self._built = self._build(), live
        store = self._store
        tally = store.tally if isinstance(store, Sweep) else store.trail.tally
        tally[:] = 0
        batch = partial(advance, store, tally)
        result = sweeps.with_helpers(self._pool, store, batch) if isinstance(store, Sweep) else batch()
        if tally[0]:
            self._reconsider(live, *tally.tolist())
        return result

    def _build(self) -> _Boxes | Sweep:
        pool, view, live = self._pool, self._view, np.flatnonzero(self._sizes).astype(np.int32)
        if self._kind == BOXES:
            tree = trees.build(pool, view, live, self._dtype)
            trees.label(tree, np.empty(0, np.int32))
            return _Boxes(lower(view), self._keys, tree, trees.new_trail(tree))
        self._groups = groups_of(pool, view, live) if self._groups is None else self._groups
        labels = self._groups[live]
        counts = np.bincount(labels)
        members = np.split(live[np.argsort(labels, kind="stable")], np.cumsum(counts[counts > 0])[:-1])
        self._swept = float(np.square(counts / len(live)).sum())
        origins = np.array([origin_of(view, slots, None if self._halves else self._sizes) for slots in members])
        return sweeps.build(pool, view, self._keys, members, origins, self._scale, self._kind)

    def _reconsider(self, live: int, searches: int, cost: int) -> None:
        d = self._view.points.shape[1]
        least = {kind: kind and sweeps.least_cost(self._pool, self._swept * live, d, kind) for kind in self._excess}
        self._excess[self._kind] = max(cost / searches - least[self._kind], 0.0)
        promise, kind = min((least[kind] + excess, kind) for kind, excess in self._excess.items())
        self._overpaid = self._overpaid + cost - searches * promise if kind != self._kind else 0.0
        if self._overpaid > _BUILD_COST * live * d + _COMPILE_COST * ((kind == BOXES) not in self._compiled):
            self._compiled.add(kind == BOXES)
            self._kind, self._overpaid, self._store = kind, 0.0, None


def _kinds(rule: Rule, d: int) -> tuple[int, ...]:
    """Those that can serve, beginning with the one to try first."""
    if rule.over_means != "distance" or d > sweeps.WIDEST:
        return (BOXES,)
    return (BOXES, NIBBLE, BYTE) if d <= _BOXED_COLUMNS else (NIBBLE, BYTE, BOXES)


def _precision(d: int, nearest: np.ndarray, scale: float) -> type:
    """Of the boxes: float32 if it is worth having, and can tell most clusters' neighbours apart."""
    if d <= _FLOAT32_COLUMNS:
        return np.float64
    blur = box_margins(np.float32, d)[1] * d / scale**2
    return np.float32 if np.quantile(nearest, 0.1) > blur else np.float64
