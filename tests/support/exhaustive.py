"""Cases that only ``--exhaustive`` runs. A route takes seconds to compile for each formula that it meets."""

import pytest

EXHAUSTIVE = [pytest.mark.exhaustive]


def sampled(cases, usual):
    """For `parametrize`: the cases, of which only those that pass the test `usual` are always run."""
    cases = [case if isinstance(case, tuple) else (case,) for case in cases]
    return [pytest.param(*case, marks=[] if usual(*case) else EXHAUSTIVE) for case in cases]
