"""`settle` and `inherit` against their contracts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust.core.merges import Merges
from gpuclust.core.ties import ranks
from gpuclust.rules import RULES
from tests.backends.cuda.helpers import VIEW_KINDS, blank_lists, download, make_view, matrix, slots, upload

N = 60


def lists_from(lower_bounds, k):
    """Lists of the k lowest entries in each row of a matrix."""
    bounds = np.where(np.eye(len(lower_bounds), dtype=bool), np.inf, lower_bounds)
    ids = np.argsort(bounds, axis=1, kind="stable")[:, :k]
    return blank_lists(len(bounds), k)._replace(ids=slots(ids), low=np.take_along_axis(bounds, ids, axis=1))


def random_parents(rng):
    """A forest with chains, and the root of each slot."""
    parents = slots([rng.integers(0, i) if i > 5 and rng.random() < 0.5 else i for i in range(N)])
    roots = parents
    while (roots != parents[roots]).any():
        roots = parents[roots]
    return parents, roots


@pytest.mark.parametrize("kind", VIEW_KINDS)
@pytest.mark.parametrize("k", [4, 32])
@pytest.mark.parametrize("case", ["plain", "merged", "grouped"])
def test_settle(cuda, kind, k, case):
    view, rng = make_view(kind, N), np.random.default_rng(3)
    square = matrix(view)
    parents, roots = random_parents(rng) if case == "merged" else (None, slots(range(N)))
    groups = slots(rng.integers(0, 2, N)) if case == "grouped" else None
    ranked = ranks(square, blank_lists(N, k).keys)
    labels = roots if groups is None else groups
    rows = np.unique(roots)[1:]
    before = lists_from(square[:, roots] * rng.uniform(0.2, 0.99, (N, N)), k)
    lists = upload(cuda, before)
    cuda.settle(upload(cuda, view), lists, *(upload(cuda, value) for value in (rows, parents, groups)))
    after = download(lists)

    for row in rows:
        bound = before.low[row, -1]
        candidates = np.unique([roots[i] for i in before.ids[row] if labels[i] != labels[row]]).astype(int)
        within = candidates[ranked[row, candidates] < bound]
        nearest = within[ranked[row, within].argmin()] if len(within) else -1
        assert after.near[row] == nearest
        assert_allclose(after.dist[row], square[row, nearest] if len(within) else bound, rtol=1e-13)

        listed = after.ids[row][after.ids[row] >= 0]
        assert len(set(listed)) == len(listed)
        assert set(within) <= set(listed) <= set(candidates)
        assert_array_equal(after.ids[row, len(listed) :], -1)
        assert (after.low[row, : len(listed)] <= ranked[row, listed]).all()
        assert (np.diff(after.low[row]) >= 0).all()
        assert after.low[row, -1] == bound
    others = np.setdiff1d(range(N), rows)
    for ours, theirs in zip(after[:4], before[:4], strict=True):
        assert_array_equal(ours[others], theirs[others])


@pytest.mark.parametrize("kind", VIEW_KINDS)
def test_settle_measures_the_same_bits_as_scan(cuda, kind):
    view, every = upload(cuda, make_view(kind, N, d=37)), upload(cuda, slots(range(N)))
    lists = upload(cuda, blank_lists(N, 8))
    cuda.scan(view, lists, every, every)
    scanned = download(lists)
    lists.low[:, :-1] = 0
    cuda.settle(view, lists, every)
    assert_array_equal(lists.near.get(), scanned.near)
    assert_array_equal(lists.dist.get(), scanned.dist)


@pytest.mark.parametrize("rule", [rule for rule in RULES.values() if rule.reducible], ids=lambda rule: rule.name)
@pytest.mark.parametrize("k", [4, 16, 32])
def test_inherit(cuda, rule, k):
    rng = np.random.default_rng(4)
    parents, roots = random_parents(rng)
    pairs = np.sort(rng.permutation(np.unique(roots))[:20].reshape(10, 2))
    merges = Merges(slots(pairs[:, 0].copy()), slots(pairs[:, 1].copy()), rng.uniform(0, 0.1, 10))
    sizes = rng.uniform(1, 5, N)
    before = lists_from(rng.random((N, N)), k)
    before.ids[::2, -2:], before.low[::2, -2] = -1, before.low[::2, -1]
    lists = upload(cuda, before)
    cuda.inherit(lists, rule, *(upload(cuda, value) for value in (merges, sizes, parents)), 1.0)

    expected = before._replace(ids=before.ids.copy(), low=before.low.copy())
    for kept, gone, height in zip(*merges, strict=True):
        lows = np.repeat(before.low[[kept, gone], -1:], N + 1, axis=1)  # the extra column is any other cluster
        for side, part in enumerate((kept, gone)):
            np.minimum.at(lows[side], np.append(roots, N)[before.ids[part]], before.low[part])
        floor = (lambda values: values) if rule.ordinal else (lambda values: ranks(values, 0))
        lows = floor(np.maximum(lows, ranks(np.array(height), 0)))
        values = floor(rule.update(*lows, height, sizes[kept], sizes[gone], np.append(sizes, 1.0), 0.0))
        named = {roots[i] for i in before.ids[[kept, gone]].ravel() if i >= 0} - {kept, gone}
        entries = [*sorted((values[i], i) for i in named if values[i] < values[N]), *[(values[N], -1)] * k][:k]
        expected.low[kept], expected.ids[kept] = zip(*entries, strict=True)
    for ours, theirs in zip(download(lists), expected, strict=True):
        assert_array_equal(ours, theirs)
