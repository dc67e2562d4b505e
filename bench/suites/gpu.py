"""The GPU's jobs, from a host array, most important first. The goals are for an H100; no data needs a network."""

from dataclasses import replace
from typing import Any

from bench.gpu.goals import GOALS, OVER_CUHC
from bench.job import Goal, Job, faster, within
from bench.linkage import linkage_job
from bench.suites import measures

HOST_PEER_MAX_N = 20_000  # keeps the GPU from waiting minutes for a host peer
CPU_MAX_CELLS = 4_000_000  # of a table that our CPU back end also clusters
TWICE_CUHC = faster(OVER_CUHC, "cuhc")


def job(method: str, data_set: str, n: int, d: int, *goals: Goal, **options: Any) -> Job:
    """Where our CPU back end can run too, it checks the tree at sizes that no exact peer reaches."""
    cpu = n * d <= CPU_MAX_CELLS
    job = linkage_job(method, data_set, n, d, *goals, backends=("cuda", "cpu") if cpu else ("cuda",), **options)
    return replace(job, peers=tuple(peer if peer.gpu else replace(peer, max_n=HOST_PEER_MAX_N) for peer in job.peers))


JOBS = [
    *(
        job(case.method, case.data_set, case.n, case.d, within(seconds), TWICE_CUHC, metric=case.metric)
        for case, seconds in GOALS.items()
    ),
    job("centroid", "normal", 20_000, 32, within(0.4)),
    *measures.GPU_JOBS,
]
