"""Which reader a file needs, and those that are one call to a library."""

import zipfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gpuclust.cli.messages import option, say
from gpuclust.cli.reading.delimited import COMPRESSIONS, read_delimited
from gpuclust.cli.reading.layout import lay_out
from gpuclust.cli.reading.sheet import Sheet
from gpuclust.core.extras import require
from gpuclust.core.memory import require_host

_WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
_PARQUET = ".parquet", ".pq"
ARRAYS = ".npy", ".h5ad"
_UNREAD = ".json", ".jsonl", ".npz", ".zip", ".zst", ".7z", ".tar", ".tgz", ".h5", ".rds", ".mtx", ".feather", ".pkl"
_PARQUET_COPIES = 3  # as read, as numbers, and in the table
_WORKBOOK_GROWTH = 4  # bytes of memory for a byte of XML


def file_format(options: Namespace) -> str:
    """The suffix that decides how the file is read. Refuses the options that such a file has no use for."""
    path: Path = options.file
    suffix = path.suffix.lower()
    if compressed := suffix in COMPRESSIONS:
        suffix = Path(path.stem).suffix.lower()
    if suffix in _UNREAD:
        raise ValueError(f"{suffix} files cannot be read: save the table as CSV, TSV, .xlsx, Parquet, .h5ad or .npy")
    if compressed and suffix in (*_WORKBOOKS, *_PARQUET, *ARRAYS):
        raise ValueError(f"only text can be read compressed: unpack {path} first")
    if options.skip and suffix in (*_PARQUET, *ARRAYS):
        raise ValueError(f"--skip counts lines, which a {suffix} file does not have")
    if options.sheet and suffix not in (*_WORKBOOKS, ".h5ad"):
        raise ValueError("--sheet is for workbooks and .h5ad files")
    return suffix


def read_sheet(options: Namespace, suffix: str) -> Sheet:
    if suffix in _WORKBOOKS:
        return _read_workbook(options.file, options)
    return _read_parquet(options.file) if suffix in _PARQUET else read_delimited(options.file, options)


@contextmanager
def damage_named(path: Path, kind: str) -> Iterator[None]:
    """Each library has errors of its own for a damaged file, and the panics of Rust are not even `Exception`s."""
    path.open("rb").close()  # a file that is absent is not damaged
    try:
        yield
    except (MemoryError, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise ValueError(f"{path} is not a {kind}: {error}") from error


def _read_parquet(path: Path) -> Sheet:
    from pyarrow import parquet

    with damage_named(path, "whole Parquet file"), path.open("rb") as file:
        stored = parquet.ParquetFile(file)
        about = stored.metadata  # asked about a damaged column, it would abort the process
        unpacked = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        require_host(_PARQUET_COPIES * max(unpacked, 8 * about.num_rows * about.num_columns), f"reading {path}")
        table = stored.read()
        table.validate(full=True)
        index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    keys = tuple(column for column, name in enumerate(table.column_names) if name in index)
    return Sheet(table.column_names, [column.combine_chunks() for column in table.columns], keys=keys)


def _read_workbook(path: Path, options: Namespace) -> Sheet:
    require("python_calamine", "cli", f"reading {path.suffix}")
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with damage_named(path, "whole workbook"), path.open("rb") as file:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                require_host(_WORKBOOK_GROWTH * sum(part.file_size for part in archive.infolist()), f"reading {path}")
        book = CalamineWorkbook.from_filelike(file)
        usual = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
        shown = [about.name for about in book.sheets_metadata if (about.typ, about.visible) == usual]
        names = [name for name in book.sheet_names if name == options.sheet] if options.sheet else shown
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    if not sheets:
        raise ValueError(f"there is no sheet {options.sheet!r}; the workbook has {', '.join(book.sheet_names)}")
    filled = [sheet for sheet in sheets if sheet.height > 2] or sheets[:1]
    sheet, *others = [sheet for sheet in filled if sheet.width > 1] or filled
    if others:
        choices = " or ".join(option("--sheet", table.name) for table in (sheet, *others))
        raise ValueError(f"the workbook has several tables: pass {choices}")
    say("sheet", sheet.name)
    rows = enumerate(([*map(_cell_text, row)] for row in sheet.to_python()), (sheet.start or (0, 0))[0] + 1)
    return lay_out(((n, row) for n, row in rows if n not in options.skip and any(map(str.strip, row))), None, options)


def _cell_text(cell: Any) -> str:
    """A workbook stores whole numbers, ids among them, as floats."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell)
