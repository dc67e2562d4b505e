"""About how many pairs the CPU measures for a linkage, which decides whether starting a GPU pays."""

from gpuclust.measures import MEASURES
from gpuclust.pairs.source import Pairs
from gpuclust.rules import Rule

# A search through boxes costs each row as much as this many times 2^d pairs: Ward linkage of 100,000 x 2 takes 0.12 s
# on two cores, and single linkage of 1,000,000 x 2 takes 0.76 s.
_PAIRS_FOR_A_ROW = 400
_WIDEST = 20  # columns; beyond this, boxes save nothing at any size
_SUBTREE_COLUMNS = 5
_NORMS = "euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski", "seuclidean", "mahalanobis", "haversine"


def measured_pairs(rule: Rule, pairs: Pairs) -> float:
    norm = any(pairs.measure is MEASURES[name] for name in _NORMS) and pairs.params.get("missing") != "pairwise"
    if rule.over_pairs == "max" and norm and pairs.width <= _SUBTREE_COLUMNS:
        return pairs.n  # never worth a GPU, which measures every pair where the CPU's route is near linear
    boxed = (
        pairs.kind == "table" and not pairs.packed and (rule.name == "single" or (norm and rule.over_means == "ward"))
    )
    return pairs.n * min(pairs.n / 2, _PAIRS_FOR_A_ROW * 2 ** min(pairs.width, _WIDEST) if boxed else pairs.n)
