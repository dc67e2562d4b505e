"""SciPy's and scikit-learn's own tests, under the patch. docs/moving.md gives the reason for each that fails."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.exhaustive import sampled

ROOT = Path(__file__).parents[2]
# The library, its file, the least number of jobs that ours must have run, and the tests that may fail.
SUITES = {
    "hierarchy": (
        "scipy",
        "cluster/**/test_hierarchy.py",
        100,
        {f"test_dendrogram_leaf_colors{end}" for end in ("", "_zero_dist")},
    ),
    "agglomerative": ("sklearn", "cluster/tests/test_hierarchical.py", 50, set()),
    "features": ("sklearn", "cluster/tests/test_feature_agglomeration.py", 2, set()),
    "hdbscan": ("sklearn", "cluster/tests/test_hdbscan.py", 50, {"test_hdbscan_precomputed_copy"}),
    "distance": ("scipy", "spatial/**/test_distance.py", 500, set()),
}


@pytest.mark.slow
@pytest.mark.parametrize("suite", sampled(SUITES, lambda suite: suite in ("hierarchy", "agglomerative")))
def test_their_suite(suite, tmp_path):
    library, pattern, least_jobs, differences = SUITES[suite]
    home, report = Path(find_spec(library).origin).parent, tmp_path / "report.json"
    (tests,) = home.glob(pattern)
    command = [sys.executable, "-m", "tests.support.under_patch", report, tests, "--confcutdir", home, "--tb=short"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    found = json.loads(report.read_text())
    assert {name.partition("[")[0].rpartition(".")[2] for name in found["failed"]} <= differences, run.stdout[-6000:]
    assert found.get("ours", 0) >= least_jobs, run.stdout[-6000:]
    assert all(f"`{name}`" in (ROOT / "docs/moving.md").read_text() for name in differences)
