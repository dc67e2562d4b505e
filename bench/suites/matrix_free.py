"""Jobs that need no n x n matrix. The goals are for two cores."""

from dataclasses import replace

from bench.job import Job, faster, peak_under
from bench.linkage import linkage_job

STAND_IN_N = 20_000
MEMBER_METHODS = "complete", "average", "weighted"


def beyond_the_peers(method: str) -> Job:
    """No peer fits in the limit, so fastcluster is timed on a smaller table and scaled."""
    job = linkage_job(method, "blobs", 100_000, 16, faster(4, "fastcluster"), peak_under(2.6), memory_limit="2GB")
    peers = tuple(replace(peer, stand_in_n=STAND_IN_N) if peer.name == "fastcluster" else peer for peer in job.peers)
    return replace(job, peers=peers, fastest=("fastcluster",))


JOBS = [
    linkage_job("average", "words", 20_000, 384, faster(20), metric="cosine", fastest=("fastcluster",)),
    linkage_job("ward", "words", 20_000, 384, faster(20), fastest=("fastcluster", "linkage_vector")),
    linkage_job("ward", "blobs", 20_000, 50, faster(20), fastest=("fastcluster", "linkage_vector")),
    linkage_job("centroid", "blobs", 20_000, 50, faster(5), fastest=("fastcluster", "linkage_vector")),
    linkage_job("single", "blobs", 20_000, 50, faster(4), fastest=("quitefastmst", "linkage_vector")),
    linkage_job("ward", "blobs", 100_000, 2, faster(50), fastest=("linkage_vector",)),
    linkage_job("single", "blobs", 1_000_000, 2, faster(1), fastest=("quitefastmst",)),
    *map(beyond_the_peers, MEMBER_METHODS),
    # The same share of the matrix as above, at a size where a peer can check the tree.
    *(linkage_job(m, "blobs", STAND_IN_N, 16, memory_limit="80MB", fastest=("fastcluster",)) for m in MEMBER_METHODS),
]
