"""Carry out a plan: build its space, run its driver, and assemble the tree."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, Centres, new_lists
from gpuclust.core.memory import Refusal
from gpuclust.core.merges import Merges, Ties, concatenated, linkage_matrix, rescale
from gpuclust.core.progress import Advance
from gpuclust.core.threads import take_each
from gpuclust.core.ties import ceiling_of, row_keys
from gpuclust.engine import drivers, first_contact, plan
from gpuclust.engine.route import most_atoms, takes_lazy
from gpuclust.engine.spaces import Matrix, MemberSpace, Points, Space, SubtreeSpace, Summaries, WardSpace
from gpuclust.engine.spaces.points import Search
from gpuclust.engine.spaces.summaries import divisors
from gpuclust.inputs.precomputed import Distances
from gpuclust.measures import Prepared
from gpuclust.measures.quantitative import require_unswamped, squared
from gpuclust.measures.rounding import first_copies
from gpuclust.pairs.source import Pairs, stored
from gpuclust.rules import Rule

_LEAST_RETRY = 1 << 16


class Slots(NamedTuple):
    """For each slot, on the host: the row that names it, its weight and its key."""

    rows: np.ndarray
    weights: np.ndarray
    keys: np.ndarray

    def take(self, backend: Backend, chosen: np.ndarray) -> "Slots":
        return Slots(*take_each(backend.each, [(field, chosen) for field in self]))


class Units(NamedTuple):
    """A height is 2**exponent times a space's distance, or times its root if that is `squared`."""

    exponent: int
    squared: bool

    def heights(self, distances: np.ndarray) -> np.ndarray:
        heights = np.maximum(distances, 0.0)
        rescale(np.sqrt(heights, out=heights) if self.squared else heights, self.exponent)
        return heights

    def ceiling(self, height: float) -> float:
        """In the space's units: above every distance whose height ties with this one or is less."""
        with np.errstate(over="ignore", under="ignore"):
            return ceiling_of(np.ldexp(ceiling_of(height), -self.exponent) ** (1 + self.squared))


Drive = Callable[[Space, plan.Plan, Slots, Units, float, Advance], Merges]  # as `_drive`


def agglomerate(
    backend: Backend, rule: Rule, pairs: Pairs, weights: np.ndarray, budget: int, advance: Advance
) -> np.ndarray:
    """The linkage matrix, using `budget` bytes beyond what `pairs` holds. `advance` counts merges."""
    merges = merges_of(backend, rule, pairs, np.arange(pairs.n, dtype=np.int32), weights, budget, advance)
    return assemble(backend, rule, merges, pairs.n)


def assemble(backend: Backend, rule: Rule, merges: Merges, n: int) -> np.ndarray:
    """The linkage matrix of n rows, from all that `merges_of` gave for them."""
    ties: Ties = "edges" if rule.over_pairs == "min" else "clusters"
    return linkage_matrix(
        merges, n, ties=ties, monotone=rule.reducible, assembler=first_contact.vetted_assembler(backend, n)
    )


def merges_of(
    backend: Backend,
    rule: Rule,
    source: Pairs | Prepared | Distances,
    rows: np.ndarray,
    weights: np.ndarray,
    budget: int,
    advance: Advance,
    max_height: float = math.inf,
    drive: Drive | None = None,
) -> Merges:
    """The merges up to `max_height` among all the observations of `source`, whose numbers are `rows` (int32).

    Those of equal rows come first, each from a row's first copy. `drive` may stand in for the route's own driver.
    """
    slots, drive = Slots(rows, weights, row_keys(rows)), drive or _drive
    while True:
        try:
            if isinstance(source, Prepared) or (isinstance(source, Pairs) and source.kind == "table"):
                return _from_table(backend, rule, source, slots, budget, advance, max_height, drive)
            return _from_distances(backend, rule, source, slots, budget, advance, max_height, drive)
        except MemoryError as error:  # another program may have taken what was free
            if isinstance(error, Refusal) or budget < _LEAST_RETRY:
                raise
        budget = min(budget, backend.free_memory()) // 2
        plan.logger.warning("out of memory; trying again within %d bytes", budget)


def _from_table(
    backend: Backend,
    rule: Rule,
    source: Pairs | Prepared,
    slots: Slots,
    budget: int,
    advance: Advance,
    max_height: float,
    drive: Drive,
) -> Merges:
    data = source.read(backend) if isinstance(source, Pairs) else source
    assert isinstance(data, Prepared)
    if data is source:  # the caller keeps these rows, beside any reordered copy
        budget -= data.points.nbytes
    if data.residues is not None:
        budget -= 2 * data.residues.nbytes  # with a copy
    units = Units(data.exponent, rule.squared or (rule.ordinal and data.metric.formula.root_of is not None))
    given = data.metric if rule.squared else None
    if units.squared:
        data = squared(data)._replace(exponent=data.exponent, floor=data.floor)
    copies = concatenated([])
    if len(slots.rows) > plan.SMALL and _copies_commute(rule, data):
        copies, distinct, slots = _join_copies(backend, data, slots)
        data = data if distinct is None else data.take(backend.asarray(distinct))
    advance(len(copies.kept))
    if len(slots.rows) == 1:
        return copies
    job = plan.Job.for_table(backend, rule, len(slots.rows), data.points.shape[1], data.metric, data.floor)
    job = job._replace(lazy=data.lazy)
    checked = data._replace(metric=given or data.metric)
    route = first_contact.vetted(plan.choose(job, budget), agglomerate, backend, rule, source, checked)
    del checked  # or the rows would outlive their reordering
    if route.arranged or route.sampled:
        order = backend.arrange(data.points) if route.arranged else _soonest_first(backend, data, route.sampled)
        slots, data = slots.take(backend, backend.to_host(order)), data.take(order)
        route = plan.reconsider(job, route, budget, backend, Centres(*data.table))
    plan.adopt(job, route, budget, backend)
    data = data if takes_lazy(job, route) else data.dense()
    space = _table_space(backend, rule, slots, data, route)
    merges = drive(space, route, slots, units, max_height, lambda done: advance(len(copies.kept) + done))
    return concatenated([copies, merges]) if len(copies.kept) else merges


