"""Which jobs the sweep runs. Sizes are the largest at which the peers take seconds."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from bench.job import Job, Peer
from bench.linkage import SPATIAL_MAX_D, linkage_job
from bench.suites import birch_mona_rock, diana_cure, measures, trees
from bench.sweep.peers import table_jobs, tree_jobs
from bench.sweep.timing import SMALL_ROWS, Case, contest

METHODS = ("single", "complete", "average", "centroid", "ward")
TABLES = (
    *(("heavy_tails", 1), ("pixels", 3), ("heavy_tails", 3), ("heavy_tails", 20), ("patches", 27), ("hub", 30)),
    *(("parallel", 100), ("hub", 100), ("heavy_tails", 100), ("patches", 108), ("genes", 200)),
)
WIDE_COLUMNS = 100
CUBIC_ROWS = 1000  # for peers that take minutes beyond this

Rated = Iterator[tuple[Job, int]]  # with the speed-up wanted at a large size


def _factor(d: int) -> int:
    return 5 if d >= WIDE_COLUMNS else 2


def _fastest(method: str, n: int, d: int, metric: str, condensed: bool) -> tuple[str, ...]:
    if n < SMALL_ROWS:
        return ("scipy",)
    if method == "single" and not condensed:
        spatial = metric == "euclidean" and 1 < d <= SPATIAL_MAX_D
        return ("quitefastmst",) if spatial else ("quitefastmst", "linkage_vector")
    vector = method in ("ward", "centroid", "median") and d <= SPATIAL_MAX_D and not condensed
    return ("linkage_vector" if vector else "fastcluster",)


def _linkage(method: str, name: str, n: int, d: int, metric: str = "euclidean", condensed: bool = False) -> Rated:
    fastest = _fastest(method, n, d, metric, condensed)
    job = linkage_job(method, name, n, d, metric=metric, condensed=condensed, fastest=fastest)
    if (name, metric) == ("parallel", "cosine"):  # 1 - cos loses half its digits there
        job = replace(job, peers=tuple(replace(peer, exact=False) for peer in job.peers))
    factor = 10 if name == "fingerprints" else 5 if method == "ward" and d <= 3 else _factor(d)
    yield replace(job, name=f"linkage-{job.name}"), 2 if condensed else factor


def _sparse_linkage(n: int) -> Job:
    def theirs(X):
        import fastcluster

        return fastcluster.linkage(measures.sklearn_cosine(X), "average", preserve_input=False)

    job = linkage_job("average", "documents", n, 50_000, metric="cosine")
    peers = (Peer("scikit-learn and fastcluster", theirs, "fastcluster"),)
    return replace(job, name=f"linkage-{job.name}", data=measures.documents, peers=peers)


def _trees(sizes: tuple[int, ...]) -> Rated:
    for n in sizes:
        large = n == sizes[-1]
        for name, d in TABLES if large else (("pixels", 3), ("genes", 200)):
            for method in METHODS:
                yield from _linkage(method, name, n, d)
        for method in ("weighted", "median"):
            yield from _linkage(method, "patches", n, 27)
        for method in ("single", "average", "centroid"):
            yield from _linkage(method, "patches", n, 27, condensed=True)
        for method in ("single", "complete", "average"):
            yield from _linkage(method, "parallel", n, 100, "cosine")
            yield from _linkage(method, "heavy_tails", n, 20, "cityblock")
        yield from _linkage("average", "genes", n, 200, "correlation")
        yield from _linkage("average", "fingerprints", n, 256, "jaccard")
        yield _sparse_linkage(n), 5
    for method in METHODS:
        yield from _linkage(method, "genes", sizes[-1] // 10, 10_000)
    for name, d in (("pixels", 3), ("heavy_tails", 3)):
        yield from _linkage("single", name, 200_000, d)


def _measures(sizes: tuple[int, ...]) -> Rated:
    for n in sizes:
        for name, d in (("heavy_tails", 1), ("pixels", 3), ("parallel", 100)):
            for metric in ("euclidean", "cityblock", "cosine")[: 3 if d > 3 else 2]:
                yield measures.pdist_job(metric, name, n, d), _factor(d)
        yield measures.pdist_job("jaccard", "fingerprints", n, 256), 10
        yield measures.gower_job(n), 2
        peer = Peer("scikit-learn", measures.sklearn_cosine)
        yield measures.pdist_job("cosine", "documents", n, 50_000, table=measures.documents, peer=peer), 5
        for name, d in (("heavy_tails", 3), ("patches", 108)):
            yield from ((job, _factor(d)) for job in table_jobs(name, n, d))
    yield measures.pdist_job("correlation", "genes", sizes[-1] // 10, 10_000), 5
    yield measures.incomplete_job("pearson", sizes[-1] // 5, 128), 5


def _uses(sizes: tuple[int, ...]) -> Rated:
    for n in sizes:
        for name, d in (("pixels", 3), ("genes", 200)):
            for task in ("cut", "cophenetic", "silhouettes")[: 3 if n > max(trees.COUNTS) else 2]:
                yield trees.job(task, "average", name, n, d), 2 if task == "cut" else _factor(d)
            yield trees.job("ordering", "ward", name, min(n, CUBIC_ROWS), d), _factor(d)
        yield from ((job, 2) for job in tree_jobs(n) if n >= SMALL_ROWS or job.name.startswith(("coef", "to_")))


def _other_methods(sizes: tuple[int, ...]) -> Rated:
    """Their peers are R and estimators, so there is no small call of SciPy's to compare with."""
    for n in (n for n in sizes if n >= SMALL_ROWS):
        for name, d, threshold in (("heavy_tails", 3, 1), ("patches", 108, 150)):
            yield birch_mona_rock.birch_job(name, n, d, threshold), _factor(d)
            yield diana_cure.diana_job(name, min(n, CUBIC_ROWS), d), _factor(d)
        yield diana_cure.cure_job("heavy_tails", n, 3), 2
        yield birch_mona_rock.mona_job("patches", min(n, 15_000), 27), 10  # R errs once a score passes 2**31
        table = partial(birch_mona_rock.graded, "genes", d=12)
        yield birch_mona_rock.rock_job("genes", min(n, sizes[-1] // 2), table, 10, 0.6, exact=False), 2


def cases(large: bool) -> dict[str, Case]:
    sizes = (10, 100, 300, 1000, 5000, *([20_000] if large else []))
    rated = (pair for group in (_trees, _measures, _uses, _other_methods) for pair in group(sizes))
    return {job.name: partial(contest, job, factor) for job, factor in rated}
