"""`explore`: a tree as one self-contained web page.

This module decides what goes into the page, and `packing` how. In the browser, `tree.js` rebuilds and cuts the tree,
`drawing.js` draws it, and `page.js` connects those to the controls.
"""

import html
import json
import os
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.core.memory import parse_size
from gpuclust.inputs.arrays import warn
from gpuclust.plot import colours, keywords
from gpuclust.plot.outline import runs
from gpuclust.plot.page import packing
from gpuclust.plot.tree import leaf_groups
from gpuclust.tree.description.table import Data, read_data, read_names
from gpuclust.tree.description.words import in_words
from gpuclust.tree.nodes import LinkageTree, read_tree
from gpuclust.tree.typical import group_medoids, tree_medoids

_SCRIPTS = ("tree.js", "drawing.js", "page.js")
_FIRST_COUNTS = 12  # the most clusters that the page opens with, unless told
_DESCRIBED = 400, 4000  # subtrees, at least and at most
_DESCRIBED_CELLS = 2e7  # subtrees times columns
_MEASURED_CELLS = 4e7  # rows times (columns + 16) of the subtrees whose medoids are measured: a few seconds
_COLUMNS = 4  # in a description


class Page:
    """What `explore` made. A notebook shows it; `html` is its text, and `path` its file if it has one."""

    def __init__(self, text: str, path: Path | None) -> None:
        self.html, self.path = text, path

    def __repr__(self) -> str:
        return f"<gpuclust page{'' if self.path is None else f' at {self.path}'}, {len(self.html):,} characters>"

    def _repr_html_(self) -> str:
        # A frame keeps the notebook's styles and scripts apart from the page's.
        return (
            f'<iframe srcdoc="{html.escape(self.html)}" sandbox="allow-scripts allow-downloads" title="Clusters" '
            'style="width: 100%; height: 860px; border: 0"></iframe>'
        )


def explore(
    Z: Any,
    path: str | os.PathLike | None = None,
    *,
    labels: Iterable[Any] | None = None,
    data: Any = None,
    metric: Any = None,
    column_names: Iterable[Any] | None = None,
    n_clusters: int | str | None = None,
    height: float | None = None,
    min_size: int | None = None,
    title: str = "Clusters",
    max_size: float | str = 20e6,
    **options: Any,
) -> Page:
    """Write one web page on which to move the cut, open clusters, search for rows and download the labels.

    The page needs no network. Its cuts are those of `gpuclust.cut`.

    Parameters
    ----------
    Z : array_like of shape (n - 1, 4)
        A linkage matrix.
    path : str or path, optional
        The HTML file to write. In a notebook none is needed.
    labels : sequence, optional
        A name for each row. By default those of `data`, else the row numbers.
    data, metric, column_names : optional
        The table and its metric, as in `gpuclust.describe`, to describe the clusters by. The page holds the
        descriptions, and not the table.
    n_clusters, height, min_size : optional
        The cut that the page opens with, as in `gpuclust.cut`. By default, at the widest step between the last merges.
    title : str
    max_size : int or str
        Of the page, in bytes or as a string such as ``"50MB"``. If the names do not fit beside the tree, only the
        medoids of the largest subtrees keep theirs, with a warning. The tree itself is always whole.
    **options
        The common arguments and the metric's parameters, for `data`.

    Returns
    -------
    Page
        It shows itself in a notebook, and has the attributes `html` and `path`.

    Examples
    --------
    >>> from gpuclust import linkage, plot
    >>> plot.explore(linkage([[0], [1], [5]]), labels=["ant", "bee", "cow"]).html[:15]
    '<!DOCTYPE html>'
    """
    keywords.require_known(explore, options, metric)
    tree, room = read_tree(Z), parse_size(max_size)
    if path is not None and not Path(path).parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {Path(path).parent}")
    source = None if data is None else read_data(data, tree.n, "data", metric, options, labels, column_names)
    names = source.row_names if source else None if labels is None else read_names(labels, tree.n, "labels")
    if n_clusters is None and height is None:
        n_clusters = _clearest_count(tree)
    clusters = _cluster_nodes(tree, leaf_groups(Z, tree, n_clusters, height, min_size))
    stable = isinstance(n_clusters, str)
    content = {
        "n": tree.n,
        **packing.packed_tree(tree),
        "cut": {
            "count": None if stable or n_clusters is None else int(n_clusters),
            "height": None if height is None else repr(float(height)),  # JSON has no infinity
            "stable": clusters.tolist() if stable else None,
            "minSize": None if min_size is None else int(min_size),
        },
        "colours": {"clusters": colours.CLUSTERS, "none": colours.NO_CLUSTER, "neutral": colours.NEUTRAL},
    }
    notes = _notes(tree, clusters, source) if source else []
    content["notes"] = packing.packed_json(notes)
    if names is not None:
        content |= _names(tree, names, [medoid for _, medoid, _ in notes], room - len(_render(content, title).encode()))
    text = _render(content, title)
    if path is not None:
        Path(path).write_bytes(text.encode())
    return Page(text, None if path is None else Path(path))


