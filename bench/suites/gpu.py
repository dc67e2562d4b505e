"""The GPU's jobs, from a host array, most important first. The goals are for an H100; no data needs a network."""

from dataclasses import replace
from typing import Any

from bench.job import Goal, Job, faster, within
from bench.linkage import linkage_job
from bench.suites import measures

HOST_PEER_MAX_N = 20_000  # keeps the GPU from waiting minutes for a host peer
TWICE_CUHC = faster(2, "cuhc")


def job(method: str, data_set: str, n: int, d: int, *goals: Goal, cpu: bool = False, **options: Any) -> Job:
    """With `cpu`, our CPU back end runs too, which checks the tree at sizes that no exact peer reaches."""
    job = linkage_job(method, data_set, n, d, *goals, backends=("cuda", "cpu") if cpu else ("cuda",), **options)
    return replace(job, peers=tuple(peer if peer.gpu else replace(peer, max_n=HOST_PEER_MAX_N) for peer in job.peers))


JOBS = [
    job("average", "normal", 20_000, 32, within(0.08), TWICE_CUHC),
    job("ward", "normal", 100_000, 32, within(0.12), cpu=True),
    job("ward", "normal", 1_000_000, 32, within(5)),
    job("centroid", "normal", 20_000, 32, within(0.4)),
    job("single", "normal", 1_000_000, 32, within(5)),
    job("average", "normal", 50_000, 32, within(0.4), TWICE_CUHC, cpu=True),
    job("ward", "blobs", 1_000_000, 2, within(0.3), cpu=True),
    *measures.GPU_JOBS,
    job("average", "synthetic_embeddings", 1_000_000, 384, within(15), metric="cosine"),
    job("complete", "normal", 1_000_000, 32, within(60)),
]
