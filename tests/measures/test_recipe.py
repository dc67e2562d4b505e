"""The manual's recipe for a new metric, run as it is printed there."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist as scipy_pdist

from gpuclust import DataError, diana, linkage, pdist
from gpuclust.backends.cuda.codegen import formula_code
from gpuclust.inputs.arrays import refuse_cells, require_finite
from gpuclust.measures import MEASURES, Measure, Prepared, formulas
from gpuclust.measures.formulas import FORMULAS, STEEP, Formula
from gpuclust.measures.measure import column_weights, make_metric
from gpuclust.measures.quantitative import minkowski

MANUAL = Path(__file__).parents[2] / "docs" / "internals" / "extending.md"
NAMES = (Formula, Measure, Prepared, column_weights, make_metric, minkowski, refuse_cells, require_finite)
TABLE, W = np.random.default_rng(0).uniform(size=(40, 3)), np.array([1.0, 0.3, 2.0])
DEFINITIONS = {
    "hellinger": ({}, lambda x, y: np.sqrt(((np.sqrt(x) - np.sqrt(y)) ** 2).sum() / 2)),
    "lorentzian": ({"w": W}, lambda x, y: (W * np.log1p(abs(x - y))).sum()),
}


@pytest.fixture(scope="module")
def entries():
    names = {"np": np, "MEASURES": {}, **{item.__name__: item for item in NAMES}}
    for code in re.findall(r"```python\n(.*?)```", MANUAL.read_text().split("## Adding a metric")[1], re.DOTALL):
        exec(code, names)
    return names["MEASURES"]


@pytest.mark.parametrize("metric", DEFINITIONS)
def test_a_new_metric_works_everywhere(backend, metric, entries, monkeypatch):
    monkeypatch.setitem(MEASURES, metric, entries[metric])
    params, definition = DEFINITIONS[metric]
    want = scipy_pdist(TABLE, definition)
    assert_allclose(pdist(TABLE, metric, backend=backend, **params), want, rtol=1e-9)
    assert_allclose(linkage(TABLE, "average", metric, backend=backend, **params), hierarchy.linkage(want, "average"))
    assert_allclose(diana(TABLE, metric, backend=backend, **params), diana(want))
    with pytest.raises(DataError, match="row 0"):
        pdist(np.vstack([[np.nan] * 3, TABLE]), metric, backend=backend)


def test_the_formulas_for_a_gpu_are_all_those_that_it_can_run():
    defined = [value for name, value in vars(formulas).items() if isinstance(value, Formula) and name[0] != "_"]
    assert {formula for formula in defined if formula.layout == "dense" and formula.join is None} <= set(FORMULAS)
    assert len({formula.name for formula in FORMULAS}) == len(FORMULAS)


@pytest.mark.parametrize("formula", [STEEP, formulas.over_sparse(formulas.CANBERRA)], ids=lambda each: each.name)
def test_cuda_refuses_a_formula_that_only_the_cpu_runs(formula):
    with pytest.raises(NotImplementedError, match="host_only"):
        formula_code(formula)


def test_tanimoto_is_jaccard():
    assert_allclose(pdist([[1, 1, 0, 1], [1, 0, 0, 0]], "tanimoto"), 2 / 3)
