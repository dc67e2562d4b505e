"""Choose the fastest exact route that fits in memory.

The CPU's thresholds come from `python -m bench.routes` on two AVX-512 cores. The GPU's are estimates from the
kernels' design, and have not been measured.
"""

import logging
import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuclust.backends.protocol import Backend
from gpuclust.drivers import Pace
from gpuclust.measures import Prepared
from gpuclust.measures.formulas import SQEUCLIDEAN
from gpuclust.memory import format_size, parse_size
from gpuclust.pairs import Pairs
from gpuclust.rules import Rule
from gpuclust.spaces.points import Index

logger = logging.getLogger("gpuclust")

SMALL = 256  # rows that go straight to a matrix, repeats and all
_SURELY_FREE = 1 << 26  # a job this small does not ask the system what is free
_FREE_SHARE = 0.8
_LEAST_MATRIX = 32  # clusters in the smallest window


class Tuning(NamedTuple):
    """Where one route overtakes another on a back end."""

    matrix_rows: int  # up to here a matrix beats every matrix-free route
    members_rows: int  # and up to here it beats starting from the members
    tree_columns: int  # up to here the tree beats a scan
    summaries_handover: int  # clusters at which a matrix takes over from summaries
    window: int
    on_matrix: Pace | None  # rounds on a stored matrix, where they beat the ordered loop
    scratch: int
    eager: float  # see `Pace`


TUNING = {
    "cpu": Tuning(1200, 5000, 8, 1024, 1024, None, 1 << 22, 0.3),
    "cuda": Tuning(20_000, 60_000, 4, 8192, 8192, Pace(8, thin=0.002, handover=64), 1 << 30, 0.5),
}


class Job(NamedTuple):
    backend: str
    rule: Rule
    n: int
    d: int = 0  # 0 for stored distances
    squares: bool = False  # the metric's formula is SQEUCLIDEAN
    boxed: bool = False
    norm: bool = False  # the distance between means bounds the metric
    in_place: bool = False  # the stored distances are float64, so they can be searched where they are

    @classmethod
    def for_table(cls, backend: str, rule: Rule, n: int, data: Prepared) -> "Job":
        formula = data.metric.formula
        squares = formula is SQEUCLIDEAN
        return cls(backend, rule, n, data.points.shape[1], squares, formula.boxed, squares or data.floor > 0)

    @classmethod
    def for_distances(cls, backend: str, rule: Rule, n: int, dtype: Any) -> "Job":
        return cls(backend, rule, n, in_place=dtype == np.float64)


class Plan(NamedTuple):
    driver: Literal["ordered", "rounds", "spanning tree"]
    space: Literal["matrix", "input", "points", "summaries", "members"]
    search: Index = "scan"
    pace: Pace = Pace()
    profiles: int = 0  # rows of the members space's profiles
    scratch: int = 1 << 16


def memory(job: Job, plan: Plan) -> int:
    """Peak bytes, beyond the prepared input. The figures per row were measured with tracemalloc."""
    n, d = job.n, job.d
    per_row, side = 120, n if plan.space == "matrix" else 0
    if plan.driver != "ordered" or plan.space != "matrix":
        per_row += 12 * plan.pace.width + 40
    if plan.search == "screen":
        per_row += 4 * d + 8
    if plan.search == "tree" or (plan.driver, plan.space) == ("ordered", "summaries"):
        per_row += 8 * d * (plan.search == "tree") + 16 * d + 48
    if plan.space == "summaries" or (plan.space == "members" and plan.search != "scan"):
        per_row += 8 * d + 24
    if plan.space == "members":
        per_row += 80 + 8 * plan.profiles
    if plan.driver == "rounds" and plan.space != "matrix":
        side = min(max(plan.pace.handover, plan.pace.window), n)
    return n * per_row + _matrix_bytes(side, d * (plan.space == "summaries")) + plan.scratch


def _matrix_bytes(side: int, d: int) -> int:
    return side * (4 * side + 16 * d + 160)


