"""`gpuclust run`: a Python script, run as `python` would run it, under `patch`."""

import builtins
import sys
from argparse import Namespace
from pathlib import Path
from types import ModuleType

from gpuclust.patching import patch


def run(options: Namespace) -> int:
    """Returns the exit status. The script's errors, warnings and exits reach the user as they would without us."""
    script, *arguments = options.script
    path = Path(script).absolute()
    try:
        source = path.read_bytes()
    except OSError as error:
        print(f"gpuclust: {script}: {error.strerror}", file=sys.stderr)
        return 2
    patch()
    # Unlike `runpy`, this leaves the module in place for the script's threads and exit handlers.
    sys.modules["__main__"] = main = ModuleType("__main__")
    vars(main).update(__file__=str(path), __builtins__=builtins)
    sys.argv = [script, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = str(path.resolve().parent)
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(main))
    except Exception as error:
        trace = error.__traceback__ and error.__traceback__.tb_next  # without this frame
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        return 1
    return 0
