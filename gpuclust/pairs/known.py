"""A small known input of the same kind as the user's, to check a card on. See `backends.trust`."""

from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from gpuclust.backends import known, open_cpu
from gpuclust.backends.protocol import Backend
from gpuclust.backends.trust import Check
from gpuclust.measures import Prepared
from gpuclust.pairs.source import Pairs, point_view

_COLUMNS = 20  # wider tables run the same kernels
_costs: dict[str, int] = {}


def check_for(pairs: Pairs) -> Check:
    """Preparing a table like this one, and the passes over its pairs."""
    return Check(f"the distances of {_kind(pairs)}", partial(_run, pairs))


def cost(pairs: Pairs) -> int:
    """What a column costs the CPU, as a multiple of a sum of squares. Only preparing a table shows its formula."""
    if pairs.measure and (kind := _kind(pairs)) not in _costs:
        _costs[kind] = _prepared_on_host(pairs)[1].metric.formula.cost
    return _costs[kind] if pairs.measure else 1


def stored_like(values: Any, is_square: bool) -> tuple[np.ndarray, np.ndarray]:
    """Stored distances of the type that `values` has, square or condensed, and their square matrix."""
    points = known.table(3)
    square = np.linalg.norm(points[:, None] - points, axis=2).astype(stored_type(values))
    return square if is_square else square[np.triu_indices(known.ROWS, 1)], square.astype(float)


def stored_type(values: Any) -> str:
    return "float32" if getattr(values, "dtype", None) == np.float32 else "float64"


def _kind(pairs: Pairs) -> str:
    if pairs.measure is None:
        return f"a {stored_type(pairs.y)} matrix"
    settings = "".join(f", {name}={value!r}" for name, value in sorted(_settings(pairs).items()))
    weighted = ", weighted" * (pairs.params.get("w") is not None)
    return f"a table{' of bits' * pairs.packed} under {pairs.metric}{settings}{weighted}"


def _settings(pairs: Pairs) -> dict[str, Any]:
    """The metric's parameters that do not depend on the columns."""
    return {name: value for name, value in pairs.params.items() if isinstance(value, str | Real)}


def _prepared_on_host(pairs: Pairs) -> tuple[Pairs, Prepared]:
    assert pairs.measure is not None
    d, params = min(pairs.d, _COLUMNS), _settings(pairs)
    table = known.table(max(d, 1))
    if pairs.measure.reads == "bits":
        table = (table > np.median(table)).astype(bool if pairs.packed else float)
    elif params.get("missing") == "pairwise":
        table[::3, -1] = np.nan
    if pairs.params.get("w") is not None:
        params["w"] = np.linspace(1, 2, d)
    with open_cpu() as host:
        try:
            return (small := Pairs(table, pairs.metric, params)), small.prepare(host)
        except (ValueError, TypeError):  # Such as too few columns. The real job will say what is wrong with it.
            return (small := Pairs(known.table(3), "euclidean", {})), small.prepare(host)


def _run(pairs: Pairs, backend: Backend) -> None:
    if pairs.measure is None:
        stored, square = stored_like(pairs.y, pairs.y.ndim == 2)
        small = Pairs(stored, "precomputed", {})
    else:
        small, data = _prepared_on_host(pairs)
        square = np.ldexp(known.distances(data.points, data.metric), data.exponent)
    view, exponent = point_view(backend, small.read(backend))
    known.check_view(backend, view, np.ldexp(square, -exponent))
