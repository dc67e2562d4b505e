"""Jobs that the peers do on a stored matrix. The goals are for two cores."""

from functools import partial

from bench.job import faster, leaner_than
from bench.linkage import linkage_job

LEAN = leaner_than("scipy")
job = partial(linkage_job, fastest=("fastcluster",))

JOBS = [
    job("average", "words", 20_000, 384, faster(15), LEAN),
    job("complete", "blobs", 20_000, 50, faster(5), LEAN),
    job("average", "blobs", 20_000, 50, faster(4), LEAN, metric="cityblock"),
    job("average", "blobs", 20_000, 50, faster(3), LEAN, condensed=True),
    job("ward", "blobs", 20_000, 50, faster(3), LEAN, condensed=True),
    job("single", "blobs", 20_000, 50, faster(2), LEAN, condensed=True, fastest=("scipy", "fastcluster")),
    job("centroid", "blobs", 20_000, 50, faster(2), LEAN, condensed=True),
]
