"""Run the tasks of one step of ci/gpu that the results file does not have yet."""

import argparse
import importlib
import os
import sys
from contextlib import ExitStack
from pathlib import Path

from bench.gpu import tasks


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("module", choices=("smoke", "goals", "sweep"))
    parser.add_argument("results", type=Path, help="a file of JSON lines, which is added to")
    parser.add_argument("--step", help="its name in that file; by default the module's")
    parser.add_argument("--rehearse", action="store_true", help="on the CPU emulator, with a few rows")
    parser.add_argument("--no-pool", action="store_true", help="allocate each array alone, so memcheck sees its bounds")
    args = parser.parse_args()
    os.environ["GPUCLUST_CHECK_GPU"] = "0"  # every task checks its own result
    with ExitStack() as stack:
        if args.rehearse:
            from tests.cuda import emulated

            stack.enter_context(emulated())
        elif args.no_pool:
            import cupy

            cupy.cuda.set_allocator(None)
        listed = importlib.import_module(f"bench.gpu.{args.module}").tasks(args.rehearse)
        return tasks.run(listed, args.step or args.module, args.results)


if __name__ == "__main__":
    sys.exit(main())
