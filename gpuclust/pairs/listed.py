"""Pairs that are listed one by one: in a sparse matrix of distances, or as the links of a connectivity matrix."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends import open_cpu
from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Centres
from gpuclust.core.jit import frozen, kernel, u32
from gpuclust.inputs import arrays
from gpuclust.inputs.errors import DataError, Part, at_pair, at_row
from gpuclust.inputs.precomputed import Distances, check_values
from gpuclust.measures import Prepared
from gpuclust.pairs.source import stored

EDGE_BYTES = 18  # with the room that a few dropped repeats leave
READING_BYTES = 44  # for each stored entry of a matrix, at the peak of reading it
_SINGLE_ROUNDING = 2.0**-23


class Edges(NamedTuple):
    """Rows first[t] and second[t] (int32) are distance[t] apart."""

    first: np.ndarray
    second: np.ndarray
    distance: np.ndarray

    def take(self, which: np.ndarray) -> "Edges":
        return Edges(*(array[which] for array in self))

    @classmethod
    def joined(cls, batches: list["Edges"]) -> "Edges":
        none = cls(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
        return cls(*map(np.concatenate, zip(none, *batches, strict=True)))


class PairList(NamedTuple):
    """A square sparse matrix of distances. Every pair that it does not list is `absent` apart."""

    y: Any
    absent: float

    @property
    def n(self) -> int:
        return arrays.count_rows(self.y.shape, precomputed=True)

    def read(self, host: Backend) -> Edges:
        """The checked pairs, each once and with its lower row first."""
        rows, columns, given = _entries(self.y)
        values = np.ascontiguousarray(arrays.as_array(given), np.float64)

        def pair(at: int, _: int = 0) -> list[Part]:
            return [at_pair(rows[at], columns[at])]

        tolerance = check_values(host, values[:, None], given.dtype, pair, infinite=True).tolerance()
        if (wrong := (rows == columns) & (values > tolerance.diagonal)).any():
            at = wrong.argmax()
            advice = "; if these are similarities, pass distances: y.data = 1 - y.data" if values[at] == 1 else ""
            problem = f"the diagonal of a distance matrix must be zero, but is {values[at]:g} in "
            raise DataError(problem, at_row(rows[at]), advice)
        if (largest := values.max(initial=0)) > self.absent * (1 + _SINGLE_ROUNDING):
            problem = f"absent={self.absent:g} may not be below a listed distance, but "
            raise DataError(problem, *pair(int(values.argmax())), f" are listed {largest:.9g} apart")
        edges = _distinct(self.n, rows, columns, values, tolerance.absolute, tolerance.relative)
        np.clip(edges.distance, 0.0, self.absent, out=edges.distance)
        return edges

    def look_up(self, host: Backend, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The distance of each of these pairs, which all differ and have their lower row first."""
        edges, distances = self.read(host), np.full(len(first), self.absent)
        asked, given = (a.astype(np.int64) << 32 | b for a, b in ((first, second), edges[:2]))
        _, places, sources = np.intersect1d(asked, given, assume_unique=True, return_indices=True)
        distances[places] = edges.distance[sources]
        return distances


def read_links(connectivity: Any, n: int) -> Edges:
    """The pairs whose entry is not zero one way or the other, each once and with its lower row first."""
    matrix = connectivity if arrays.is_sparse(connectivity) else arrays.as_array(connectivity)
    if matrix.shape != (n, n):
        raise ValueError(
            f"connectivity must be a matrix of shape ({n}, {n}) for {n} rows, but has shape {matrix.shape}"
        )
    rows, columns, values = _entries(matrix)
    if (wrong := values != values).any():
        raise DataError("connectivity is NaN between ", at_pair(rows[wrong.argmax()], columns[wrong.argmax()]))
    if not values.all():
        rows, columns = rows[values != 0], columns[values != 0]
    return _distinct(n, rows, columns, np.zeros(len(rows)), 0.0, 0.0)


def count_entries(matrix: Any) -> int:
    return int(matrix.nnz if arrays.is_sparse(matrix) else np.count_nonzero(matrix))


def _entries(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Stored zeros and repeats are kept."""
    from scipy.sparse import coo_array

    if type(matrix).__module__.startswith("cupy"):
        matrix = matrix.get()
    matrix = matrix.tocoo(copy=False) if arrays.is_sparse(matrix) else coo_array(matrix)
    return np.ascontiguousarray(matrix.row, np.int32), np.ascontiguousarray(matrix.col, np.int32), matrix.data


def _distinct(n: int, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, noise: float, share: float) -> Edges:
    """Repeats may differ by `noise` or by a `share` of the least, which is kept. The diagonal is left out."""
    edges = Edges(np.empty(len(rows), np.int32), np.empty(len(rows), np.int32), np.empty(len(rows)))
    _group(frozen(rows), frozen(columns), frozen(values), np.zeros(n + 1, np.int64), edges)
    count, one, other = _drop_repeats(edges, noise, share, np.full(n, -1))
    if one >= 0:
        raise DataError(
            at_pair(edges.first[one], edges.second[one]),
            f" are listed more than once, {edges.distance[one]:.9g} and {edges.distance[other]:.9g} apart; "
            "list each pair once, or with the same distance each time",
        )
    return Edges(*(array[:count].copy() if count < 0.9 * len(rows) else array[:count] for array in edges))


@kernel
def _group(rows: np.ndarray, columns: np.ndarray, values: np.ndarray, starts: np.ndarray, edges: Edges) -> None:
    """A counting sort by the lower row."""
    for t in range(len(rows)):
        starts[u32(min(rows[t], columns[t]) + 1)] += 1
    for row in range(1, len(starts)):
        starts[row] += starts[row - 1]
    for t in range(len(rows)):
        row = u32(min(rows[t], columns[t]))
        at = starts[row]
        edges.first[at], edges.second[at], edges.distance[at] = row, max(rows[t], columns[t]), values[t]
        starts[row] += 1


@kernel
def _drop_repeats(edges: Edges, noise: float, share: float, latest: np.ndarray) -> tuple[int, int, int]:
    """In place. Returns how many are left, and the positions of two that conflict or -1 twice."""
    first, second, distance = edges
    count = 0
    for t in range(len(first)):
        earlier = latest[u32(second[t])]
        if earlier >= 0 and first[earlier] == first[t]:
            least = min(distance[earlier], distance[t])
            if abs(distance[t] - distance[earlier]) > max(noise, share * least):
                return count, earlier, t
            distance[earlier] = least
        elif first[t] != second[t]:
            first[count], second[count], distance[count], latest[u32(second[t])] = (
                first[t],
                second[t],
                distance[t],
                count,
            )
            count += 1
    return count, -1, -1


def measure(backend: Backend, data: Prepared | Distances, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distance of each pair, on the host. Each has its lower row first. A table's are in units of 2**exponent."""
    if isinstance(data, Distances):
        values, starts = stored(backend, data)
        found = backend.to_host(values[starts[backend.asarray(first)] + backend.asarray(second)])
        return np.maximum(found, 0.0, dtype=np.float64)
    view = Centres(*data.table)
    if not backend.on_host:
        rows, places = np.unique(np.concatenate([first, second]), return_inverse=True)
        first, second = places.astype(np.int32).reshape(2, -1)
        points, metric, residues = data.take(backend.asarray(rows)).dense().table
        metric = metric._replace(columns=backend.to_host(metric.columns))
        view = Centres(backend.to_host(points), metric, None if residues is None else backend.to_host(residues))
    with open_cpu(backend.threads) as host:
        return host.between(view, first, second)
