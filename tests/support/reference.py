"""The answers of outside programs."""

import json
from pathlib import Path

import pytest

REFERENCE = Path(__file__).parents[3] / "shared" / "reference"


def reference_cases(method):
    """Parameters for a test over the answers of outside programs, which are kept beside the repository."""
    paths = sorted(REFERENCE.glob(f"cases/{method}-*.json"))
    absent = pytest.param(None, marks=pytest.mark.skip(reason="the reference answers are not in ../shared/reference"))
    return [pytest.param(json.loads(path.read_text()), id=path.stem) for path in paths] or [absent]
