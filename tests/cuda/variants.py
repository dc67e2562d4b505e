"""Every translation unit that the back end can ask for, and NVRTC to compile one for a real GPU."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuclust.backends.cuda import source
from gpuclust.backends.cuda.codegen import rule_code, view_code
from gpuclust.backends.cuda.launch import OPTIONS
from gpuclust.backends.cuda.layout import value_code
from gpuclust.backends.cuda.members import members_code, settling_code
from gpuclust.backends.cuda.merging import ordered_code
from gpuclust.backends.cuda.screen import fused_code, tile_code
from gpuclust.backends.cuda.tiles import exact_code
from gpuclust.backends.views import Centres, Stored, View
from gpuclust.core.lazy_table import LazyTable
from gpuclust.measures import single
from gpuclust.measures.formulas import EUCLIDEAN, FORMULAS, SQEUCLIDEAN, Metric
from gpuclust.rules import RULES

ARCHITECTURES = (75, 80, 90)
CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")  # what CuPy adds
REPORTING = ("--ptxas-options=-v", "--diag-suppress=177")  # no unit uses every name in its headers


class Variant(NamedTuple):
    """One translation unit that the back end can ask for."""

    file: str
    label: str = ""
    prelude: str = ""

    @property
    def text(self) -> str:
        return source.assemble(self.file, self.prelude)


class Usage(NamedTuple):
    """What one kernel takes: registers for each thread, and bytes."""

    registers: int
    shared: int
    spilled: int


# Generated code depends only on which of a view's arrays are absent.
_ANY = np.empty(0)
SCREENED = SQEUCLIDEAN, EUCLIDEAN, *single.FORMULAS
STORED = Stored(_ANY, _ANY)
SUMMARIES = Centres(_ANY, Metric(SQEUCLIDEAN, _ANY), offsets=_ANY)
LAZY = SUMMARIES._replace(points=LazyTable(_ANY, _ANY), offsets=LazyTable(_ANY, _ANY))
VIEWS: dict[str, View] = {
    "stored": STORED,
    "summaries": SUMMARIES,
    "lazy": LAZY,
    **{formula.name: Centres(_ANY, Metric(formula, _ANY)) for formula in FORMULAS},
}


def variants() -> Iterator[Variant]:
    yield from (Variant("collect.cu"), Variant("layout.cu"), Variant("rounds.cu"), Variant("members_sides.cu"))
    yield Variant("assemble.cu")
    for dtype in map(np.dtype, ("float32", "float64")):
        yield from (Variant(file, dtype.name, value_code(dtype)) for file in ("load.cu", "members_blocks.cu"))
    for label, view in VIEWS.items():
        yield from (Variant(file, label, view_code(view)) for file in ("distances.cu", "settle.cu", "cores.cu"))
        yield Variant("scan.cu", label, view_code(view) + exact_code(view))
    yield from _screens()
    for label in ("summaries", *(formula.name for formula in FORMULAS if formula.boxed)):
        yield Variant("tree.cu", label, view_code(VIEWS[label]))
    for label in (*(formula.name for formula in FORMULAS), "lazy"):
        view = VIEWS[label]
        yield Variant("members.cu", f"members {label}", members_code(view) + exact_code(SUMMARIES))
        screen = tile_code(view.metric.formula, "single", True) if view.metric.formula in SCREENED else ""
        for file in ("members_chores.cu", "settle.cu"):
            yield Variant(file, f"members {label}", settling_code(view, screen))
    yield Variant("merge_centres.cu", "lazy", view_code(LAZY) + rule_code(RULES["ward"]))
    for name, rule in RULES.items():
        yield Variant("inherit.cu", name, rule_code(rule))
        yield Variant("merge_stored.cu", name, view_code(STORED) + rule_code(rule))
        yield Variant("ordered.cu", f"stored {name}", ordered_code(STORED, rule))
        if rule.over_means or rule.over_pairs == "mean":
            yield Variant("merge_centres.cu", name, view_code(SUMMARIES) + rule_code(rule))
            yield Variant("ordered.cu", f"summaries {name}", ordered_code(SUMMARIES, rule))


def _screens() -> Iterator[Variant]:
    yield from (Variant("screen_fused.cu", precision, fused_code(precision)) for precision in ("integer", "half"))
    for label in ("summaries", "lazy", "sqeuclidean", "euclidean"):
        yield Variant("screen_round.cu", label, view_code(VIEWS[label]))
    tiles = [("single", formula, True) for formula in SCREENED]
    tiles += [("integer", formula, mma) for formula in (SQEUCLIDEAN, EUCLIDEAN) for mma in (True, False)]
    for precision, formula, mma in tiles:
        label, code = f"{precision if mma else 'dp4a'} {formula.name}", tile_code(formula, precision, mma)
        if precision == "single" or not mma:
            yield Variant("scan.cu", label, view_code(VIEWS[formula.name]) + code)
        for file in ("members.cu", "members_contenders.cu"):
            yield Variant(file, label, members_code(VIEWS[formula.name]) + code)


def compile_for(text: str, architecture: int) -> tuple[bytes, dict[str, Usage]]:
    """Return the machine code of `text`, with the options that CuPy would use, and each kernel's usage."""
    from cupy_backends.cuda.libs import nvrtc

    program = nvrtc.createProgram(text, "unit.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*OPTIONS, *CUPY_OPTIONS, f"-arch=sm_{architecture}", *REPORTING])
        cubin, log = nvrtc.getCUBIN(program), nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError as error:
        raise SyntaxError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)
    if "warning" in log:
        raise SyntaxError(log)

    def number(pattern: str, report: str) -> int:
        return sum(map(int, re.findall(pattern, report)))

    reports = {report.partition("'")[0]: report for report in log.split("Compiling entry function '")[1:]}
    patterns = r"Used (\d+) registers", r"(\d+) bytes smem", r"(\d+) bytes spill stores"
    return cubin, {name: Usage(*(number(pattern, text) for pattern in patterns)) for name, text in reports.items()}
