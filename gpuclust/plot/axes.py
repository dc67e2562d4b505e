"""What the plots share: a figure to draw on, and users' labels along an axis."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gpuclust.core.extras import require

_FONT_SIZES = 5.0, 9.0  # in points
NAMED_LEAVES = 200  # up to which a new figure grows so that every label can be read
_LEADING = 1.15
_LONGEST = 40  # characters; a longer label would squeeze the plot out of its figure


def require_matplotlib() -> None:
    require("matplotlib", "plot", "plotting")


def new_figure(width: float, height: float) -> Any:
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def inches_for(leaves: int, least: float) -> float:
    """How long a figure has to be to name every leaf, if that is a reasonable size."""
    return max(least, 1 + leaves / 8) if leaves <= NAMED_LEAVES else least


def inches_of(names: Iterable[Any]) -> float:
    """About how long the longest of these labels is."""
    return max(len(literal(name)) for name in names) / 18


def literal(label: Any) -> str:
    """Text on one line, which matplotlib will not take for mathematics."""
    text = " ".join(str(label).split())
    return (text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…").replace("$", r"\$")


def length(axis: Any) -> float:
    """Of a matplotlib axis, in points."""
    box = axis.axes.bbox
    return (box.width if axis.axis_name == "x" else box.height) * 72 / axis.figure.dpi


def room(axis: Any) -> int:
    """How many labels fit along an axis, in the smallest font."""
    return max(1, int(length(axis) / (_FONT_SIZES[0] * _LEADING)))


def spaced(axis: Any, positions: np.ndarray, points: float) -> list[int]:
    """Which of these positions to label so that labels are `points` apart. Earlier ones win; the result ascends."""
    least = points / length(axis) * np.ptp(axis.get_view_interval())
    shown: list[int] = []
    for at, position in enumerate(positions[: 4 * room(axis)]):
        if (abs(position - positions[shown]) >= least).all():
            shown.append(at)
    return sorted(shown, key=lambda at: positions[at])


def label_leaves(axis: Any, names: np.ndarray, every: int | None = None) -> None:
    """Put names[i] at position i. Unless `every` says which, those that do not fit appear on zooming in."""
    from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator

    def name(position: float, tick: int | None) -> str:
        return literal(names[round(position)]) if 0 <= round(position) < len(names) else ""

    shown = range(0, len(names), every or 1)
    n, fits = len(shown), every is not None or len(names) <= room(axis)
    size = float(np.clip(length(axis) / n / _LEADING, *_FONT_SIZES)) if fits else np.mean(_FONT_SIZES)
    turned = axis.axis_name == "x" and not (fits and max(len(str(name)) for name in names) * size < length(axis) / n)
    axis.set_major_locator(FixedLocator(shown) if fits else MaxNLocator(room(axis) // 2 + 1, integer=True))
    axis.set_major_formatter(FuncFormatter(name))
    axis.set_tick_params(length=0, labelsize=size, labelrotation=90 if turned else 0)
