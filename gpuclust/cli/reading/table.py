"""From a file to the table that is clustered: which column is the id, which are used, and as what."""

import re
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpuclust.cli.messages import count, option, say
from gpuclust.cli.reading import spelling
from gpuclust.cli.reading.columns import Column, Variable
from gpuclust.cli.reading.delimited import read_delimited
from gpuclust.cli.reading.sheet import Sheet
from gpuclust.inputs.arrays import count_rows
from gpuclust.inputs.errors import listed

_SAMPLED_CELLS = 20_000  # from which the decimal mark is read
_SUMMARY = re.compile(r"(grand |sub-?)?totals?:?|sum:?|mean|average", re.IGNORECASE)
_NAMED = 20  # columns of a kind that are listed by name


class Table(NamedTuple):
    """What is clustered."""

    n: int
    values: np.ndarray  # (n, d) with NaN for gaps, or distances
    variables: list[Variable]
    id_name: str = "row"
    ids: list[str] | None = None  # without them, rows are numbered from 0
    sheet: Sheet | None = None

    def columns(self) -> list[Variable]:
        """The variable that each column of `values` belongs to."""
        return [v for v in self.variables for _ in range(v.values.shape[1] if v.values.ndim == 2 else 1)]

    def place(self, row: int) -> str:
        """A row, for a message."""
        place = f"row {row}" if self.sheet is None else self.sheet.place(row)
        return place if self.ids is None else f"{place} ({self.ids[row]})"

    def title(self, column: int) -> str:
        """A column of `values`, for a message."""
        return f"column {column if self.sheet is None else self.columns()[column].name}"


def read_table(options: Namespace) -> Table:
    path: Path = options.file
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".npz", ".zip"):
        raise ValueError(f"{suffix} files cannot be read: save the table as CSV, TSV, Parquet or .npy")
    if suffix == ".npy":
        return _read_array(path, options)
    sheet = _read_parquet(path) if suffix in (".parquet", ".pq") else read_delimited(path, options)
    return _interpret(sheet, options)


def _read_array(path: Path, options: Namespace) -> Table:
    if options.id or options.columns or options.exclude or options.types or options.levels or options.gaps:
        raise ValueError("a .npy file has no column names or text, so options about them do not apply")
    try:
        array = np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise ValueError(f"{path} is not a .npy file of numbers: {error}") from error
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2):
        raise ValueError(f"{path} must hold a table of numbers, not {array.dtype} of shape {array.shape}")
    precomputed = options.metric == "precomputed"
    values = array[:, None] if array.ndim == 1 and not precomputed else array
    rows = count_rows(values.shape, precomputed)
    say("read", f"distances among {count(rows, 'row')}" if precomputed else f"{rows:,} by {values.shape[1]:,} numbers")
    say("id", "the row number, from 0")
    return Table(rows, values, [Variable("column", "symmetric" if array.dtype == bool else "interval", values)])


def _read_parquet(path: Path) -> Sheet:
    from pyarrow import parquet

    with path.open("rb") as file:
        try:
            table = parquet.ParquetFile(file).read()
        except pa.ArrowInvalid as error:
            raise ValueError(f"{path} is not a whole Parquet file: {error}") from error
    return Sheet(table.column_names, [column.combine_chunks() for column in table.columns])


def _interpret(sheet: Sheet, options: Namespace) -> Table:
    if (n := len(sheet.columns[0]) if sheet.columns else 0) < 2:
        raise ValueError(f"clustering needs at least two rows, but the file has {n}")
    say("read", f"{count(n, 'row')}, {count(len(sheet.names), 'column')}")
    columns = [Column(sheet, index, options.gaps) for index in range(len(sheet.names))]
    kinds = {sheet.find(name, "--types"): kind for name, kind in options.types}
    levels = {sheet.find(name, "--levels"): order for name, order in options.levels}
    chosen = [sheet.find(name, "--columns") for name in options.columns]
    excluded = {sheet.find(name, "--exclude") for name in options.exclude}
    wanted = {*chosen, *kinds, *levels} - excluded
    key = _choose_id(sheet, columns, options.id, wanted)

    used, left_out = [], defaultdict(list)
    for index in dict.fromkeys(chosen or range(len(columns))):
        if index in excluded or (index == key and index not in wanted):
            continue
        if reason := None if index in wanted else columns[index].why_unusable():
            left_out[reason].append(columns[index].name)
        else:
            used.append(index)
    for reason, names in left_out.items():
        say("left out", f"{_names(names)} ({reason})")
    if not used:
        raise ValueError("no column is left to cluster by: name some with --columns")
    marks = [options.decimal] * len(used) if options.decimal else _decimal_marks(sheet, [columns[i] for i in used])
    variables = [columns[i].variable(kinds.get(i), levels.get(i), mark) for i, mark in zip(used, marks, strict=True)]
    if sheet.lines is not None and not options.keep_last:
        _refuse_summary_row(sheet, columns[key or 0], variables)
    _describe(variables)
    values = variables[0].values.reshape(n, -1) if len(used) == 1 else np.column_stack([v.values for v in variables])
    if key is None:
        return Table(n, values, variables, sheet=sheet)
    ids = columns[key].text.fill_null("").to_pylist()
    if repeats := n - len(set(ids)):
        say("note", f"{count(repeats, 'row')} with the id of an earlier row; every row is kept, in the file's order")
    name = sheet.names[key]
    return Table(n, values, variables, "id" if name in ("", "cluster", "__index_level_0__") else name, ids, sheet)


