"""Choose a route: of all those that can serve a job and fit in memory, the one that `timing` expects to be quickest."""

import logging
import math
from collections.abc import Iterator

import numpy as np

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Centres
from gpuclust.core.memory import Refusal, allowance, format_size, refusal
from gpuclust.engine.drivers import Schedule
from gpuclust.engine.footprint import BOOKKEEPING, largest_side, peak_bytes, screen_bytes
from gpuclust.engine.route import Job as Job
from gpuclust.engine.route import Plan as Plan
from gpuclust.engine.route import side_for_atoms
from gpuclust.engine.timing import seconds
from gpuclust.measures.formulas import CITYBLOCK, SQEUCLIDEAN, Metric
from gpuclust.pairs.source import Pairs
from gpuclust.rules import Rule

logger = logging.getLogger("gpuclust")

SMALL = 512  # rows that go straight to a matrix, repeats and all
_LARGE_MATRIX, _LARGE_GAIN = 10**9, 1.5  # a matrix of more bytes than the first must be the second times as quick
_SCRATCH_SHARE = 1 / 16  # of the budget
_SPENT_SHARE = 0.85  # a larger matrix gains little, and the process needs some memory of its own
_LEAST_WINDOW = 3  # clusters in the smallest window, over the root of the rows: 36 bytes a row
_HANDOVER_SHARES = 0.4, 0.28, 0.2, 0.14, 0.1, 0.07, 0.05  # of the rows: clusters at which members may move to a matrix
_PROFILES, _PROFILE_SHARE = (2, 64), 1 / 8  # the least and most of them, and their share of the memory that is left
_MATRIX_HANDOVER = 2048  # clusters at which rounds on a matrix give way to the ordered loop
_SUBTREE_HANDOVER = 64  # clusters; a matrix measures every pair of them, where rounds measure a few for each
_GUIDED_WIDTH = 16  # guided searches are cheap, so wider lists do not repay their upkeep
_SAMPLING_CELLS = 1.5  # for each pair, spent on putting a matrix's rows in order; a larger sample saves no more
_PROBED_COLUMNS = 64  # beyond this the tree never wins, so no probe of it is worth its time


def choose(job: Job, budget: int) -> Plan:
    plans = [next(_on_matrix(job, _scratch(job, budget)))] if job.n <= SMALL else []
    if not (plans and peak_bytes(job, plans[0]) <= budget):
        plans = [plan for plan in routes(job, budget) if peak_bytes(job, plan) <= budget]
    if not plans:
        raise _refusal(_least_bytes(job), budget, job)
    plan = min(plans, key=lambda plan: seconds(job, plan) * (_LARGE_GAIN if _takes_gigabytes(job, plan) else 1))
    return plan._replace(screens=screen_bytes(job, plan) + (budget - peak_bytes(job, plan)) * _SPENT_SHARE)


