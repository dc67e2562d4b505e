"""Time and memory against n. Draw the result with ``python -m bench.plot``."""

from bench.linkage import linkage_job

SIZES = 1_000, 3_000, 10_000, 30_000, 100_000

JOBS = [
    linkage_job(method, "blobs", n, 16, memory_limit="2GB", name=f"{method}-blobs-d16-n{n}")
    for method in ("ward", "average", "single")
    for n in SIZES
]
