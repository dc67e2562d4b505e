"""Peers in R."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bench.job import Timed

_SCRIPT = """
arguments <- commandArgs(TRUE)
x <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), ncol = as.integer(arguments[2]), byrow = TRUE)
{setup}
seconds <- system.time(fit <- {call})[["elapsed"]]
writeBin(c(seconds, as.double({result})), arguments[1])
"""


def in_r(setup: str, call: str, result: str, X: np.ndarray) -> Timed:
    """Time `call` on the matrix ``x``, after `setup`. `result` makes a vector of numbers from the call's ``fit``."""
    with tempfile.TemporaryDirectory() as folder:
        script, file = Path(folder, "peer.R"), Path(folder, "values")
        script.write_text(_SCRIPT.format(setup=setup, call=call, result=result))
        X.astype(np.float64).tofile(file)
        subprocess.run(["Rscript", script, file, str(X.shape[1])], check=True, stdout=subprocess.DEVNULL)
        values = np.fromfile(file)
    return Timed(values[1:], float(values[0]))
