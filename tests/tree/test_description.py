import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform

import gpuclust
from gpuclust import describe
from gpuclust.tree import typical
from gpuclust.tree.description import contrasts, short_text

RNG = np.random.default_rng(0)
LABELS = np.arange(300) % 3
NOISE = RNG.normal(size=(300, 6))
PEOPLE = {
    "age {years}": np.where(LABELS == 0, 60.0, 30.0) + np.tile([1, 1, 1, -1, -1, -1], 50),
    "travel": np.where(LABELS == 1, "bus", np.where(np.arange(300) % 2, "car", "bike")).tolist(),
    "smokes": LABELS == 2,
    "noise": NOISE[:, 0],
}


def test_an_array_gives_a_dict_of_arrays():
    table = NOISE + 5 * np.eye(6)[LABELS + 2]
    labels = np.where(np.arange(300) < 30, -1, 10 - LABELS)
    found = describe(labels, table, "minkowski", p=3)
    assert all(isinstance(values, np.ndarray) and len(values) == 3 for values in found.values())
    assert (found["cluster"].tolist(), found["size"].tolist()) == ([8, 9, 10], [90] * 3)
    assert_allclose(found["share"], 0.3)
    assert_array_equal(found["medoid"], gpuclust.medoids(labels, table, "minkowski", p=3))
    assert [columns[0] for columns in found["columns"]] == [4, 3, 2]
    inside, outside = table[labels == 8, 4].mean(), table[labels != 8, 4].mean()
    assert found["description"][0].startswith(f"higher column 4 (average {inside:.2f} vs {outside:.2f} elsewhere)")


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_gives_a_frame_of_its_library(make):
    found = describe(LABELS, frame := make(PEOPLE), top=1)
    assert type(found) is type(frame)
    assert np.asarray(found["description"]).tolist() == [
        "higher age {years} (average 60.0 vs 30.0 elsewhere)",
        "travel: always bus (100% vs 0% elsewhere)",
        "smokes: always yes (100% vs 0% elsewhere)",
    ]
    assert_array_equal(found["medoid"], gpuclust.medoids(LABELS, frame, "gower"))


def test_names_dates_and_declared_kinds():
    frame = pd.DataFrame(
        {"joined": pd.to_datetime(["2020-01-01", "2020-01-03", "2023-05-01", "2023-05-03"]), "zip": [7, 7, 9, 9]},
        list("wxyz"),
    )
    frame["wait"] = pd.to_timedelta([1, 2, 9, 10], "h")
    found = describe(["old", "old", "new", "new"], frame, "gower", types={"zip": "nominal"})
    assert (found["cluster"].tolist(), found["medoid_name"].tolist()) == (["new", "old"], ["y", "w"])
    assert "later joined (average 2023-05-02 vs 2020-01-02" in found["description"][0]
    assert "longer wait (average 9.50 hours vs 1.50 hours" in found["description"][0]
    assert "zip: always 9" in found["description"][0]


def test_missing_values_are_left_out_of_averages_and_are_a_finding_themselves():
    table = np.column_stack([NOISE[:, 0], np.where(LABELS == 0, np.nan, 1.0), np.where(LABELS == 1, 8.0, 2.0)])
    table[:60, 2] = np.nan
    found = describe(LABELS, table, column_names=["noise", "income", "rooms"], top=1)["description"]
    assert found[0] == "income: always missing (100% vs 0% elsewhere)"
    assert found[1] == "higher rooms (average 8.00 vs 2.00 elsewhere)"


def test_noise_and_constants_set_nothing_apart():
    table = np.column_stack([NOISE[:, :2], np.full(300, 0.1)])
    assert set(describe(LABELS, table)["description"]) == {"no single column sets it apart"}
    assert describe(LABELS * 0, table)["description"].tolist() == ["all the rows"]
    assert not len(describe(LABELS * 0 - 1, table)["size"])


@pytest.mark.parametrize(("scale", "offset"), [(1e170, 0), (1e-170, 0), (1, 1.7e12)])
def test_units_do_not_matter(scale, offset):
    table = NOISE + 2 * np.eye(6)[LABELS]
    assert describe(LABELS, table * scale + offset)["columns"].tolist() == describe(LABELS, table)["columns"].tolist()