def _choose_id(sheet: Sheet, columns: list[Column], name: str | None, wanted: set[int]) -> int | None:
    """Of the columns that tell the rows apart: by its name, then text before a count, then the first."""
    if name is None:
        fitting = [i for i, column in enumerate(columns) if i not in wanted and column.could_be_id()]

        def merit(i: int) -> tuple[bool, int, bool]:
            bare_index = columns[i].is_counter and columns[i].likeness == 3 and sheet.names[i].casefold() != "id"
            return not bare_index, columns[i].likeness, not (columns[i].is_numeric or columns[i].is_date)

        key = max(fitting, key=merit, default=None) if len(columns) > 1 else None
    else:
        key = None if name == "none" and name not in sheet.names else sheet.find(name, "--id")
    say("id", "the row number, from 0" if key is None else columns[key].name)
    return key


def _decimal_marks(sheet: Sheet, columns: list[Column]) -> list[str]:
    """Each column's own evidence decides. Without any, a cell like 0,5 elsewhere settles those like 1,234."""
    votes = []
    for column in columns:
        cells = column.marked_numbers()
        step = len(cells) // max(_SAMPLED_CELLS // len(columns), 10) + 1
        votes.append(
            spelling.decimal_votes((cells[row].as_py() for row in range(0, len(cells), step)), column.plain is not None)
        )
    own = ["," if commas > points else "." if points else None for points, commas, _ in votes]
    found = set(own) - {None}
    undecided = [cell for mark, (_, _, either) in zip(own, votes, strict=True) if mark is None for cell in either]
    if len(found) != 1 and (doubts := [cell for cell in undecided if found or "," in cell or sheet.separator == ";"]):
        raise ValueError(f"{doubts[0]!r} could have a decimal or a thousands mark: pass --decimal . or --decimal ,")
    if "," in found:
        say("note", "numbers are read with a decimal comma" + (" in the columns that have one" if "." in found else ""))
    return [mark or ("," if found == {","} else ".") for mark in own]


def _refuse_summary_row(sheet: Sheet, labels: Column, variables: list[Variable]) -> None:
    """A row of totals would be clustered as a far outlier."""
    label = labels.text[-1].as_py()
    labelled = _SUMMARY.fullmatch(label) and labels.text.index(label).as_py() == len(labels.text) - 1
    numbers = [v.values for v in variables if v.kind == "interval"]
    adds_up = all(np.isclose(values[-1], np.nansum(values[:-1]), rtol=1e-4, atol=0) for values in numbers)
    if labelled or (adds_up and any(np.count_nonzero(values[:-1]) > 3 and values[-1] for values in numbers)):
        line = sheet.place(-1)
        raise ValueError(
            f"{line} looks like a summary of the rows above it: leave it out with "
            f"{option('--skip', line.split()[1])}, or pass --keep-last if it is data"
        )


def _names(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= _NAMED else listed(names)


def _describe(variables: list[Variable]) -> None:
    by_kind = defaultdict(list)
    for variable in variables:
        vector = f" ({variable.values.shape[1]} values)" if variable.values.ndim == 2 else ""
        by_kind["yes/no" if variable.kind == "symmetric" else variable.kind].append(variable.name + vector)
    for kind, names in by_kind.items():
        say("numbers" if kind == "interval" else kind, _names(names))
    gaps = {variable.name: int(np.isnan(variable.values).sum()) for variable in variables}
    if total := sum(gaps.values()):
        say("gaps", f"{count(total, 'cell')}, in {listed([name for name, number in gaps.items() if number])}")
