"""Which reader a file needs, and those that are one call to a library."""

from argparse import Namespace
from pathlib import Path

from gpuclust.cli.reading.damage import damage_named
from gpuclust.cli.reading.delimited import COMPRESSIONS, read_delimited
from gpuclust.cli.reading.sheet import Sheet
from gpuclust.cli.reading.workbooks import read_workbook
from gpuclust.core.memory import require_host

_WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
_PARQUET = ".parquet", ".pq"
ARRAYS = ".npy", ".h5ad"
_UNREAD = ".json", ".jsonl", ".npz", ".zip", ".zst", ".7z", ".tar", ".tgz", ".h5", ".rds", ".mtx", ".feather", ".pkl"
_PARQUET_COPIES = 3  # as read, as numbers, and in the table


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
        return read_workbook(options.file, options)
    return _read_parquet(options.file) if suffix in _PARQUET else read_delimited(options.file, options)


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
