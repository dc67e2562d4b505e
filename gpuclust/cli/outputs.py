"""The files that `cluster` writes. Each appears whole or not at all."""

import csv
import errno
import io
import os
import re
import shutil
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import gpuclust
from gpuclust.cli.messages import count, say
from gpuclust.cli.reading.frame import Frame
from gpuclust.core.extras import require

_FORMULA = re.compile(r"[=@\t\r]|[-+](?![0-9.]*$)")  # how a cell starts that a spreadsheet would run
_MOST_LINKS = 40
_UPRIGHT_NAME = 12  # characters; longer names, and those of subtrees, need the tree on its side


def check_outputs(options: Namespace) -> None:
    """Find out now, rather than after the clustering, that a file cannot be written."""
    if options.plot:
        require("matplotlib", "cli", "--plot")
    taken = {options.file.resolve(): "the input"}
    for flag in ("out", "tree", "plot", "report"):
        if (path := getattr(options, flag)) is None or _descriptor(path) is not None or _is_stream(path):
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
    if options.out and options.out.suffix.lower() in (
        ".npy",
        ".parquet",
        ".xlsx",
        ".json",
        ".tsv",
        ".gz",
        ".bz2",
        ".xz",
    ):
        raise ValueError(f"--out writes CSV, not {options.out.suffix}")


def _is_stream(path: Path) -> bool:
    """A pipe or a device, which is written to and not replaced."""
    return path.is_fifo() or path.is_char_device()


def _descriptor(path: Path) -> int | None:
    """The open file that a name such as /dev/stdout stands for. To replace or reopen it would undo a shell's `>>`."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _write_all(file: Any, data: bytes) -> None:
    """An unbuffered file may take only a part, and reports a full disk only when it is given the rest."""
    rest = memoryview(data)
    while rest:
        if (taken := file.write(rest)) is None:
            raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN))
        rest = rest[taken:]


def _write(path: Path | None, data: bytes) -> None:
    try:
        if path is None:
            sys.stdout.flush()
            _write_all(getattr(sys.stdout.buffer, "raw", sys.stdout.buffer), data)  # leaves nothing to fail at exit
        elif (descriptor := _descriptor(path)) is not None or _is_stream(path):
            with open(path if descriptor is None else os.dup(descriptor), "wb", buffering=0) as file:
                _write_all(file, data)
        else:
            _replace(path.resolve(), data)
            say("wrote", str(path))
    except OSError as error:
        error.filename = str(path or "standard output")
        raise


def _replace(target: Path, data: bytes) -> None:
    draft = target.with_name(f".gpuclust-{os.getpid()}.part")
    try:
        with draft.open("wb", buffering=0) as file:
            _write_all(file, data)
            os.fsync(file.fileno())  # a network's disk may only now say that it is full
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_labels(path: Path | None, frame: Frame, labels: np.ndarray) -> None:
    names = [frame.id_name, *(frame.ids or ())]
    formulas = [row for row, name in enumerate(names) if _FORMULA.match(name)]
    for row in formulas:
        names[row] = "'" + names[row]
    if formulas:
        say("note", f"{count(len(formulas), 'id')} that a spreadsheet would run as a formula got a leading '")
    text = io.StringIO()
    names += [] if frame.ids else map(str, range(len(labels)))
    csv.writer(text, lineterminator="\n").writerows(zip(names, ["cluster", *labels.tolist()], strict=True))
    _write(path, text.getvalue().encode())


def write_tree(path: Path, frame: Frame, z: np.ndarray) -> None:
    if path.suffix.lower() == ".npy":
        np.save(saved := io.BytesIO(), z)
        _write(path, saved.getvalue())
    else:
        _write(path, f"{gpuclust.to_newick(z, frame.leaf_names())}\n".encode())


def write_report(path: Path, z: np.ndarray, title: str, arguments: dict[str, Any]) -> None:
    from gpuclust.plot import explore

    _write(path, explore(z, title=title, **arguments).html.encode())


def write_plot(path: Path, z: np.ndarray, title: str, arguments: dict[str, Any]) -> None:
    from matplotlib.figure import Figure

    from gpuclust.plot import dendrogram
    from gpuclust.plot.axes import NAMED_LEAVES, inches_for, literal

    n, names = len(z) + 1, arguments["labels"]
    sideways = names is not None and (n > NAMED_LEAVES or max(map(len, names)) > _UPRIGHT_NAME)
    size = (9, inches_for(n, 8 if n > NAMED_LEAVES else 4)) if sideways else (inches_for(n, 9), 5)
    ax = Figure(size, dpi=150, layout="constrained").add_subplot()
    dendrogram(z, **arguments, orientation="left" if sideways else "top", ax=ax)
    ax.set_title(literal(title))
    ax.figure.savefig(saved := io.BytesIO(), format=path.suffix[1:].lower())  # type: ignore[union-attr]
    _write(path, saved.getvalue())