def routes(job: Job, budget: int) -> Iterator[Plan]:
    """Every route that can serve the job, each sized to the budget where it can be."""
    rule, scratch = job.rule, _scratch(job, budget)
    yield from _on_matrix(job, scratch)
    if job.kind != "table":
        return
    summarised = job.squares and (rule.over_means is not None or rule.over_pairs == "mean")
    if rule.over_pairs == "min":
        yield from _searches(job, Plan("spanning tree", "points", scratch=scratch), job.point_screen is not None)
    elif summarised and rule.reducible:
        for plan in _searches(job, Plan("rounds", "summaries", scratch=scratch), job.mean_screen is not None):
            yield _with_matrix(job, plan, min(job.tuning.window, job.n // 8), budget)
    elif summarised:
        plan = Plan("ordered", "summaries", scratch=scratch, arranged=job.tuning.arranged_columns > 0)
        yield from _searches(job, plan, job.mean_screen is not None)
    elif rule.reducible and (rule.over_pairs or rule.over_means):
        yield from _among_members(job, Plan("rounds", "members", scratch=scratch), budget)


def _scratch(job: Job, budget: int) -> int:
    return min(job.tuning.scratch, max(int(_SCRATCH_SHARE * budget), 1 << 14))


def _on_matrix(job: Job, scratch: int) -> Iterator[Plan]:
    """The plainest comes first."""
    if job.rule.over_pairs == "min":
        yield Plan(
            "spanning tree", "input" if job.kind == "float64 distances" else "matrix", "scan", Schedule(8), 0, scratch
        )
        return
    yield Plan("ordered", "matrix", scratch=scratch, sampled=_sample(job))
    if job.rule.reducible:
        yield Plan("rounds", "matrix", schedule=_matrix_schedule(job), scratch=scratch)


def _sample(job: Job) -> int:
    """How many rows to measure the others against, so as to put those that merge soonest first; or 0."""
    gains = job.kind == "table" and job.tuning.cached_rows and job.n > max(job.tuning.cached_rows, 4 * job.cells)
    return max(int(_SAMPLING_CELLS * job.n / job.cells), 16) if gains else 0


def _matrix_schedule(job: Job) -> Schedule:
    return Schedule(job.tuning.matrix_width, job.tuning.matrix_eager, handover=_MATRIX_HANDOVER)


def _searches(job: Job, plan: Plan, screened: bool, widths: tuple[int, ...] = (16, 4)) -> Iterator[Plan]:
    """The plan with each way to search. Narrow lists are for when memory is short."""
    plan = plan._replace(arranged=plan.arranged or (job.boxed and job.d <= job.tuning.arranged_columns))
    if job.boxed and job.d <= _PROBED_COLUMNS and (plan.space == "points" or job.norm):
        yield plan._replace(search="tree", schedule=Schedule(16 if plan.space == "members" else 4), arranged=True)
    guided = plan.space == "members" and job.rule.ordinal and job.squares and job.d >= job.tuning.guided_columns
    for width in widths:
        scanning = plan._replace(
            schedule=Schedule(width, job.tuning.member_eager if plan.space == "members" else job.tuning.eager)
        )
        if screened and not guided:
            yield scanning._replace(search="screen")
        elif screened and width <= _GUIDED_WIDTH:
            yield plan._replace(search="guided", schedule=Schedule(width, job.tuning.eager))
        yield scanning


def _among_members(job: Job, plan: Plan, budget: int) -> Iterator[Plan]:
    if job.rule.ordinal and job.boxed and job.d <= job.tuning.subtree_columns:
        nested = plan._replace(space="subtrees", search="tree", schedule=Schedule(8), arranged=True)
        nested = _with_matrix(job, nested, min(job.tuning.window, job.n // 8), budget)
        yield nested._replace(schedule=nested.schedule._replace(handover=_SUBTREE_HANDOVER, then=None))
    bounded = job.rule.over_pairs is not None  # Ward's distance has no bounds from members
    screened = bounded and bool(job.member_screen or (job.norm and job.mean_screen))
    widths = tuple(dict.fromkeys((job.tuning.member_width, 16, 4)))
    sides = [int(share * job.n) for share in _HANDOVER_SHARES]
    sides.append(min(math.isqrt(_LARGE_MATRIX // 4), sides[0]))
    for searched in _searches(job._replace(norm=job.norm and bounded), plan, screened, widths):
        spare = _spare(job, searched, budget)
        searched = searched._replace(profiles=int(np.clip(_PROFILE_SHARE * spare / (8 * job.n), *_PROFILES)))
        yield from (_with_matrix(job, searched, side, budget) for side in sides)
        if job.rule.ordinal and job.tuning.bound_entry and job.member_screen and searched.search != "scan":
            stored = searched._replace(bounded=True)
            yield from (_with_matrix(job, stored, side, budget) for side in (side_for_atoms(job.n), *sides))


def _spare(job: Job, plan: Plan, budget: int) -> float:
    """Bytes that the budget leaves beside the plan, without its matrix."""
    return _SPENT_SHARE * budget - peak_bytes(job, plan._replace(schedule=plan.schedule._replace(handover=0, window=0)))


def _with_matrix(job: Job, plan: Plan, wanted: int, budget: int) -> Plan:
    """Give rounds a matrix for windows and for the last clusters: of the wanted side, if that fits."""
    side = max(min(wanted, largest_side(job, plan, _spare(job, plan, budget))), _LEAST_WINDOW * math.isqrt(job.n))
    last = job._replace(n=side, kind="distances")
    ordered, rounds = Plan("ordered", "matrix", sampled=1), Plan("rounds", "matrix", schedule=_matrix_schedule(job))
    then = rounds.schedule if seconds(last, rounds) < seconds(last, ordered) else None
    return plan._replace(schedule=plan.schedule._replace(handover=side, window=side, then=then))


def _takes_gigabytes(job: Job, plan: Plan) -> bool:
    side = job.n if plan.space == "matrix" else plan.schedule.handover if plan.driver == "rounds" else 0
    return 4 * side**2 > _LARGE_MATRIX


def reconsider(job: Job, plan: Plan, budget: int, backend: Backend, view: Centres) -> Plan:
    """Once the rows are arranged, a few searches show whether they lie in fewer dimensions than they have columns."""
    if not (plan.arranged and plan.search != "tree" and job.d <= _PROBED_COLUMNS and job.n > job.tuning.cached_rows):
        return plan
    if peak_bytes(job, plan._replace(search="tree")) > budget or (visits := backend.visits(view)) is None:
        return plan
    return choose(job._replace(visits=visits), budget)


def adopt(job: Job, plan: Plan, budget: int, backend: Backend) -> None:
    """Hold the back end to what the plan leaves, and log it."""
    backend.limit(plan.scratch, budget - peak_bytes(job, plan))
    if logger.isEnabledFor(logging.INFO):
        logger.info(
            "%s linkage of %d %s on %s: %s driver, %s space%s; about %s of %s allowed%s",
            *(job.rule.name, job.n, "distinct rows" if job.kind == "table" else "rows", job.backend),
            *(plan.driver, plan.space, "" if plan.stored else f", {plan.search} search"),
            *(format_size(peak_bytes(job, plan)), format_size(budget), _placement(job, plan)),
        )


def _placement(job: Job, plan: Plan) -> str:
    if not job.cluster:
        return ""
    spread = plan.space == "members" or (not plan.stored and plan.search != "tree")
    if spread and plan.driver != "ordered":
        return f"; large scans run on {job.cluster}, and merging and small rounds in one place, the client"
    return f"; this route cannot gain from {job.cluster}, so it runs in one place, the client"


def _least_bytes(job: Job) -> int:
    return math.ceil(min(peak_bytes(job, plan) for plan in routes(job, 0)) / (1 - _SCRATCH_SHARE))


def _refusal(needed: int, free: int, job: Job) -> Refusal:
    advice = "" if job.kind == "table" else "passing the table instead of its distances would need no matrix"
    return refusal(needed, free, f"{job.rule.name} linkage of {job.n:,} rows on the {job.backend} back end", advice)


def budget(backend: Backend, memory_limit: float | str | None, rule: Rule, pairs: Pairs) -> int:
    """The bytes left for the route once the input is read. Refuses a hopeless job before that."""
    n, reading, kept = pairs.n, pairs.held(backend), pairs.kept(backend)
    allowed = allowance(backend, memory_limit, 4 * reading + 4 * n * n)
    if pairs.kind == "table":
        # Which formula the metric needs is not known yet, so refuse only if neither kind fits, and ask for both.
        formulas = (SQEUCLIDEAN,) if rule.squared else (SQEUCLIDEAN, CITYBLOCK)
        jobs = [Job.for_table(backend, rule, n, pairs.width, Metric(formula, None)) for formula in formulas]
        jobs = [job._replace(lazy=pairs.is_lazy(backend)) for job in jobs]
    else:
        jobs = [
            Job.for_distances(
                backend, rule, n, np.float32 if getattr(pairs.y, "dtype", None) == np.float32 else np.float64
            )
        ]
    if reading + BOOKKEEPING * n > allowed or kept + peak_bytes(jobs[0], Plan("ordered", "matrix")) > allowed:
        needs = [max(reading + BOOKKEEPING * n, kept + _least_bytes(job)) for job in jobs]
        if min(needs) > allowed:
            raise _refusal(max(needs), allowed, jobs[0])
    return allowed - kept
