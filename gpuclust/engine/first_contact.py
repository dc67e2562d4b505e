"""Check a card on a route before the route gets real work. See `backends.trust`.

The job's own plan is shrunk, so that a small known input passes through all its stages, and is run with the job's own
formula and rule. The tree is then replayed on the CPU, which allows for ties: each merge must join a closest pair.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any

import numpy as np

from gpuclust.backends import known, trust
from gpuclust.backends.protocol import Backend
from gpuclust.backends.trust import Check, CheckError
from gpuclust.backends.views import Centres
from gpuclust.core.assembly import Assembler
from gpuclust.core.lazy_table import new_offsets
from gpuclust.core.merges import Merges, linkage_matrix
from gpuclust.engine.plan import Plan
from gpuclust.measures import Prepared
from gpuclust.measures.formulas import EUCLIDEAN
from gpuclust.pairs.known import stored_like, stored_type
from gpuclust.pairs.source import Pairs
from gpuclust.rules import Rule

_SHRUNK = {"window": 16, "handover": 12, "thin": 0.15, "profiles": 2}  # whichever of these a plan or its schedule has
_ASSEMBLED_ROWS = 3000  # enough for several blocks
_BUDGET = 2**28  # bytes: ample for any route
_MOST_CALLS = 300 * known.ROWS  # of the back end: several times what a round for every merge would make


def retried[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Start again if the card fails a check on the way. Opening a back end then passes it over, or refuses it."""

    @wraps(function)
    def attempt(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with suppress(CheckError):
            return function(*arguments, **keywords)
        return function(*arguments, **keywords)

    return attempt


def vetted(route: Plan, agglomerate: Callable, backend: Backend, rule: Rule, pairs: Any, data: Any) -> Plan:
    """The route to take: this one, once the card has passed its check. For that check itself it is the shrunk one."""
    if isinstance(pairs, _KnownPairs):
        return pairs.route
    if backend.name == "cuda" and trust.enabled():
        name = f"{rule.name} linkage of {_kind(data)} ({', '.join(_stages(route))})"
        trust.require(backend, Check(name, partial(_check, agglomerate, shrunk(route), rule, data)))
    return route


def vetted_assembler(backend: Backend, rows: int) -> Assembler:
    """The back end's for so many rows. One on a card must first put a known tree together as the host does."""
    assembler = backend.assembler(rows)
    if assembler.xp is not np and trust.enabled():
        trust.require(backend, Check("assembling a tree", lambda _: _check_assembler(assembler)))
    return assembler


def _check_assembler(assembler: Assembler) -> None:
    rng, rows = np.random.default_rng(0), np.arange(1, _ASSEMBLED_ROWS, dtype=np.int32)
    edges = Merges(rng.integers(rows, dtype=np.int32), rows, rng.integers(1, len(rows), len(rows)).astype(float))
    if not np.array_equal(
        linkage_matrix(edges, ties="edges", assembler=assembler), linkage_matrix(edges, ties="edges")
    ):
        raise CheckError("its tree differs from the CPU's")


def _kind(data: Any) -> str:
    if not isinstance(data, Prepared):
        return f"a {stored_type(data.values)} matrix"
    few = data.metric.formula.binary and len(data.points) < known.ROWS  # too few to stand for a larger table
    width = known.width_class(data.points.shape[1])
    table = "a few rows" if few else "a float32 table" if data.lazy else "a table"
    return f"{table} of {width} under the formula {data.metric.formula.name}"


def _stages(plan: Any) -> list[str]:
    """What in a plan decides which kernels run: its choices and switches, but not its sizes."""
    stages: list[str] = []
    for field, value in plan._asdict().items():
        if hasattr(value, "_asdict"):
            stages += [field, *_stages(value)] if field != "schedule" else _stages(value)
        elif isinstance(value, str) or value is True:
            stages.append(field if value is True else f"{value} {field}")
    return stages


def shrunk(plan: Any) -> Any:
    """The plan for a few hundred rows to pass through all its stages. A size of zero means that one is left out."""
    nested = {field: shrunk(value) for field, value in plan._asdict().items() if hasattr(value, "_asdict")}
    return plan._replace(**nested, **{field: size for field, size in _SHRUNK.items() if getattr(plan, field, 0)})


class _KnownPairs(Pairs):
    """An input that brings its own route and, if it is a table, is prepared already."""

    def __init__(self, y: np.ndarray, route: Plan, prepared: Prepared | None = None) -> None:
        super().__init__(y, "precomputed" if prepared is None else "euclidean", {})
        self.route, self._prepared = route, prepared

    def read(self, *arguments: Any, **options: Any) -> Any:
        return super().read(*arguments, **options) if self._prepared is None else self._prepared


class _Watched:
    """A back end that stops a driver which wrong answers keep from ever finishing."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._calls = backend, 0

    def __getattr__(self, name: str) -> Any:
        self._calls += 1
        if self._calls > _MOST_CALLS:
            raise CheckError("it makes no progress")
        return getattr(self._backend, name)


def _check(agglomerate: Callable, route: Plan, rule: Rule, data: Any, backend: Backend) -> None:
    if isinstance(data, Prepared):
        points, data = _table_like(backend, rule, data)
        square = known.distances(points, data.metric._replace(columns=backend.to_host(data.metric.columns)))
        small = _KnownPairs(points, route, data)
        _check_duplicates(backend, points)
        if route.search != "scan":
            _check_screens(backend, route, rule, Centres(data.points, data.metric), square)
    else:
        stored, square = stored_like(data.values, data.square)
        small = _KnownPairs(stored, route)
    z = agglomerate(_Watched(backend), rule, small, np.ones(known.ROWS), _BUDGET, lambda done: None)
    _replay(z, square, rule)


def _table_like(backend: Backend, rule: Rule, data: Prepared) -> tuple[np.ndarray, Prepared]:
    """Known rows on the host, and as `data` would hold them. Only the job's own bits are sure to suit its metric."""
    (n, d), metric = data.points.shape, data.metric
    if metric.formula.binary and rule.beta:
        # Bits may repeat, and flexible linkage redraws the merges of copies. It only ever tabulates its formula.
        metric = metric._replace(formula=EUCLIDEAN)
    if metric.formula.binary:
        points = backend.to_host(data.points.take(backend.asarray(np.arange(known.ROWS) * n // known.ROWS), axis=0))
    else:
        points = known.table(d := min(d, known.MOST_COLUMNS))
    sent, residues = backend.asarray(points), None
    if data.lazy:
        points = points.astype(np.float32).astype(np.float64)
        sent = known.lazily(backend, sent)
    if data.residues is not None:
        residues = new_offsets(backend.xp, sent, None)
    # Gower's negative constants belong to columns of zeros. On other rows they would give negative distances.
    metric = metric._replace(columns=abs(metric.columns[:d]))
    return points, data._replace(points=sent, metric=metric, exponent=0, residues=residues)


def _check_screens(backend: Backend, route: Plan, rule: Rule, table: Centres, square: np.ndarray) -> None:
    """The ladder may take a large job to rungs that the small one never needs."""
    if route.space == "members":
        known.check_screens(backend, *known.paired(backend, table, square, rule.ordinal))
    if route.search == "screen" and route.space in ("points", "members"):
        known.check_screens(backend, table, square)
    if route.search == "screen" and route.space in ("summaries", "members"):
        known.check_screens(backend, *known.summarised(backend, table.points))


def _check_duplicates(backend: Backend, points: np.ndarray) -> None:
    doubled = np.concatenate([points, points[::7]])
    firsts, bits = backend.to_host(backend.duplicates(backend.asarray(doubled))), doubled.view(np.uint64)
    if not (((firsts >= 0) & (firsts <= np.arange(len(firsts)))).all() and (bits[firsts] == bits).all()):
        raise CheckError("rows that differ are taken for copies")


def _replay(z: np.ndarray, square: np.ndarray, rule: Rule) -> None:
    n, power = len(square), 2 if rule.squared else 1
    square = np.maximum(square, 0.0) ** power
    largest, sizes, slots = square.max(), np.ones(n), dict(enumerate(range(n)))
    np.fill_diagonal(square, np.inf)
    for step, (left, right, height, _) in enumerate(z):
        if left == right or left not in slots or right not in slots:
            raise CheckError("the merges do not make a tree")
        a, b = slots.pop(left), slots.pop(right)
        least, slots[n + step] = square.min(), a
        known.require_close([height**power, square[a, b]], least, "the merges", max(largest, least))
        sizes[a], sizes[b], size_a, size_b = 0, 0, sizes[a], sizes[b]
        live = np.flatnonzero(sizes)
        merged = rule.update(square[a, live], square[b, live], square[a, b], size_a, size_b, sizes[live], rule.beta)
        square[a, live] = square[live, a] = merged
        square[b] = square[:, b] = np.inf
        sizes[a] = size_a + size_b
    if len(slots) != 1:
        raise CheckError("some merges are missing")
