"""Every route that the planner can take, sized so that a hundred points pass through all its stages."""

import pytest

from gpuclust.engine.drivers import Schedule
from gpuclust.engine.plan import Plan
from tests.support.naive import METHODS

INDEXES = ("scan", "screen", "tree")
ON_MATRIX = Schedule(8, thin=0.05, handover=4)
SCHEDULES = {
    "scan": Schedule(4, eager=0.5, thin=0.15, window=12, handover=6),
    "screen": Schedule(16, eager=0.3, thin=0.08, window=16, handover=12, then=ON_MATRIX),
    "tree": Schedule(8, thin=0.1, window=8, handover=8),
}


def table_routes(method, metric="euclidean"):
    squares = metric in ("sqeuclidean", "cosine", "correlation")
    yield Plan("spanning tree", "matrix") if method == "single" else Plan("ordered", "matrix", sampled=9)
    if method in ("centroid", "median"):
        yield from (Plan("ordered", "summaries", index) for index in INDEXES)
    elif method == "single":
        indexes = INDEXES if squares or metric in ("euclidean", "cityblock") else ("scan", "tree")
        yield from (Plan("spanning tree", "points", index, SCHEDULES[index]) for index in indexes)
    elif method != "flexible":
        space = "summaries" if method == "ward" or (squares and method != "complete") else "members"
        yield Plan("rounds", "matrix", schedule=ON_MATRIX)
        yield from (Plan("rounds", space, index, SCHEDULES[index], profiles=2) for index in INDEXES)


def guided_route():
    """Only the CPU takes it."""
    return Plan("rounds", "members", "guided", SCHEDULES["screen"], profiles=2)


def bounded_route(search="screen"):
    """Only the CPU takes it."""
    return guided_route()._replace(search=search, bounded=True)


def distance_routes(method):
    if method == "single":
        yield from (Plan("spanning tree", space, schedule=Schedule(4)) for space in ("input", "matrix"))
        return
    yield Plan("ordered", "matrix")
    if method not in ("centroid", "median", "flexible"):
        yield Plan("rounds", "matrix", schedule=ON_MATRIX)


def name(route):
    return f"{route.driver.split()[0]}-{route.space}-{route.search}"


def each(routes, methods=METHODS):
    cases = [
        pytest.param(method, route, id=f"{method}-{name(route)}") for method in methods for route in routes(method)
    ]
    return pytest.mark.parametrize(("method", "route"), cases)
