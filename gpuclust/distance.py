"""Every public name of `scipy.spatial.distance`, and similarities. What builds a matrix runs here."""

from typing import Any

from gpuclust.backends import open_home
from gpuclust.backends.views import Array
from gpuclust.core.options import Options
from gpuclust.core.progress import Progress
from gpuclust.core.reexport import standing_in
from gpuclust.inputs import arrays, frames
from gpuclust.inputs.errors import DataError, at_all
from gpuclust.measures import scaling
from gpuclust.pairs import fill
from gpuclust.pairs.symmetry import mirror_distances

__getattr__, __dir__ = standing_in(__name__, "scipy.spatial.distance", "point_symmetry", "similarity", "standardize")

# How far a similarity falls as the distance of the same name grows by 1.
_SIMILARITIES = {"matching": 1, "jaccard": 1, "phi": 1, "nominal": 1, "ordinal": 1, "cosine": 1, "pearson": 2}


def pdist(
    X: Any,
    metric: Any = "euclidean",
    *,
    out: Array | None = None,
    backend: Any = "auto",
    memory_limit: float | str | None = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
    **params: Any,
) -> Array:
    """The distance between every two rows, as `scipy.spatial.distance.pdist` gives it.

    Parameters
    ----------
    X : array_like, DataFrame or sparse matrix
        A table of shape ``(n, d)``, on the host or on a GPU.
    metric : str or callable
        Any name that SciPy takes; ``pearson``, ``spearman``, ``phi``, ``nominal``, ``ordinal``, ``gower`` or
        ``haversine``; or a function of two rows.
    out : array, optional
        A C-contiguous float64 array of the result's shape, to be filled and returned. It may be memory-mapped.
    backend, memory_limit, n_jobs, progress
        As in `linkage`. The result counts towards the memory limit, unless it is `out`.
    **params
        Parameters of the metric, such as ``p``, ``w`` and ``missing="pairwise"``.

    Returns
    -------
    array of shape (n (n - 1) / 2,)
        Float64, on the device that `X` is on, for the pairs (0, 1), (0, 2), ..., (1, 2), ...

    Raises
    ------
    ValueError
        If a pair has no distance. The message names its rows.
    MemoryError
        Before any work, if the result cannot fit.

    Examples
    --------
    >>> from gpuclust import pdist
    >>> pdist([[-8], [-2], [0]], "gower")
    array([0.75, 1.  , 0.25])
    """
    return fill.among(X, metric, params, Options(backend, memory_limit, n_jobs, progress), out)


def cdist(
    XA: Any,
    XB: Any,
    metric: Any = "euclidean",
    *,
    out: Array | None = None,
    backend: Any = "auto",
    memory_limit: float | str | None = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
    **params: Any,
) -> Array:
    """The distance from each row of `XA` to each row of `XB`, as a matrix. The other arguments are those of `pdist`.

    What a metric estimates, such as a covariance or a column's range, comes from the rows of both tables together.
    The result is on a GPU if either table is.

    Examples
    --------
    >>> from gpuclust import cdist
    >>> cdist([[0, 0]], [[3, 4], [6, 8]])
    array([[ 5., 10.]])
    """
    return fill.between(XA, XB, metric, params, Options(backend, memory_limit, n_jobs, progress), out)


def similarity(
    X: Any,
    measure: str,
    *,
    backend: Any = "auto",
    memory_limit: float | str | None = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
    **params: Any,
) -> Array:
    """The similarity of every two rows, in the order of `pdist`, whose keyword arguments it takes but `out`.

    `measure` is ``matching``, ``jaccard``, ``phi``, ``nominal``, ``ordinal``, ``cosine`` or ``pearson`` (r itself).

    Examples
    --------
    >>> from gpuclust import similarity
    >>> similarity([[1, 1, 0, 0], [1, 0, 1, 0]], "matching")
    array([0.5])
    """
    if not isinstance(measure, str) or measure.lower() not in _SIMILARITIES:
        raise ValueError(f"unknown measure {measure!r}; choose from {', '.join(_SIMILARITIES)}")
    line = 1.0, -float(_SIMILARITIES[measure.lower()])
    return fill.among(X, measure, params, Options(backend, memory_limit, n_jobs, progress), line=line)


def standardize(X: Any, q: float = 2, *, axis: int = 0) -> Any:
    """Each column as ``(x - mean) / mean(abs(x - mean) ** q) ** (1 / q)``, over its known values. NaN stays NaN.

    q = 2 divides by the population standard deviation, and q = 1 by the mean absolute deviation. ``axis=1`` scales each
    row instead. The result is float64: for a frame, a frame with the same labels, and else an array on the device that
    `X` is on.

    Examples
    --------
    >>> from gpuclust import standardize
    >>> standardize([[1], [3]])
    array([[-1.],
           [ 1.]])
    """
    if axis not in (0, 1, -1):
        raise ValueError(f"axis must be 0 (each column) or 1 (each row), not {axis!r}")
    table = fill.checked_table(arrays.as_array(X))
    with open_home(table) as device:
        table = arrays.read_raw(device, table)
        try:
            scores = scaling.standardize(device, table.T, q).T if axis else scaling.standardize(device, table, q)
        except DataError as error:
            if not axis:
                raise
            raise DataError(
                "constant, empty or infinite rows cannot be scaled: ", at_all("row", error.columns)
            ) from None
    return frames.like(X, scores) if frames.is_frame(X) else scores


def point_symmetry(X: Any, centers: Any, *, backend: Any = "auto", n_jobs: int | None = None) -> Array:
    """How far each row is from having a mirror image in `X` about each centre (Su and Chou 2001), as ``(n, k)``.

    With u and v the offsets of this row and another from the centre, it is the least ``|u + v| / (|u| + |v|)`` over
    the other rows, from 0 to 1.

    Examples
    --------
    >>> from gpuclust import point_symmetry
    >>> point_symmetry([[-1], [1], [3]], [[0]]).ravel()
    array([0. , 0. , 0.5])
    """
    return mirror_distances(X, centers, backend, n_jobs)
