"""`gpuclust cluster`: from a file to labels."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import gpuclust
from gpuclust.cli import outputs
from gpuclust.cli.choices import choose_job, in_file_terms
from gpuclust.cli.count import choose_count
from gpuclust.cli.messages import count, say
from gpuclust.cli.reading.table import read_table
from gpuclust.core.extras import require

_LISTED_SIZES = 20
_CONNECT_SECONDS = 10


def run(options: Namespace) -> None:
    outputs.check_outputs(options)
    table = read_table(options)
    if options.clusters not in (None, "auto") and options.clusters > table.n:
        raise ValueError(f"--clusters {options.clusters} is more than the file's {count(table.n, 'row')}")
    job = choose_job(table, options)
    machine = {"backend": options.backend, "memory_limit": options.memory_limit, "n_jobs": options.jobs}
    with _backend(options) as backend, in_file_terms(table):
        z = gpuclust.linkage(job.y, job.method, job.metric, **job.params, **machine | {"backend": backend})
    if options.tree:
        outputs.write_tree(options.tree, table, z)

    cut: dict[str, Any] = {"n_clusters": options.clusters, "height": options.height, "min_size": options.min_size}
    if options.height is None and options.clusters in (None, "auto"):
        cut["n_clusters"] = choose_count(z, job, machine)
    labels = gpuclust.cut(z, **cut)
    _describe(labels)
    if options.plot:
        outputs.write_plot(options.plot, table, z, cut, f"{job.method} linkage, {job.metric}")
    outputs.write_labels(options.out, table, labels)


@contextmanager
def _backend(options: Namespace) -> Iterator[Any]:
    if options.scheduler is None:
        yield options.backend
        return
    require("distributed", "dask", "--scheduler")
    from distributed import Client

    with Client(options.scheduler, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
        say("dask", f"{count(len(client.nthreads()), 'worker')} at {options.scheduler}")
        yield client


def _describe(labels: np.ndarray) -> None:
    sizes = np.bincount(labels[labels >= 0])
    if len(sizes) > _LISTED_SIZES:
        least = f"{sizes.min():,} to " if sizes.min() < sizes.max() else ""
        text = f"{len(sizes):,} clusters of {least}{count(int(sizes.max()), 'row')}"
    else:
        text = " ".join(map(str, sizes)) or "no cluster"
    loose = int((labels < 0).sum())
    say("sizes", text + (f"; {count(loose, 'row')} in smaller clusters, labelled -1" if loose else ""))
