"""The clusters of a tree that last longest: HDBSCAN's selection (Campello, Moulavi and Sander 2013), in linear time.

Walk down from the root as the *density*, 1 / height, rises. A cluster keeps its name while only parts of fewer than
`min_size` rows fall off it, and ends when it splits into larger ones or falls apart. Its *stability* is the sum over
its rows of the density at which they leave it, less that at which it was born.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.core.jit import helper, kernel
from gpuclust.core.ties import levels
from gpuclust.tree.nodes import LinkageTree, peaks


class Condensed(NamedTuple):
    """The clusters, numbered breadth first from the root's, which is 0."""

    parents: np.ndarray
    sizes: np.ndarray
    births: np.ndarray  # densities
    deaths: np.ndarray
    stabilities: np.ndarray
    homes: np.ndarray  # by node: the last cluster that holds it
    exits: np.ndarray  # by node: the density at which it falls off that cluster, or -1 while it is that cluster


def stable_clusters(
    tree: LinkageTree,
    min_size: int,
    *,
    method: str = "eom",
    allow_single_cluster: bool = False,
    epsilon: float = 0.0,
    max_size: int | None = None,
    ties_at_once: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's label, or -1, and the strength of its membership, as scikit-learn's HDBSCAN has them for this tree.

    `min_size` is at least 2, and `method` is "eom" (excess of mass) or "leaf". Where heights fall, a merge counts as
    the highest below it. Merges at 0 never split a cluster, and those at infinity never make one. With `ties_at_once`
    all merges of one height are undone together, so that their order does not matter.
    """
    condensed = condense(tree, min_size, ties_at_once)
    chosen = np.zeros(len(condensed.parents), bool)
    if method == "leaf":
        chosen[1:] = True
        chosen[condensed.parents] = False
    else:
        allowed = condensed.sizes <= (tree.n if max_size is None else max_size)
        allowed[0] &= allow_single_cluster
        _excess_of_mass(condensed, allowed, np.zeros(len(chosen)), chosen)
    owners = np.empty(len(chosen), np.intp)
    _keep_highest(condensed.parents, chosen, owners)
    if epsilon:
        _widen(condensed, float(epsilon), bool(allow_single_cluster), owners, chosen)
        _keep_highest(condensed.parents, chosen, owners)
    owners, exits = owners[condensed.homes[: tree.n]], condensed.exits[: tree.n]
    if chosen[0]:  # the root holds every row, so only the densest count
        owners[(exits < (1 / epsilon if epsilon else condensed.deaths[0])) | (exits <= 0)] = -1
    deaths = condensed.deaths[owners]
    strengths = np.divide(exits, deaths, out=np.ones(tree.n), where=(exits >= 0) & (exits < deaths))
    return np.where(owners < 0, -1, np.cumsum(chosen)[owners] - 1), np.where(owners < 0, 0.0, strengths)


def condense(tree: LinkageTree, min_size: int, ties_at_once: bool) -> Condensed:
    """The clusters of at least `min_size` rows."""
    n, heights = tree.n, peaks(tree)
    min_size = min(int(min_size), n + 1)
    with np.errstate(divide="ignore", over="ignore"):
        densities = 1 / np.abs(heights)
    # A merge is undone together with a child in the same step. NaN equals no step.
    steps = np.full(2 * n - 1, np.nan)
    steps[n:] = np.where(ties_at_once | (heights == 0) | (heights == np.inf), levels(heights), np.nan)
    most = 2 * (n // min_size) + 1
    by_cluster = [*np.zeros((2, most), np.int32), *np.zeros((3, most))]
    by_node = [np.zeros(2 * n - 1, np.int32), np.full(2 * n - 1, -1.0)]
    condensed = Condensed._make(by_cluster + by_node)
    count = _condense(tree, densities, steps, min_size, np.zeros(n - 1, np.int32), np.empty(n, np.int32), condensed)
    return Condensed._make([field[:count] for field in by_cluster] + by_node)


@kernel
def _condense(
    tree: LinkageTree,
    densities: np.ndarray,
    steps: np.ndarray,
    min_size: int,
    large_parts: np.ndarray,
    visits: np.ndarray,
    condensed: Condensed,
) -> int:
    """Returns the number of clusters. large_parts[t] counts those that undoing merge t, with its step, leaves."""
    n = len(tree.order)
    for t in range(n - 1):
        for child in tree.children[t]:
            large_parts[t] += large_parts[child - n] if steps[child] == steps[n + t] else tree.sizes[child] >= min_size
    visits[0], queued, count = n - 2, 1, 1
    for visit in range(n - 1):
        t = visits[visit]
        home = condensed.homes[n + t]
        for child in tree.children[t]:
            condensed.homes[child], condensed.exits[child] = home, condensed.exits[n + t]
            if child >= n:
                visits[queued] = child - n
                queued += 1
            if condensed.exits[child] >= 0:
                continue
            if steps[child] == steps[n + t]:
                large_parts[child - n], densities[child - n] = large_parts[t], densities[t]
            elif tree.sizes[child] < min_size:
                _leave(condensed, home, tree.sizes[child], densities[t])
                condensed.exits[child] = densities[t]
            elif large_parts[t] > 1:
                _leave(condensed, home, tree.sizes[child], densities[t])
                condensed.parents[count], condensed.sizes[count] = home, tree.sizes[child]
                condensed.births[count], condensed.homes[child] = densities[t], count
                condensed.sizes[0] += tree.sizes[child] * (home == 0)  # as scikit-learn counts the root's rows
                count += 1
    return count


@helper
def _leave(condensed: Condensed, cluster: int, rows: int, density: float) -> None:
    condensed.deaths[cluster] = density
    if density > condensed.births[cluster]:
        condensed.stabilities[cluster] += rows * (density - condensed.births[cluster])


@kernel
def _excess_of_mass(condensed: Condensed, allowed: np.ndarray, below: np.ndarray, chosen: np.ndarray) -> None:
    """Choose each cluster that is as stable as the best choice among its descendants."""
    for cluster in range(len(chosen) - 1, -1, -1):
        stability = condensed.stabilities[cluster]
        chosen[cluster] = allowed[cluster] and stability >= below[cluster]
        below[condensed.parents[cluster]] += stability if chosen[cluster] else below[cluster]


@kernel
def _keep_highest(parents: np.ndarray, chosen: np.ndarray, owners: np.ndarray) -> None:
    """Drop the chosen clusters that lie within another. Each cluster's owner is the one that holds it, or -1."""
    for cluster in range(len(chosen)):
        owner = owners[parents[cluster]] if cluster else -1
        chosen[cluster] = chosen[cluster] and owner < 0
        owners[cluster] = cluster if chosen[cluster] else owner


@kernel
def _widen(condensed: Condensed, epsilon: float, to_root: bool, above: np.ndarray, chosen: np.ndarray) -> None:
    """For each chosen cluster that was born below the height `epsilon`, choose the nearest ancestor born above it."""
    for cluster in range(1, len(chosen)):
        parent = condensed.parents[cluster]
        if parent == 0:
            above[cluster] = 0 if to_root else cluster
        else:
            above[cluster] = parent if 1 / condensed.births[parent] > epsilon else above[parent]
        if chosen[cluster] and 1 / condensed.births[cluster] < epsilon:
            chosen[above[cluster]] = True
