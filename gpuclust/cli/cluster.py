"""`gpuclust cluster`: from a file to labels."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import gpuclust
from gpuclust.cli import descriptions, outputs
from gpuclust.cli.choices import Job, choose_job, in_usable_form
from gpuclust.cli.count import choose_count, stable_size
from gpuclust.cli.messages import count, joined, option, say
from gpuclust.cli.reading.distances import refuse_asymmetry
from gpuclust.cli.reading.frame import Frame
from gpuclust.cli.reading.scores import distance_of
from gpuclust.cli.reading.table import read_table
from gpuclust.cli.unmeasured import without_empty_rows, without_unmeasurable_rows
from gpuclust.core.extras import require
from gpuclust.inputs.errors import DataError, UndefinedDistanceError
from gpuclust.rules import RULES

_CONNECT_SECONDS = 10


def run(options: Namespace) -> None:
    outputs.check_outputs(options)
    whole = in_usable_form(read_table(options), options)
    machine = {"backend": options.backend, "memory_limit": options.memory_limit, "n_jobs": options.jobs}
    frame = without_empty_rows(whole)
    job = choose_job(frame, options)
    height = _height(frame, job, options)
    whole_tree = options.tree or options.plot or options.report
    limit = {} if whole_tree or height is None else {"max_height": max(height, 0.0)}
    with _backend(options) as backend:
        try:
            z = _build_tree(frame, job, options, machine | limit | {"backend": backend})
        except UndefinedDistanceError:
            frame = without_unmeasurable_rows(frame, job, options.jobs)
            job = job.on(frame)
            z = _build_tree(frame, job, options, machine | limit | {"backend": backend})
    if options.tree:
        outputs.write_tree(options.tree, frame, z)

    cut: dict[str, Any] = {"n_clusters": options.clusters, "height": height, "min_size": options.min_size}
    if options.clusters == "stable":
        cut["min_size"] = stable_size(frame.n, options.min_size)
    elif height is None and options.clusters in (None, "auto"):
        cut["n_clusters"] = choose_count(z, frame, job, machine)
    labels = np.full(whole.n, -1)
    labels[frame.positions()] = measured = gpuclust.cut(z, **cut)
    descriptions.say_sizes(measured)
    if options.plot or options.report:
        table = descriptions.as_written(frame, job)
        picture = cut | table | (machine if table else {}) | {"labels": frame.leaf_names()}
        title = f"{job.method} linkage, {job.metric if frame.top is None else f'{frame.top:g} minus similarity'}"
        if options.plot:
            outputs.write_plot(options.plot, z, title, picture)
        if options.report:
            picture["column_names"] = descriptions.column_names(frame)
            outputs.write_report(options.report, z, f"{options.file.name}: {title}", picture)
    outputs.write_labels(options.out, whole, labels)
    descriptions.print_descriptions(measured, frame, job, options.describe, machine)


def _height(frame: Frame, job: Job, options: Namespace) -> float | None:
    """As a distance."""
    if options.height is None:
        return None
    if not options.similarity:
        return distance_of(options.height, None, "--height")
    if not RULES[job.method].over_pairs:
        raise ValueError(f"the heights of {job.method} linkage are not similarities: pass --method average")
    return distance_of(options.height, frame.top or 1.0, "--height")


def _build_tree(frame: Frame, job: Job, options: Namespace, machine: dict[str, Any]) -> np.ndarray:
    if isinstance(options.clusters, int) and options.clusters > frame.n:
        measured = "" if frame.kept is None else " that can be measured"
        raise ValueError(f"--clusters {options.clusters} is more than the file's {count(frame.n, 'row')}{measured}")
    try:
        return gpuclust.linkage(job.y, job.method, job.metric, **job.params, **machine)
    except UndefinedDistanceError as error:
        raise error.reworded(frame.place) from error
    except DataError as error:  # the library counts rows and columns from 0
        if frame.content == "distances":
            refuse_asymmetry(frame, error.rows)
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
