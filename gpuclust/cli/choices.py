"""The method and the metric that suit a table."""

from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np

from gpuclust.cli.messages import joined, option, say
from gpuclust.cli.reading.frame import Frame
from gpuclust.cli.reading.headings import stem
from gpuclust.cli.scaling import should_scale, standardized
from gpuclust.core.memory import require_host
from gpuclust.inputs.arrays import is_sparse
from gpuclust.inputs.errors import listed
from gpuclust.measures import MEASURES, Measure, find_measure
from gpuclust.rules import RULES

_WARD_WITH_MISSING = 20_000  # rows; with missing values Ward needs the matrix, which is 1.6 GB by then
_LONG_JOB = 100_000  # rows, at which a pass over every pair takes two cores tens of seconds
_NUMBERS, _TRUTHS = ("interval",), ("symmetric", "asymmetric")
_BY_DIFFERENCE = "euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski"
_BY_ANGLE = "cosine", "correlation", "pearson", "spearman"
_BY_SHARE = "braycurtis", "jensenshannon"


class Job(NamedTuple):
    """The arguments of `linkage`."""

    y: Any
    method: str
    metric: str
    params: dict[str, Any]
    scaled: bool = False

    def on(self, frame: Frame) -> "Job":
        """The same choices for these rows."""
        if not self.scaled:
            return self._replace(y=frame.values)
        return self._replace(y=standardized(_dense(frame.values), centred=not _is_among(self.metric, _BY_DIFFERENCE)))


def choose_job(frame: Frame, options: Namespace) -> Job:
    params = dict(options.param)
    if frame.content == "distances":
        if options.scale:
            raise ValueError("--scale is for a table of measurements, not for distances")
        return _announce(Job(frame.values, options.method or "average", "precomputed", params))
    kinds = [variable.kind for variable in frame.variables]
    squared = options.method is not None and RULES[options.method].squared
    metric = options.metric or ("euclidean" if squared or set(kinds) == set(_NUMBERS) else "gower")
    measure, euclidean = find_measure(metric, ()), _is_among(metric, ("euclidean",))
    if squared and not euclidean:
        raise ValueError(f"--method {options.method} needs Euclidean distance: for {metric}, use --method average")
    if _is_among(metric, ("gower",)):
        params["types"] = kinds
    elif not _is_among(metric, ("nominal", "hamming")):
        _require_numbers(frame, options, ("ordinal",) if _is_among(metric, ("ordinal",)) else ())
    if "levels" in measure.parameters:
        params["levels"] = [list(range(variable.levels)) or None for variable in frame.variables]
    if missing := frame.has_missing():
        _allow_missing(frame, metric, measure)
        params.setdefault("missing", "pairwise")
    by_presence = measure.reads == "bits" and not _is_among(metric, ("hamming",))
    if (by_presence or _is_among(metric, (*_BY_ANGLE, *_BY_SHARE))) and not options.keep_all:
        _refuse_constant_columns(frame, metric, (0, 1) if by_presence else (0,))
    if options.scale and measure.reads != "reals":
        raise ValueError(f"--scale does not apply to {metric}")
    scaled = should_scale(frame, options, matters=_is_among(metric, (*_BY_DIFFERENCE, *_BY_ANGLE)))
    ward = euclidean and not (missing and frame.n > _WARD_WITH_MISSING)
    return _announce(Job(None, options.method or ("ward" if ward else "average"), metric, params, scaled).on(frame))


def in_usable_form(frame: Frame, options: Namespace) -> Frame:
    """A sparse table stays so, unless the metric or missing values need it dense."""
    if is_sparse(frame.values) and frame.content != "distances":
        default = "euclidean" if frame.variables[0].kind in _NUMBERS else "gower"
        if find_measure(options.metric or default, ()).sparse and not frame.has_missing():
            return frame._replace(values=frame.values.tocsr())
        return frame._replace(values=_dense(frame.values))
    return frame


def _dense(values: Any) -> np.ndarray:
    if not is_sparse(values):
        return values
    require_host(8 * values.shape[0] * values.shape[1], "making the sparse table dense")
    return values.toarray()


def _is_among(metric: str, names: tuple[str, ...]) -> bool:
    return any(find_measure(metric, ()) is MEASURES[name] for name in names)


def _announce(job: Job) -> Job:
    pairwise = ", each pair over the columns that both rows have" if job.params.get("missing") == "pairwise" else ""
    say("method", f"{job.method} linkage, {job.metric} distance{pairwise}")
    if job.y.shape[0] > _LONG_JOB and (pairwise or job.metric == "gower"):
        say("note", "with missing values or categories every pair is measured: twice the rows take four times as long")
    return job


def _require_numbers(frame: Frame, options: Namespace, also: tuple[str, ...]) -> None:
    if others := [v for v in frame.variables if v.kind not in (*_NUMBERS, *_TRUTHS, *also)]:
        asked, instead = (
            (f"--metric {options.metric}", "--metric gower")
            if options.metric
            else (f"--method {options.method}", "--method average")
        )
        raise ValueError(
            f"{asked} needs plain numbers, but {others[0].name} is {others[0].kind}: use {instead}, or pass "
            f"{option('--exclude', joined(variable.name for variable in others))}"
        )


def _allow_missing(frame: Frame, metric: str, measure: Measure) -> None:
    if "missing" not in measure.parameters:
        row, column = np.argwhere(np.isnan(frame.values))[0]
        raise ValueError(
            f"{frame.place(row)}, {frame.title(column)} has no value, which {metric} does not allow: fill it, or "
            "use a metric that does, such as euclidean, cosine, pearson or gower"
        )


def _refuse_constant_columns(frame: Frame, metric: str, usual: tuple[int, ...]) -> None:
    """These metrics count such a column, although it more often describes the file, unless its value is `usual`."""
    if frame.content == "one unit" or frame.n < 3:
        return
    least, most = np.fmin.reduce(frame.values), np.fmax.reduce(frame.values)
    series = {stem(frame.variables[at].name) for at in np.flatnonzero(least < most)}
    constant = [frame.variables[at] for at in np.flatnonzero((least == most) & ~np.isin(most, usual))]
    if series and (names := [v.name for v in constant if not v.asked_for and stem(v.name) not in series]):
        raise ValueError(
            f"{listed(names)} {'has' if len(names) == 1 else 'have'} one value throughout, which {metric} would "
            f"count: pass {option('--exclude', joined(names))}, or --keep-all for measurements"
        )
