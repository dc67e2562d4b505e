"""The `gpuclust` command. Each subcommand is the `run` of the module of its name, imported only when it is chosen."""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from gpuclust.cli.arguments import build_parser
from gpuclust.cli.messages import say
from gpuclust.core.extras import require


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    if options.command == "run":  # the script's errors and warnings are its own
        return import_module("gpuclust.cli.run").run(options)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say("warning", str(message))
            if options.command == "cluster":
                require("pyarrow", "cli", "gpuclust cluster")
            import_module(f"gpuclust.cli.{options.command}").run(options)
            sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        print("gpuclust:", " ".join(_explain(error).splitlines()), file=sys.stderr)
        return 1
    return 0


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ValueError | TypeError | MemoryError | RuntimeError | ImportError | OSError) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error}"
