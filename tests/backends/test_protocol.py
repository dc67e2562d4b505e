"""The recipe for a new back end, in docs/internals/extending.md: the library asks for nothing beyond the protocol."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpuclust
from gpuclust.backends.cpu import CpuBackend
from gpuclust.backends.protocol import Backend
from gpuclust.pairs import source
from gpuclust.rules import RULES
from tests.support.naive import assert_same_tree

TABLE = np.random.default_rng(0).normal(size=(6000, 3))


class Newcomer:
    """Has a name of its own, and of the CPU back end only what the protocol lists."""

    name = "new"

    def __init__(self):
        self._cpu = CpuBackend(1)
        self.tuning = self._cpu.tuning._replace(subtree_columns=0)
        self.asked = set()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._cpu.__exit__(*exception)

    def __getattr__(self, name):
        assert name in {*vars(Backend), *Backend.__annotations__}, f"add {name} to backends/protocol.py"
        self.asked.add(name)
        return getattr(self._cpu, name)


@pytest.fixture
def on_newcomer(monkeypatch):
    def call(function, *arguments):
        backend = Newcomer()
        with monkeypatch.context() as patch:
            patch.setattr(source, "open_backend", lambda *_, **__: backend)
            result = function(*arguments)
        assert backend.asked
        return result

    return call


@pytest.mark.slow
@pytest.mark.parametrize("method", RULES)
def test_linkage(on_newcomer, method):
    wide = np.tile(TABLE, 8) * np.random.default_rng(1).normal(size=(len(TABLE), 24))
    for y in (TABLE[:100], gpuclust.pdist(TABLE[:100]), *([] if method == "flexible" else [TABLE, wide])):
        assert_same_tree(on_newcomer(gpuclust.linkage, y, method), gpuclust.linkage(y, method))


@pytest.mark.parametrize("function", [gpuclust.pdist, gpuclust.diana])
def test_other_passes_over_pairs(on_newcomer, function):
    assert_allclose(on_newcomer(function, TABLE[:100]), function(TABLE[:100]))
