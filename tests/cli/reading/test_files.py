"""Formats other than plain CSV, `--transpose`, and files too large for memory."""

import bz2
import gzip
import lzma
from datetime import date

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from gpuclust.core import memory
from tests.support.samples import MIXED, NUMBERS, assert_tree

GENES, SAMPLES = ["11_at", "12_at", "13_s_at", "14_at"], ["s1", "s2", "s3"]
X = np.array([[1.0, 1.2, 0], [1.1, 0, 1.3], [8.0, 8.2, 7.9], [0, 8.0, 8.1]])
ROWS = [[gene, *row] for gene, row in zip(GENES, X.tolist(), strict=True)]


def text(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def assert_genes(frame):
    assert frame.ids == GENES
    assert_array_equal(frame.values, X)


@pytest.mark.parametrize(
    ("name", "library"), [("t[1].csv.gz", gzip), ("T.CSV.GZ", gzip), ("t.Bz2", bz2), ("t.XZ", lzma)]
)
def test_compressed(read, name, library):
    assert_genes(read(library.compress(text([["id", *SAMPLES], *ROWS]).encode()), name=name))


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("quote", ["", '"'])
def test_r_write_table(read, separator, quote):
    def quoted(rows):
        return text([[f"{quote}{c}{quote}" if isinstance(c, str) else c for c in row] for row in rows], separator)

    assert_genes(read(quoted([SAMPLES, *ROWS])))
    assert_genes(read(quoted([["gene", *SAMPLES], *([str(at + 1), *row] for at, row in enumerate(ROWS))])))


def test_a_header_that_may_have_lost_a_name(read, advice):
    content = text([["gene", "s1", "s2"], *ROWS], ",")
    assert_genes(read(content, *advice(content, "line 1 has 3 names for 4 columns")["--header"]))


GEO = [["!Series_title", '"A, b"'], *[["!Sample_title", *SAMPLES]] * 150, [], ["!series_matrix_table_begin"]]
DESCRIBED = [[row[0], "kinase" if at % 2 else "na", *row[1:]] for at, row in enumerate(ROWS)]
EXPRESSION = {
    "geo": [*GEO, ['"ID_REF"', *SAMPLES], *ROWS, ["!series_matrix_table_end"]],
    "soft": [["^DATASET = GDS1"], ["#s1 = one"], ["!dataset_table_begin"], ["ID_REF", *SAMPLES], *ROWS],
    "gct 1.2": [["#1.2"], [4, 3], ["Name", "Description", *SAMPLES], *DESCRIBED],
    "gct 1.3": [["#1.3"], [4, 3, 1, 1], ["id", "kind", *SAMPLES], ["dose", "na", 1, 5, 5], *DESCRIBED],
    "long comment": [*[["## about, this"]] * 250, ["gene", *SAMPLES], *ROWS],
    "cluster 3.0": [["UNIQID", "GWEIGHT", *SAMPLES], *([row[0], 1 + row[1], *row[1:]] for row in ROWS)],
}


@pytest.mark.parametrize("form", EXPRESSION)
def test_expression_tables(read, form):
    assert_genes(read(text(EXPRESSION[form])))
    turned = read(text(EXPRESSION[form]), "--transpose")
    assert turned.ids == SAMPLES
    assert_array_equal(turned.values, X.T)


def test_a_gct_file_that_is_cut_short(read):
    with pytest.raises(ValueError, match="promises 4 rows"):
        read(text(EXPRESSION["gct 1.2"][:-1]))


@pytest.mark.parametrize("content", [MIXED, NUMBERS.replace("\n0", "\nf0")])
def test_a_turned_file_gives_the_same_frame(read, content):
    clean = read(content)
    turned = read(text(zip(*(line.split(",") for line in content.split()), strict=True)), "--transpose")
    assert (turned.ids, turned.variables) == (clean.ids, clean.variables)
    assert_array_equal(turned.values, clean.values)


def test_options_name_columns_or_rows_of_a_turned_file(read):
    content = text([["gene", *SAMPLES], *ROWS])
    assert_array_equal(read(content, "--transpose", "--exclude", "s1").values, X.T[1:])
    assert_array_equal(read(content, "--transpose", "--exclude", "11_at").values, X.T[:, 1:])


@pytest.mark.parametrize("cells", ["BZ900", "A900", "ZZ3", "ZZ1", "ZZ3 CA3 B200", "XFD1048576"])
def test_a_cell_far_from_the_table(read, tmp_path, cells):
    book = openpyxl.Workbook()
    for row in [["gene", *SAMPLES], *ROWS]:
        book.active.append(row)
    for cell in cells.split():
        book.active[cell] = 7
    book.save(tmp_path / "t.xlsx")
    if cells == "XFD1048576":
        with pytest.raises(ValueError, match="far from the table: delete that cell"):
            read(None, name="t.xlsx")
    else:
        assert_genes(read(None, name="t.xlsx"))


def test_workbooks(read, advice, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Made up"])
    sheet = book.create_sheet("the data")
    for row in [[], ["Levels"], ["gene", *SAMPLES, "when"], *([*row, date(2024, 1, 5)] for row in ROWS)]:
        sheet.append([None, *row])
    book.save(tmp_path / "t.XLSX")
    assert_genes(read(None, name="t.XLSX"))
    assert read(None, "--skip", "4", name="t.XLSX").ids == GENES[1:]
    other = book.create_sheet("other")
    for row in [["id", "x"], [7, 1.234], [9, "#DIV/0!"], [12, 950]]:
        other.append(row)
    book.save(tmp_path / "t.XLSX")
    assert_genes(read(None, *advice(None, "several tables", name="t.XLSX")["--sheet"], name="t.XLSX"))
    frame = read(None, "--sheet", "other", name="t.XLSX")
    assert frame.ids == ["7", "9", "12"]
    assert_array_equal(frame.values.ravel(), [1.234, np.nan, 950])


@pytest.mark.parametrize("layout", ["dense", "csr", "csc"])
def test_h5ad(command, layout):
    with h5py.File("t.h5ad", "w") as file:
        for axis, names in (("obs", GENES), ("var", SAMPLES)):
            file[f"{axis}/names"] = names
            file[axis].attrs["_index"] = "names"
        file["obsm/X_pca"] = X[:, :2]
        if layout == "dense":
            file["X"] = X
        else:
            for part in ("data", "indices", "indptr"):
                file[f"X/{part}"] = getattr(scipy.sparse.coo_array(X).asformat(layout), part)
            file["X"].attrs.update({"encoding-type": f"{layout}_matrix", "shape": X.shape})
    for arguments, ids, table in (
        ([], GENES, X),
        (["--transpose"], SAMPLES, X.T),
        (["--sheet=X_pca"], GENES, X[:, :2]),
    ):
        assert command("cluster", "t.h5ad", "--tree", "z.npy", *arguments).ids == ids
        assert_tree(table, "ward")
    assert "--sheet with one of X_pca, X" in command("cluster", "t.h5ad", "--sheet", "raw").error


@pytest.mark.parametrize("line", [b"1.5,2.5\n", b"1"], ids=["rows", "one endless line"])
@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_text_too_large_for_memory_is_refused_from_its_start(read, monkeypatch, name, line):
    monkeypatch.setattr(memory, "free_host_memory", lambda: 10**7)
    content = line * (2**20 // len(line))
    content = (gzip.compress(content) * 2000 if name.endswith("gz") else content * 8) + b"\xff"  # an end never reached
    with pytest.raises(MemoryError, match=r"reading .* needs at least"):
        read(content, name=name)


def test_parquet_too_large_for_memory_is_refused(read, monkeypatch):
    monkeypatch.setattr(memory, "free_host_memory", lambda: 10**7)
    with pytest.raises(MemoryError, match=r"reading .* needs at least"):
        read(pa.table({"x": np.zeros(4_000_000, np.int8)}))


def test_a_variable_of_a_turned_file_may_be_a_weight(read):
    assert read("name,al,bo,cy\nheight,1.7,1.8,1.6\nweight,60,80,55\n", "--transpose").ids == ["al", "bo", "cy"]