def _clearest_count(tree: LinkageTree) -> int:
    """A forest's parts, or else the number of clusters that lasts over the widest range of heights."""
    if parts := int(np.isinf(tree.heights).sum()):
        return parts + 1
    steps = -np.diff(tree.heights[::-1][:_FIRST_COUNTS])
    return 2 + int(steps.argmax()) if len(steps) else tree.n


def _cluster_nodes(tree: LinkageTree, groups: np.ndarray) -> np.ndarray:
    """The subtree of each cluster, the largest first."""
    starts, sizes = runs(groups)
    size_from = np.zeros(tree.n, np.intp)
    size_from[starts] = sizes
    nodes = np.flatnonzero(size_from[tree.starts] == tree.sizes)
    return nodes[np.argsort(-tree.sizes[nodes], kind="stable")]


def _notes(tree: LinkageTree, clusters: np.ndarray, source: Data) -> list[tuple[int, int, str]]:
    """(node, medoid or -1, description) for the subtrees that a reader is most likely to open."""
    width = 0 if source.values is None else source.values.shape[1]
    count = int(np.clip(_DESCRIBED_CELLS / (width + 1), *_DESCRIBED))
    last = tree.children[::-1][: count // 8].ravel()
    even = tree.children[np.argsort(-tree.sizes[tree.children].min(axis=1), kind="stable")[:count]].ravel()
    nodes = np.array([*dict.fromkeys([*clusters[: count // 2], 2 * tree.n - 2, *last, *even])][:count])
    starts, ends = tree.starts[nodes], tree.starts[nodes] + tree.sizes[nodes]

    # Subtrees are ranges of leaves, so their ends part the leaves into atoms that each holds whole or not at all.
    edges = np.unique([starts, ends])
    atoms = np.searchsorted(edges, tree.starts[: tree.n], "right") - 1
    holds = sparse.csr_array((starts[:, None] <= edges[:-1]) & (edges[:-1] < ends[:, None]), dtype=np.float64)
    sentences = in_words(source, atoms, holds, _COLUMNS)[1]

    per_row = source.values.nnz / tree.n * 16 if sparse.issparse(source.values) else width
    affordable = 0 if callable(source.metric) else _MEASURED_CELLS / (per_row + 16)
    measured = np.isin(nodes, clusters) | (np.cumsum(ends - starts) <= affordable)
    medoids = np.full(len(nodes), -1)
    members = [tree.order[start:end] for start, end in zip(starts[measured], ends[measured], strict=True)]
    medoids[measured] = group_medoids(members, *source.measuring)
    return list(zip(nodes.tolist(), medoids.tolist(), sentences, strict=True))


def _names(tree: LinkageTree, names: np.ndarray, medoids: list[int], room: int) -> dict[str, Any]:
    """All the names if they fit. Otherwise as many as do, of the rows that stand for the largest subtrees."""
    texts = np.array([str(name) for name in names], object)
    room -= 100  # for the keys
    if len(packed := packing.packed_json(texts.tolist())) <= room:
        return {"names": packed}
    stands_for = np.zeros(tree.n, tree.sizes.dtype)
    np.maximum.at(stands_for, tree_medoids(tree), tree.sizes)
    stands_for[[row for row in medoids if row >= 0]] = tree.n
    ranked, kept = np.argsort(-stands_for, kind="stable"), tree.n
    while kept and len(packed) > room:
        kept = max(int(0.8 * kept * room / len(packed)), 0)
        rows = np.sort(ranked[:kept])
        packed = packing.packed_json({"steps": np.diff(rows, prepend=0).tolist(), "names": texts[rows].tolist()})
    warn(f"only {kept:,} of the {tree.n:,} names fit in the page; raise max_size to keep them all", UserWarning)
    return {"someNames": packed}


def _render(content: dict[str, Any], title: str) -> str:
    """Users' text is in the title, escaped, and otherwise only inside base64, where it can close no tag."""

    def read(name: str) -> str:
        return files(__name__).joinpath(name).read_text("utf-8")

    return Template(read("page.html")).substitute(
        title=html.escape(str(title)),
        style=read("page.css"),
        script="\n".join(map(read, _SCRIPTS)),
        content=json.dumps(content),
    )
