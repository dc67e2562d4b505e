"""The merges of a pair list, and those under a connectivity matrix. Both run on the host."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Centres
from gpuclust.core.memory import Refusal, admit, require
from gpuclust.core.merges import Merges, Ties, concatenated, linkage_matrix, rescale
from gpuclust.core.progress import Advance
from gpuclust.core.ties import ceiling_of, floor_of, row_keys
from gpuclust.core.union_find import connect
from gpuclust.engine import run
from gpuclust.engine.graphs import closest, spanning
from gpuclust.engine.graphs.graph import METHODS
from gpuclust.measures import Prepared
from gpuclust.measures.formulas import EUCLIDEAN
from gpuclust.measures.quantitative import squared
from gpuclust.pairs import listed
from gpuclust.pairs.listed import Edges, PairList
from gpuclust.pairs.source import Pairs
from gpuclust.rules import Rule

_ASSEMBLY_BYTES = 160  # for each row, while the linkage matrix is made


def serves(rule: Rule) -> bool:
    """Whether there is a loop that merges along edges under this rule."""
    return rule.over_pairs == "min" or rule.name in METHODS


def budget(backend: Backend, memory_limit: Any, rule: Rule, source: Pairs | PairList, connectivity: Any) -> int:
    """The bytes left for the edges and the merging. Refuses a hopeless job before anything is read."""
    n, held = source.n, 0
    if isinstance(source, PairList):
        entries = listed.count_entries(source.y)
        held = listed.READING_BYTES * entries * (connectivity is not None)
    else:
        held = source.held(backend) + 8 * n * source.width * (rule.over_means == "ward")
    if connectivity is not None:
        entries = listed.count_entries(connectivity)
    least = max(memory(rule, n, entries // 2), listed.READING_BYTES * entries)  # each may be listed both ways
    most = max(least, memory(rule, n, entries))
    return admit(backend, memory_limit, held + least, _task(rule, n, entries), most=held + most) - held


def from_pair_list(
    backend: Backend, rule: Rule, source: PairList, weights: np.ndarray, ceiling: float, budget: int, advance: Advance
) -> Merges:
    """Those of the dense matrix that has `absent` for every pair not listed, at least up to the ceiling."""
    n, absent, edges = source.n, source.absent, source.read(backend)
    _require_room(rule, n, len(edges.first), budget)
    merges = merges_along(rule, edges, weights, absent, ceiling, advance)
    return concatenated([merges, _join_the_rest(merges, n, absent)]) if absent < math.inf else merges


def from_connectivity(
    backend: Backend,
    rule: Rule,
    source: Pairs | PairList,
    connectivity: Any,
    weights: np.ndarray,
    ceiling: float,
    budget: int,
    advance: Advance,
) -> Merges:
    """Those between linked clusters, at least up to the ceiling."""
    edges = listed.read_links(connectivity, source.n)
    _require_room(rule, source.n, len(edges.first), budget)
    if isinstance(source, PairList):
        edges = edges._replace(distance=source.look_up(backend, edges.first, edges.second))
        return merges_along(rule, edges, weights, None, ceiling, advance)
    data = source.read(backend, infinite=True)
    exponent = data.exponent if isinstance(data, Prepared) else 0
    with np.errstate(over="ignore", under="ignore"):
        ceiling = float(np.ldexp(ceiling, -exponent))
    if rule.over_means == "ward":
        assert isinstance(data, Prepared)
        if data.metric.formula is not EUCLIDEAN:
            raise ValueError("Ward linkage with connectivity needs a dense Euclidean table with no missing values")
        centres = Centres(*squared(data).table)
        merges = merges_along(rule, edges, weights, None, ceiling, advance, centres=centres)
    else:
        edges = edges._replace(distance=listed.measure(backend, data, edges.first, edges.second))
        merges = merges_along(rule, edges, weights, None, ceiling, advance)
    rescale(merges.height, exponent)
    return merges


def memory(rule: Rule, n: int, m: int) -> int:
    """Peak bytes for n rows and m edges, these included."""
    working = (spanning if rule.over_pairs == "min" else closest).memory(n, m)
    return listed.EDGE_BYTES * m + max(working, _ASSEMBLY_BYTES * n)


def _task(rule: Rule, n: int, m: int) -> str:
    return f"{rule.name} linkage of {n:,} rows along {m:,} pairs"


def _require_room(rule: Rule, n: int, m: int, budget: int) -> None:
    if m > closest.MOST_EDGES:
        raise Refusal(f"{_task(rule, n, m)} is too large: the limit is {closest.MOST_EDGES:,} pairs")
    require(memory(rule, n, m), budget, _task(rule, n, m))


def merges_along(
    rule: Rule,
    edges: Edges,
    weights: np.ndarray,
    absent: float | None,
    ceiling: float,
    advance: Advance,
    keys: np.ndarray | None = None,
    centres: Centres | None = None,
) -> Merges:
    """The merges below `absent`, at least up to the ceiling. See `Agglomeration`; here no height is squared."""
    keys = row_keys(np.arange(len(weights))) if keys is None else keys
    advance(0)
    if rule.over_pairs == "min":
        forest = spanning.spanning_forest(edges, keys)
        return Merges(*forest.take(forest.distance < floor_of(math.inf if absent is None else absent)))
    if rule.squared and centres is None:
        first, second = weights[edges.first], weights[edges.second]
        edges = edges._replace(distance=edges.distance**2 * (2 * first * second / (first + second)))
    ceiling = loosened(ceiling)
    agglomeration = closest.Agglomeration(rule, edges, weights, keys, absent, centres)
    merges = concatenated(_counted(agglomeration.batches(ceiling * ceiling if rule.squared else ceiling), advance))
    return merges._replace(height=np.sqrt(np.maximum(merges.height, 0.0))) if rule.squared else merges


def loosened(ceiling: float) -> float:
    """Above all that ties with the ceiling, even after a change of units or under a square."""
    return ceiling * (1 + 2.0**-30)


def _counted(batches: Iterator[Merges], advance: Advance) -> Iterator[Merges]:
    done = 0
    for batch in batches:
        done += len(batch.kept)
        advance(done)
        yield batch


def _join_the_rest(merges: Merges, n: int, absent: float) -> Merges:
    """The clusters that are left all tie, so the one with the least key takes in the others in the order of theirs."""
    by_key = np.argsort(row_keys(np.arange(n))).astype(np.int32)
    _, firsts = np.unique(connect(n, merges.kept, merges.gone)[1][by_key], return_index=True)
    rows = by_key[np.sort(firsts)]
    return Merges(np.full(len(rows) - 1, rows[0]), rows[1:], np.full(len(rows) - 1, absent))


def assemble(backend: Backend, rule: Rule, merges: Merges, n: int, max_height: float, linked: bool) -> np.ndarray:
    """The linkage matrix of the merges up to `max_height`. If `linked`, each must stay between linked clusters."""
    monotone = rule.reducible and not (linked and rule.over_means == "ward")
    if not (low := merges.height < ceiling_of(max_height)).all():
        if not monotone:  # any merge after a high one is high too, or holds one that is
            low = np.logical_and.accumulate(low)
        merges = Merges(*(part[low] for part in merges))
    if not linked:
        return run.assemble(backend, rule, merges, n)
    ties: Ties = "edges" if rule.over_pairs == "min" else "clusters"
    return linkage_matrix(merges, n, ties=ties, monotone=monotone, balanced=False)
