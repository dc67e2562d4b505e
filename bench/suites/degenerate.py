"""Data on which merging in rounds stalls: all ties, or one mutual pair at a time."""

from bench.job import faster
from bench.linkage import linkage_job

JOBS = [
    linkage_job(method, data_set, 20_000, d, faster(1), fastest=("fastcluster", "linkage_vector", "quitefastmst"))
    for data_set, d in [("identical", 10), ("grid", 2), ("line", 1)]
    for method in ("single", "complete", "average", "centroid", "ward")
]
