"""SciPy's own tests of its hierarchy module, with our `linkage` in place of theirs."""

import subprocess
import sys
from pathlib import Path

import scipy

SCRIPT = """
import sys, pytest, gpuclust
from scipy._lib._array_api import xp_capabilities_table
from scipy.cluster import hierarchy

calls = []
def linkage(*arguments, **options):
    calls.append(None)
    return gpuclust.linkage(*arguments, **options)

xp_capabilities_table[linkage] = xp_capabilities_table[hierarchy.linkage]
hierarchy.linkage = linkage
status = pytest.main([sys.argv[1], "-q", "-c", "/dev/null", "-p", "no:cacheprovider", "--confcutdir", sys.argv[2]])
sys.exit(status or len(calls) < 100)
"""


def test_scipys_hierarchy_tests():
    home = Path(scipy.__file__).parent
    (tests,) = home.glob("cluster/**/test_hierarchy.py")
    command = [sys.executable, "-c", SCRIPT, tests, home]
    run = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-4000:] + run.stderr[-2000:]
