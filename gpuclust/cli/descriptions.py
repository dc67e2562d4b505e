"""What the clusters are: their sizes, and the table in the form that `describe` and the plots take."""

import sys
from collections import Counter
from typing import Any

import numpy as np

import gpuclust
from gpuclust.cli.choices import Job
from gpuclust.cli.messages import WIDTH, count, say, shortened
from gpuclust.cli.reading.frame import Frame
from gpuclust.cli.scaling import scaling_weights
from gpuclust.inputs import columns, frames
from gpuclust.measures import find_measure
from gpuclust.tree.description import short_text

_LISTED_SIZES = 20
_NUMBERED_COLUMNS = 32  # an array with more is likely an embedding, where one column means nothing


def say_sizes(labels: np.ndarray) -> None:
    sizes = np.bincount(labels[labels >= 0])
    if len(sizes) > _LISTED_SIZES:
        least = f"{sizes.min():,} to " if sizes.min() < sizes.max() else ""
        text = f"{len(sizes):,} clusters of {least}{count(int(sizes.max()), 'row')}"
    else:
        text = " ".join(map(str, sizes)) or "no cluster"
    loose = int((labels < 0).sum())
    say("sizes", text + (f"; {count(loose, 'row')} in smaller clusters, labelled -1" if loose else ""))


def as_written(frame: Frame, job: Job) -> dict[str, Any]:
    """`data` in the file's own units and words, with `metric` and its parameters. Empty if pairs lack a distance."""
    params = job.metric_params()
    if frame.content == "distances":
        return {"data": job.y, "metric": job.metric} if frame.has_every_distance() else {}
    if job.scaled:
        return {"data": frame.values, "metric": "euclidean", "w": scaling_weights(frame.values)}
    if job.metric != "gower" and not any(variable.labels for variable in frame.variables):
        return {"data": frame.values, "metric": job.metric, **params}
    params.pop("levels", None)  # the labels of a column of grades are its levels
    table = []
    for at, (variable, values) in enumerate(zip(frame.variables, frame.values.T, strict=True)):
        holds: Any = "numbers" if not variable.labels else "grades" if variable.kind == "ordinal" else "categories"
        table.append(columns.Column(at, holds, values, variable.labels or None))
    if find_measure(job.metric, ()).reads == "frame":
        return {"data": frames.Frame(table), "metric": job.metric, **params}
    return {"data": frames.Frame(table), "metric": "nominal"}  # Hamming's distance, of categories


def column_names(frame: Frame) -> list[str] | None:
    """None for an array that has no names. The values of a column of vectors are numbered."""
    names, seen = [variable.name for variable in frame.variables], Counter[str]()
    if names == list(map(str, range(len(names)))):
        return None
    widths = Counter(names)
    for at, name in enumerate(names):
        names[at] += f" {seen[name]}" if widths[name] > 1 else ""
        seen[name] += 1
    return shortened(names)


def print_descriptions(labels: np.ndarray, frame: Frame, job: Job, most: int, machine: dict[str, Any]) -> None:
    """Of the `most` largest clusters. The others are never measured, since there may be millions."""
    sizes = np.bincount(labels[labels >= 0])
    if not (most and len(sizes) and (table := as_written(frame, job))):
        return
    shown = np.where(np.isin(labels, np.argsort(-sizes, kind="stable")[:most]), labels, -1)
    names = frame.ids or (None if frame.kept is None else [f"row {row}" for row in frame.kept])
    titles = column_names(frame)
    try:
        found = gpuclust.describe(shown, table.pop("data"), row_names=names, column_names=titles, **table, **machine)
    except MemoryError as error:
        say("note", f"the clusters are not described: {error}")
        return
    if titles is None and names is None and len(frame.variables) > _NUMBERED_COLUMNS:
        found["description"][:] = ""
    rest = f"\nand {count(len(sizes) - most, 'other cluster')} (see --describe)" if len(sizes) > most else ""
    print(f"\n{short_text(found, most, WIDTH)}{rest}", file=sys.stderr)
