"""Bars of colour beside a heat map's rows or above its columns, and their legend."""

from collections.abc import Mapping
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from gpuclust.inputs import frames
from gpuclust.inputs.columns import Column
from gpuclust.plot import axes, colours
from gpuclust.plot.cells import band_starts

_LISTED = 20  # entries of one bar's legend
_FEW_NUMBERS = 20  # up to which whole numbers are categories
_RAMPS = ("Greens", "Purples", "Oranges", "Greys")


class Bar(NamedTuple):
    name: str
    colours: np.ndarray  # RGBA for each row or column, in the table's order
    legend: list[tuple[str, Any]]  # each value with its colour


class Painter:
    """Deals colours to the bars of one figure, so that no two share one while there are enough."""

    def __init__(self, palette: Mapping[Any, Any] | None) -> None:
        self.palette, self.categories, self.ramps = palette or {}, count(), count()

    def bars(self, given: Any, n: int, index: Any, notes: Any, argument: str) -> list[Bar]:
        """`index` has the names to align a pandas object by, and `notes` is an AnnData's `obs` or `var`."""
        if given is None:
            return []
        bars = []
        for name, values in _named_vectors(_aligned(given, n, index, argument), n, notes, argument):
            if (length := len(values.values if isinstance(values, Column) else values)) != n:
                raise ValueError(f"{argument} needs {n} values for each bar, not {length}")
            bars.append(self._bar("" if name is None else str(name), values))
        return bars

    def _bar(self, name: str, values: Any) -> Bar:
        from matplotlib.colors import is_color_like

        if isinstance(values, np.ndarray) and values.ndim == 2:
            return Bar(name, colours.rgba(values), [])
        column = _column(values)
        if column.holds == "numbers" and column.labels is None and not _are_codes(column.values):
            return self._ramp(name, column.reals())
        column = column.labelled()
        levels, palette = list(column.labels or ()), self.palette.get(name, self.palette)
        palette = palette if isinstance(palette, Mapping) else self.palette
        codes = np.nan_to_num(column.values, nan=-1).astype(np.intp)
        used = np.unique(codes[codes >= 0]).tolist()
        if all(level not in palette and is_color_like(level) and not _is_numeral(level) for level in levels):
            return Bar(name, colours.rgba([*levels, "white"])[codes], [])
        if column.holds == "text":
            used.sort(key=lambda at: str(levels[at]))
        fills: list[Any] = ["white"] * (len(levels) + 1)
        for at in used:
            if levels[at] in palette:
                fills[at] = palette[levels[at]]
            elif column.holds == "numbers":  # most likely the labels of a cut
                levels[at] = int(levels[at])
                fills[at] = tuple(colours.cluster_colours(np.array(levels[at])))
            else:
                fills[at] = colours.CATEGORIES[next(self.categories) % len(colours.CATEGORIES)]
        legend = [(str(bool(levels[at]) if column.holds == "truths" else levels[at]), fills[at]) for at in used]
        if len(legend) > _LISTED:
            legend[_LISTED:] = [(f"and {len(legend) - _LISTED:,} more", "none")]
        return Bar(name, colours.rgba(fills)[codes], legend + [("missing", "white")] * bool((codes < 0).any()))

    def _ramp(self, name: str, values: np.ndarray) -> Bar:
        from matplotlib import colormaps

        ramp = colormaps[_RAMPS[next(self.ramps) % len(_RAMPS)]].with_extremes(bad="white")
        known = values[np.isfinite(values)]
        low, high = (known.min(), known.max()) if known.size else (0.0, 0.0)

        def paint(numbers: np.ndarray) -> np.ndarray:
            return ramp(0.15 + 0.85 * (numbers - low) / ((high - low) or 1.0))

        steps = np.unique(np.linspace(low, high, 4))
        legend = [(f"{step:.3g}", fill) for step, fill in zip(steps, paint(steps), strict=True)]
        return Bar(name, paint(values), legend + [("missing", "white")] * bool(np.isnan(values).any()))


def _are_codes(values: np.ndarray) -> bool:
    levels = np.unique(values[values == values])
    return 0 < len(levels) <= _FEW_NUMBERS and bool(np.isin(levels, range(-1, _FEW_NUMBERS + 1)).all())


def _is_numeral(level: Any) -> bool:
    """To matplotlib "0" and "1" are black and white, but here they are more likely the names of groups."""
    return isinstance(level, str) and level.isdigit()


