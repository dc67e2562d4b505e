"""A random table in a random dialect comes back the same or stops with a message, and so does a damaged file."""

import csv
import gzip
import io

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

from tests.support.samples import MIXED, NUMBERS

WORDS = ["red", "deep blue", 'say "when"', "a;b", "x, y", "grün", "two\nlines"]
SEEDS = range(4)


def random_column(rng, n):
    if rng.random() < 0.3:
        return rng.permutation(np.resize(rng.choice(WORDS, 2, replace=False), n))
    values = (rng.normal(rng.choice([0, 3]), 1, n) * 10.0 ** rng.integers(-1, 5)).round(rng.integers(0, 5))
    values[2:][rng.random(n - 2) < rng.choice([0, 0.2])] = np.nan
    return values


def random_file(rng, ids, columns):
    separator, comma, grouped = rng.choice(list(",;\t|")), rng.random() < 0.3, rng.random() < 0.2
    missing = rng.choice(["", "NA", "NaN", "#N/A"])

    def spelt(value):
        if isinstance(value, str) or np.isnan(value):
            return value if isinstance(value, str) else missing
        figures = f"{value:{',' * grouped}.4f}".rstrip("0").rstrip(".")
        return figures.translate(str.maketrans(",.", ".,")) if comma else figures

    text = io.StringIO()
    text.write(rng.choice(["", "", "\N{BYTE ORDER MARK}", "# a comment\n", "A title\n\n"]))
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=str(separator), quoting=int(quoting), lineterminator=rng.choice(["\n", "\r\n"]))
    writer.writerow([*[["id"], [""], []][rng.integers(3)], *(f"part {'abcdef'[at]}" for at in range(len(columns)))])
    writer.writerows([name, *map(spelt, row)] for name, *row in zip(ids, *columns, strict=True))
    return text.getvalue()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_table_comes_back_or_stops(read, seed):
    rng, stopped = np.random.default_rng(seed), 0
    for _ in range(60):
        n = rng.integers(8, 30)
        ids, columns = [f"r{row}" for row in range(n)], [random_column(rng, n) for _ in range(rng.integers(2, 6))]
        content = random_file(rng, ids, columns)
        try:
            frame = read(content)
        except ValueError as error:
            stopped += 1
            assert "--" in str(error), content  # noqa: PT017
            continue
        expected = [np.unique(c, return_inverse=True)[1] if c.dtype.kind == "U" else c for c in columns]
        assert frame.ids == ids, content
        assert_array_equal(frame.values.T, expected, content)
    assert stopped < 10


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def workbook(file):
    book = openpyxl.Workbook()
    for line in MIXED.split():
        book.active.append(line.split(","))
    book.save(file)


WHOLE = {
    "mixed.csv": MIXED.encode(),
    "numbers.csv": NUMBERS.encode(),
    "t.csv.gz": gzip.compress(MIXED.encode(), mtime=0),
    "t.phy": b"4\na\nb 1\nc 5 4\nd 6 5 2\n",
    "matrix.csv": b",a,b,c\na,0,,\nb,1,0,\nc,5,4,0\n",
    "t.gct": b"#1.2\n3\t2\nName\tDescription\ta\tb\nx\tna\t1\t2\ny\tna\t3\t4\nz\tna\t5\t9\n",
    "t.npy": saved(lambda file: np.save(file, np.arange(12.0).reshape(6, 2))),
    "t.parquet": saved(lambda file: parquet.write_table(pa.table({"id": list("abc"), "x": [1.5, 2, 9]}), file)),
    "t.xlsx": saved(workbook),
}


def damaged(rng, content):
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(len(content) + 1)
        filling = [b"", rng.bytes(1), bytes([rng.choice(list(b'\0\n\r\t ,;"#-.09e'))])][rng.integers(3)]
        content[at : at + rng.choice([0, 1, 1, 9, len(content)], p=[0.3, 0.3, 0.2, 0.15, 0.05])] = filling
    return bytes(content)


@pytest.mark.parametrize("name", WHOLE)
def test_damaged_bytes_give_a_frame_or_a_message(read, name):
    rng, stopped = np.random.default_rng(0), 0
    for trial in range(60):
        content = damaged(rng, WHOLE[name])
        try:
            frame = read(content, *[[], ["--transpose"], ["--metric", "precomputed"]][trial % 3], name=name)
        except (ValueError, MemoryError) as error:
            stopped += 1
            assert type(error) is ValueError or isinstance(error, MemoryError), content  # noqa: PT017
        else:
            assert frame.ids is None or len(frame.ids) == frame.n == len(frame.values), content
    assert stopped
