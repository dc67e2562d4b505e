"""Carry out a plan: build its space, run its driver, and assemble the tree."""

from collections.abc import Iterator

import numpy as np

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, Centres, new_lists
from gpuclust.core.memory import Refusal
from gpuclust.core.merges import Merges, concatenated, linkage_matrix, rescale
from gpuclust.core.progress import Advance
from gpuclust.engine import drivers, first_contact, plan
from gpuclust.engine.spaces import Matrix, MemberSpace, Points, Space, Summaries
from gpuclust.engine.spaces.summaries import inertias
from gpuclust.inputs.precomputed import Distances
from gpuclust.measures import Prepared
from gpuclust.measures.quantitative import require_unswamped, squared
from gpuclust.pairs.source import Pairs, stored
from gpuclust.rules import Rule

_LEAST_RETRY = 1 << 16


def agglomerate(
    backend: Backend, rule: Rule, pairs: Pairs, weights: np.ndarray, budget: int, advance: Advance
) -> np.ndarray:
    """The linkage matrix, using `budget` bytes beyond what `pairs` holds. `advance` counts merges."""
    if pairs.n == 1:
        pairs.read(backend)
        return np.empty((0, 4))
    while True:
        try:
            build = _from_table if pairs.kind == "table" else _from_distances
            return build(backend, rule, pairs, weights, budget, advance)
        except MemoryError as error:  # another program may have taken what was free
            if isinstance(error, Refusal) or budget < _LEAST_RETRY:
                raise
        budget = min(budget, backend.free_memory()) // 2
        plan.logger.warning("out of memory; trying again within %d bytes", budget)


def _from_table(
    backend: Backend, rule: Rule, pairs: Pairs, weights: np.ndarray, budget: int, advance: Advance
) -> np.ndarray:
    n, xp, data = pairs.n, backend.xp, pairs.read(backend)
    assert isinstance(data, Prepared)
    rooted = data.metric.formula.root_of is not None and (rule.squared or rule.ordinal)
    if rooted:
        data = squared(data)._replace(exponent=data.exponent, floor=data.floor)
    batches, rows = [], np.arange(n, dtype=np.int32)
    # Flexible linkage moves a cluster even when it merges with its copy.
    if n > plan.SMALL and not rule.beta and data.zeros != "none":
        firsts = backend.to_host(backend.duplicates(data.points))
        if repeats := np.count_nonzero(firsts != rows):
            batches.append(Merges(firsts[firsts != rows], rows[firsts != rows], np.zeros(repeats)))
            rows, weights = rows[firsts == rows], np.bincount(firsts, weights)
            data = data._replace(points=data.points.take(backend.asarray(rows), axis=0))
    job = plan.Job.for_table(backend, rule, len(rows), data)
    route = first_contact.vetted(plan.choose(job, budget), agglomerate, backend, rule, pairs, data)
    if route.arranged or route.sampled:
        order = backend.arrange(data.points) if route.arranged else _soonest_first(backend, data, route.sampled)
        rows, data = rows.take(backend.to_host(order)), data._replace(points=data.points.take(order, axis=0))
        route = plan.reconsider(job, route, budget, backend, Centres(data.points, data.metric))
    plan.adopt(job, route, budget, backend)
    sizes = xp.asarray(weights.take(rows))
    merging = _drive(_table_space(backend, rule, sizes, data, route), route) if len(rows) > 1 else iter(())
    batches += [
        Merges(rows.take(a), rows.take(b), height) for a, b, height in _counted(merging, n - len(rows), advance)
    ]
    return _assemble(batches, rule, route, rooted, data.exponent)


def _soonest_first(backend: Backend, data: Prepared, sampled: int) -> Array:
    """The rows by their distance to a sample, which is roughly the order in which they merge. See `Matrix`."""
    rows, lists = backend.xp.arange(len(data.points), dtype=np.int32), new_lists(backend.xp, len(data.points))
    backend.scan(Centres(data.points, data.metric), lists, rows, rows[:: -(-len(rows) // sampled)].copy())
    return backend.xp.argsort(lists.dist, kind="stable")


def _table_space(backend: Backend, rule: Rule, sizes: Array, data: Prepared, route: plan.Plan) -> Space:
    xp, view = backend.xp, Centres(data.points, data.metric)
    match route.space:
        case "matrix":
            if rule.inertial:
                view = view._replace(spread=xp.zeros(len(sizes)), inertia=inertias(rule, sizes))
            return Matrix(backend, rule, sizes, backend.tabulate(view, xp.arange(len(sizes), dtype=np.int32)))
        case "summaries":
            return Summaries(backend, rule, sizes, data.points, data.metric, route.search)
        case "members":
            return MemberSpace(backend, rule, sizes, data, route.search, route.profiles)
    return Points(backend, rule, sizes, view, route.search)


def _from_distances(
    backend: Backend, rule: Rule, pairs: Pairs, weights: np.ndarray, budget: int, advance: Advance
) -> np.ndarray:
    n, xp, data = pairs.n, backend.xp, pairs.read(backend)
    assert isinstance(data, Distances)
    job = plan.Job.for_distances(backend, rule, n, data.values.dtype)
    route = first_contact.vetted(plan.choose(job, budget), agglomerate, backend, rule, pairs, data)
    plan.adopt(job, route, budget, backend)
    source = stored(backend, data)
    sizes, exponent = xp.array(weights), 0
    if route.space == "input":
        merging = _drive(Matrix(backend, rule, sizes, *source), route)
    else:
        if exponent := data.exponent:
            require_unswamped(backend, data.values, data.largest, exponent, 1 + rule.squared)
        inertia = inertias(rule, sizes) if rule.inertial and (weights != 1).any() else None
        merging = _drive(
            Matrix(backend, rule, sizes, backend.load(source, 2.0**-exponent, rule.squared, inertia)), route
        )
    return _assemble(list(_counted(merging, 0, advance)), rule, route, rule.squared, exponent)


def _drive(space: Space, route: plan.Plan) -> Iterator[Merges]:
    match route.driver:
        case "rounds":
            return drivers.rounds(space, route.pace)
        case "prim":
            return drivers.prim(space)
        case "spanning tree":
            return drivers.spanning_tree(space, route.pace.width)
    return drivers.ordered(space)


def _counted(batches: Iterator[Merges], done: int, advance: Advance) -> Iterator[Merges]:
    advance(done)
    for batch in batches:
        done += len(batch.kept)
        advance(done)
        yield batch


def _assemble(batches: list[Merges], rule: Rule, route: plan.Plan, rooted: bool, exponent: int) -> np.ndarray:
    merges = concatenated(batches)
    batches.clear()
    np.maximum(merges.height, 0.0, out=merges.height)
    if rooted:
        np.sqrt(merges.height, out=merges.height)
    rescale(merges.height, exponent)
    edges = route.driver in ("prim", "spanning tree")
    return linkage_matrix(merges, ties="edges" if edges else "clusters", monotone=rule.reducible)
