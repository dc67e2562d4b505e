"""Scaling, constant columns, and rows that cannot be measured."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pyarrow import parquet

import gpuclust
from tests.support.samples import as_csv, assert_tree, blobs

TREE = "--tree", "z.npy", "--clusters", 2
UNLIKE = blobs(60, 4)[0] * [1000, 1, 1]
IN_UNITS = as_csv("grams,metres,seconds", *UNLIKE.T)
SPECIES = ["ant", "bee", "fly", "moth", "wasp", "midge", "gnat", "louse"]
COUNTS = np.random.default_rng(0).poisson([300, 90, 20, 4, 1, 0.5, 0.2, 0.2], (30, 8))


def z_scores(table):
    return (table - table.mean(axis=0)) / table.std(axis=0)


def heights():
    return np.load("z.npy")[:, 2]


def test_columns_in_different_units_are_standardized(cluster):
    assert cluster(IN_UNITS, *TREE).said("scaling").startswith("standardized")
    assert_tree(z_scores(UNLIKE), "ward")


@pytest.mark.parametrize(
    ("arguments", "method", "metric"),
    [("--method ward", "ward", "euclidean"), ("--metric cosine", "average", "cosine"), ("--height 5", "ward", "eu")],
)
def test_with_a_method_metric_or_height_the_scaling_is_asked_for(cluster, arguments, method, metric):
    arguments = [*arguments.split(), "--tree", "z.npy"]
    assert re.search("grams spreads.*--scale.*--no-scale", cluster(IN_UNITS, *arguments).error)
    for flag, table in (("--scale", z_scores(UNLIKE)), ("--no-scale", UNLIKE)):
        assert cluster(IN_UNITS, *arguments, flag).status == 0
        assert_allclose(heights(), gpuclust.linkage(table, method, metric)[:, 2], rtol=1e-8)


def test_a_metric_without_units_is_not_asked_about(cluster):
    assert cluster(IN_UNITS, "--metric", "seuclidean", *TREE).status == 0


@pytest.mark.parametrize("arguments", [[], ["--method", "ward"]])
@pytest.mark.parametrize(
    ("names", "table"),
    [(["PC1", "PC2", "PC3"], UNLIKE), (SPECIES, COUNTS), (SPECIES, COUNTS / COUNTS.sum(axis=1, keepdims=True))],
    ids=["named alike", "counts", "shares"],
)
def test_columns_in_one_unit_are_left_alone(cluster, names, table, arguments):
    assert cluster(as_csv(",".join(names), *table.T), *TREE, *arguments).status == 0
    assert_allclose(heights(), gpuclust.linkage(table, "ward")[:, 2])


def test_an_income_beside_small_counts_is_no_count(cluster):
    table = np.column_stack([np.random.default_rng(0).integers(20_000, 90_000, 30), COUNTS[:, 4:]])
    assert cluster(as_csv("income,kids,cars,pets,bikes", *table.T), *TREE).said("scaling").startswith("standardized")
    assert "--scale" in cluster(as_csv("revenu,kids,cars,pets,bikes", *table.T), "--id", "none").error


def test_yes_or_no_columns_are_no_counts(cluster):
    rng = np.random.default_rng(0)
    content = as_csv("days,died,male,treated", rng.integers(0, 90, 99), *rng.integers(2, size=(3, 99)))
    assert cluster(content, *TREE).said("scaling").startswith("standardized")


def test_a_rare_species_among_common_ones_is_asked_about(cluster):
    table = np.random.default_rng(0).poisson([300, 90, 70, 50, 40, 0.1], (30, 6))
    assert "--no-scale" in cluster(as_csv(",".join(SPECIES[:6]), *table.T)).error


def test_scaling_keeps_small_values_beside_a_fill_value(cluster):
    cluster("x\n1\n2\n4\n1e20\n", "--scale", "--method", "single", *TREE)
    assert_allclose(heights()[:2] * np.std([1, 2, 4, 1e20]), [1, 2])


@pytest.mark.parametrize("metric", ["braycurtis", "cosine", "correlation", "jaccard"])
def test_a_constant_column_is_asked_about_where_it_would_count(cluster, metric):
    content = as_csv(",".join(["label", "numOtus", *SPECIES]), [0.03] * 30, [8] * 30, *COUNTS.T)
    arguments = "--metric", metric, "--no-scale", *TREE
    assert re.search("--exclude label,numOtus, or --keep-all", cluster(content, *arguments).error)
    cluster(content, *arguments, "--exclude", "label,numOtus")
    assert_allclose(heights(), gpuclust.linkage(COUNTS, "average", metric)[:, 2])
    cluster(content, *arguments, "--keep-all")
    assert_allclose(heights(), gpuclust.linkage(np.c_[[[0.03, 8]] * 30, COUNTS], "average", metric)[:, 2])


def test_a_species_that_is_never_or_always_seen_once_is_no_fault(cluster):
    content = as_csv("absent,otu1,otu2,otu3", [0] * 30, [1] * 30, *COUNTS.T[:2])
    assert cluster(content, "--metric", "braycurtis").status == 0


ROWS = "id,a,b,c,d\np,1,2,4,3\nq,1,2,5,3\nr,9,7,1,2\ns,8,7,1,1\nt,9,6,2,\nu,1,3,4,4\nv,2,2,4,3\nw,7,7,1,3\n"


@pytest.mark.parametrize(
    ("rows", "metric"),
    [
        (["x,,,,"], "euclidean"),
        (["x,,,,3"], "euclidean"),
        (["x,,,,3", "y,,,,"], "gower"),
        (["x,0,0,0,0"], "cosine"),
        (["x,5,5,5,5", "y,0,0,0,0"], "pearson"),
        (["x,1,2,,"], "pearson"),
    ],
)
def test_rows_that_cannot_be_measured_get_minus_one(cluster, rows, metric):
    clean, expected = cluster(ROWS, "--metric", metric, *TREE).labels, heights()
    outcome = cluster(ROWS.replace("q,", "\n".join([*rows, "q,"])), "--metric", metric, *TREE)
    assert outcome.labels == [clean[0], *[-1] * len(rows), *clean[1:]]
    assert "line 3 (x)" in outcome.said("label -1")
    assert_allclose(heights(), expected)


def test_all_zero_rows_under_bray_curtis_and_their_numbers_in_newick(cluster, tmp_path):
    outcome = cluster("a,b\n0,0\n1,9\n0,0\n9,1\n8,1\n", "--metric", "braycurtis", "--tree", "t.nwk", "--clusters", 2)
    assert outcome.labels == [-1, 0, -1, 1, 1]
    assert sorted(re.findall(r"[(,]'?(\d)'?:", (tmp_path / "t.nwk").read_text())) == ["1", "3", "4"]


def test_half_the_rows_are_not_dropped(cluster):
    content = "a,b\n" + "1.5,\n2.5,\n7.5,\n,3.5\n,4.5\n,9.5\n"
    assert "3 of 6 rows" in cluster(content).error
    assert cluster(content, "--columns", "a", "--clusters", 2).labels == [0, 0, 1, -1, -1, -1]


def test_one_table_gives_one_tree_from_the_command_and_from_python(command):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=40),
            "member": rng.random(40) < 0.3,
            "town": rng.choice(["Leeds", "York", "Hull"], 40),
            "shop": pd.Categorical(rng.choice(["10", "20", "90"], 40)),
            "use": pd.Categorical(rng.choice(["low", "mid", "high"], 40), ["low", "mid", "high"], ordered=True),
        },
        index=rng.permutation(900)[:40],
    )
    parquet.write_table(pa.Table.from_pandas(frame), "t.parquet")
    frame[["size", "member", "town"]].to_csv("t.csv")
    for name, columns in (("t.parquet", list(frame)), ("t.csv", ["size", "member", "town"])):
        assert command("cluster", name, *TREE).ids == list(map(str, frame.index))
        assert_allclose(heights(), gpuclust.linkage(frame[columns], "ward", "gower")[:, 2])
