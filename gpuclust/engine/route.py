"""What the planner knows of a job, and the route that it picks."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuclust.backends.protocol import Backend, Precision
from gpuclust.backends.tuning import PAIR_CELLS, Tuning, cells_of
from gpuclust.backends.views import Centres, Members
from gpuclust.engine.drivers import Schedule
from gpuclust.engine.spaces.members import stored_handover
from gpuclust.engine.spaces.points import Index
from gpuclust.measures.formulas import SQEUCLIDEAN, Metric
from gpuclust.rules import Rule


class Job(NamedTuple):
    backend: str
    tuning: Tuning
    rule: Rule
    n: int
    kind: Literal["table", "float64 distances", "distances"]  # float64 ones can be searched where they are
    cluster: str = ""  # see `Backend.cluster`
    # The rest is for a table.
    d: int = 0
    cells: float = PAIR_CELLS  # what a pair costs, in columns of a sum of squares
    squares: bool = False  # the metric's formula is SQEUCLIDEAN
    boxed: bool = False
    norm: bool = False  # the distance between means bounds the metric
    point_screen: Precision | None = None  # the cheapest for the metric itself
    mean_screen: Precision | None = None  # for the distances between means
    member_screen: Precision | None = None
    lazy: bool = False  # the points are a `LazyTable`, which only some routes take as it is
    visits: float | None = None  # see `Backend.visits`, if it has been asked

    @classmethod
    def for_table(cls, backend: Backend, rule: Rule, n: int, d: int, metric: Metric, floor: float = 0.0) -> "Job":
        """The metric is at least `floor` times the Euclidean distance."""
        formula, outline = metric.formula, np.empty((0, d))
        squares = formula is SQEUCLIDEAN
        facts = d, cells_of(metric, d), squares, formula.boxed, squares or floor > 0
        views = (
            Centres(outline, metric),
            Centres(outline, metric._replace(formula=SQEUCLIDEAN), outline, outline, outline),
            Members(outline, metric, rule.ordinal, *[outline] * 6),
        )
        points, means, members = (next(iter(backend.precisions(view)), None) for view in views)
        return cls(backend.name, backend.tuning, rule, n, "table", backend.cluster, *facts, points, means, members)

    @classmethod
    def for_distances(cls, backend: Backend, rule: Rule, n: int, dtype: Any) -> "Job":
        kind: Any = "float64 distances" if dtype == np.float64 else "distances"
        return cls(backend.name, backend.tuning, rule, n, kind, backend.cluster)

    @property
    def pairs(self) -> float:
        return self.n * (self.n - 1) / 2


class Plan(NamedTuple):
    driver: Literal["ordered", "rounds", "spanning tree"]
    space: Literal["matrix", "input", "points", "summaries", "members", "subtrees"]
    search: Index = "scan"
    schedule: Schedule = Schedule()
    profiles: int = 0  # rows of the members space's profiles
    scratch: int = 1 << 16  # bytes
    screens: float = math.inf  # bytes that the ladder's screens may take
    arranged: bool = False  # the rows are first sorted into a k-d tree
    sampled: int = 0  # or by their distance to the nearest of this many
    bounded: bool = False  # members get a `BoundMatrix`, in the memory of the matrix that would take over

    @property
    def stored(self) -> bool:
        return self.space in ("matrix", "input")


def takes_lazy(job: Job, plan: Plan) -> bool:
    """Whether a route reads a `LazyTable` as it is. The others measure so much in float64 that a copy is quicker."""
    if plan.search == "tree" or (plan.driver, plan.space) == ("ordered", "summaries"):
        return False
    return job.tuning.lazy_tiles or plan.search == "guided" or plan.space in ("points", "summaries")


def most_atoms(plan: Plan, rows: int) -> int:
    """The side of the largest `BoundMatrix` that fits, with the small matrix that follows it."""
    return 2 * math.isqrt(max(plan.schedule.handover**2 - stored_handover(rows) ** 2, 0)) * plan.bounded


def side_for_atoms(rows: int) -> int:
    """The handover whose memory holds a `BoundMatrix` of all the rows."""
    return math.isqrt((rows // 2 + 1) ** 2 + stored_handover(rows) ** 2) + 1


def first_screens(job: Job, plan: Plan) -> list[Precision]:
    """The screens that a plan starts with."""
    if plan.search == "scan":
        return []
    means = job.mean_screen if plan.search != "tree" and job.norm else None
    screens = {"points": [job.point_screen], "members": [means, job.member_screen], "summaries": [means]}
    return [] if plan.search == "tree" and plan.space != "members" else [*filter(None, screens[plan.space])]
