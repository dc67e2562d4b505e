"""Matrices of distances in every shape, and lists of pairs."""

from itertools import combinations, permutations, product

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import squareform

NAMES = ["ash", "elm", "fir", "oak", "yew"]
D = squareform([0.11, 0.52, 0.58, 0.7, 0.55, 0.5, 0.71, 0.13, 0.9, 0.35])
PRECOMPUTED = "--metric", "precomputed"
PAIRS = [[*combinations(range(5), 2)], [*permutations(range(5), 2)], [*product(range(5), repeat=2)]]
HALVES = {
    "whole": lambda i, j: True,
    "lower": lambda i, j: j <= i,
    "upper": lambda i, j: j >= i,
    "below": lambda i, j: j < i,
    "above": lambda i, j: j > i,
}


def matrix(half, blank, separator, header=True, names=NAMES):
    """With None for `blank`, the lines differ in length."""
    rows = [[name, *(D[i, j] if HALVES[half](i, j) else blank for j in range(5))] for i, name in enumerate(names)]
    rows = [["", *names]] * header + rows
    return "".join(separator.join(str(cell) for cell in row if cell is not None) + "\n" for row in rows)


def assert_matrix(frame, names=NAMES):
    assert (frame.content, frame.ids) == ("distances", names)
    assert_array_equal(frame.values, D)


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize("blank", ["", "NA", "-", 0, None])
@pytest.mark.parametrize("header", [True, False])
def test_a_matrix_is_noticed_and_read(read, advice, half, blank, header):
    content = matrix(half, blank, "\t", header)
    assert_matrix(read(content, *advice(content, "looks like a matrix of distances")["--metric"]))


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize("separator", ["\t", "   "])
@pytest.mark.parametrize("arguments", [[], PRECOMPUTED, [*PRECOMPUTED, "--no-header"]])
def test_phylip(read, half, separator, arguments):
    assert_matrix(read(f"{separator}5\n" + matrix(half, None, separator, header=False), *arguments))


@pytest.mark.parametrize("half", ["whole", "below"])
@pytest.mark.parametrize("names", [[f"Sample {at}" for at in range(5)], list("12345")])
def test_phylip_with_odd_names_and_wrapped_lines(read, half, names):
    content = matrix(half, None, " ", False, names).replace(" 0.13", "\n  0.13")
    assert_matrix(read("    5\n" + content), names)


def test_phylip_with_names_of_ten_characters(read):
    names = [f"{name:_<10}" for name in NAMES]
    assert_matrix(read("5\n" + matrix("whole", None, " ", False, names).replace("_ ", "_")), names)


def test_a_wrong_diagonal_in_phylip_does_not_become_part_of_the_names(cluster):
    assert "diagonal" in cluster("3\na 0.1 0.2 0.5\nb 0.2 0.1 0.4\nc 0.5 0.4 0.1\n").error


@pytest.mark.parametrize("half", ["whole", "below"])
def test_phylip_that_is_cut_short(read, half):
    with pytest.raises(ValueError, match="promises 5 rows of distances, but the file has 4"):
        read("5\n" + matrix(half, None, " ", header=False).partition("yew")[0])


def test_a_column_of_numbers_is_not_phylip(read):
    assert read("3\n1\n8\n5\n").values.ravel().tolist() == [3, 1, 8, 5]


def test_the_triangle_that_r_prints(read):
    rows = [" ".join(map(str, [NAMES[i], *D[i, :i]])) for i in range(1, 5)]
    assert_matrix(read("\n".join(["    " + " ".join(NAMES[:-1]), *rows]), *PRECOMPUTED))
    rows = [",".join(map(str, [NAMES[i], *D[i, :i], *[""] * (4 - i)])) for i in range(1, 5)]
    assert_matrix(read("\n".join([",".join(["", *NAMES[:-1]]), *rows]), *PRECOMPUTED))


@pytest.mark.parametrize("half", ["whole", "lower"])
def test_a_matrix_without_names(read, half):
    content = "".join(line.partition(",")[2] for line in matrix(half, None, ",", header=False).splitlines(True))
    assert_array_equal(read(content, *PRECOMPUTED).values, D)


def test_columns_are_matched_to_rows_by_name(read):
    frame = read(",b,a,c\na,1,0,5\nb,0,1,4\nc,4,5,0\n", *PRECOMPUTED)
    assert_array_equal(frame.values, squareform([1, 5, 4]))


def test_a_matrix_can_be_clustered_as_measurements(read):
    assert read(matrix("whole", "", ","), "--metric", "euclidean").content == "anything"


@pytest.mark.parametrize("half", [np.tril(D), np.triu(D), np.where(np.tri(5), D, np.nan)])
def test_half_a_matrix_in_an_array(read, advice, tmp_path, half):
    np.save(tmp_path / "d.npy", half)
    assert_array_equal(read(None, *advice(None, "matrix", name="d.npy")["--metric"], name="d.npy").values, D)


def test_a_square_table_of_measurements(read):
    assert read("id,a,b,c\nx,1,2,3\ny,2,7,1\nz,5,5,2\n").content == "anything"


@pytest.mark.parametrize("header", ["", "one,other,distance\n"])
@pytest.mark.parametrize("names", [NAMES, range(5)])
@pytest.mark.parametrize("pairs", PAIRS)
def test_a_list_of_pairs(read, advice, header, names, pairs):
    content = header + "".join(f"{names[i]},{names[j]},{D[i, j]}\n" for i, j in pairs)
    told = [] if header else ["--no-header"]
    assert read(content, *told, *advice(content, "a list of pairs", *told)["--keep-all"]).n == len(pairs)


@pytest.mark.parametrize(
    "content",
    [
        "x,y,z\n" + "".join(f"{x},{y},{x * y + 0.5}\n" for x, y in product(range(4), repeat=2)),
        "first,second,age\n" + "tea,milk,30\nmilk,tea,41\ntea,juice,22\njuice,tea,50\n" * 3,
        "worker,boss,pay\nal,bo,3\nbo,cy,5\ncy,cy,9\ndi,bo,2\n",
    ],
    ids=["grid", "choices", "hierarchy"],
)
def test_tables_that_are_no_list_of_pairs(read, content):
    assert read(content).n == content.count("\n") - 1


@pytest.mark.parametrize(
    "content",
    [
        "doc1,doc2,apart\na,b,0.1\nc,d,0.2\ne,f,0.3\n",
        "apart,one,other\n0.1,a,b\n0.2,a,c\n0.3,b,c\n",
        "one,other,apart\n" + "".join(f"{i},{j},0.5\n" for i, j in combinations(range(8), 2) if (i + j) % 3),
    ],
    ids=["by its headings", "distance first", "some pairs of numbers"],
)
def test_other_lists_of_pairs(advice, content):
    assert advice(content, "a list of pairs")
