"""The rows to leave out of a table so that every pair of the others has a distance."""

from typing import Any

import numpy as np

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Centres
from gpuclust.core.threads import spans
from gpuclust.inputs import arrays
from gpuclust.inputs.errors import DataError, UndefinedDistanceError
from gpuclust.inputs.frames import Frame
from gpuclust.measures.measure import PairCheck
from gpuclust.pairs.source import Pairs

_TILE_CELLS = 1 << 20
_DIAGONAL_SIDE = 256  # of the tiles in which rows are measured against themselves


def unmeasurable_rows(y: Any, metric: Any, params: dict[str, Any], n_jobs: int | None = None) -> dict[str, np.ndarray]:
    """Ascending rows, under a clause that says why they must go. Any other fault is left for the clustering to report.

    They are the rows that the metric cannot measure at all, and as few nearly empty ones as a greedy choice finds.
    """
    whole = Pairs(y, metric, params)
    kept, found = np.arange(whole.n), dict[str, np.ndarray]()
    while whole.kind == "table" and len(kept):
        pairs = Pairs(_take(whole.y, kept), metric, whole.params) if found else whole
        with pairs.open("cpu", n_jobs) as host:
            reason, rows = _first_fault(host, pairs)
        if not len(rows):
            break
        found[reason] = np.union1d(found.get(reason, kept[:0]), kept[rows])
        kept = np.delete(kept, rows)
    return found


def _take(y: Any, rows: np.ndarray) -> Any:
    if isinstance(y, Frame):
        return Frame([column._replace(values=column.values[rows]) for column in y.columns])
    return (y.tocsr() if arrays.is_sparse(y) else y)[rows]


def _first_fault(host: Backend, pairs: Pairs) -> tuple[str, list[int]]:
    try:
        checks = pairs.prepare_unchecked(host).checks
    except UndefinedDistanceError as error:
        return str(error.parts[0]).removesuffix(": "), error.rows
    except DataError:
        return "", []
    for check in checks:
        if rows := _cover(host, check, pairs.y):
            return f"each and some other row {check.reason}", rows
    return "", []


def _cover(host: Backend, check: PairCheck, y: Any) -> list[int]:
    """Suspects without which no pair fails the check. Finding the very fewest is NP-hard."""
    view, everyone = Centres(check.points, check.metric), np.arange(len(check.points), dtype=np.int32)
    suspects = everyone[check.suspects]

    def fails(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return (host.cross(view, rows, columns) < 0) & (rows[:, None] != columns)

    def failures(rows: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [fails(band, everyone).sum(axis=1) for band in _bands(rows, _TILE_CELLS // len(everyone))]
        )

    if not len(suspects):
        return []
    # A row that fails even with its own copy, such as an empty one, goes with all its like.
    alone = np.concatenate([host.cross(view, band, band).diagonal() < 0 for band in _bands(suspects, _DIAGONAL_SIDE)])
    if alone.any() and any(failures(row).any() for row in _bands(suspects[alone], 1)):
        return suspects[alone].tolist()
    suspects = suspects[np.argsort(-_missing_counts(y, suspects), kind="stable")]  # so that the emptier of two goes
    counts = failures(suspects)
    suspects, counts = suspects[counts > 0], counts[counts > 0]
    removed, kept = [], np.ones(len(everyone), bool)
    while counts.max(initial=0) > 0:
        worst = int(counts.argmax())
        removed.append(row := suspects[worst : worst + 1])
        counts -= fails(row, suspects)[0]
        counts[worst], kept[row] = 0, False
    for row in reversed(removed):  # all that a row failed with may have gone after it
        kept[row] = not (fails(row, everyone)[0] & kept).any()
    return np.flatnonzero(~kept).tolist()


def _bands(rows: np.ndarray, height: int) -> list[np.ndarray]:
    return [rows[span] for span in spans(len(rows), max(height, 1))]


def _missing_counts(y: Any, rows: np.ndarray) -> np.ndarray:
    if isinstance(y, Frame):
        return np.sum([np.isnan(column.values[rows]) for column in y.columns], axis=0)
    return np.isnan(y[rows]).sum(axis=1) if isinstance(y, np.ndarray) else np.zeros(len(rows))
