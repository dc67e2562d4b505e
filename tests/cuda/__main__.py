"""``python -m tests.cuda MODULE [ARGUMENTS]`` runs a module as ``python -m`` would, on the emulated GPU."""

import runpy
import sys

from tests.cuda import emulated, why_no_emulator

if len(sys.argv) < 2:
    sys.exit(__doc__)
if reason := why_no_emulator():
    sys.exit(reason)
del sys.argv[0]
with emulated():
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
