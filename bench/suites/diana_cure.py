"""DIANA beside R's cluster package, and CURE beside pyclustering's compiled core. The goals are for two cores."""

from functools import partial

import numpy as np

from bench import data
from bench.job import Job, Peer, Verdict, faster, peak_under
from bench.r import in_r
from bench.suites.trees import same_groups

CLUSTERS = 10


def diana(X, backend):
    import gpuclust

    return gpuclust.diana(X, backend=backend, progress=False)[:, 2]


def r_diana(X):
    return in_r("library(cluster)", "diana(x, keep.diss = FALSE, keep.data = FALSE)", "sort(fit$height)", X)


def same_heights(ours, theirs):
    same = np.allclose(ours, theirs, rtol=1e-9, atol=0)
    return Verdict(same, "same heights" if same else "heights differ")


def cure(X, backend, **options):
    import gpuclust

    return gpuclust.Cure(CLUSTERS, backend=backend, progress=False, **options).fit_predict(X)


def pyclustering(rows):
    from pyclustering.cluster.cure import cure
    from pyclustering.core.wrapper import ccore_library

    if not ccore_library.workable():
        raise RuntimeError("pyclustering's compiled core does not load")
    model, labels = cure(rows, CLUSTERS, 10, 0.3, ccore=True), np.empty(len(rows), int)
    for label, members in enumerate(model.process().get_clusters()):
        labels[members] = label
    return labels


def diana_job(name, n, d, *goals):
    peers = (Peer("R cluster", r_diana, program="Rscript", max_n=3000),)
    return Job(f"diana-{name}-{n}x{d}", n, partial(data.load, name, d=d), diana, peers, same_heights, goals)


def cure_job(name, n, d, *goals, sample_size=None):
    peers = (Peer("pyclustering", pyclustering, "pyclustering", prepare=np.ndarray.tolist, max_n=20_000),)
    title = f"cure-{name}-{n}x{d}" + (f"-sample-{sample_size}" if sample_size else "")
    ours = partial(cure, sample_size=sample_size, random_state=0)
    return Job(title, n, partial(data.load, name, d=d), ours, () if sample_size else peers, same_groups, goals)


JOBS = [
    diana_job("blobs", 2000, 10, faster(100)),
    diana_job("words", 2000, 384),
    diana_job("blobs", 50_000, 10, peak_under(2)),
    cure_job("blobs", 10_000, 2, faster(10)),
    cure_job("normal", 10_000, 2, faster(10)),
    cure_job("words", 500, 384),
    cure_job("blobs", 1_000_000, 2, sample_size=10_000),
]