def routes(job: Job, budget: int) -> Iterator[Plan]:
    """Every sensible route, fastest first, each sized to the budget where it can be."""
    tuning, rule, n = TUNING[job.backend], job.rule, job.n
    scratch = min(tuning.scratch, max(budget // 16, 1 << 14))
    matrix = Plan("ordered", "matrix", scratch=scratch)
    if rule.reducible and tuning.on_matrix and n > SMALL:
        matrix = matrix._replace(driver="rounds", pace=tuning.on_matrix)
    single = rule.name == "single"
    if not job.d:
        spanning = Plan("spanning tree", "input" if job.in_place else "matrix", pace=Pace(8), scratch=scratch)
        yield from [matrix] if not single else [matrix, spanning] if n <= tuning.matrix_rows else [spanning]
        return
    summarised = job.squares and (rule.squared or rule.averages)
    low = job.boxed and job.d <= tuning.tree_columns
    if single or (summarised and (rule.reducible or low)):
        matrix_first = n <= tuning.matrix_rows
    else:
        matrix_first = n <= tuning.members_rows or not (rule.reducible and job.norm)
    if matrix_first or n <= SMALL:
        yield matrix
    screened = job.squares or (job.norm and not single)
    indexes: list[Any] = [("tree", 4)] * (low and (single or job.norm)) + [("screen", 16)] * screened
    for index, width in [*indexes, ("scan", 16), *[("screen", 4)] * screened, ("scan", 4)]:
        plan = Plan("rounds", "summaries", index, Pace(width, 1.0 if index == "tree" else tuning.eager), 0, scratch)
        if single:
            yield plan._replace(driver="spanning tree", space="points")
        elif rule.reducible:
            yield _sized(job, plan if summarised else plan._replace(space="members"), budget)
        elif summarised:
            yield plan._replace(driver="ordered", pace=Pace(4))
    yield matrix


def _sized(job: Job, plan: Plan, budget: int) -> Plan:
    """Spend what the budget leaves on the matrix that takes over, and for members on profiles."""
    tuning, pace = TUNING[job.backend], plan.pace
    wanted, profiles = tuning.summaries_handover, 0
    if plan.space == "members":
        pace = pace._replace(width=16 if plan.search == "tree" else pace.width)
        wanted = max(wanted, min(int(0.4 * job.n), int(80 * math.sqrt(job.n))))
    spare = budget - memory(job, plan._replace(pace=pace._replace(handover=0, window=0)))
    if plan.space == "members":
        profiles = min(max(spare // 4 // (8 * job.n), 2), 64)
        spare -= 8 * job.n * profiles
    linear = _matrix_bytes(1, job.d * (plan.space == "summaries")) / 8
    side = max(min(wanted, int(math.sqrt(max(spare, 0) / 4 + linear**2) - linear)), _LEAST_MATRIX)
    window = side if plan.space == "members" else min(side, tuning.window)
    return plan._replace(pace=pace._replace(handover=side, window=window, then=tuning.on_matrix), profiles=profiles)


def choose(job: Job, budget: int) -> Plan:
    """The first route that fits."""
    plan = next((plan for plan in routes(job, budget) if memory(job, plan) <= budget), None)
    if plan is None:
        raise MemoryError(_refusal(_least_memory(job), budget, job))
    if logger.isEnabledFor(logging.INFO):
        logger.info(
            "%s linkage of %d %s on %s: %s driver, %s space%s; about %s of %s allowed",
            *(job.rule.name, job.n, "distinct rows" if job.d else "rows", job.backend, plan.driver, plan.space),
            *("" if plan.space in ("matrix", "input") else f", {plan.search} search", format_size(memory(job, plan))),
            format_size(budget),
        )
    return plan


def _least_memory(job: Job) -> int:
    return math.ceil(min(memory(job, plan) for plan in routes(job, 0)) * 16 / 15)


def _refusal(needed: int, free: int, job: Job) -> str:
    advice = "" if job.d else "; passing the table instead of its distances would need no matrix"
    return (
        f"{job.rule.name} linkage of {job.n:,} rows needs at least {needed:,} bytes ({format_size(needed)}) of working "
        f"memory on the {job.backend} back end, but only {max(free, 0):,} bytes ({format_size(max(free, 0))}) are free "
        f"or allowed by memory_limit{advice}"
    )


def allowance(backend: Backend, memory_limit: float | str | None, most: float) -> int:
    """The bytes that a job may use. `most` is as many as it could want."""
    limit = None if memory_limit is None else parse_size(memory_limit)
    if most <= _SURELY_FREE:
        return limit or 4 * _SURELY_FREE
    free = backend.free_memory()
    if limit is not None:
        return min(limit, free)
    # In coarse steps, so that the route, which decides ties, does not follow every change in what is free.
    return int(2 ** (math.floor(2 * math.log2(max(_FREE_SHARE * free, 1))) / 2))


def budget(backend: Backend, memory_limit: float | str | None, rule: Rule, pairs: Pairs) -> int:
    """The bytes left for the route once the input is read. Refuses a hopeless job before that."""
    n, held = pairs.n, pairs.held(backend)
    job = Job(backend.name, rule, n, pairs.d, squares=True, in_place=getattr(pairs.y, "dtype", None) != np.float32)
    allowed = allowance(backend, memory_limit, 4 * held + 4 * n * n)
    if (n > SMALL or memory_limit is not None) and (needed := held + _least_memory(job)) > allowed:
        raise MemoryError(_refusal(needed, allowed, job))
    return allowed - held