def _copies_commute(rule: Rule, data: Prepared) -> bool:
    """Whether joining equal rows first gives the tree that the tie rule would."""
    declared = rule.over_pairs or rule.over_means
    return bool(declared) and data.zeros != "none" and not (rule.halves and data.zeros == "some")


def _join_copies(backend: Backend, data: Prepared, slots: Slots) -> tuple[Merges, np.ndarray | None, Slots]:
    """The merges of equal rows, the rows that are left unless that is all of them, and their slots."""
    firsts = backend.to_host(first_copies(backend, data.points, data.residues))
    repeated = firsts != np.arange(len(firsts), dtype=np.int32)
    if not repeated.any():
        return concatenated([]), None, slots
    distinct, keys = np.flatnonzero(~repeated).astype(np.int32), slots.keys.copy()
    np.minimum.at(keys, firsts, slots.keys)
    names = slots.rows.copy()  # an edge of the spanning tree ranks by the keys of the rows that it names
    least = keys.take(firsts) == slots.keys
    names[firsts[least]] = slots.rows[least]
    merges = Merges(slots.rows.take(firsts[repeated]), slots.rows[repeated], np.zeros(len(firsts) - len(distinct)))
    return merges, distinct, Slots(names, np.bincount(firsts, slots.weights), keys).take(backend, distinct)


def _soonest_first(backend: Backend, data: Prepared, sampled: int) -> Array:
    """The rows by their distance to a sample, which is roughly the order in which they merge. See `Matrix`."""
    rows, lists = backend.xp.arange(len(data.points), dtype=np.int32), new_lists(backend.xp, len(data.points))
    backend.scan(Centres(*data.table), lists, rows, rows[:: -(-len(rows) // sampled)].copy())
    return backend.xp.argsort(lists.dist, kind="stable")


def _table_space(backend: Backend, rule: Rule, slots: Slots, data: Prepared, route: plan.Plan) -> Space:
    xp, view = backend.xp, Centres(*data.table)
    sizes, keys = backend.asarray(slots.weights.copy()), backend.asarray(slots.keys.copy())
    search = Search(route.search, route.screens, most_atoms(route, len(sizes)))
    match route.space:
        case "matrix":
            if rule.over_means == "ward":
                view = view._replace(spread=xp.zeros(len(sizes)), divisor=divisors(backend, rule, slots.weights))
            return Matrix(backend, rule, sizes, keys, backend.tabulate(view, xp.arange(len(sizes), dtype=np.int32)))
        case "summaries":
            return Summaries(backend, rule, sizes, keys, view, search)
        case "subtrees":
            return SubtreeSpace(backend, rule, sizes, keys, view)
        case "members" if rule.over_means == "ward":
            return WardSpace(backend, rule, sizes, keys, data, route.profiles)
        case "members":
            return MemberSpace(backend, rule, sizes, keys, data, search, route.profiles)
    return Points(backend, rule, sizes, keys, view, search)


def _from_distances(
    backend: Backend,
    rule: Rule,
    source: Pairs | Distances,
    slots: Slots,
    budget: int,
    advance: Advance,
    max_height: float,
    drive: Drive,
) -> Merges:
    data = source.read(backend, infinite=True) if isinstance(source, Pairs) else source
    assert isinstance(data, Distances)
    if data.n == 1:
        return concatenated([])
    job = plan.Job.for_distances(backend, rule, data.n, data.values.dtype)
    route = first_contact.vetted(plan.choose(job, budget), agglomerate, backend, rule, source, data)
    plan.adopt(job, route, budget, backend)
    sizes, keys = backend.asarray(slots.weights.copy()), backend.asarray(slots.keys.copy())
    view, units = stored(backend, data), Units(0 if route.space == "input" else data.exponent, rule.squared)
    if route.space == "input":
        return drive(Matrix(backend, rule, sizes, keys, *view), route, slots, units, max_height, advance)
    if units.exponent:
        require_unswamped(backend, data.values, data.largest, units.exponent, 1 + rule.squared)
    weighted = rule.over_means == "ward" and (slots.weights != 1).any()
    divisor = divisors(backend, rule, slots.weights) if weighted else None
    space = Matrix(backend, rule, sizes, keys, backend.load(view, 2.0**-units.exponent, rule.squared, divisor))
    return drive(space, route, slots, units, max_height, advance)


def _drive(space: Space, route: plan.Plan, slots: Slots, units: Units, max_height: float, advance: Advance) -> Merges:
    """The merges, on the host, by rows and heights."""
    log, ceiling = drivers.Log(space.backend.xp, len(slots.rows), advance), units.ceiling(max_height)
    match route.driver:
        case "rounds":
            drivers.rounds(space, route.schedule, log, ceiling)
        case "spanning tree":
            lists = new_lists(space.backend.xp, len(slots.rows), route.schedule.width, space.keys)
            drivers.spanning_tree(space, lists, log, ceiling)
        case "ordered":
            drivers.ordered(space, log, ceiling, width=route.schedule.width)
    kept, gone, distances = map(space.backend.to_host, log.since(0))
    kept, gone = take_each(space.backend.each, [(slots.rows, kept), (slots.rows, gone)])
    return Merges(kept, gone, units.heights(distances))
