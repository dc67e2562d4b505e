"""The method, the metric and the scaling that suit a table."""

import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu import CpuBackend
from gpuclust.cli.messages import option, say
from gpuclust.cli.reading.table import Table
from gpuclust.inputs import arrays
from gpuclust.inputs.precomputed import looks_like_distances
from gpuclust.measures import MEASURES, find_measure
from gpuclust.rules import RULES

_UNLIKE_SPREADS = 10  # a column this many times narrower than another has under 1% of its say in Ward linkage
_WARD_WITH_GAPS = 20_000  # rows; with gaps Ward needs the matrix, which is 1.6 GB by then
_LONG_JOB = 100_000  # rows, at which a pass over every pair takes two cores tens of seconds
_NUMBERS, _TRUTHS = ("interval",), ("symmetric", "asymmetric")


class Job(NamedTuple):
    """The arguments of `linkage`."""

    y: np.ndarray
    method: str
    metric: str
    params: dict[str, Any]


def choose_job(table: Table, options: Namespace) -> Job:
    y, params = table.values, dict(options.param)
    if options.metric == "precomputed":
        if options.scale:
            raise ValueError("--scale is for a table of measurements, not for distances")
        _check_matrix_order(table)
        return _announce(Job(y, options.method or "average", "precomputed", params))
    kinds = [variable.kind for variable in table.columns()]
    squared = options.method is not None and RULES[options.method].squared
    metric = options.metric or ("euclidean" if squared or set(kinds) == set(_NUMBERS) else "gower")
    measure = find_measure(metric, ())
    euclidean = measure is MEASURES["euclidean"]
    if squared and not euclidean:
        raise ValueError(f"--method {options.method} needs Euclidean distance: for {metric}, use --method average")
    if measure is MEASURES["gower"]:
        params["types"] = kinds
    elif measure not in (MEASURES["nominal"], MEASURES["hamming"]):
        _require_numbers(table, options, ("ordinal",) if measure is MEASURES["ordinal"] else ())
    if "levels" in measure.parameters:
        params["levels"] = [list(range(variable.levels)) or None for variable in table.columns()]
    if options.metric is None and euclidean:
        _refuse_distances(y)
    if gaps := _has_gaps(table):
        if "missing" not in measure.parameters:
            row, column = np.argwhere(np.isnan(y))[0]
            raise ValueError(
                f"{table.place(row)}, {table.title(column)} is a gap, which {metric} does not allow: fill it, or "
                "use a metric that does, such as euclidean, cosine, pearson or gower"
            )
        params.setdefault("missing", "pairwise")
    if options.scale and measure.reads != "reals":
        raise ValueError(f"--scale does not apply to {metric}")
    if options.scale or (options.scale is None and options.metric is None and euclidean):
        y = _scaled(table, options)
    ward = euclidean and not (gaps and table.n > _WARD_WITH_GAPS)
    return _announce(Job(y, options.method or ("ward" if ward else "average"), metric, params))


def _announce(job: Job) -> Job:
    gaps = ", each pair over the columns that both rows have" if job.params.get("missing") == "pairwise" else ""
    say("method", f"{job.method} linkage, {job.metric} distance{gaps}")
    if len(job.y) > _LONG_JOB and (gaps or job.metric == "gower"):
        say("note", "with gaps or categories every pair of rows is measured, so twice the rows take four times as long")
    return job


def _require_numbers(table: Table, options: Namespace, also: tuple[str, ...]) -> None:
    if others := [v for v in table.variables if v.kind not in (*_NUMBERS, *_TRUTHS, *also)]:
        asked, instead = (
            (f"--metric {options.metric}", "--metric gower")
            if options.metric
            else (f"--method {options.method}", "--method average")
        )
        raise ValueError(
            f"{asked} needs plain numbers, but {others[0].name} is {others[0].kind}: use {instead}, or pass "
            f"{option('--exclude', ','.join(variable.name for variable in others))}"
        )


def _has_gaps(table: Table) -> bool:
    if not np.isnan(table.values.min()):
        return False
    if len(blank := np.flatnonzero(np.isnan(table.values).all(axis=1))):
        lines = None if table.sheet is None else table.sheet.lines
        remedy = "remove such rows" if lines is None else f"pass --skip {','.join(map(str, lines[blank][:50]))}"
        raise ValueError(f"{table.place(blank[0])} has no value in any column that is used: {remedy}")
    return True


def _refuse_distances(y: np.ndarray) -> None:
    if y.shape[0] != y.shape[1]:
        return
    with CpuBackend(None) as host:
        if looks_like_distances(host, arrays.read_table(host, y)):
            raise ValueError(
                "the table looks like a matrix of distances: pass --metric precomputed, or --metric euclidean to "
                "cluster its rows as measurements"
            )


def _check_matrix_order(table: Table) -> None:
    names = [variable.name for variable in table.variables]
    if table.ids is not None and names != table.ids and sorted(names) == sorted(table.ids):
        raise ValueError("the columns of the distance matrix are not in the order of its rows: sort them alike")


def _scaled(table: Table, options: Namespace) -> np.ndarray:
    """Standardize if asked to, or if the columns seem to be in different units. PC1, PC2, ... are in one unit."""
    y = table.values
    if not options.scale and len({re.sub(r"[\d.]+", "", variable.name) for variable in table.variables}) == 1:
        return y
    varying = np.flatnonzero(np.fmin.reduce(y) < np.fmax.reduce(y))
    if not len(varying):
        return y
    if not options.scale:
        with np.errstate(all="ignore"):
            spreads = np.nanstd(y[:, varying], axis=0, dtype=np.float64)
        if not spreads.max() > _UNLIKE_SPREADS * spreads.min():
            return y
        widest, narrowest = (table.title(varying[at]) for at in (spreads.argmax(), spreads.argmin()))
        reason = f"{widest} spreads over {_UNLIKE_SPREADS} times as widely as {narrowest}"
        if options.height is not None or options.method is not None:
            why = "as in SciPy" if options.height is None else "so that --height is in the file's units"
            say("scaling", f"none, {why}, although {reason} (see --scale)")
            return y
    from gpuclust import standardize

    scaled = np.where(np.isnan(y), np.nan, 0.0)
    scaled[:, varying] = standardize(y[:, varying])
    say("scaling", "standardized" if options.scale else f"standardized, since {reason} (--no-scale turns this off)")
    return scaled


@contextmanager
def in_file_terms(table: Table) -> Iterator[None]:
    """The library counts rows and columns from 0 and speaks of arguments. Say lines, names and options instead."""

    def name(match: re.Match[str]) -> str:
        describe = table.place if "row" in match[1] else table.title
        places = re.sub(r"\b\d+\b(?! more)", lambda number: describe(int(number[0])), match[3])
        return (match[1] + match[2] if match[2] != " " else "") + places

    try:
        yield
    except ValueError as error:
        text = re.sub(r"\b(rows?|columns?)( |[^:;,\d]*: )(\d+(?:(?:, | and )\d+(?: more)?)*)", name, str(error))
        text = re.sub(r"\bmetric='(\w+)'", r"--metric \1", text)
        raise ValueError(text) from error
