"""Estimators that earlier releases pickled still load and work.

Each file in `stored/` is named after its release. It maps a name to a fitted model, the rows that it was fitted on,
some new rows, and what that release predicted for them. Never make one again: add one when the format changes.
"""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.metrics import adjusted_rand_score


def stored():
    for path in sorted((Path(__file__).parent / "stored").glob("*.pickle")):
        with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
            cases = pickle.loads(path.read_bytes())
        yield from (pytest.param(case, id=f"{path.stem}-{name}") for name, case in cases.items())


@pytest.mark.parametrize("case", list(stored()))
def test_a_stored_estimator_predicts_and_fits_as_it_did(case):
    model = case["model"]
    assert repr(model).startswith(type(model).__name__)
    if case["predicted"] is not None:
        np.testing.assert_array_equal(model.predict(case["new"]), case["predicted"])
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(case["new"]), case["predicted"])
    assert adjusted_rand_score(clone(model).fit_predict(case["fitted"]), model.labels_) == 1


def test_every_estimator_of_the_first_format_is_stored():
    kinds = {type(case.values[0]["model"]).__name__ for case in stored()}
    assert kinds >= {"AgglomerativeClustering", "Birch", "Cure", "Diana", "Mona", "Rock"}
