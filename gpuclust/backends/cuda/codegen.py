"""Write the generated part of a translation unit: traced formulas and rules, and the choice of view."""

import inspect
import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from gpuclust.backends.views import Centres, Members, Stored, View, weighed
from gpuclust.core.lazy_table import LazyTable
from gpuclust.measures.formulas import CONSTANTS, Formula
from gpuclust.measures.single import single_constant
from gpuclust.measures.trace import trace
from gpuclust.rules import Rule

_ARITHMETIC = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "absolute": "fabs({})",
    "sqrt": "sqrt({})",
    "power": "pow({}, {})",
    "maximum": "{0} > {1} ? {0} : {1}",
    "minimum": "{0} < {1} ? {0} : {1}",
    "log": "log({})",
    "sin": "sin({})",
    "arcsin": "asin({})",
    "bitwise_and": "{} & {}",
    "bitwise_or": "{} | {}",
    "bitwise_xor": "{} ^ {}",
    "bitwise_count": "__popcll({})",
}
_TESTS = {
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "greater": "{} > {}",
    "greater_equal": "{} >= {}",
    "equal": "{} == {}",
    "not_equal": "{} != {}",
    "isnan": "{0} != {0}",
}
_SUBROUTINES = {"divide", "sqrt", "power", "log", "sin", "arcsin"}  # many instructions and registers each
_KINDS = ("bool", "u64", "double")  # in order of promotion


@dataclass(frozen=True)
class Value:
    """A C++ expression without side effects. `factors` are its operands if it is a product."""

    text: str
    kind: str = "double"
    factors: tuple[str, ...] = ()


_CONSTANTS = tuple(Value(f"metric.constants[{i}]") for i in range(CONSTANTS))


class Body:
    """The statements of one ``__device__`` function: an emitter for `trace`."""

    def __init__(self, single: bool = False) -> None:
        self._single = single  # its constants are floats
        self.lines: list[str] = []
        self.operators: set[str] = set()

    def constant(self, number: float) -> Value:
        if self._single and math.isfinite(number):
            return Value(f"({single_constant(number)!r}f)")
        if math.isfinite(number):
            return Value(f"({number!r})")
        return Value(f"__longlong_as_double({struct.unpack('q', struct.pack('d', number))[0]}LL)")

    def apply(self, operator: str, operands: Sequence[Value]) -> Value:
        kind = max((operand.kind for operand in operands), key=_KINDS.index)
        if operator in _TESTS:
            template, kind = _TESTS[operator], "bool"
        elif operator == "invert":
            template = "!{}" if kind == "bool" else "~{}"
        elif operator == "where":
            template = "{} ? {} : {}"
        else:
            template = _ARITHMETIC[operator]
        texts = tuple(operand.text for operand in operands)
        name = f"v{len(self.lines)}"
        self.lines.append(f"const {kind} {name} = {template.format(*texts)};")
        self.operators.add(operator)
        return Value(name, kind, texts if operator == "multiply" and kind == "double" else ())

    def function(self, declaration: str) -> str:
        return "\n  ".join([f"__device__ __forceinline__ {declaration} {{", *self.lines]) + "\n}\n"


def view_code(view: View) -> str:
    """Return the code that defines ``View`` for the kernels that work on any view."""
    if isinstance(view, Stored):
        return '#include "stored.cuh"\n'
    if isinstance(view, Centres):
        return f'{table_code(view)}#include "centres.cuh"\n'
    raise TypeError(f"no CUDA code for a view of {type(view).__name__}")


def table_code(view: Centres | Members) -> str:
    """Return the code that ``centres.cuh`` follows."""
    points = "LazyPoints" if isinstance(view.points, LazyTable) else "const double*"
    offsets = "LazyOffsets" if isinstance(view.offsets, LazyTable) else "double*"
    return (
        f'{formula_code(view.metric.formula)}#include "table.cuh"\n'
        f"using Points = {points};\nusing Offsets = {offsets};\n"
        f"constexpr bool HAS_OFFSETS = {str(view.offsets is not None).lower()};\n"
    )


