"""Views with their full distance matrices by plain NumPy, and ways to move them to and from a device."""

import numpy as np

from gpuclust.backends.views import Centres, Lists, Stored, condensed_starts
from gpuclust.core.merges import Merges
from gpuclust.core.ties import row_keys
from gpuclust.measures.formulas import SQEUCLIDEAN, Metric, evaluate


def upload(cuda, value):
    """Copy an array, or every array inside a view, to the device."""
    if isinstance(value, np.ndarray):
        return cuda.asarray(value)
    return type(value)(*(upload(cuda, field) for field in value)) if hasattr(value, "_fields") else value


def download(value):
    if hasattr(value, "_fields"):
        return type(value)(*map(download, value))
    return value.get() if hasattr(value, "get") else value


def slots(values):
    return np.asarray(values, np.int32)


def blank_lists(n, k):
    """Lists filled with values that no primitive writes, so that untouched rows can be recognised."""
    blanks = np.full((n, k), -7, np.int32), np.full((n, k), -7.0), np.full(n, -7, np.int32), np.full(n, -7.0)
    return Lists(*blanks, row_keys(np.arange(n)), np.zeros(n))


def run_ordered(cuda, view, rule, sizes, ceiling=np.inf, lists=None):
    """The merges of the ordered loop among the slots that have a size, as rows of (kept, gone, height)."""
    n, live = len(sizes), slots(np.flatnonzero(sizes.get()))
    out, keys = Merges(*(cuda.xp.empty(n, dtype) for dtype in (np.int32, np.int32, float))), row_keys(np.arange(n))
    count = sum(cuda.ordered(view, rule, sizes, upload(cuda, keys), upload(cuda, live), ceiling, out, lists))
    return np.column_stack([field[:count].get() for field in out])


def condensed(square):
    n = len(square)
    return Stored(square[np.triu_indices(n, 1)], condensed_starts(np, n))


def matrix(view):
    """The distance between every two slots of a host view."""
    if isinstance(view, Stored):
        i, j = np.triu_indices(len(view.starts), 1)
        square = np.zeros((len(view.starts),) * 2)
        square[i, j] = square[j, i] = view.values[view.starts[i] + j]
        return square
    formula, columns, constants = view.metric
    x, y = view.points[:, None], view.points[None]
    if view.offsets is not None:
        x, y = (x - y) + (view.offsets[:, None] - view.offsets[None]), 0.0
    square = evaluate(formula, x, y, columns, constants)
    if view.spread is None:
        return square
    return (square + np.add.outer(view.spread, view.spread)) / np.add.outer(view.divisor, view.divisor)


def table(points):
    return Centres(np.asarray(points, float), Metric(SQEUCLIDEAN, np.ones(np.shape(points)[1])))


def make_view(kind, n, d=5, seed=0):
    """A host view of random data. The kind "ties" has few distinct distances."""
    rng = np.random.default_rng(seed)
    view = table(rng.integers(0, 4, (n, d)) if kind == "ties" else rng.normal(size=(n, d)))
    if kind == "condensed":
        return condensed(matrix(view))
    if kind == "square":
        lower_half_unread = np.where(np.tri(n, dtype=bool), np.nan, matrix(view))
        return Stored(lower_half_unread.ravel(), np.arange(n, dtype=np.int64) * n)
    if kind == "summaries":
        return view._replace(offsets=rng.normal(size=(n, d)), spread=rng.random(n), divisor=0.1 + rng.random(n))
    return view


VIEW_KINDS = ("condensed", "square", "table", "ties", "summaries")
