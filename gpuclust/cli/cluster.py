"""`gpuclust cluster`: from a file to labels."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import gpuclust
from gpuclust.cli import outputs
from gpuclust.cli.choices import Job, choose_job, in_usable_form
from gpuclust.cli.count import choose_count
from gpuclust.cli.messages import count, joined, option, say
from gpuclust.cli.reading.frame import Frame
from gpuclust.cli.reading.table import read_table
from gpuclust.cli.unmeasured import without_empty_rows, without_unmeasurable_rows
from gpuclust.core.extras import require
from gpuclust.inputs.errors import DataError, UndefinedDistanceError

_LISTED_SIZES = 20
_CONNECT_SECONDS = 10


def run(options: Namespace) -> None:
    outputs.check_outputs(options)
    whole = in_usable_form(read_table(options), options)
    machine = {"backend": options.backend, "memory_limit": options.memory_limit, "n_jobs": options.jobs}
    frame = without_empty_rows(whole)
    job = choose_job(frame, options)
    with _backend(options) as backend:
        try:
            z = _build_tree(frame, job, options, machine | {"backend": backend})
        except UndefinedDistanceError:
            frame = without_unmeasurable_rows(frame, job, options.jobs)
            job = job.on(frame)
            z = _build_tree(frame, job, options, machine | {"backend": backend})
    if options.tree:
        outputs.write_tree(options.tree, frame, z)

    cut: dict[str, Any] = {"n_clusters": options.clusters, "height": options.height, "min_size": options.min_size}
    if options.height is None and options.clusters in (None, "auto"):
        cut["n_clusters"] = choose_count(z, job, machine)
    labels = np.full(whole.n, -1)
    labels[frame.positions()] = measured = gpuclust.cut(z, **cut)
    _describe(measured)
    if options.plot:
        outputs.write_plot(options.plot, frame, z, cut, f"{job.method} linkage, {job.metric}")
    outputs.write_labels(options.out, whole, labels)


def _build_tree(frame: Frame, job: Job, options: Namespace, machine: dict[str, Any]) -> np.ndarray:
    if isinstance(options.clusters, int) and options.clusters > frame.n:
        measured = "" if frame.kept is None else " that can be measured"
        raise ValueError(f"--clusters {options.clusters} is more than the file's {count(frame.n, 'row')}{measured}")
    try:
        return gpuclust.linkage(job.y, job.method, job.metric, **job.params, **machine)
    except UndefinedDistanceError as error:
        raise error.reworded(frame.place) from error
    except DataError as error:  # the library counts rows and columns from 0
        names = [frame.variables[column].name for column in error.columns if frame.content == "anything"]
        advice = f"; pass {option('--exclude', joined(names))}" if names and not error.rows else ""
        raise ValueError(f"{error.reworded(frame.place, frame.title)}{advice}") from error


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
