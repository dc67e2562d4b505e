"""Choose the fastest exact route that fits in memory."""

import logging
import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuclust.backends.cpu import CpuBackend
from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Centres
from gpuclust.core.memory import Refusal, allowance, format_size, refusal
from gpuclust.core.threads import usable_cores
from gpuclust.engine.drivers import Schedule
from gpuclust.engine.spaces.points import Index
from gpuclust.engine.tuning import TUNING, Tuning
from gpuclust.measures import Prepared
from gpuclust.measures.formulas import SQEUCLIDEAN
from gpuclust.pairs.source import Pairs
from gpuclust.rules import Rule

logger = logging.getLogger("gpuclust")

SMALL = 512  # rows that go straight to a matrix, repeats and all
_SPENT_SHARE = 0.85  # a larger matrix gains little, and the process needs some memory of its own
_LEAST_WINDOW = 3  # clusters in the smallest window, over the root of the rows: 36 bytes a row
_AMPLE_ROW = 4096  # bytes, beside which the longest lists are small
_FEW_COLUMNS = 4
_MANY_CORES = 4  # rounds use every core, and the ordered loop one
_CACHED_ROWS = 1500  # a matrix this small stays in the cache, where the order of its rows hardly matters
_PROBED_ROWS, _PROBED_COLUMNS = 256, 256
_WIDEST_TREE = 64  # columns; beyond this no probe is worth its time
_SINGLE_TREE = 1.45  # single linkage builds its tree once and has no sizes to allow for, so it goes further


class Job(NamedTuple):
    backend: str
    rule: Rule
    n: int
    d: int = 0  # 0 for stored distances
    squares: bool = False  # the metric's formula is SQEUCLIDEAN
    boxed: bool = False
    norm: bool = False  # the distance between means bounds the metric
    in_place: bool = False  # the stored distances are float64, so they can be searched where they are
    clustered: bool = False  # rows are far nearer to their neighbours than to most others, so boxes rule out more
    cluster: str = ""  # see `Backend.cluster`
    cells: float = math.inf  # what a pair costs, in columns of a sum of squares; unknown unless the table is dense
    called: bool = False  # the metric is a Python function, far dearer than storing what it returns
    visits: float = math.inf  # see `CpuBackend.visits`, if it has been asked

    @classmethod
    def for_table(cls, backend: Backend, rule: Rule, n: int, data: Prepared) -> "Job":
        formula = data.metric.formula
        squares = formula is SQEUCLIDEAN
        d, norm = data.points.shape[1], squares or data.floor > 0
        tuning = TUNING[backend.name]
        in_doubt = tuning.matrix_rows < n <= (2 * tuning.members_rows if rule.reducible else n)
        clustered = in_doubt and rule.name != "single" and norm and _clustered(backend, data)
        costs = d * formula.cost if formula.layout == "dense" else math.inf, formula.layout == "function"
        return cls(backend.name, rule, n, d, squares, formula.boxed, norm, False, clustered, backend.cluster, *costs)

    @classmethod
    def for_distances(cls, backend: Backend, rule: Rule, n: int, dtype: Any) -> "Job":
        return cls(backend.name, rule, n, in_place=dtype == np.float64, cluster=backend.cluster)


