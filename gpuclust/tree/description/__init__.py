"""`describe`: what each flat cluster is, in words."""

import textwrap
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.core.progress import Progress
from gpuclust.inputs import frames
from gpuclust.inputs.errors import DataError, Place, at_all, at_pair, at_row
from gpuclust.tree.description.table import Data, read_data, rows_of
from gpuclust.tree.description.words import in_words, percent
from gpuclust.tree.medoids import read_labels
from gpuclust.tree.typical import cluster_medoids

_NAME_LENGTH = 60  # characters of a medoid's name in the short text


def describe(
    labels: Any,
    X: Any,
    metric: Any = None,
    *,
    row_names: Iterable[Any] | None = None,
    column_names: Iterable[Any] | None = None,
    top: int = 3,
    backend: Any = "auto",
    memory_limit: float | str | None = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
    **params: Any,
) -> Any:
    """Each cluster's size, its medoid, and the columns that set it apart from the other rows.

    Parameters
    ----------
    labels : array_like of shape (n,)
        Each row's cluster, as numbers or names. Rows with a negative label are in no cluster, but count among the
        other rows.
    X : array_like, data frame, sparse matrix or AnnData
        Numbers or categories, which may have missing values. Of distances, only sizes and medoids can be told.
    metric : str or callable, optional
        How far apart two rows are, for the medoids. By default Gower's if `X` has categories, else Euclidean. With
        missing values, ``missing="pairwise"`` is the default.
    row_names, column_names : sequence, optional
        By default those that `X` has. If `X` is an embedding, pass the texts as `row_names`: each cluster is then
        described by its typical words.
    top : int
        The most columns to name for one cluster.
    backend, memory_limit, n_jobs, progress, **params
        As for `linkage`.

    Returns
    -------
    data frame or dict of arrays
        A frame of the library of `X`, if that is a frame. It has a row for each cluster, in the labels' sorted order:
        ``"cluster"``, ``"size"``, ``"share"`` of all rows, ``"medoid"`` as a row number, ``"medoid_name"`` if the rows
        have names, a list of the ``"columns"`` that set it apart, and a ``"description"`` in words.

    Notes
    -----
    The medoids are those of `medoids` while measuring all pairs takes about a second. In larger clusters, ever larger
    samples narrow the rows down to 32, which are measured against the whole cluster. That nearly always finds the
    medoid, and else a row almost as central.

    Examples
    --------
    >>> from gpuclust import describe
    >>> table = describe([0, 0, 1, 1], [[20, "bus"], [24, "bus"], [61, "car"], [65, "car"]], column_names=["age", "by"])
    >>> table["description"][1]
    'by: always car (100% vs 0% elsewhere); higher age (average 63.0 vs 22.0)'
    """
    if not isinstance(top, Integral) or top < 1:
        raise ValueError(f"top must be an integer of at least 1, not {top!r}")
    clusters, codes = _numbered(read_labels(labels))
    common = {"backend": backend, "memory_limit": memory_limit, "n_jobs": n_jobs, "progress": progress}
    data = read_data(X, len(codes), "X", metric, common | params, row_names, column_names)

    k, sizes = len(clusters), np.bincount(codes + 1)[1:]
    medoids = _medoids(codes, data)
    columns, sentences = in_words(data, np.where(codes < 0, k, codes), sparse.eye_array(k, k + 1, format="csr"), top)
    table = {"cluster": clusters, "size": sizes, "share": sizes / len(codes), "medoid": medoids}
    if data.row_names is not None:
        table["medoid_name"] = data.row_names[medoids]
    table |= {"columns": np.fromiter(columns, object, k), "description": np.array(sentences, object)}
    return _like(X, table) if frames.is_frame(X) else table


def _numbered(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The clusters, and each row's position among them or -1."""
    inside = labels >= 0 if labels.dtype.kind in "if" else np.ones(len(labels), bool)
    codes = np.full(len(labels), -1)
    try:
        clusters, codes[inside] = np.unique(labels[inside], return_inverse=True)
    except TypeError as error:
        raise ValueError(f"labels must be all numbers or all names, with none missing: {error}") from error
    return clusters, codes


def _medoids(codes: np.ndarray, data: Data) -> np.ndarray:
    try:
        return cluster_medoids(codes, *data.measuring)
    except DataError as error:
        # Rows are often in no cluster because the metric cannot measure them.
        if data.values is None or not (codes[list(error.rows)] < 0).any():
            raise
    rows = np.flatnonzero(codes >= 0)
    try:
        return rows[cluster_medoids(codes[rows], rows_of(data, rows), *data.measuring[1:])]
    except DataError as error:
        parts = [_in_whole_table(part, rows) if getattr(part, "axis", None) == "row" else part for part in error.parts]
        raise DataError(*parts) from None


def _in_whole_table(place: Any, rows: np.ndarray) -> Place:
    members = rows[list(place.members)].tolist()
    if place.text.startswith("row"):
        return at_row(*members) if len(members) == 1 else at_pair(*members)
    return at_all("row", members)


def _like(X: Any, table: dict[str, np.ndarray]) -> Any:
    import narwhals.stable.v2 as nw

    cells = {name: values.tolist() if values.dtype.kind in "OU" else values for name, values in table.items()}
    return nw.from_dict(cells, backend=frames.unwrap(X)[1].implementation).to_native()


def short_text(table: dict[str, np.ndarray], limit: int = 10, width: int = 100) -> str:
    """A few lines on each of the largest clusters, from the dict that `describe` gives. Control characters go."""

    def plain(text: Any) -> str:
        return "".join(letter if letter.isprintable() else " " for letter in str(text))

    sizes, lines = table["size"], []
    for at in np.sort(np.argsort(-sizes, kind="stable")[:limit]):
        medoid = plain(table["medoid_name"][at]) if "medoid_name" in table else f"row {table['medoid'][at]}"
        medoid = medoid if len(medoid) <= _NAME_LENGTH else medoid[: _NAME_LENGTH - 1] + "…"
        rows = f"{sizes[at]:,} row{'s' * int(sizes[at] != 1)} ({percent(table['share'][at])})"
        lines.append(f"cluster {plain(table['cluster'][at])}: {rows}, most typical: {medoid}")
        for phrase in plain(table["description"][at]).replace("); ", ")\n").splitlines():
            lines += textwrap.wrap(phrase, width, initial_indent="  ", subsequent_indent="    ")
    if len(sizes) > limit:
        lines.append(f"and {len(sizes) - limit:,} smaller cluster{'s' * (len(sizes) > limit + 1)}")
    return "\n".join(lines)