def _column(values: Any) -> Column:
    if isinstance(values, Column):
        return values
    if hasattr(values, "to_frame"):
        return frames.read_frame(values.to_frame()).columns[0]
    if not isinstance(values, np.ndarray):
        values = np.fromiter((tuple(value) if np.ndim(value) else value for value in values), object)
    return frames.read_frame(values[:, None]).columns[0]


def _aligned(given: Any, n: int, index: Any, argument: str) -> Any:
    """A pandas object goes by its index, unless the table has no names or the index is only a count."""
    if isinstance(given, Mapping):
        return {name: _aligned(values, n, index, argument) for name, values in given.items()}
    if isinstance(given, list) and given and hasattr(given[0], "axes"):
        return [_aligned(values, n, index, argument) for values in given]
    if index is None or not hasattr(given, "axes") or list(given.index) == list(index):
        return given
    if given.index.isin(index).any():
        if given.index.has_duplicates:
            raise ValueError(f"{argument} is matched by its index, which repeats names; pass {argument}.to_numpy()")
        return given.reindex(index)
    if list(given.index) != list(range(n)):
        raise ValueError(f"{argument} is matched by its index, but shares no name with X; pass {argument}.to_numpy()")
    return given


def _named_vectors(given: Any, n: int, notes: Any, argument: str) -> list[tuple[Any, Any]]:
    from matplotlib.colors import is_color_like

    if isinstance(given, str) or not hasattr(given, "__len__"):
        if notes is None or given not in notes.columns:
            known = "" if notes is None else f", or name some of {', '.join(map(repr, notes.columns))}"
            raise ValueError(f"{argument} must have {n} colours or values{known}; not {given!r}")
        given = [given]
    if isinstance(given, Mapping):
        return list(given.items())
    if frames.is_frame(given):
        return [(column.name, column) for column in frames.read_frame(given).columns]
    if hasattr(given, "to_frame"):
        return [(given.name, given)]
    if notes is not None and all(isinstance(name, str) and name in notes.columns for name in given):
        return [(name, notes[name]) for name in given]
    if len(given) and np.ndim(given[0]) and not (len(given) == n and is_color_like(given[0])):
        return [(getattr(values, "name", None), values) for values in given]
    return [(None, given)]


def draw_bars(ax: Any, bars: list[Bar], order: np.ndarray, beside: bool) -> None:
    """The bars along the rows (`beside`) or the columns. Of each band of the image, the middle row is shown."""
    starts = band_starts(len(order))
    middles = order[(starts + np.append(starts[1:], len(order))) // 2]
    image = np.stack([bar.colours[middles] for bar in bars], axis=int(beside))
    along, across = (-0.5, len(order) - 0.5), (-0.5, len(bars) - 0.5)
    extent = (*across, *along[::-1]) if beside else (*along, *across[::-1])
    ax.imshow(image, aspect="auto", origin="upper", extent=extent, interpolation="nearest")
    for between in np.arange(len(bars) - 1) + 0.5:
        (ax.axvline if beside else ax.axhline)(between, color="white", linewidth=1)
    (ax.yaxis if beside else ax.xaxis).set_visible(False)
    axis = ax.xaxis if beside else ax.yaxis
    axis.set_ticks(range(len(bars)), [axes.literal(bar.name) for bar in bars])
    axis.set_ticks_position("bottom" if beside else "right")
    axis.set_tick_params(length=0, labelsize=8, labelrotation=90 * beside)
    ax.set_frame_on(False)


def draw_legend(figure: Any, bars: list[Bar]) -> None:
    """One legend at the right, with a heading for each bar that has values."""
    from matplotlib.patches import Patch

    entries: list[tuple[str, Any]] = []
    for bar in bars:
        if bar.legend:
            entries += [("", None)] * bool(entries) + [(bar.name, None)] * bool(bar.name) + bar.legend
    if not entries:
        return
    handles = [
        Patch(visible=False)
        if fill is None
        else Patch(fc=fill, ec="0.8" if isinstance(fill, str) and fill == "white" else "none")
        for _, fill in entries
    ]
    columns = 1 + int(len(entries) * 11.5 / (figure.bbox.height * 72 / figure.dpi))
    style = {"fontsize": 8, "frameon": False, "handlelength": 1.0, "handleheight": 1.0, "labelspacing": 0.3}
    legend = figure.legend(handles, [" "] * len(entries), loc="outside right upper", ncols=columns, **style)
    for text, (label, fill) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=axes.literal(label), fontweight="bold" if fill is None else "normal")