def _clustered(backend: Backend, data: Prepared) -> bool:
    n, d = data.points.shape
    if not _FEW_COLUMNS < d <= _PROBED_COLUMNS:
        return False
    sample = backend.xp.arange(0, n, n // _PROBED_ROWS + 1, dtype=np.int32)
    view = Centres(data.points, data.metric._replace(formula=SQEUCLIDEAN))
    squares = np.sort(backend.to_host(backend.cross(view, sample[::8].copy(), sample)))
    # For rows from one normal distribution this ratio is about 3.5 ** (-10 / d).
    return bool(np.median(squares[:, 1]) < 0.3 * 3.5 ** (-10 / d) * np.median(squares[:, len(sample) // 2]))


class Plan(NamedTuple):
    driver: Literal["ordered", "rounds", "spanning tree"]
    space: Literal["matrix", "input", "points", "summaries", "members"]
    search: Index = "scan"
    schedule: Schedule = Schedule()
    profiles: int = 0  # rows of the members space's profiles
    scratch: int = 1 << 16
    arranged: bool = False  # the rows are first sorted into a k-d tree
    screens: float = math.inf  # bytes for them
    sampled: int = 0  # or by their distance to the nearest of this many


def memory(job: Job, plan: Plan) -> int:
    """Peak bytes, beyond the prepared input. The figures per row were measured with tracemalloc."""
    n, d = job.n, job.d
    per_row, side = 120, n if plan.space == "matrix" else 0
    if plan.driver != "ordered" or plan.space != "matrix":
        per_row += 12 * plan.schedule.width + 40
    if plan.search == "screen":
        per_row += max(4 * d, 64 * (job.backend == "cuda")) + 8
    if plan.search == "tree" or (plan.driver, plan.space) == ("ordered", "summaries"):
        per_row += 16 * d + 48
    if plan.space == "summaries" or (plan.space == "members" and plan.search != "scan"):
        per_row += 8 * d + 24
    if plan.space == "members":
        per_row += 110 + 2 * d + (64 + 16 * plan.schedule.width) * (job.backend == "cuda") + 8 * plan.profiles
    if plan.driver == "rounds" and plan.space != "matrix":
        side = min(max(plan.schedule.handover, plan.schedule.window), n)
    return n * per_row + _matrix_bytes(side, d * (plan.space == "summaries")) + plan.scratch


def _matrix_bytes(side: int, d: int) -> int:
    return side * (4 * side + 16 * d + 160)


def routes(job: Job, budget: int) -> Iterator[Plan]:
    """Every sensible route, fastest first, each sized to the budget where it can be."""
    tuning, rule, n = TUNING[job.backend], job.rule, job.n
    scratch = min(tuning.scratch, max(budget // 16, 1 << 14))
    single, summarised = (
        rule.name == "single",
        job.squares and (rule.over_means is not None or rule.over_pairs == "mean"),
    )
    matrix = Plan("ordered", "matrix", scratch=scratch)
    if job.backend == "cpu" and n > max(_CACHED_ROWS, 4 * job.cells) and not single:
        matrix = matrix._replace(sampled=max(int(1.5 * n / (job.cells + 32)), 16))  # a larger sample saves no more
    if rule.reducible and n > tuning.rounds_rows * (2 if matrix.sampled and usable_cores() < _MANY_CORES else 1):
        matrix = matrix._replace(driver="rounds", schedule=tuning.on_matrix)
    if single:
        matrix = Plan("spanning tree", "matrix", schedule=Schedule(8), scratch=scratch)
    if job.called or n <= SMALL or _matrix_wins(job, tuning, single, summarised):
        yield matrix._replace(space="input") if single and job.in_place else matrix
    if single and not job.d:
        yield Plan("spanning tree", "input" if job.in_place else "matrix", schedule=Schedule(8), scratch=scratch)
    for search, width in _searches(job, tuning, single) if job.d else []:
        schedule = Schedule(width, 1.0 if search == "tree" else tuning.eager)
        plan = Plan("rounds", "summaries", search, schedule, 0, scratch, search == "tree")
        if job.boxed and job.d <= tuning.arranged_columns:
            plan = plan._replace(arranged=True)
        if single:
            yield plan._replace(driver="spanning tree", space="points")
        elif rule.reducible and (summarised or rule.over_pairs):
            yield _sized(job, plan if summarised else plan._replace(space="members"), budget)
        elif summarised:
            cpu = job.backend == "cpu"  # the GPU's loop takes only the first of a list
            yield plan._replace(driver="ordered", schedule=Schedule(width if cpu else 4), arranged=plan.arranged or cpu)
    yield matrix


def _matrix_wins(job: Job, tuning: Tuning, single: bool, summarised: bool) -> bool:
    few = job.boxed and job.d <= _FEW_COLUMNS
    ordered_columns = tuning.ordered_columns * (5 if job.clustered else 1)
    if single or (summarised and (job.rule.reducible or job.d <= ordered_columns)):
        wide = job.d > tuning.members_columns // 3 if job.clustered else job.d > tuning.members_columns
        return job.n <= tuning.matrix_rows * (0.7 if few else (1 if job.clustered else 2) * (1 + wide))
    if not (job.rule.reducible and job.norm) or (job.d > tuning.members_columns and not job.squares):
        return True
    if few or job.d <= tuning.members_columns // (1 if job.clustered else 4):
        return job.n <= (tuning.members_rows // 2 if few else tuning.members_rows)
    return job.n <= 2 * tuning.members_rows


def _searches(job: Job, tuning: Tuning, single: bool) -> Iterator[tuple[Index, int]]:
    """Each way to search, with the width of its lists: fastest first, then those that need less memory."""
    columns = max(tuning.tree_columns * math.log2(job.n) * (_SINGLE_TREE if single else 1), _FEW_COLUMNS)
    cells = tuning.tree_cells * job.n**0.4 * (3 if single else 1) * (1 if job.squares else 3)  # a screen is faster
    if job.boxed and (single or job.norm) and (job.d <= columns or job.visits * (job.d + 4) <= cells):
        yield "tree", 4
    for width in (16, 4):
        if job.squares or (job.norm and not single):
            yield "screen", width
        yield "scan", width


def _sized(job: Job, plan: Plan, budget: int) -> Plan:
    """Spend what the budget leaves on the matrix that takes over, and for members on profiles."""
    tuning, schedule, members = TUNING[job.backend], plan.schedule, plan.space == "members"
    wanted, profiles = min(tuning.window, job.n // 8), 0
    if members:
        # A pass over the points is needed anyway; after it, each pair of clusters costs far more than a pair of points.
        wanted = int(0.4 * job.n)
        if plan.search == "tree":
            wanted, schedule = job.n // 8, schedule._replace(width=16)
        elif job.backend == "cpu" and budget > _AMPLE_ROW * job.n:
            schedule = schedule._replace(
                width=32, eager=0.6
            )  # a cluster whose list runs out costs a pass for each point
    spare = int(_SPENT_SHARE * budget) - memory(job, plan._replace(schedule=schedule._replace(handover=0, window=0)))
    if members:
        profiles = min(max(spare // 8 // (8 * job.n), 2), 64)
        spare -= 8 * job.n * profiles
    linear = _matrix_bytes(1, job.d * (not members)) / 8
    side = max(min(wanted, int(math.sqrt(max(spare, 0) / 4 + linear**2) - linear)), _LEAST_WINDOW * math.isqrt(job.n))
    schedule = schedule._replace(
        handover=side, window=side, then=tuning.on_matrix if side > tuning.rounds_rows else None
    )
    return plan._replace(schedule=schedule, profiles=profiles)


def choose(job: Job, budget: int) -> Plan:
    """The first route that fits."""
    plan = next((plan for plan in routes(job, budget) if memory(job, plan) <= budget), None)
    if plan is None:
        raise _refusal(_least_memory(job), budget, job)
    return plan


def reconsider(job: Job, plan: Plan, budget: int, backend: Backend, view: Centres) -> Plan:
    """Once the rows are arranged, a few searches show whether they lie in few enough dimensions for the tree."""
    possible = plan.arranged and plan.space != "members" and plan.search != "tree" and job.d <= _WIDEST_TREE
    worthwhile = possible and job.n > _CACHED_ROWS and memory(job, plan._replace(search="tree")) <= budget
    if worthwhile and isinstance(backend, CpuBackend):
        return choose(job._replace(visits=backend.visits(view)), budget)
    return plan


def adopt(job: Job, plan: Plan, budget: int, backend: Backend) -> None:
    """Hold the back end to what the plan leaves, and log it."""
    backend.scratch = min(backend.scratch, plan.scratch)
    if isinstance(backend, CpuBackend):
        backend.confine(budget - memory(job, plan) + plan.scratch)
    if logger.isEnabledFor(logging.INFO):
        searches = plan.space not in ("matrix", "input")
        logger.info(
            "%s linkage of %d %s on %s: %s driver, %s space%s; about %s of %s allowed%s",
            *(job.rule.name, job.n, "distinct rows" if job.d else "rows", job.backend, plan.driver, plan.space),
            *(f", {plan.search} search" if searches else "", format_size(memory(job, plan))),
            *(format_size(budget), _placement(job, plan)),
        )


def _placement(job: Job, plan: Plan) -> str:
    if not job.cluster:
        return ""
    spread = plan.space == "members" or (plan.space in ("points", "summaries") and plan.search != "tree")
    if spread and plan.driver in ("rounds", "spanning tree"):
        return f"; large scans run on {job.cluster}, and merging and small rounds in one place, the client"
    return f"; this route cannot gain from {job.cluster}, so it runs in one place, the client"


def _least_memory(job: Job) -> int:
    return math.ceil(min(memory(job, plan) for plan in routes(job, 0)) * 16 / 15)


def _refusal(needed: int, free: int, job: Job) -> Refusal:
    advice = "" if job.d else "passing the table instead of its distances would need no matrix"
    return refusal(needed, free, f"{job.rule.name} linkage of {job.n:,} rows on the {job.backend} back end", advice)


def budget(backend: Backend, memory_limit: float | str | None, rule: Rule, pairs: Pairs) -> int:
    """The bytes left for the route once the input is read. Refuses a hopeless job before that."""
    n, held = pairs.n, pairs.held(backend)
    in_place = pairs.kind == "distances" and getattr(pairs.y, "dtype", None) != np.float32
    job = Job(backend.name, rule, n, pairs.width, squares=True, in_place=in_place)
    allowed = allowance(backend, memory_limit, 4 * held + 4 * n * n)
    if held + memory(job, Plan("ordered", "matrix")) > allowed and held + _least_memory(job) > allowed:
        # Which formula the metric needs is not known yet, so ask for what is enough either way.
        needed = held + max(_least_memory(job), _least_memory(job._replace(squares=rule.squared)))
        raise _refusal(needed, allowed, job)
    return allowed - held
