"""Random combinations of method, metric, route, dtype, ties and weights, replayed against the naive version.

`--seeds 20000` makes it a long run.
"""

import numpy as np
from scipy.spatial.distance import pdist, squareform

from gpuclust import linkage
from gpuclust.engine.spaces import members
from tests.support.naive import EUCLIDEAN_METHODS, METHODS, assert_replays
from tests.support.routes import distance_routes, table_routes


def random_table(rng):
    n, d = rng.integers(2, 90), rng.choice([1, 2, 3, 7, 8, 17, 40])
    table = rng.normal(size=(n, d))
    return rng.choice(
        [
            lambda: table,
            lambda: rng.standard_cauchy((n, d)),
            lambda: rng.integers(-2, 3, (n, d)).astype(rng.choice(["i1", "i8", "f2"])),
            lambda: (table * rng.uniform(0.01, 2, (n, 1))).astype("f4"),
            lambda: table[rng.integers(n // 3 + 1, size=n)],
            lambda: np.round(table, 1) + 1e6,
            lambda: 1e-7 * table + rng.normal(size=(3, d))[rng.integers(3, size=n)],
            lambda: np.cumsum(rng.uniform(1, 1.3) ** np.arange(n))[:, None] * table[0],
        ]
    )()


def check(rng, backend, force, exhaustive):
    table, method = random_table(rng), rng.choice(METHODS)
    metrics = (
        ["euclidean", "sqeuclidean", "cityblock"]
        + ["chebyshev"] * exhaustive
        + ["cosine"] * bool(table.any(axis=1).all())
    )
    metric = "euclidean" if method in EUCLIDEAN_METHODS else rng.choice(metrics)
    weights = [None, rng.integers(1, 5, len(table)), 10 ** rng.uniform(-2, 2, len(table))][rng.integers(3)]
    condensed = pdist(table.astype(float), metric)
    y, routes = table, list(table_routes(method, metric))
    if rng.random() < 0.25:
        condensed = condensed.astype(rng.choice(["f4", "f8"])) if condensed.max() < 1e30 else condensed
        y, metric, routes = (
            [condensed, squareform(condensed)][rng.integers(2)],
            "precomputed",
            list(distance_routes(method)),
        )
    routes = [route for route in routes if route.space != "input" or y.dtype == float]
    route = routes[rng.integers(len(routes))]
    width, window, handover = rng.choice([4, 8, 16, 32]), *rng.integers(2, 20, 2)
    schedule = route.schedule._replace(
        width=int(width), window=int(window), handover=int(handover), thin=rng.choice([0, 0.1, 1])
    )
    force(route._replace(schedule=schedule._replace(eager=rng.choice([0.05, 0.5, 1])), profiles=int(rng.integers(4))))
    z = linkage(y, str(method), str(metric), sample_weight=weights, backend=backend)
    # SciPy's cosine is only good to a few roundings of 1.
    assert_replays(z, condensed, method, weights, atol=1e-15 * (metric == "cosine"))


def test_every_merge_is_a_closest_pair(backend, force, monkeypatch, request):
    monkeypatch.setattr(members, "_PROFILE_POINTS", 3)
    monkeypatch.setattr(members, "_PROFILE_SKEW", 1.5)
    for seed in range(request.config.getoption("--seeds")):
        try:
            check(np.random.default_rng(seed), backend, force, request.config.getoption("--exhaustive"))
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
