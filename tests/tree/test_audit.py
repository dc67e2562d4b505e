"""The checks behind `gpuclust bench` and `ci/gpu` pass right trees, and fail wrong ones."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage

from gpuclust.tree.audit import audit
from gpuclust.tree.compare import compare_trees

TABLE = np.random.default_rng(0).normal(size=(300, 4))
JOBS = pytest.mark.parametrize(
    "job",
    [
        ("ward", "euclidean"),
        ("single", "euclidean"),
        ("complete", "cityblock"),
        ("average", "euclidean"),
        ("average", "cosine"),
    ],
    ids="-".join,
)


@JOBS
@pytest.mark.parametrize(
    "table", [TABLE, TABLE.astype(np.float32), np.round(TABLE) + 0.5], ids=["plain", "float32", "tied"]
)
def test_a_right_tree_passes(job, table):
    assert audit(linkage(table, *job), table, *job).ok


@JOBS
def test_heights_in_single_precision_fail(job):
    right = linkage(TABLE, *job)
    rounded = right.astype(np.float32).astype(float)
    assert compare_trees(right, right.copy()) == (True, "same")
    assert not compare_trees(rounded, right).ok
    assert audit(rounded, TABLE, *job).text.startswith("merge ")


def test_true_heights_of_the_wrong_merges_fail():
    """Each half of the rows is clustered without the other, as if a search had skipped a tile."""
    halves = [linkage(TABLE[start : start + 150], "ward") for start in (0, 150)]
    for start, half in zip((0, 150), halves, strict=True):
        half[:, :2] += np.where(half[:, :2] < 150, start, 150 + 149 * (start > 0))
    root = np.sqrt(150) * np.linalg.norm(TABLE[:150].mean(axis=0) - TABLE[150:].mean(axis=0))
    Z = np.vstack([*halves, [448, 597, root, 300]])
    assert audit(Z, TABLE, "ward").text.endswith("missed a nearer neighbour")
    assert not compare_trees(Z, linkage(TABLE, "ward")).ok


def test_a_broken_matrix_fails():
    Z = linkage(TABLE, "ward")
    assert not audit(Z[:-1], TABLE, "ward").ok
    Z[5, 0] = Z[6, 0]
    assert not audit(Z, TABLE, "ward").ok
