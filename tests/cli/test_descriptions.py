"""What the command says about the columns and the clusters."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import gpuclust
from tests.support.samples import MIXED, NUMBERS, as_csv, blobs

X, GROUPS = blobs(60, 4)


def test_clusters_are_described_in_the_files_own_words(cluster):
    err = cluster(MIXED).err
    assert "cluster 1: 3 rows (50%), most typical: " in err
    assert "city: always York" in err
    assert "member: always yes" in err
    assert "most typical" not in cluster(MIXED, "--describe", 0).err


def test_scaled_columns_are_described_in_their_units(cluster):
    table = X * [1000, 1, 1]
    err = cluster(as_csv("grams,metres,seconds", *table.T), "--clusters", 4).err
    groups = np.array(GROUPS)
    assert any(f"grams (average {table[groups == group, 0].mean():,.0f} vs" in err for group in range(4))
    for group, row in enumerate(gpuclust.medoids(groups, table / table.std(axis=0))):
        assert f"cluster {group}: 15 rows (25%), most typical: row {row}\n" in err


@pytest.mark.parametrize(
    "arguments",
    [
        "--metric nominal",
        "--metric hamming",
        "--levels city=Leeds,York",
        "--metric ordinal --levels city=Leeds,York --columns city",
        "--metric cityblock --columns age,member --no-scale",
        "--metric jaccard --columns member",
        "--types age=rank,member=asymmetric",
    ],
)
def test_every_kind_of_column_is_described(cluster, arguments):
    outcome = cluster(MIXED, "--clusters", 2, "--report", "t.html", "--plot", "t.svg", *arguments.split())
    assert outcome.status == 0, outcome.err
    assert "city: always York" in outcome.err or "member: always yes" in outcome.err


def test_only_the_largest_clusters_are_described(cluster):
    err = cluster("x\n0\n50\n51\n99\n", "--clusters", 3, "--describe", 1).err
    assert "cluster 1: 2 rows (50%)" in err
    assert "and 2 other clusters" in err


def test_rows_keep_their_numbers_beside_one_that_is_left_out(cluster):
    assert "most typical: row 2" in cluster("a,b\nNA,NA\n1.5,1\n2,1\n2.5,1\n9,2\n9,3\n", "--clusters", 2).err


def test_texts_beside_their_vectors_give_typical_words(command):
    vectors, groups = blobs(40, 2, 40)
    texts = [f"{('red apples', 'slow trains')[group]} {row}" for row, group in enumerate(groups)]
    parquet.write_table(pa.table({"text": texts, "vector": vectors.tolist()}), "t.parquet")
    assert "typical words: " in command("cluster", "t.parquet").err


def test_the_columns_of_an_embedding_are_not_named(command):
    np.save("x.npy", blobs(40, 2, 40)[0])
    err = command("cluster", "x.npy").err
    assert "most typical: row" in err
    assert "average" not in err


def test_the_report_is_one_page_in_which_names_stay_text(cluster):
    assert cluster(NUMBERS, "--report", "t.html", name="<b>.csv").said("wrote") == "t.html"
    page = Path("t.html").read_text("utf-8")
    assert page.startswith("<!DOCTYPE html>")
    assert "&lt;b&gt;.csv: ward linkage" in page


@pytest.mark.parametrize(
    "name", ["q{}", "Question {}: " + "how much do you agree, all things considered, " * 3 + "here?"]
)
def test_every_columns_kind_is_told_on_lines_that_fit(cluster, name):
    rng = np.random.default_rng(0)
    names = [name.format(at) for at in range(90)]
    cells = [*rng.choice(["low", "high", "mid"], (30, 20)), *rng.normal(size=(60, 20)).round(2)]
    outcome = cluster(as_csv(",".join(f'"{name}"' for name in names), *cells), "--clusters", 2)
    assert all(name in " ".join(outcome.said("nominal").split()) for name in names[:30])
    assert "all the other 60 columns" in outcome.said("numbers")
    assert max(map(len, outcome.err.splitlines())) <= 100
