"""A small table, where fixed costs decide."""

from bench.job import faster
from bench.linkage import linkage_job

METHODS = "single", "complete", "average", "weighted", "centroid", "median", "ward"

JOBS = [linkage_job(method, "blobs", 1_000, 10, faster(2)) for method in METHODS]