@pytest.mark.parametrize("cells", [1 << 22, 8])
def test_sparse_counts(cells, monkeypatch):
    monkeypatch.setattr(contrasts, "_CELLS", cells)
    counts = np.random.default_rng(1).poisson(0.05, (300, 40)) * (np.arange(40) > 2) + 2 * np.eye(40)[LABELS]
    found = describe(LABELS, sparse.csc_matrix(counts), "cosine", column_names=[f"w{i}" for i in range(40)], top=1)
    assert found["columns"].tolist() == [["w0"], ["w1"], ["w2"]]
    assert_array_equal(found["medoid"], gpuclust.medoids(LABELS, counts, "cosine"))


def test_an_embedding_is_described_by_its_texts():
    vectors = np.random.default_rng(1).normal(size=(300, 48)) + 3 * np.eye(48)[LABELS]
    texts = [f"the {('perl', 'rust', 'font')[label]} package no{row}" for row, label in enumerate(LABELS)]
    found = describe(LABELS, vectors, "cosine", row_names=texts)
    assert found["description"].tolist() == [f"typical words: {word} (100%)" for word in ("perl", "rust", "font")]
    assert found["medoid_name"].tolist() == [texts[row] for row in found["medoid"]]


def test_rows_in_no_cluster_need_not_be_measurable():
    table = np.vstack([np.zeros(6), NOISE])
    assert_array_equal(
        describe([-1, *LABELS], table, "cosine")["medoid"], gpuclust.medoids(LABELS, NOISE, "cosine") + 1
    )
    with pytest.raises(gpuclust.DataError) as error:
        describe([-1, 0, 0, 0], [[0, 0], [1, 2], [0, 0], [2, 1]], "cosine")
    assert error.value.rows == [2]


def test_distances_give_sizes_and_medoids():
    for y, metric in ((pdist(NOISE), None), (squareform(pdist(NOISE)), "precomputed")):
        assert_array_equal(describe(LABELS, y, metric)["medoid"], gpuclust.medoids(LABELS, NOISE))


@pytest.mark.parametrize("seed", range(4))
def test_narrowing_finds_the_medoids_of_large_clusters(seed, monkeypatch):
    monkeypatch.setattr(typical, "_EXHAUSTIVE_CELLS", 0)
    rng = np.random.default_rng(seed)
    table, labels = rng.lognormal(size=(6000, 2 + 5 * seed)), rng.choice(4, 6000, p=[0.1, 0.5, 0.05, 0.35]) - 1
    assert_array_equal(describe(labels, table)["medoid"], gpuclust.medoids(labels, table))


@pytest.mark.parametrize("seed", [1, 10, 17])
def test_narrowing_comes_close_in_a_cluster_of_two_like_lumps(seed, monkeypatch):
    """The hardest case: a sample's slightest lean decides which lump looks central."""
    monkeypatch.setattr(typical, "_EXHAUSTIVE_CELLS", 0)
    rng = np.random.default_rng(seed)
    table, labels = rng.lognormal(size=(6000, 7)), rng.choice(4, 6000, p=[0.1, 0.5, 0.05, 0.35]) - 1
    table[:3000] += 20
    for cluster, rows in enumerate(
        zip(describe(labels, table)["medoid"], gpuclust.medoids(labels, table), strict=True)
    ):
        found, least = cdist(table[list(rows)], table[labels == cluster]).sum(axis=1)
        assert found <= 1.001 * least


def test_the_short_text():
    found = describe([0, 0, 1, 1, 2], [[1], [1], [9], [9], [5]], row_names=["a\x1b[2J\nb", *"cdef"], column_names=["x"])
    assert short_text(found, limit=2).splitlines() == [
        "cluster 0: 2 rows (40%), most typical: a [2J b",
        "  lower x (average 1.00 vs 7.67 elsewhere)",
        "cluster 1: 2 rows (40%), most typical: d",
        "  higher x (average 9.00 vs 2.33 elsewhere)",
        "and 1 smaller cluster",
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: describe(LABELS[1:], NOISE), "300 rows, but needs 299"),
        (lambda: describe(LABELS, NOISE, row_names=["a"]), "300 names"),
        (lambda: describe(LABELS, NOISE, top=0), "top"),
        (lambda: describe(LABELS, pd.DataFrame(PEOPLE), "euclidean"), "gower"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
