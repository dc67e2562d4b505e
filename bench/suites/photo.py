"""Real data that nothing was tuned on, with many ties and near-duplicates."""

from bench.linkage import linkage_job

JOBS = [
    linkage_job("average", "patches", 10_000, 192),
    linkage_job("ward", "patches", 10_000, 192),
    linkage_job("single", "patches", 10_000, 192),
    linkage_job("median", "patches", 10_000, 48),
    linkage_job("complete", "patches", 10_000, 48, metric="cityblock"),
    linkage_job("ward", "pixels", 20_000, 3),
]
