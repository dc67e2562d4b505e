import subprocess
import sys
from pathlib import Path

import pytest

import gpuclust

SCRIPT = """
import atexit, logging, pickle, sys
from scipy.cluster.hierarchy import linkage
import neighbour

class Own:
    pass

logging.basicConfig(level=logging.INFO, format="%(name)s %(message)s")
atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Own()))).__name__))
print(__name__, sys.argv[1:], linkage([[0], [1], [5]])[:, 2], neighbour.NAME)
"""


def run(folder, ending, *arguments):
    (folder / "neighbour.py").write_text("NAME = 'beside'")
    (folder / "script.py").write_text(SCRIPT + ending)
    command = [sys.executable, "-m", "gpuclust", "run", folder / "script.py", *arguments]
    return subprocess.run(command, cwd=Path(gpuclust.__file__).parents[1], capture_output=True, text=True)


@pytest.mark.slow
def test_a_script_runs_as_main_with_its_own_arguments_and_status(tmp_path):
    done = run(tmp_path, "sys.exit(7)", "--help", "--version", "--", "-x")
    assert done.stdout == "__main__ ['--help', '--version', '--', '-x'] [1. 4.] beside\nOwn\n"
    assert done.returncode == 7
    assert done.stderr.startswith("gpuclust ")
    assert "its own code" not in done.stderr


@pytest.mark.slow
def test_a_scripts_error_has_its_own_traceback(tmp_path):
    done = run(tmp_path, "1 / 0")
    assert done.returncode == 1
    assert done.stderr.count('File "') == 1
    assert 'script.py", line 12' in done.stderr
    assert done.stderr.endswith("ZeroDivisionError: division by zero\n")


def test_a_missing_script_is_named(command):
    assert command("run", "nothing.py").error == "gpuclust: nothing.py: No such file or directory"