@cache
def formula_code(formula: Formula) -> str:
    """Return the definitions that ``metric.cuh`` lists."""
    if formula.host_only:
        raise NotImplementedError(
            f"only the CPU runs formula {formula.name!r}, which has a `join` or a layout that is not dense: "
            "say so with `host_only` in its measure's table entry"
        )
    head = '#include "metric.cuh"\n'
    head += "#define HAS_COUNTS\n" * formula.counted
    return head + _first_pass_code(formula) + _second_pass_code(formula) + _traced("double weighed", weighed)


@cache
def single_code(formula: Formula) -> str:
    """Return the same in float32 and in ``namespace single``, for a formula that has no second pass."""
    code = _first_pass_code(formula, single=True).replace("double", "float")
    return f"namespace single {{\nstruct Metric {{ const float* constants; }};\n{code}}}\n"


def _first_pass_code(formula: Formula, single: bool = False) -> str:
    code, operators = _pass_code(formula, single)
    light = formula.totals == 1 and not operators & _SUBROUTINES
    return f"constexpr int TILE_BLOCKS = {2 if light else 1};\n{code}"


def _second_pass_code(formula: Formula) -> str:
    if (second := formula.second) is None:
        return ""
    totals, needed, constants = tuple(Value(f"totals.of[{i}]") for i in range(formula.totals)), Body(), Body()
    needed.lines.append(f"return {trace(second.needed, needed, totals, _CONSTANTS).text};")
    values = ", ".join(value.text for value in trace(second.constants, constants, totals, _CONSTANTS))
    constants.lines.append(f"return {{metric.columns, {{{values}}}}};")
    return (
        f"#define HAS_SECOND_PASS\nnamespace second {{\n{_pass_code(second.formula)[0]}}}\n"
        + needed.function("bool needs_second(const Totals& totals, const Metric& metric)")
        + constants.function("Metric second_metric(const Totals& totals, const Metric& metric)")
    )


def _pass_code(formula: Formula, single: bool = False) -> tuple[str, set[str]]:
    """One pass over the columns, and the operators in its terms."""
    kind, constants = "u64" if formula.binary else "double", _CONSTANTS
    x, y = (Value(f"(u64)__double_as_longlong({name})" if formula.binary else name, kind) for name in "xy")
    totals = [f"totals.of[{i}]" for i in range(formula.totals)]

    accumulate = Body(single)
    terms = trace(formula.terms, accumulate, x, y, Value("column"), constants)
    for total, term in zip(totals, terms, strict=True):
        if formula.reduce is np.add and term.factors:
            updated = "fma({}, {}, {})".format(*term.factors, total)
        else:
            updated = accumulate.apply(formula.reduce.__name__, [Value(total, kind), term]).text
        accumulate.lines.append(f"{total} = {updated};")

    finish = Body(single)
    counts = ["totals.x_count", "totals.y_count"] * formula.counted
    result = trace(formula.finish, finish, tuple(Value(f"(double){total}") for total in totals + counts), constants)
    finish.lines.append(f"return {result.text};")

    return (
        f"struct Totals {{ {'u32' if formula.binary else kind} of[{formula.totals}]; "
        + "double x_count, y_count; " * formula.counted
        + "};\n"
        + accumulate.function(
            "void accumulate(Totals& totals, double x, double y, double column, const Metric& metric)"
        )
        + finish.function("double finish(const Totals& totals, const Metric& metric)")
    ), accumulate.operators


def rule_code(rule: Rule) -> str:
    """Return the definitions that ``rule.cuh`` lists. A rule's constant is an argument, not code."""
    return _rule_code(replace(rule, beta=0.0))


@cache
def _rule_code(rule: Rule) -> str:
    ordinal = f"constexpr bool ORDINAL = {str(rule.ordinal).lower()};\n"
    functions = _traced("double update", rule.update) + _traced("Summary summary", rule.summary)
    return f'#include "rule.cuh"\n{ordinal}{functions}'


def _traced(head: str, function: Callable) -> str:
    """Return a function of reals as C++. A tuple of results becomes a struct."""
    names, body = list(inspect.signature(function).parameters), Body()
    result = trace(function, body, *map(Value, names))
    text = f"{{{', '.join(value.text for value in result)}}}" if isinstance(result, tuple) else result.text
    body.lines.append(f"return {text};")
    return body.function(f"{head}({', '.join(f'double {name}' for name in names)})")
