"""Draw methods.png, every method on the same shapes: ``python docs/img/methods.py``."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs, make_circles

import gpuclust

LINKAGES = ("single", "complete", "average", "weighted", "centroid", "median", "ward", "flexible")
COLOURS = np.array(["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#aaaaaa"])  # by size; the rest are grey
GRIDS, CELL = 30, 0.3  # for ROCK
STEPS = 15  # for MONA


def shapes():
    """Each shape's name, its points scaled into the square from -1 to 1, and its number of clusters."""
    rng = np.random.default_rng(0)
    balls = make_blobs(600, centers=[[0, 0], [7, 0], [0, 7], [7, 7]], random_state=0)[0]
    unequal = make_blobs(
        [600, 60, 60], centers=[[0, 0], [7.5, 2], [7.5, -2]], cluster_std=[1.8, 0.4, 0.4], random_state=3
    )[0]
    bars = rng.uniform([-5, -0.7], [5, 0.7], (600, 2)) + np.repeat([[0, -2.3], [0, 2.3]], 300, axis=0)
    bridge = np.column_stack([rng.normal(0, 0.05, 22), np.linspace(-1.6, 1.6, 22)])
    rings = make_circles(700, factor=0.4, noise=0.04, random_state=0)[0]
    for name, points, k in (
        ("balls", balls, 4),
        ("unequal", unequal, 3),
        ("bridged bars", np.concatenate([bars, bridge]), 2),
        ("rings", rings, 2),
    ):
        points = points - (points.min(axis=0) + points.max(axis=0)) / 2
        yield name, points / abs(points).max(), k


def rock(points, k):
    """A point's categories are its cells in many shifted grids, so near points share most of them."""
    shifts = np.random.default_rng(0).random((GRIDS, 1, 2))
    cells = np.floor(points / CELL + shifts).astype(int) @ [1000, 1]
    return gpuclust.Rock(k, theta=0.25).fit_predict(cells.T)


def mona(points, k):
    """A point's variables say which side it is on of some vertical and horizontal lines."""
    lines = np.linspace(points.min(axis=0), points.max(axis=0), STEPS + 2)[1:-1]
    return gpuclust.Mona((k - 1).bit_length()).fit_predict((points[:, None] > lines).reshape(len(points), -1))


METHODS = {
    **{name: lambda points, k, name=name: gpuclust.cut(gpuclust.linkage(points, name), k) for name in LINKAGES},
    "DIANA": lambda points, k: gpuclust.Diana(k).fit_predict(points),
    "BIRCH": lambda points, k: gpuclust.Birch(threshold=0.1, n_clusters=k).fit_predict(points),
    "CURE": lambda points, k: gpuclust.Cure(k).fit_predict(points),
    "ROCK": rock,
    "MONA": mona,
}


def colours(labels):
    ranks = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
    return COLOURS[np.minimum(ranks[labels], len(COLOURS) - 1)]


def main():
    data = list(shapes())
    rows = (len(METHODS) + 1) // 2
    figure = plt.figure(figsize=(2.6 * len(data) + 0.8, 1.3 * rows + 0.3), layout="constrained")
    halves = [half.subplots(rows, len(data)) for half in figure.subfigures(1, 2, wspace=0.04)]
    lines = [*halves[0], *halves[1]]
    for axes in np.ravel(lines):
        axes.set(xticks=[], yticks=[], xlim=(-1.08, 1.08), ylim=(-1.08, 1.08), aspect="equal")
        axes.spines[:].set_color("#dddddd")
    for line, (method, fit) in zip(lines, METHODS.items(), strict=False):
        line[0].set_ylabel(method, fontsize=12)
        for axes, (_, points, k) in zip(line, data, strict=True):
            axes.scatter(*points.T, s=4, linewidths=0, c=colours(fit(points, k)))
    for half in halves:
        for axes, (name, _, k) in zip(half[0], data, strict=True):
            axes.set_title(f"{name}, k = {k}", fontsize=9)
    for axes in np.ravel(lines[len(METHODS) :]):
        axes.set_visible(False)
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)


if __name__ == "__main__":
    main()
