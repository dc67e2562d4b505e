"""A cluster's colour depends on its number alone, so it is the same in every picture."""

import numpy as np

CLUSTERS = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#a8a910", "#17becf", "#22317a"),
    *("#e0ac00", "#006b54", "#f4806f", "#7b1b6b", "#6fa8f0", "#a84a00", "#74c976", "#c7107f", "#5b6b14", "#b79ae8"),
)
NO_CLUSTER = "#b0b0b0"  # rows labelled -1
NEUTRAL = "#4d4d4d"  # branches above the cut, and trees that are not cut
# For annotation bars, which should not be mistaken for clusters.
CATEGORIES = (
    *("#332288", "#88ccee", "#ddcc77", "#117733", "#cc6677", "#44aa99", "#882255", "#999933", "#aa4499", "#222222"),
    *("#ffb482", "#6699cc", "#661100", "#b3e0a6", "#ee3377", "#cbb9f0", "#997700", "#004f5c", "#f7e11e", "#777777"),
)


def rgba(colours: object) -> np.ndarray:
    from matplotlib.colors import to_rgba_array

    return to_rgba_array(colours)  # type: ignore[arg-type]


def cluster_colours(labels: np.ndarray, otherwise: str = NO_CLUSTER) -> np.ndarray:
    """RGBA for each label."""
    return rgba([*CLUSTERS, otherwise])[np.where(labels < 0, -1, labels % len(CLUSTERS))]
