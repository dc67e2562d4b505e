"""A guess that changes the clusters needs strong evidence. Otherwise the reader stops, and its advice works."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from tests.support.samples import as_csv

X = np.random.default_rng(0).normal(50, 9, 12).round(2)
SCATTERED = [61617, 61618, 61620, 61629, 61633, 61640, 61688, 61701, 61702, 61730, 61733, 61790]
REPEATING = [12, 71, 12, 75, 18, 71, 12, 70, 18, 75, 71, 13]
COUNTER = list(range(1, 13))


def used(frame):
    return [variable.name for variable in frame.variables]


@pytest.mark.parametrize("name", ["rownames", "SEQN", "OBJECTID", "Unnamed: 0", "...1", "", "PassengerId", "zip"])
@pytest.mark.parametrize("ids", [SCATTERED, COUNTER])
def test_ids_are_known_by_their_name(read, name, ids):
    frame = read(as_csv(f"{name},x", ids, X))
    assert (frame.ids, used(frame)) == (list(map(str, ids)), ["x"])


@pytest.mark.parametrize("name", ["No.", "#", "index", "Obs", "pid"])
def test_a_hint_and_a_count_make_an_id(read, name):
    assert used(read(as_csv(f"{name},x", COUNTER, X))) == ["x"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *[(name, REPEATING) for name in ("%", "NO", "#", "$", "lipid", "index")],
        ("NO", [f"{x}".replace(".", ",") for x in X]),
        ("dose", COUNTER),
        ("salary", SCATTERED),
        ("strength", [23, 25, 27, 61, 64, 70, 71, 80, 85, 90, 93, 99]),
    ],
)
def test_measurements_are_no_ids(read, name, values):
    frame = read(as_csv(f"{name},x", *([f'"{cell}"' for cell in column] for column in (values, REPEATING))))
    assert (frame.ids, [variable.kind for variable in frame.variables]) == (None, ["interval"] * 2)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("level", COUNTER),
        ("level", COUNTER[::-1]),
        ("akte", SCATTERED),
        ("NO", SCATTERED[::-1]),
        ("ID", X.tolist()),
        ("akte", [4821, 1937, 9004, 377, 6550, 2718, 8123, 5009, 731, 3346, 7782, 1204]),
    ],
)
def test_a_column_that_could_be_either_is_asked_about(read, advice, name, values):
    content = as_csv(f"{name},x", values, X)
    options = advice(content, f"column {name} could number the rows or measure them")
    assert read(content, *options["--id"]).ids == list(map(str, values))
    assert used(read(content, *options["--exclude"])) == ["x"]
    assert used(read(content, *options["--types"])) == used(read(content, "--id", "none")) == [name, "x"]


def test_large_numbers_in_a_series_or_after_names_are_measurements(read):
    large = [4821, 1937, 9004, 377, 6550, 2718, 8123, 5009, 731, 3346, 7782, 1204]
    assert used(read(as_csv("x1,x2", large, X))) == ["x1", "x2"]
    assert used(read(as_csv(",gdp,x", "abcdefghijkl", large, X))) == ["gdp", "x"]


def test_a_doubtful_column_is_not_dropped_beside_an_id(advice):
    assert advice(as_csv("id,x,level", "abcdefghijkl", X, COUNTER), "column level could")


@pytest.mark.parametrize("name", [None, "strength"])
def test_a_pandas_index_in_parquet_is_the_id(read, name):
    frame = read(pa.Table.from_pandas(pd.DataFrame({"x": X}, pd.Index(REPEATING, name=name))))
    assert (frame.ids, used(frame)) == (list(map(str, REPEATING)), ["x"])


@pytest.mark.parametrize(
    ("words", "distinct"),
    [("Y T F N", 4), ("Y F", 2), ("T N F", 3), ("yes Y no N", 2), ("TRUE t False F", 2), ("yes true no", 2)],
)
def test_only_opposites_are_truths(read, words, distinct):
    frame = read(as_csv("id,code", range(12), (words.split() * 6)[:12]))
    assert len(np.unique(frame.values)) == distinct


@pytest.mark.parametrize("words", ["1st 2nd 3rd Crew", "<5 >5", "<1 1-2 >2", "1._Single 2._Married"])
def test_classes_named_with_figures_are_categories(read, words):
    assert read(as_csv("x,class", X, (words.split() * 6)[:12]).replace("_", " ")).variables[1].kind == "nominal"


DATES = (
    "%Y%m%d|%d%m%Y|%m%d%Y|%Y%m%d%H%M%S|%Y%m|%Y-%m|%m/%Y|%b %d, %Y|%B %d %Y|%d %b %Y|%d%b%Y|%b-%y|%a, %d %b %Y %H:%M|"
    "%d-%b|%YQ%w|%d. Janvier %Y|%Y-%m-%dT%H:%M|%d.%m.%Y|%Y年%m月%d日"
)


@pytest.mark.parametrize("form", DATES.split("|"))
def test_dates_are_left_out(read, form):
    days = pd.to_datetime(["2024-01-05", "2024-03-17", "2023-11-30", "2022-06-01"] * 3)
    assert used(read(as_csv("seen,x", [f'"{day:{form}}"' for day in days], X))) == ["x"]


def test_large_amounts_are_no_dates(read):
    assert used(read(as_csv("debt,x", [20240101, 20241399, 19990000] * 4, X))) == ["debt", "x"]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("other", [X[:6], [3, 9, 3, 4, 9, 7]])
def test_ticked_boxes_are_not_taken_for_decimals(read, advice, separator, other):
    ticked = ["1,2", "1,3", "2", "2,4", "3", "1,2"]
    content = pd.DataFrame({"ticked": ticked, "x": other}).to_csv(index=False, sep=separator)
    options = advice(content, "line 2, column ticked: '1,2' could be a decimal number or a list")
    assert_array_equal(read(content, *options["--types"]).values.T, [[0, 1, 2, 3, 4, 0], other])
    assert_array_equal(read(content, *options["--decimal"]).values.T, [[1.2, 1.3, 2, 2.4, 3, 1.2], other])


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize("cell", ["1.010", "1.234"])
def test_a_point_among_hundreds_is_asked_about(read, advice, separator, cell):
    content = f"x,y\n950,3\n990,4\n{cell},3\n".replace(",", separator)
    assert advice(content, f"line 4, column x: '{cell}' could have a decimal or a thousands")["--decimal"]
    assert read(content, "--decimal", ",").values[2, 0] == int(cell.replace(".", ""))
    assert read(content, "--decimal", ".").values[2, 0] == float(cell)


def test_a_column_of_thousands_beside_whole_numbers_is_asked_about(read, advice):
    content = "rent\trooms\n1.950\t3\n2.400\t5\n1.275\t3\n"
    assert advice(content, "line 2, column rent: '1.950' could have a decimal or a thousands")["--decimal"]
    assert read(content, "--decimal", ",").values[0, 0] == 1950
    for clear in (content.replace("\t5", "\t4.5"), content.replace("2.400", "0.400"), content.replace("\t", ",")):
        assert read(clear).values[0, 0] == read(content, "--decimal", ".").values[0, 0] == 1.95


@pytest.mark.parametrize("cells", ["1.010 2.500 3.125", "2 1.234 3.125", "150 123.456 170", "0 1.250 2.500"])
def test_three_decimals_are_decimals(read, cells):
    assert read(as_csv("x", cells.split())).values.ravel().tolist() == list(map(float, cells.split()))


HEAD, BODY = "name,a,b,c\n", "ash,1,20,0.5\nelm,2,31,0.25\nfir,8,12,1.5\noak,9,44,2\nyew,7,15,3\n"
ANSWERS = "".join(f"R{row},{'Pear,Bus' if row % 3 else 'Plum,Car'}\n" for row in range(12))
STRAYS = {  # the text above and below the body, and the lines at fault
    "totals above": (HEAD + "Total,27,122,7.25\n", BODY, "", "2"),
    "totals by another name": (HEAD + "World,27,122,1.4\n", BODY, "", "2"),
    "totals with a rate": (HEAD, BODY, "Forest,27,122,1.45\n", "7"),
    "statistics": (HEAD, BODY, "mean,5.4,24.4,1.45\nstd,3.6,13,1.1\n", "7-8"),
    "unlabelled means": (HEAD, BODY, ",5.4,24.4,1.45\n", "7"),
    "subtotal": (HEAD + BODY[:27] + "North total,3,51,0.75\n", BODY[27:], "", "4"),
    "an average by another name": (HEAD, BODY, "National average,5,24,1.5\n", "7"),
    "few answers": ("id,Q1,Q2\nRecord,Which fruit?,How?\n", ANSWERS[:48], "", "2"),
    "weights": (HEAD + "EWEIGHT,1,1,1\n", BODY, "", "2"),
    "names and units": (HEAD + "tree,age,girth,lean\n,y,cm,deg\n", BODY, "", "2-3"),
    "header again": (HEAD + BODY[:27] + HEAD, BODY[27:], "", "4"),
    "questions": ("id,Q1,Q2\nResponse,Which fruit?,How?\nrecord,QID1,QID2\n", ANSWERS, "", "2-3"),
    "one question row": ("id,Q1,Q2\n,Response,Response\n", ANSWERS, "", "2"),
    "footnote": ("kind,a,b\n", "oak,1,2.5\nelm,2,4\noak,7,1\nelm,8,3\noak,3,3\n", "Source: us,,\n", "7"),
}


@pytest.mark.parametrize("form", STRAYS)
def test_rows_that_are_not_data(read, advice, form):
    *parts, lines = STRAYS[form]
    content = "".join(parts)
    options = advice(content, f"lines? {lines} looks? like")
    first, last = int(lines[0]), int(lines[-1])
    clean = "".join(line for at, line in enumerate(content.splitlines(True), 1) if not first <= at <= last)
    assert_array_equal(read(content, *options["--skip"]).values, read(clean).values)
    if "units" not in form and "again" not in form:  # text among numbers cannot be kept
        assert read(content, *options["--keep-all"]).n == content.count("\n") - 1


@pytest.mark.parametrize("row", ["Total Raisin Bran,3,9,1\n", "Max,3,9,1\n", "Sd,3,9,1\n", "ash,27,9,1\n"])
def test_rows_that_are_data(read, row):
    assert read(HEAD + BODY + row).n == read(HEAD + row + BODY).n == 6


def test_a_rare_first_answer_is_data(read):
    assert read("id,Q1,Q2\nR99,Fig,Bus\n" + ANSWERS).n == 13


def test_a_column_of_totals_is_left_out_unless_it_is_named(read):
    content = "a,b,Total\n1,2,3\n4,1,5\n7,7,14\n"
    assert used(read(content)) == ["a", "b"]
    assert used(read(content, "--types", "Total=interval")) == used(read(content.replace("14", "9")))


def test_ranges_of_lines(read):
    assert read(HEAD + BODY, "--skip", "2,4-5").ids == ["elm", "yew"]
    assert read(HEAD + BODY, "--skip", "5-", "--skip", "2").ids == ["elm", "fir"]
    assert read(HEAD + BODY).n == 5
