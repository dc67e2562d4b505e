"""Small CUDA jobs checked against SciPy: enough to launch every kind of kernel under compute-sanitizer."""

import argparse
import sys
import traceback

from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist

from bench import data
from bench.trees import compare_trees

N = 331  # a prime, so that every tile has a ragged edge
NO_MATRIX = 3 * N**2  # bytes: less than even a condensed matrix

# method, metric, d (None: a condensed vector), memory limit. The most varied come first, in case time runs out.
CASES = [
    ("average", "euclidean", 33, None),
    ("ward", "euclidean", 13, NO_MATRIX),
    ("centroid", "euclidean", None, None),
    ("single", "euclidean", 13, NO_MATRIX),
    ("complete", "cityblock", 5, NO_MATRIX),
    ("ward", "euclidean", 2, NO_MATRIX),
    ("median", "euclidean", 5, NO_MATRIX),
    ("average", "cosine", 131, None),
    ("average", "cosine", 13, NO_MATRIX),
    ("single", "euclidean", 2, NO_MATRIX),
    ("single", "euclidean", None, None),
    ("weighted", "chebyshev", 5, None),
    ("average", "euclidean", 5, NO_MATRIX),
]


def check(method: str, metric: str, d: int | None, memory_limit: int | None, backend: str) -> bool:
    import gpuclust

    y = data.normal(N, d) if d else pdist(data.normal(N, 5), metric)
    try:
        Z = gpuclust.linkage(y, method, metric, backend=backend, memory_limit=memory_limit, progress=False)
    except Exception:  # The remaining cases still have kernels to show.
        traceback.print_exc()
        ok, text = False, "raised"
    else:
        ok, text = compare_trees(Z, linkage(y, method, metric))
    print(f"{method} {metric} d={d} memory_limit={memory_limit}: {text}", flush=True)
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
