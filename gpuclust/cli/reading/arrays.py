"""Files that hold one array of numbers: NumPy's .npy and AnnData's .h5ad."""

import math
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.cli.messages import count, say
from gpuclust.cli.reading.damage import damage_named
from gpuclust.cli.reading.frame import Frame, Variable
from gpuclust.core.extras import require
from gpuclust.core.memory import require_host
from gpuclust.inputs.arrays import count_rows


def read_array(options: Namespace, suffix: str) -> Frame:
    if options.id or options.columns or options.exclude or options.types or options.levels or options.gaps:
        raise ValueError(f"a {suffix} file holds one array of numbers, so options about columns do not apply")
    path, precomputed = options.file, options.metric == "precomputed"
    array, ids, names = _read_h5ad(path, options.sheet) if suffix == ".h5ad" else (_map(path, precomputed), None, None)
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2):
        raise ValueError(f"{path} must hold a table of numbers, not {array.dtype} of shape {array.shape}")
    values = array[:, None] if array.ndim == 1 and not precomputed else array
    if options.transpose:
        values, ids, names = values.T, names, ids
    rows = count_rows(values.shape, precomputed)
    scores = "similarities" if options.similarity else "distances"
    say("read", f"{scores} among {count(rows, 'row')}" if precomputed else f"{rows:,} by {values.shape[1]:,} numbers")
    say("id", "the row number, from 0" if ids is None else "var_names" if options.transpose else "obs_names")
    id_name = "row" if ids is None else "id"
    if precomputed:
        return Frame(rows, values, [], ids, id_name, content="distances")
    kind = "symmetric" if array.dtype == bool else "interval"
    variables = [Variable(str(name), kind) for name in names or range(values.shape[1])]
    return Frame(rows, values, variables, ids, id_name, content="one unit")


def _map(path: Path, precomputed: bool) -> np.ndarray:
    with damage_named(path, ".npy file of numbers"):
        array = np.lib.format.open_memmap(path, "r")
    if not precomputed:  # distances may be used where they lie
        require_host(array.nbytes, f"reading {path}")
    return array


def _read_h5ad(path: Path, part: str | None) -> tuple[Any, list[str], list[str] | None]:
    """The matrix and the names of its rows and columns. The layout is that of AnnData 0.7 and later."""
    require("h5py", "cli", "reading .h5ad")
    import h5py

    with damage_named(path, "whole .h5ad file"), h5py.File(path) as file:
        parts = {name: f"{group}/{name}" for group in ("obsm", "layers") for name in file.get(group, ())}
        parts |= {"X": "X"} if "X" in file else {}
        if where := parts.get(part or "X"):
            matrix, ids = _matrix(file[where], path), _index(file["obs"])
            names = None if where.startswith("obsm") else _index(file["var"])
            if matrix.shape != (len(ids), len(names) if names else matrix.shape[1]):
                raise ValueError("its matrix and its names differ in size")
            return matrix, ids, names
    raise ValueError(f"{path} has no matrix {part or 'X'!r}: pass --sheet with one of {', '.join(parts) or 'none'}")


def _matrix(stored: Any, path: Path) -> Any:
    import scipy.sparse

    if hasattr(stored, "dtype"):
        require_host(math.prod(stored.shape) * stored.dtype.itemsize, f"reading {path}")
        return stored[()]
    parts = [stored[name] for name in ("data", "indices", "indptr")]
    require_host(2 * sum(part.nbytes for part in parts), f"reading {path}")
    layout = {"csr_matrix": scipy.sparse.csr_array, "csc_matrix": scipy.sparse.csc_array}[stored.attrs["encoding-type"]]
    matrix = layout(tuple(part[()] for part in parts), shape=tuple(stored.attrs["shape"]))
    matrix.check_format()
    return matrix


def _index(frame: Any) -> list[str]:
    index = frame[frame.attrs["_index"]]
    return (index if hasattr(index, "dtype") else index["values"]).asstr()[()].tolist()
