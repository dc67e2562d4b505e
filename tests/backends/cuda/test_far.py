"""Positions past 2**31 in each kind of large array. Only the far end is touched, so the emulator needs no memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust.backends.cuda import CudaBackend
from gpuclust.backends.cuda.codegen import view_code
from gpuclust.backends.cuda.launch import kernel
from gpuclust.backends.views import Lists, Members, Stored, condensed_starts
from gpuclust.core.merges import Merges
from gpuclust.rules import RULES
from tests.backends.cuda.helpers import make_view, matrix, run_ordered, slots, table, upload
from tests.cuda import emulated
from tests.cuda.marks import ON_THE_EMULATOR

pytestmark = ON_THE_EMULATOR

LAST = 6  # slots in use


@pytest.fixture
def cuda():
    with emulated(memory=2**38), CudaBackend() as backend:
        yield backend


def ending_with(cuda, n, last):
    """An array of n rows, of which only the last are set."""
    array = cuda.xp.empty((n, *last.shape[1:]), last.dtype)
    array[n - len(last) :] = cuda.asarray(last)
    return array


def wide_lists(cuda, n, k):
    xp = cuda.xp
    return Lists(
        xp.empty((n, k), np.int32), xp.empty((n, k)), xp.empty(n, np.int32), xp.empty(n), xp.zeros(n, np.uint32)
    )


@pytest.mark.parametrize("n", [46_342, 65_537, 93_000])  # n**2, the cells, and the cells as unsigned
def test_a_matrix(cuda, n):
    near, every = make_view("table", LAST), upload(cuda, slots(range(n)))
    square, last, rule = matrix(near), every[n - LAST :], RULES["complete"]
    points = upload(cuda, near)._replace(points=ending_with(cuda, n, near.points))
    view = Stored(cuda.xp.empty(n * (n - 1) // 2), condensed_starts(cuda.xp, n))
    kernel("distances.cu", "tabulate", view_code(points))((1, 1), points, every, n, n - LAST, 0, view.values)
    assert_allclose(view.values[-LAST * (LAST - 1) // 2 :].get(), square[np.triu_indices(LAST, 1)], rtol=1e-13)
    assert_allclose(cuda.cross(view, last, last).get(), square, rtol=1e-13)
    sizes = cuda.xp.zeros(n)
    sizes[n - LAST :] = 1
    cuda.merge(view, rule, upload(cuda, Merges(slots([n - 2]), slots([n - 1]), square[-1, -2:-1])), sizes)
    assert_allclose(cuda.cross(view, last[-2:-1], last[:-2]).get()[0], square[-2:, :-2].max(axis=0), rtol=1e-13)
    heights = run_ordered(cuda, view, rule, sizes)[:, 2]
    assert_allclose(heights[-1], square.max(), rtol=1e-13)


def test_a_table_and_its_offsets(cuda):
    n, near = 2**21 + LAST, make_view("summaries", LAST, 1024)
    fields = ("points", "offsets", "spread", "divisor")
    view = upload(cuda, near)._replace(**{name: ending_with(cuda, n, getattr(near, name)) for name in fields})
    last, lists, square = upload(cuda, slots(range(n - LAST, n))), wide_lists(cuda, n, 4), matrix(near)
    np.fill_diagonal(square, np.inf)
    cuda.scan(view, lists, last, last)
    cuda.settle(view, lists, last)
    assert_allclose(lists.dist[n - LAST :].get(), square.min(axis=1), rtol=1e-12)
    merges = upload(cuda, Merges(slots([n - 2]), slots([n - 1]), np.ones(1)))
    cuda.merge(view, RULES["median"], merges, ending_with(cuda, n, np.ones(LAST)))
    assert_allclose((view.points[-2] + view.offsets[-2]).get(), (near.points + near.offsets)[-2:].mean(axis=0))


def test_lists_and_profiles(cuda):
    n, near = 2**26 + LAST, table(np.arange(LAST)[:, None] ** 2)
    view = upload(cuda, near)._replace(points=ending_with(cuda, n, near.points))
    last, lists = upload(cuda, slots(range(n - LAST, n))), wide_lists(cuda, n, 32)
    cuda.scan(view, lists, last, last)
    cuda.settle(view, lists, last)
    assert_array_equal(lists.ids[n - LAST :, 0].get(), n - LAST + np.array([1, 0, 1, 2, 3, 4]))
    profiles = cuda.xp.empty((33, n))
    profiles[32, n - 1] = 7.0
    order, first, count, profiled = (slots(pair) for pair in ([n - 2, n - 1], [0, 1], [1, 1], [32, -1]))
    by_slot = (ending_with(cuda, n, array) for array in (first, count, np.ones(2), profiled))
    members = Members(view.points, view.metric, True, cuda.asarray(order), *by_slot, profiles)
    assert cuda.cross(members, last[-2:-1], last[-1:]).item() == 7
