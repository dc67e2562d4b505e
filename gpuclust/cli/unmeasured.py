"""Rows that have no distance to the others. They are left out of the tree, and get the label -1."""

import numpy as np

from gpuclust.cli.choices import Job
from gpuclust.cli.messages import count, say
from gpuclust.cli.reading.frame import Frame
from gpuclust.inputs.errors import NAMED, listed
from gpuclust.pairs.unmeasurable import unmeasurable_rows

_MOST_INCOMPLETE = 0.25  # of the rows; beyond it they are no stragglers, and which of them go is an arbitrary choice


def without_empty_rows(frame: Frame) -> Frame:
    """A row with values only in constant columns is empty too, since it would be at distance 0 from all others."""
    if frame.content == "distances" or not frame.has_missing():
        return frame
    varying = np.fmin.reduce(frame.values) < np.fmax.reduce(frame.values)
    empty = (np.isnan(frame.values) | (~varying & varying.any())).all(axis=1)
    return _without(frame, {"no value in any column that tells rows apart": np.flatnonzero(empty)})


def without_unmeasurable_rows(frame: Frame, job: Job, n_jobs: int | None) -> Frame:
    found = unmeasurable_rows(job.y, job.metric, job.metric_params(), n_jobs)
    for reason, rows in found.items() if frame.has_missing() else ():
        if np.count_nonzero(np.isnan(frame.values[rows]).any(axis=1)) > max(1, _MOST_INCOMPLETE * frame.n):
            raise ValueError(
                f"{len(rows):,} of {frame.n:,} rows would have to be left out ({reason}), such as "
                f"{frame.place(rows[0])}: use --columns to choose columns that the rows to be clustered share"
            )
    return _without(frame, found)


def _without(frame: Frame, reasons: dict[str, np.ndarray]) -> Frame:
    kept = np.ones(frame.n, bool)
    for reason, rows in reasons.items():
        if len(rows):
            places = listed([frame.place(row) if at < NAMED else "" for at, row in enumerate(rows)])
            say("label -1", f"{count(len(rows), 'row')}, left out of the tree ({reason}): {places}")
        kept[rows] = False
    if kept.all():
        return frame
    if kept.sum() < 2:
        raise ValueError(f"fewer than two rows can be measured ({'; '.join(reasons)}): see --metric and --columns")
    return frame.take(np.flatnonzero(kept))
