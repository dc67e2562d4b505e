"""The cells of a heat map: their scaling, their averaging down to an image, and their colours."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpuclust.plot.colours import rgba

BANDS = 1000  # rows or columns of the image; more would not get a pixel each
_CELLS = 1 << 16  # averaged at once
_MISSING_COLOUR = "0.55"
_CLIPPED = {None: 1, True: 2, False: 0}  # by `robust`: the percent of the cells at each end that the colours leave out


class Scale(NamedTuple):
    """The arguments that decide the colours."""

    cmap: Any
    vmin: float | None
    vmax: float | None
    center: float | None
    robust: bool | None
    norm: Any


def scaled(table: np.ndarray, axis: int, z_score: bool) -> np.ndarray:
    """Each row (axis 0) or column (axis 1) as z-scores of a sample, or from 0 to 1. A constant one becomes zeros."""
    along: dict[str, Any] = {"axis": 1 - axis, "keepdims": True}
    cells = table.astype(np.float64)
    cells -= np.fmin.reduce(cells, **along)
    ranges = np.fmax.reduce(cells, **along)
    cells /= np.where(ranges > 0, ranges, 1)
    if z_score:
        known = (~np.isnan(cells)).sum(**along)
        cells -= np.nansum(cells, **along) / known.clip(1)
        spreads = np.sqrt(np.nansum(cells**2, **along) / (known - 1).clip(1))
        cells /= np.where(spreads > 0, spreads, 1)
    return cells


def band_starts(n: int) -> np.ndarray:
    return np.linspace(0, n, min(n, BANDS), endpoint=False).astype(int)


def band_means(table: Any, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The reordered table, averaged over its known cells down to `BANDS` each way."""
    row_edges, column_edges = (band_starts(n) for n in table.shape)
    if sparse.issparse(table):
        return (_averaging(rows, row_edges) @ table @ _averaging(columns, column_edges).T).toarray()
    means = np.full((len(row_edges), len(column_edges)), np.nan)
    step = _CELLS * len(means) // table.size + 1
    for top in range(0, len(means), step):
        edges = np.append(row_edges, len(rows))[top : top + step + 1]
        cells = table[rows[edges[0] : edges[-1]]]
        known = ~np.isnan(cells)
        by_band = (
            np.add.reduceat(part, edges[:-1] - edges[0], dtype=np.float64)
            for part in (np.where(known, cells, 0), known)
        )
        sums, counts = (np.add.reduceat(part[:, columns], column_edges, axis=1) for part in by_band)
        np.divide(sums, counts, out=means[top : top + step], where=counts > 0)
    return means


def _averaging(order: np.ndarray, edges: np.ndarray) -> sparse.csr_array:
    bounds = np.append(edges, len(order))
    sizes = np.diff(bounds)
    return sparse.csr_array((np.repeat(1 / sizes, sizes), order, bounds), (len(sizes), len(order)))


def colouring(cells: np.ndarray, scale: Scale) -> tuple[dict[str, Any], str]:
    """The arguments of `imshow`, and at which ends the values pass the colour bar."""
    from matplotlib import colormaps
    from matplotlib.colors import ListedColormap

    known = cells[~np.isnan(cells)] if not np.isnan(cells).all() else np.zeros(1)
    clipped = _CLIPPED[None if scale.robust is None else bool(scale.robust)]
    low, high = np.percentile(known, [clipped, 100 - clipped])
    if math.isclose(low, high):
        low, high = known.min(), known.max()
    center = 0.0 if scale.center is None and low < 0 < high else scale.center
    if center is not None and (scale.center is not None or scale.robust is None):
        reach = max(center - low, high - center) or 1.0
        low, high = center - reach, center + reach
    low, high = low if scale.vmin is None else scale.vmin, high if scale.vmax is None else scale.vmax
    cmap = ("viridis" if center is None else "RdBu_r") if scale.cmap is None else scale.cmap
    cmap = ListedColormap(cmap) if isinstance(cmap, list) else colormaps.get_cmap(cmap)
    if scale.norm is not None:
        return {"cmap": _with_missing(cmap), "norm": scale.norm}, "neither"
    centred = scale.center is not None or (center is not None and scale.cmap is None)
    if centred and center is not None and not math.isclose(center - low, high - center):
        # Both sides keep one slope, so the shorter uses only part of its colours.
        part = 0.5 + (np.linspace(low, high, 256) - center) / (2 * max(center - low, high - center))
        cmap = ListedColormap(cmap(part)).with_extremes(bad=tuple(cmap.get_bad()))
    extend = ("neither", "min", "max", "both")[int(known.min() < low) + 2 * int(known.max() > high)]
    return {"cmap": _with_missing(cmap), "vmin": low, "vmax": high}, extend


def _with_missing(cmap: Any) -> Any:
    return cmap if cmap.get_bad()[3] else cmap.with_extremes(bad=_MISSING_COLOUR)


def cell_texts(values: np.ndarray, cells: np.ndarray, fmt: str) -> dict[tuple[int, int], str]:
    """What to write in each known cell."""
    try:
        return {(row, column): format(values[row, column], fmt) for row, column in np.argwhere(~np.isnan(cells))}
    except (TypeError, ValueError) as error:
        raise ValueError(f"fmt={fmt!r} does not suit the values of annot: {error}") from error


def write_cells(image: Any, texts: dict[tuple[int, int], str], style: dict[str, Any]) -> None:
    """In black or white, whichever shows."""
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.text import Text

    light = image.to_rgba(image.get_array())[..., :3] @ [0.299, 0.587, 0.114] > 0.55
    style = {"horizontalalignment": "center", "verticalalignment": "center", "fontsize": 7} | normalize_kwargs(
        style, Text
    )
    for (row, column), text in texts.items():
        colour = {"color": "0.1" if light[row, column] else "white"}
        image.axes.text(column, row, text, parse_math=False, in_layout=False, **colour | style)


def masked_layer(hidden: np.ndarray) -> np.ndarray:
    """An image that is white over the masked cells, and clear elsewhere."""
    return rgba(["none", "white"])[hidden.astype(int)]
