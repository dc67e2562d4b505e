"""BIRCH beside scikit-learn, MONA beside R's cluster and ROCK beside R's cba. The goals are for two cores."""

from functools import partial
from pathlib import Path

import numpy as np

from bench import data
from bench.job import Job, Peer, Verdict, faster, peak_under
from bench.r import in_r
from bench.suites.trees import same_groups

MUSHROOMS = Path(__file__).parents[3] / "shared" / "reference" / "data" / "mushroom.csv"
CHUNK = 200_000


def birch(X, backend, **options):
    import gpuclust

    return gpuclust.Birch(backend=backend, progress=False, **options).fit_predict(X)


def sklearn_birch(X, **options):
    from sklearn.cluster import Birch

    return Birch(**options).fit_predict(X)


def birch_in_chunks(n, backend):
    """Each chunk is made when it is wanted, and that time is counted."""
    import gpuclust

    rng = np.random.default_rng(data.SEED)
    centres = rng.uniform(-10, 10, (10, 10))
    model = gpuclust.Birch(threshold=3, n_clusters=None, compute_labels=False, backend=backend, progress=False)
    for start in range(0, n, CHUNK):
        rows = min(CHUNK, n - start)
        model.partial_fit(centres[rng.integers(10, size=rows)] + rng.standard_normal((rows, 10)))
    return model.set_params(n_clusters=10).partial_fit().predict(centres)


def mona(X, backend):
    import gpuclust

    model = gpuclust.Mona(backend=backend, progress=False).fit(X)
    return np.concatenate([model.order_, model.steps_])


def above_median(name, n, d):
    X = data.load(name, n, d)
    return (np.median(X, axis=0) < X).astype(np.int64)


def same_splits(ours, theirs):
    same = np.array_equal(ours, theirs)
    return Verdict(same, "same splits" if same else "splits differ")


def rock(X, backend, **options):
    import gpuclust

    return gpuclust.Rock(backend=backend, progress=False, random_state=0, **options).fit_predict(X)


def mushrooms(n):
    """Values as level numbers, and missing ones as NaN. Beyond the table's own size, rows are drawn with repeats."""
    if not MUSHROOMS.exists():
        raise data.Unavailable("the mushroom table is not in ../shared/reference/data")
    table = np.genfromtxt(MUSHROOMS, delimiter=",", names=True)
    X = np.column_stack([table[name] for name in table.dtype.names if name not in ("id", "class")])
    return X[:n] if n <= len(X) else X[np.random.default_rng(data.SEED).integers(len(X), size=n)]


def graded(name, n, d):
    """Each column cut at its terciles."""
    X = data.load(name, n, d)
    return (np.quantile(X, [1 / 3, 2 / 3], axis=0)[:, None] < X).sum(axis=0)


def birch_job(name, n, d, threshold, *goals):
    options = {"threshold": threshold, "n_clusters": 10}
    peers = (Peer("scikit-learn", partial(sklearn_birch, **options), "sklearn"),)
    table, ours = partial(data.load, name, d=d), partial(birch, **options)
    return Job(f"birch-{name}-{n}x{d}", n, table, ours, peers, same_groups, goals)


def mona_job(name, n, d, *goals):
    run = partial(in_r, "library(cluster)", "mona(x)", "c(fit$order - 1, fit$step)")
    peers = (Peer("R cluster", run, program="Rscript", max_n=50_000),)
    return Job(f"mona-{name}-{n}x{d}", n, partial(above_median, name, d=d), mona, peers, same_splits, goals, ("cpu",))


def rock_job(name, n, table, n_clusters, theta, *goals, sample_size=None, exact=True):
    setup = "suppressMessages(library(cba)); x <- as.dummy(as.data.frame(lapply(as.data.frame(x), factor)))"
    run = partial(in_r, setup, f"rockCluster(x, n = {n_clusters}, theta = {theta})", "as.integer(fit$cl)")
    peers = () if sample_size else (Peer("R cba", run, program="Rscript", max_n=10_000, exact=exact),)
    ours = partial(rock, n_clusters=n_clusters, theta=theta, sample_size=sample_size)
    title = f"rock-{name}-{n}" + (f"-sample-{sample_size}" if sample_size else "")
    return Job(title, n, table, ours, peers, same_groups, goals)


JOBS = [
    birch_job("blobs", 200_000, 10, 3, faster(10)),
    birch_job("normal", 200_000, 3, 0.4, faster(10)),
    birch_job("patches", 100_000, 48, 150, faster(10)),
    Job("birch-chunks-10000000x10", 10_000_000, int, birch_in_chunks, (), same_groups, (peak_under(1),), ("cpu",)),
    mona_job("blobs", 5000, 30, faster(10)),
    mona_job("normal", 5000, 30, faster(10)),
    mona_job("words", 5000, 384, faster(10)),
    mona_job("normal", 1_000_000, 30),
    rock_job("mushrooms", 8124, mushrooms, 20, 0.8, faster(20)),
    # cba settles some ties in goodness differently, so on other data a difference is no failure.
    rock_job("patches", 5000, partial(graded, "patches", d=27), 10, 0.6, faster(20), exact=False),
    rock_job("blobs", 5000, partial(graded, "blobs", d=12), 10, 0.6, faster(20), exact=False),
    rock_job("mushrooms", 1_000_000, mushrooms, 20, 0.8, sample_size=4000),
]
