"""A tree as Newick text."""

import re
from collections.abc import Iterable
from math import isnan
from typing import Any

import numpy as np

from gpuclust.tree.nodes import peaks, read_tree

# Readers turn a bare underscore into a space, and some give a meaning to other punctuation.
_PLAIN = re.compile(r"[A-Za-z0-9.]+")


def to_newick(Z: Any, labels: Iterable[Any] | None = None) -> str:
    """Write a tree of any depth in the Newick format, which phylogenetics tools read.

    A branch is as long as the difference in height between its ends, so it is negative where heights fall. The parts
    of a forest hang from the root by branches that have no length.

    Parameters
    ----------
    Z : array_like of shape (n - 1, 4)
        A linkage matrix.
    labels : sequence, optional
        A name for each row, quoted where the format needs it. By default, the row numbers.

    Returns
    -------
    str

    Examples
    --------
    >>> from gpuclust import linkage, to_newick
    >>> to_newick(linkage([[0], [1], [5]]), ["ant", "bee", "sea cow"])
    "('sea cow':4.0,(ant:1.0,bee:1.0):3.0);"
    """
    tree = read_tree(Z)
    n = tree.n
    names = [str(row) for row in range(n)] if labels is None else _names(labels, n)
    heights = np.concatenate([np.zeros(n), peaks(tree)])
    joined = heights < np.inf
    heights[n:] = np.where(joined[n:], tree.heights, np.nan)
    lengths = np.full(2 * n - 1, np.nan)
    lengths[tree.children] = heights[n:, None] - heights[tree.children]
    joined[-1] = True  # the root stands for all the merges at infinity
    # Each node is written where it ends, after its children. A leaf brings the brackets that open before it.
    opened = np.bincount(tree.starts[n:][joined[n:]], minlength=n)[tree.starts[:n]].tolist()
    heads = ["," + "(" * count + name for count, name in zip(opened, names, strict=True)]
    nodes = np.argsort(tree.starts + tree.sizes, kind="stable")
    nodes = nodes[joined[nodes]]
    branches = zip(np.array(heads + [")"] * (n - 1), object)[nodes].tolist(), lengths[nodes].tolist(), strict=True)
    return "".join([head if isnan(length) else f"{head}:{length!r}" for head, length in branches])[1:] + ";"


def _names(labels: Iterable[Any], n: int) -> list[str]:
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise ValueError(f"labels must be a list with a name for each row, not {labels!r}")
    names = [str(label) for label in labels]
    if len(names) != n:
        raise ValueError(f"labels needs a name for each of the {n} rows, but has {len(names)}")
    return [name if _PLAIN.fullmatch(name) else "'" + name.replace("'", "''") + "'" for name in names]
