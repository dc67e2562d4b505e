"""Files as people save them give the clean file's table, or a message with the option that settles it."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from tests.support.samples import MIXED, NUMBERS, as_csv

IDS = ["007", "008", "010", "011", "012", "013"]
VALUES = np.array([[1.5, 1200.5], [2.25, 1310], [1.75, 1150.25], [9.5, -300], [8.25, -420.5], [9, -350]])
SEMICOLONS = NUMBERS.replace(",", ";")
COMMAS = SEMICOLONS.replace(".", ",")
HEADER, BODY = NUMBERS.split("\n", 1)


def kinds(table):
    return {variable.name: variable.kind for variable in table.variables}


SAME = {
    "clean": NUMBERS,
    "semicolons": SEMICOLONS,
    "tabs": NUMBERS.replace(",", "\t"),
    "pipes": NUMBERS.replace(",", "|"),
    "aligned": NUMBERS.replace(",", "   "),
    "padded": NUMBERS.replace(",", " , "),
    "byte-order mark": "\N{BYTE ORDER MARK}" + NUMBERS,
    "crlf": NUMBERS.replace("\n", "\r\n"),
    "cr": NUMBERS.replace("\n", "\r"),
    "empty rows": NUMBERS.replace("\n010", "\n\n  \n,,\n010") + ",,\n",
    "title": "Catch of 2024\n\n" + NUMBERS,
    "padded title": "Catch of 2024,,\n,,\n" + NUMBERS,
    "title with commas": "Catch, by boat, in kg\n" + COMMAS,
    "comments": "# exported, at noon, by, hand\n# v2\n" + NUMBERS,
    "sep line": "sep=;\n" + SEMICOLONS,
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', NUMBERS),
    "trailing separator": NUMBERS.replace("\n", ",\n"),
    "trailing separator below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "row names as R writes them": NUMBERS.removeprefix("id,").replace(",", "\t"),
    "decimal commas": COMMAS,
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', NUMBERS),
    "thousands commas": re.sub(r",1(\d{3}\S*)", r',"1,\1"', NUMBERS),
    "thousands points": re.sub(r";1(\d{3})", r";1.\1", COMMAS),
    "thousands spaces": re.sub(r";1(\d{3})", ";1\N{NO-BREAK SPACE}\\1", COMMAS),
    "minus sign": NUMBERS.replace("-", "\N{MINUS SIGN}"),
    "brackets": re.sub(r"-(\S+)", r"(\1)", NUMBERS),
    "units": HEADER + "\n" + BODY.replace("\n", " kg\n"),
    "currency": re.sub(r"(?m),(-?)([\d.]+)$", r",\1$\2", NUMBERS),
    "currency code": re.sub(r"(?m),(-?[\d.]+)$", r",USD \1", NUMBERS),
    "a mark for each column": re.sub(r"(?m)\.(\d+)$", r",\1", SEMICOLONS),
    "remarks": HEADER + ",remarks\n" + BODY.replace("\n", ",checked\n"),
    "reversed": "\n".join(",".join([*line.split(",")[1:], line.split(",")[0]]) for line in NUMBERS.split()),
}


@pytest.mark.parametrize("form", SAME)
def test_the_same_table(read, form):
    table = read(SAME[form])
    assert table.ids == IDS
    assert_array_equal(table.values, VALUES)


SETTLED = {
    "utf-16": (NUMBERS.encode("utf-16"), "not utf-8", "--encoding utf-16"),
    "cp1252": (NUMBERS.replace("mass", "maß").encode("cp1252"), "not utf-8", "--encoding cp1252"),
    "units row": (f"{HEADER}\n,cm,g\n{BODY}", "line 2 looks like more of the header", "--skip 2"),
    "two headers": (f"fish,sizes,\n{NUMBERS}", "line 1 leaves columns unnamed", "--skip 1"),
    "totals": (NUMBERS + "Total,32.25,2590.25\n", "line 8 looks like a summary", "--skip 8"),
    "unnamed totals": (NUMBERS + ",32.25,2590.25\n", "line 8 looks like a summary", "--skip 8"),
    "means": (NUMBERS + "Mean,5.4,431.7\n", "line 8 looks like a summary", "--skip 8"),
    "footer": (NUMBERS + "Source: the harbour\n", "line 8 has 1 cell where the table has 3", "--skip 8"),
    "long row": (NUMBERS + "014,1,5,1200\n", "line 8 has 4 cells", "--skip 8"),
    "numbers as names": ("fish,7,3\n" + BODY.replace("\n0", "\nf0").replace("007", "f007"), "line 1", "--header"),
}


@pytest.mark.parametrize("form", SETTLED)
def test_the_message_names_the_option_that_settles_it(read, form):
    content, cause, remedy = SETTLED[form]
    with pytest.raises(ValueError, match=f"{cause}.*{remedy}"):
        read(content)
    assert_array_equal(read(content, *remedy.split()).values, VALUES)


def test_a_last_row_called_total_can_be_kept(read):
    assert read(NUMBERS + "Total,1,2\n", "--keep-last").ids[-1] == "Total"


@pytest.mark.parametrize("cell", ["", "NA", "n/a", "#DIV/0!", "NaN", "?"])
def test_missing_values_among_numbers(read, cell):
    assert_array_equal(read(NUMBERS.replace("2.25", cell)).values, np.where(VALUES == 2.25, np.nan, VALUES))


@pytest.mark.parametrize("cell", ["about 10", "<5", "None", "-", "2 cm", "inf", "1.2.3"])
def test_a_stray_cell_is_named(read, cell):
    content = NUMBERS.replace("2.25", cell)
    with pytest.raises(ValueError, match=f"line 3, column length: {cell!r}.*--gaps"):
        read(content)
    assert np.isnan(read(content, f"--gaps={cell}").values[1, 0])


def test_a_stray_cell_far_down_is_named(read):
    with pytest.raises(ValueError, match="line 30002, column y: 'x'"):
        read("x,y\n" + "1.5,2\n" * 30_000 + "1,x\n")


def test_a_mark_that_could_be_either(read):
    content = "id;x\na;1,234\nb;2,500\nc;7\n"
    with pytest.raises(ValueError, match=r"'1,234'.*--decimal"):
        read(content)
    assert read(content, "--decimal", ",").values.ravel().tolist() == [1.234, 2.5, 7]
    assert read(content, "--decimal", ".").values.ravel().tolist() == [1234, 2500, 7]


def test_two_marks_in_one_file(read):
    with pytest.raises(ValueError, match=r"line 3, column length: '2\.25'.*decimal mark is ','"):
        read(COMMAS.replace("2,25", "2.25"))


def test_one_column_of_decimal_commas_is_not_two_columns(read):
    content = "x\n1,5\n2,5\n7,25\n"
    with pytest.raises(ValueError, match="--sep"):
        read(content)
    assert read(content, "--sep", ";").values.ravel().tolist() == [1.5, 2.5, 7.25]


@pytest.mark.parametrize(
    ("top", "rows"),
    [("", 3), ("# by savetxt\n", 3), ("x,y\n", 3), ("2h,4h\n", 3), ("4.5,1\n", 4)],
)
def test_a_header_is_told_from_a_row(read, top, rows):
    assert read(top + "1.5,2\n3,4\n9,1\n").n == rows


@pytest.mark.parametrize("top", ["country,1990,2000", "gene,0,10", ",0,1"])
def test_numbers_as_column_names(read, top):
    assert read(top + "\na,1.5,2\nb,3,4\nc,9,1\n").ids == ["a", "b", "c"]


@pytest.mark.parametrize("content", ["0,1\n1.5,2\n3,4\n", "red,big\nred,small\nblue,big\n"])
def test_a_first_row_that_could_be_either(read, content):
    with pytest.raises(ValueError, match="--header or --no-header"):
        read(content)
    assert read(content, "--no-header").n == 3


def test_kinds_of_columns(read):
    table = read(MIXED)
    assert kinds(table) == {"age": "interval", "city": "nominal", "pet": "nominal", "member": "symmetric"}
    assert not np.isnan(table.values).any()  # None is an answer


@pytest.mark.parametrize("city", ["york", "YORK", " York ", "York."])
def test_spellings_of_one_answer(read, city):
    assert_array_equal(read(MIXED.replace("York", city, 1)).values, read(MIXED).values)


def test_a_tick_box(read):
    assert_array_equal(read(MIXED.replace(",no", ",").replace(",yes", ",x")).values, read(MIXED).values)


def test_short_codes_that_differ_in_case(read):
    content = "x,allele\n1.5,Aa\n2,AA\n3,aa\n4,Aa\n"
    with pytest.raises(ValueError, match=r"'Aa' and 'AA'.*--types allele=nominal"):
        read(content)
    assert len(set(read(content, "--types", "allele=nominal").values[:, 1])) == 3


def test_na_among_codes(read):
    content = "x,region\n1.5,EU\n2,NA\n3,EU\nNA,AS\n"
    with pytest.raises(ValueError, match=r"line 3, column region.*--gaps ''"):
        read(content)
    assert np.isnan(read(content, "--gaps", "").values).sum(axis=0).tolist() == [1, 0]
    assert np.isnan(read(content, "--gaps", "NA").values).sum(axis=0).tolist() == [1, 1]


def test_padded_codes_are_not_taken_for_amounts(read):
    content = "id,x,zip\na,1.5,02139\nb,2,02139\nc,3,94110\n"
    with pytest.raises(ValueError, match="--types zip=nominal"):
        read(content)
    assert kinds(read(content, "--types", "zip=nominal"))["zip"] == "nominal"


def test_levels(read):
    assert read(MIXED, "--levels", "pet=None,cat,dog").values[:, 2].tolist() == [0, 0, 1, 2, 2, 1]
    with pytest.raises(ValueError, match="line 5, column pet: 'dog' is not one of"):
        read(MIXED, "--levels", "pet=None,cat")
    with pytest.raises(ValueError, match="--levels pet="):
        read(MIXED, "--types", "pet=ordinal")


def test_columns_that_are_left_out_are_named(read, capsys):
    rows = range(12)
    columns = {
        "": rows,
        "when": [f"2024-03-{row + 1:02}" for row in rows],
        "customerId": [900 + 7 * row for row in rows],
        "comment": [f"said {'o' * row}h" for row in rows],
        "blank": [""] * 12,
        "store_id": [row % 3 for row in rows],
        "spend": [row**2 for row in rows],
    }
    table = read(as_csv(",".join(columns), *columns.values()))
    assert table.id_name == "customerId"
    assert kinds(table) == {"store_id": "nominal", "spend": "interval"}
    left_out = re.findall(r"left out: +(\w+)", capsys.readouterr().err)
    assert left_out == ["column1", "when", "comment", "blank"]


def test_choosing_columns(read):
    assert list(kinds(read(MIXED, "--columns", "Pet,age"))) == ["pet", "age"]
    assert list(kinds(read(MIXED, "--exclude", "pet,age"))) == ["city", "member"]
    assert read(MIXED, "--id", "age").ids[0] == "23"
    assert read(MIXED, "--id", "none").ids is None
    with pytest.raises(ValueError, match="no column 'town'; the file has name, age"):
        read(MIXED, "--columns", "town")


@pytest.mark.parametrize(
    ("name", "ids"), [("gene", "A B A C"), ("plot", "1001 1002 1003 1004"), ("customerid", "52 7 913 48")]
)
def test_ids_that_are_not_clustered_by(read, name, ids):
    table = read(as_csv(f"{name},x", ids.split(), [1.5, 2, 9, 8]))
    assert (table.ids, list(kinds(table))) == (ids.split(), ["x"])


def test_distinct_measurements_are_no_id(read):
    table = read("age,index,no\n23,0.5,7\n31,0.7,90\n64,0.1,12\n")
    assert (table.ids, table.values.shape) == (None, (3, 3))


def test_parquet_types(read):
    size = pa.DictionaryArray.from_arrays([2, 0, 1, 0], ["small", "medium", "large"], ordered=True)
    columns = {
        "sku": ["01", "02", "03", "04"],
        "price": [1.5, None, 3.0, 4.0],
        "size": size,
        "shop": pa.array(["7", "8", "7", "8"]).dictionary_encode(),
        "sold": [True, False, None, True],
        "day": pa.array([1, 2, 3, 3], pa.date32()),
        "extra": [{"a": 1}] * 4,
        "unknown": [np.nan] * 4,
        "vector": pa.array([[1, 2], [3, 4], [5, 6], [7, 8]], pa.list_(pa.float32())),
    }
    table = read(pa.table(columns))
    assert table.ids == columns["sku"]
    assert list(kinds(table).values()) == ["interval", "ordinal", "nominal", "symmetric", "interval"]
    nan = np.nan
    expected = [[1.5, 2, 0, 1, 1, 2], [nan, 0, 1, 0, 3, 4], [3, 1, 0, nan, 5, 6], [4, 0, 1, 1, 7, 8]]
    assert_array_equal(table.values, expected)


@pytest.mark.parametrize("text", [pa.string(), pa.string_view(), pa.large_string()])
def test_parquet_numbers_stored_as_text(read, text):
    table = read(pa.table({"x": pa.array(["1.5", None, "NaN", "4"], text), "y": pa.array(["7", " 2", "9", "?"], text)}))
    assert_array_equal(table.values.T, [[1.5, np.nan, np.nan, 4], [7, 2, 9, np.nan]])


def test_one_point_among_many_whole_numbers_is_seen(read):
    with pytest.raises(ValueError, match=r"'1\.000'.*--decimal"):
        read("x;y\n" + "3;4\n" * 30_001 + "1.000;5\n3;4\n")


def test_vectors_of_unequal_length(read):
    with pytest.raises(ValueError, match="row 1, column v"):
        read(pa.table({"v": [[1.0, 2.0], [3.0], [4.0, 5.0]]}))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "", "no rows"),
        ("t.csv", "id,x\n", "at least two rows"),
        ("t.csv", "id,x\na,1\n", "at least two rows"),
        ("t.csv", 'id,x\na,1\nb,2\nc,"3\nd,4\ne,5\n', "line 4"),
        ("t.csv", 'x,note\n1.5,a\n2,a\n3,"b\n4,b\n5,a\n', "line 4.*quote"),
        ("t.xlsx", "PK", "not a whole workbook"),
        ("t.json", "{}", "save the table as CSV"),
        ("t.csv.gz", "id,x\n1,2\n", "damaged or cut short"),
        ("t.npy.gz", "", "unpack"),
        ("t.parquet", "id,x\n", "not a whole Parquet file"),
        ("t.npy", "id,x\n1,2\n", "not a .npy file"),
    ],
)
def test_files_with_no_table(cluster, name, content, cause):
    assert re.search(cause, cluster(content, name=name).error)
    assert [path.name for path in Path().iterdir()] == [name]
