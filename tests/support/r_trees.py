"""The `diana` and `agnes` reference cases, which share a layout."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import cophenet

import gpuclust
from tests.support.naive import assert_same_tree
from tests.support.reference import REFERENCE


def table_of(case):
    return pytest.importorskip("pandas").read_csv(REFERENCE / case["input"])[case["columns"]]


def arguments_of(case):
    """`y`, `metric` and the metric's parameters."""
    table, distance = table_of(case), case["params"]["distance"]
    if distance["metric"] == "gower":
        types = dict(zip(case["columns"], distance["types"], strict=True))
        return {"y": table, "metric": "gower", "types": types, "levels": distance["levels"], "w": distance["weights"]}
    if "standardize_q" in distance:
        table = gpuclust.standardize(table, distance["standardize_q"])
    missing = {"missing": "pairwise"} if np.isnan(np.asarray(table, float)).any() else {}
    return {"y": table, "metric": distance["metric"], **missing}


def assert_matches_r(z, case):
    """Everything that does not depend on how ties are broken."""
    expected, ties = case["expected"], case["ties"]
    theirs = np.array(expected["linkage"], float)
    if not ties["ambiguous"] and not ties["equal_heights"]:
        assert_same_tree(z, theirs)
    if not ties["tied_decisions"]:
        np.testing.assert_allclose(cophenet(z), cophenet(theirs), rtol=1e-9)
    if ties["heights_stable"]:
        np.testing.assert_allclose(z[:, 2], expected["heights_sorted"], rtol=1e-9)
    if ties["coefficient_stable"]:
        assert gpuclust.coefficient(z) == pytest.approx(expected["coefficient"], rel=1e-9)
    for k in ties["labels_stable_for_k"]:
        assert gpuclust.cut(z, k).tolist() == expected["labels"][str(k)]
