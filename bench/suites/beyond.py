"""Real embeddings and isotropic data, at sizes where an exact peer needs many minutes or tens of gigabytes."""

from bench.linkage import linkage_job

JOBS = [
    *(linkage_job(m, "sentences", 60_000, 384, metric="cosine", peers=()) for m in ("single", "average", "complete")),
    *(linkage_job(method, "sentences", 60_000, 384, peers=()) for method in ("ward", "median")),
    *(linkage_job(method, "normal", 100_000, 32, peers=()) for method in ("ward", "centroid", "complete")),
    linkage_job("ward", "blobs", 1_000_000, 2, peers=()),
    linkage_job("complete", "blobs", 400_000, 2, peers=()),
]
