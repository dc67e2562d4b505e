"""Excel's and LibreOffice's workbooks: which sheet holds the table, and its rows as text."""

import zipfile
from argparse import Namespace
from itertools import islice
from pathlib import Path
from typing import Any

from gpuclust.cli.messages import option, say
from gpuclust.cli.reading.damage import damage_named
from gpuclust.cli.reading.layout import lay_out
from gpuclust.cli.reading.sheet import Sheet
from gpuclust.core.extras import require
from gpuclust.core.memory import require_host

_GROWTH = 4  # bytes of memory for a byte of XML
_FAR = 30  # empty rows or columns, about a screen, beyond which a lone cell is no part of the table


def read_workbook(path: Path, options: Namespace) -> Sheet:
    sheet = _choose_sheet(path, options.sheet)
    say("sheet", sheet.name)
    top, left = sheet.start or (0, 0)
    rows = {
        number: [*map(_cell_text, row)]
        for number, row in enumerate(sheet.to_python(), top + 1)
        if row.count("") < len(row) and number not in options.skip
    }
    return lay_out(iter(_without_far_cells(rows, left).items()), None, options)


def _choose_sheet(path: Path, name: str | None) -> Any:
    require("python_calamine", "cli", f"reading {path.suffix}")
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with damage_named(path, "whole workbook"), path.open("rb") as file:
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    require_host(_GROWTH * sum(part.file_size for part in archive.infolist()), f"reading {path}")
            book = CalamineWorkbook.from_filelike(file)
            usual = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
            shown = [about.name for about in book.sheets_metadata if (about.typ, about.visible) == usual]
            names = [title for title in book.sheet_names if title == name] if name else shown
            sheets = [book.get_sheet_by_name(title, load_merged_cells=False) for title in names]
    except ValueError as error:
        if "Cell limit exceeded" not in str(error):  # calamine has no type for it
            raise
        raise ValueError(
            f"a sheet of {path} spans too many cells, as when one lies far from the table: delete that cell, which "
            "Ctrl+End goes to, or copy the table to a new workbook"
        ) from error
    if not sheets:
        raise ValueError(f"there is no sheet {name!r}; the workbook has {', '.join(book.sheet_names)}")
    filled = [sheet for sheet in sheets if sheet.height > 2] or sheets[:1]
    sheet, *others = [sheet for sheet in filled if sheet.width > 1] or filled
    if others:
        choices = " or ".join(option("--sheet", table.name) for table in (sheet, *others))
        raise ValueError(f"the workbook has several tables: pass {choices}")
    return sheet


def _without_far_cells(rows: dict[int, list[str]], left: int) -> dict[int, list[str]]:
    """Also without rows of spaces, and the empty columns after the table."""
    filled = {line: columns for line, row in rows.items() if (columns := _last_two(row))}
    while len(filled) > 2:
        *_, above, last = filled
        widest, next_widest = sorted(filled, key=lambda line: -filled[line][-1])[:2]
        if len(filled[last]) == 1 and last - above > _FAR:
            line = last
        elif filled[widest][-1] - max([filled[next_widest][-1], *filled[widest][-2:-1]]) > _FAR:
            line = widest
        else:
            break
        column = filled[line][-1]
        say("left out", f"the cell in line {line}, column {left + column + 1}, far from the table")
        rows[line][column] = ""
        filled[line] = _last_two(rows[line])
        if not filled[line]:
            del filled[line]
    width = 1 + max((columns[-1] for columns in filled.values()), default=0)
    return {line: rows[line][:width] for line in filled}


def _last_two(row: list[str]) -> list[int]:
    """The positions of the last cells that hold something."""
    return [*islice((at for at in reversed(range(len(row))) if row[at].strip()), 2)][::-1]


def _cell_text(cell: Any) -> str:
    """A workbook stores whole numbers, ids among them, as floats."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell)
