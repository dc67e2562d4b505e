"""The files that `cluster` writes. Each appears whole or not at all."""

import csv
import io
import os
import re
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

import gpuclust
from gpuclust.cli.messages import count, say
from gpuclust.cli.reading.table import Table
from gpuclust.core.extras import require

_FORMULA = re.compile(r"[=@\t\r]|[-+](?![0-9.]*$)")  # how a cell starts that a spreadsheet would run


def check_outputs(options: Namespace) -> None:
    """Find out now, rather than after the clustering, that a file cannot be written."""
    if options.plot:
        require("matplotlib", "cli", "--plot")
    taken = {options.file.resolve(): "the input"}
    for flag in ("out", "tree", "plot"):
        if (path := getattr(options, flag)) is None or _is_stream(path):
            continue
        target = path.resolve()
        if target in taken:
            raise ValueError(f"--{flag} {path} would overwrite {taken[target]}")
        if target.is_dir():
            raise ValueError(f"--{flag} {path} is a folder: name a file")
        if not target.parent.is_dir():
            raise ValueError(f"--{flag} {path}: there is no folder {path.parent}")
        if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
            raise ValueError(f"--{flag} {path} cannot be written: permission denied")
        taken[target] = f"--{flag}"
    if options.out and options.out.suffix.lower() in (".npy", ".parquet", ".xlsx", ".json", ".tsv", ".gz"):
        raise ValueError(f"--out writes CSV, not {options.out.suffix}")


def _is_stream(path: Path) -> bool:
    """A pipe or a device, which is written to and not replaced."""
    return path.is_fifo() or path.is_char_device()


@contextmanager
def _whole_file(path: Path) -> Iterator[BinaryIO]:
    if _is_stream(path):
        with path.open("wb") as file:
            yield file
        return
    target = path.resolve()
    draft = target.with_name(f".gpuclust-{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            yield file
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    say("wrote", str(path))


def write_labels(path: Path | None, table: Table, labels: np.ndarray) -> None:
    names = [table.id_name, *(table.ids or ())]
    formulas = [row for row, name in enumerate(names) if _FORMULA.match(name)]
    for row in formulas:
        names[row] = "'" + names[row]
    if formulas:
        say("note", f"{count(len(formulas), 'id')} that a spreadsheet would run as a formula got a leading '")
    text = io.StringIO()
    names += [] if table.ids else map(str, range(len(labels)))
    csv.writer(text, lineterminator="\n").writerows(zip(names, ["cluster", *labels.tolist()], strict=True))
    if path is None:
        sys.stdout.buffer.write(text.getvalue().encode())
    else:
        with _whole_file(path) as file:
            file.write(text.getvalue().encode())


def write_tree(path: Path, table: Table, z: np.ndarray) -> None:
    with _whole_file(path) as file:
        if path.suffix.lower() == ".npy":
            np.save(file, z)
        else:
            file.write(f"{gpuclust.to_newick(z, table.ids)}\n".encode())


def write_plot(path: Path, table: Table, z: np.ndarray, cut: dict, title: str) -> None:
    from matplotlib.figure import Figure

    from gpuclust.plot import dendrogram
    from gpuclust.plot.axes import NAMED_LEAVES, inches_for, literal

    n = len(z) + 1
    named = n <= NAMED_LEAVES
    ax = Figure((inches_for(n, 9), 5), dpi=150, layout="constrained").add_subplot()
    dendrogram(z, **cut, labels=table.ids if named else None, ax=ax)
    ax.set_title(literal(title))
    with _whole_file(path) as file:
        ax.figure.savefig(file, format=path.suffix[1:].lower())  # type: ignore[union-attr]
