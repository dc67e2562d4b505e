"""Small CUDA jobs checked against SciPy: enough to launch every kind of kernel under compute-sanitizer."""

import argparse
import sys
import traceback
from unittest.mock import patch

from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist

import gpuclust
from bench import data
from bench.trees import compare_trees
from gpuclust.engine import plan
from gpuclust.engine.drivers import Pace
from gpuclust.engine.plan import Plan

N = 331  # a prime, so that every tile has a ragged edge
PACE = Pace(16, eager=0.5, thin=0.03, window=70, handover=70, then=Pace(8, handover=8))
MATRIX = Plan("rounds", "matrix", pace=Pace(8, handover=30))

# method, metric, d (None: a condensed vector), route. The most varied come first, in case time runs out.
CASES = [
    ("average", "euclidean", 33, MATRIX),
    ("ward", "euclidean", 13, Plan("rounds", "summaries", "screen", PACE)),
    ("centroid", "euclidean", None, Plan("ordered", "matrix")),
    ("complete", "cityblock", 5, Plan("rounds", "members", "scan", PACE, profiles=2)),
    ("single", "euclidean", 2, Plan("spanning tree", "points", "tree", Pace(4), arranged=True)),
    ("average", "cosine", 131, Plan("rounds", "summaries", "screen", PACE)),
    ("median", "euclidean", 5, Plan("ordered", "summaries", "scan")),
    ("ward", "euclidean", 2, Plan("rounds", "summaries", "tree", PACE, arranged=True)),
    ("single", "euclidean", 13, Plan("spanning tree", "points", "screen")),
    ("single", "euclidean", None, Plan("spanning tree", "input")),
    ("weighted", "chebyshev", 5, MATRIX),
    ("average", "euclidean", 5, Plan("rounds", "members", "screen", PACE, profiles=2)),
]


def check(method: str, metric: str, d: int | None, route: Plan, backend: str) -> bool:
    y = data.normal(N, d) if d else pdist(data.normal(N, 5), metric)
    try:
        with patch.object(plan, "choose", lambda job, budget: route._replace(scratch=1 << 20)):
            Z = gpuclust.linkage(y, method, metric, backend=backend, progress=False)
    except Exception:  # The remaining cases still have kernels to show.
        traceback.print_exc()
        ok, text = False, "raised"
    else:
        ok, text = compare_trees(Z, linkage(y, method, metric))
    print(f"{method} {metric} d={d} {', '.join(route[:3])}: {text}", flush=True)
    return ok


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.small_cases", description=__doc__)
    parser.add_argument("--backend", default="cuda")
    parser.add_argument("--no-pool", action="store_true", help="allocate each array alone, so memcheck sees its bounds")
    args = parser.parse_args()
    if args.no_pool:
        import cupy

        cupy.cuda.set_allocator(None)
    passed = sum(check(*case, args.backend) for case in CASES)
    print(f"{passed} of {len(CASES)} small cases match SciPy")
    return 0 if passed == len(CASES) else 1


if __name__ == "__main__":
    sys.exit(main())
