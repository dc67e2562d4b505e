"""From a file to labels, and from a tree to a picture."""

import io
import tempfile
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np

from bench import data
from bench.job import Job, Verdict, within


def _no_peer(ours, theirs):
    return Verdict(True, "")


def _tree(n):
    import gpuclust

    return gpuclust.linkage(data.load("blobs", n, 2), "single", backend="cpu")


def _chain(n):
    steps = np.arange(1.0, n)
    return np.column_stack([steps, np.r_[0, n : 2 * n - 2], steps, steps + 1])


def _table_and_tree(n):
    table = data.load("blobs", n, 50)
    table[np.random.default_rng(0).random(table.shape) < 0.08] = np.nan
    return table, _tree(n)


def csv(n):
    np.savetxt(text := io.BytesIO(), data.load("blobs", n, 3), "%.5f", ",", header="x,y,z", comments="")
    return text.getvalue()


def _figure():
    from matplotlib.figure import Figure

    return Figure((9, 6), layout="constrained")


def dendrogram(z, backend):
    from gpuclust import plot

    plot.dendrogram(z, 10, ax=_figure().add_subplot()).figure.savefig(io.BytesIO())


def clustermap(table_and_tree, backend):
    from gpuclust import plot

    table, z = table_and_tree
    plot.clustermap(table, row_linkage=z, n_clusters=10, figure=_figure(), backend=backend).savefig(io.BytesIO())


def cluster(content, backend, options=()):
    from gpuclust.cli import main

    with tempfile.TemporaryDirectory() as folder, redirect_stderr(io.StringIO()) as report:
        (path := Path(folder, "table.csv")).write_bytes(content)
        if main(["cluster", str(path), "--out", str(path.with_stem("labels")), "--backend", backend, *options]):
            raise RuntimeError(report.getvalue())


JOBS = [
    Job("dendrogram", 1_000_000, _tree, dendrogram, (), _no_peer, (within(1),), ("cpu",)),
    Job("dendrogram-chain", 1_000_000, _chain, dendrogram, (), _no_peer, (within(1),), ("cpu",)),
    Job("clustermap", 50_000, _table_and_tree, clustermap, (), _no_peer, backends=("cpu",)),
    Job("cluster-csv", 1_000_000, csv, cluster, (), _no_peer),
]
