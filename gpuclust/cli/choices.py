"""The method and the metric that suit a table."""

from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np

from gpuclust.cli.messages import count, joined, option, say
from gpuclust.cli.reading.frame import Frame
from gpuclust.cli.reading.headings import stem
from gpuclust.cli.reading.scores import distance_of
from gpuclust.cli.scaling import should_scale, standardized
from gpuclust.core.memory import require_host
from gpuclust.inputs.arrays import is_sparse
from gpuclust.inputs.errors import listed
from gpuclust.measures import MEASURES, Measure, find_measure
from gpuclust.rules import RULES

_PRINTED = 1e-8  # the rounding of a score in a message
_LONG_JOB = 100_000  # rows, at which a pass over every pair takes two cores tens of seconds
_NUMBERS, _TRUTHS = ("interval",), ("symmetric", "asymmetric")
_BY_DIFFERENCE = "euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski"
_BY_ANGLE = "cosine", "correlation", "pearson", "spearman"
_ONE_MINUS = *_BY_ANGLE, "jaccard", "dice", "braycurtis", "hamming", "gower"  # each is 1 minus a similarity
_BY_SHARE = "braycurtis", "jensenshannon"


class Job(NamedTuple):
    """The arguments of `linkage`."""

    y: Any
    method: str
    metric: str
    params: dict[str, Any]
    scaled: bool = False

    def metric_params(self) -> dict[str, Any]:
        return {name: value for name, value in self.params.items() if name not in ("beta", "absent")}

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
        return _announce(_job_of_scores(frame, options, params))
    kinds = [variable.kind for variable in frame.variables]
    squared = options.method is not None and RULES[options.method].squared
    numbers = set(kinds) == set(_NUMBERS) or (squared and options.method != "ward")
    metric = options.metric or ("euclidean" if numbers else "gower")
    measure = find_measure(metric, ())
    suits_ward = _is_among(metric, ("euclidean", "gower"))
    if squared and not (suits_ward if options.method == "ward" else _is_among(metric, ("euclidean",))):
        raise ValueError(f"--method {options.method} needs Euclidean distance: for {metric}, use --method average")
    if options.similarity and not _is_among(metric, _ONE_MINUS):
        raise ValueError(f"--similarity needs scores, or one of the metrics {', '.join(_ONE_MINUS)}; not {metric}")
    if _is_among(metric, ("gower",)):
        params["types"] = kinds
    elif not _is_among(metric, ("nominal", "hamming")):
        _require_numbers(frame, options, ("ordinal",) if _is_among(metric, ("ordinal",)) else ())
    if "levels" in measure.parameters:
        params["levels"] = [
            list(range(len(v.labels))) if v.kind == "ordinal" and v.labels else None for v in frame.variables
        ]
    if frame.has_missing():
        _allow_missing(frame, metric, measure)
        params.setdefault("missing", "pairwise")
    by_presence = measure.reads == "bits" and not _is_among(metric, ("hamming",))
    if (by_presence or _is_among(metric, (*_BY_ANGLE, *_BY_SHARE))) and not options.keep_all:
        _refuse_constant_columns(frame, metric, (0, 1) if by_presence else (0,))
    if options.scale and measure.reads != "reals":
        raise ValueError(f"--scale does not apply to {metric}")
    scaled = should_scale(frame, options, matters=_is_among(metric, (*_BY_DIFFERENCE, *_BY_ANGLE)))
    # Ward's heights grow with the clusters. That suits no stable cut, and no cut-off on Gower's scale of 0 to 1.
    ward = suits_ward and options.clusters != "stable" and (options.height is None or not _is_among(metric, ("gower",)))
    return _announce(Job(None, options.method or ("ward" if ward else "average"), metric, params, scaled).on(frame))


def _job_of_scores(frame: Frame, options: Namespace, params: dict[str, Any]) -> Job:
    if not is_sparse(frame.values):
        return Job(frame.values, options.method or "average", "precomputed", params)
    method = options.method or ("single" if options.absent is None else "average")
    rule, farthest = RULES[method], float(frame.values.data.max(initial=0))
    every = frame.n * (frame.n - 1) // 2
    unlisted = f"{max(every - frame.values.nnz, 0):,} of {count(every, 'pair')}"

    def score(distance: float) -> str:
        return f"{distance if frame.top is None else frame.top - distance:.9g}"

    if options.absent is not None:
        absent = distance_of(options.absent, frame.top, "--absent")
    elif rule.ordinal:
        say("absent", f"{unlisted}, which link nothing" + ("" if options.method else " (see --absent and --method)"))
        return Job(frame.values, method, "precomputed", params)
    elif frame.top is not None and farthest <= frame.top:
        absent = frame.top
    else:
        example = option("--absent", score(max(farthest, 1)))
        raise ValueError(f"{method} linkage needs a score for the {unlisted} that are not listed, such as {example}")
    if absent < farthest - _PRINTED * max(farthest, frame.top or 0):
        least = option("--absent", score(farthest))
        raise ValueError(f"a pair that is not listed cannot be nearer than one that is: pass {least} or farther")
    absent = max(absent, farthest)
    say("absent", f"{unlisted}, given the score {score(absent)}")
    if rule.over_pairs:
        return Job(frame.values, method, "precomputed", params | {"absent": absent})
    require_host(8 * frame.n**2, f"the matrix that {method} linkage needs")
    matrix, pairs = np.full((frame.n, frame.n), absent), frame.values.tocoo()
    matrix[pairs.row, pairs.col] = matrix[pairs.col, pairs.row] = pairs.data
    np.fill_diagonal(matrix, 0)
    return Job(matrix, method, "precomputed", params)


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
            else (f"--method {options.method}", "--method ward")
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
