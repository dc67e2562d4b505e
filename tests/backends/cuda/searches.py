"""What the tests of the screen, the tree and the members view share."""

from functools import partial

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust.core.ties import ranks
from tests.backends.cuda.helpers import blank_lists, download, slots, upload


def hard_tables(n, d):
    """Tables made to break a rounding bound, by name."""
    rng = np.random.default_rng(d)
    base, sides = rng.normal(size=(n, d)), rng.choice([-1, 1], (n, 1))
    return {
        "near-duplicates": base[np.arange(n) % 9] + base * 10.0 ** rng.uniform(-12, -2, (n, 1)),
        "large offset": base + 1.7e15,
        "tight groups": 1e6 * base[np.arange(n) % 3] + base * 10.0 ** rng.uniform(-4, 4, (n, 1)),
        "column scales": base * 10.0 ** np.linspace(-9, 9, d),
        "row scales": base * 2.0 ** rng.uniform(-30, 30, (n, 1)),
        "outliers": np.where(np.arange(n)[:, None] % 5, base, base * 2.0**350),
        "huge": base * 2.0**348,
        "tiny": base * 2.0**-530,
        "exact in half precision": 400.0 * sides + rng.integers(-20, 21, (n, d)),
        "halfway between halves": sides * (4.0 + (rng.integers(0, 60, (n, d)) + rng.normal(0.5, 0.01, (n, d))) / 256),
        "halfway between bytes": np.where(np.arange(d), rng.integers(-3, 4, (n, d)) + 0.499 * sides, 127 * sides[::-1]),
        "halfway between floats": sides * (4 + (rng.integers(0, 9, (n, d)) + 0.499 * sides[::-1]) * 2.0**-21),
        "identical": np.ones((n, d)),
    }


def summarised(view, decades):
    """Give a table offsets and spreads on the scale of its closest rows, and weights that span some decades."""
    rng, (n, d) = np.random.default_rng(1), view.points.shape
    scale = np.median(abs(view.points - view.points[np.arange(n) - 9]))
    offsets, spread = scale * rng.normal(0, 0.01, (n, d)), scale**2 * rng.random(n) * rng.integers(0, 2, n)
    return view._replace(offsets=offsets, spread=spread, divisor=0.5 / 10.0 ** rng.uniform(0, decades, n))


def some_slots(n, share, step):
    """Return rows and targets."""
    targets = slots(np.flatnonzero(np.random.default_rng(2).random(n) < share))
    return targets[::step].copy() if step > 1 else targets, targets


def searched(cuda, search, n, k, rows, targets, *others):
    """Return the lists that `search(lists, rows, targets, *others)` fills, having checked that it left other rows."""
    send = partial(upload, cuda)
    lists, sent = send(blank_lists(n, k)), send(targets)
    search(lists, sent if rows is targets else send(rows), sent, *map(send, others))
    found = download(lists)
    assert all((np.delete(field, rows, axis=0) == -7).all() for field in found[:4])
    return found


def assert_bounds(lists, distances, rows, targets, groups=None, rtol=0.0):
    """The lists mean what `Lists` says, where distances[i] is from rows[i]. Return the listed slots' distances."""
    labels = np.arange(len(lists.ids)) if groups is None else groups
    ids, low = lists.ids[rows], lists.low[rows]
    eligible = np.isin(np.arange(len(labels)), targets) & (labels != labels[rows, None])
    if rtol:  # an exact search lists ranks
        distances = ranks(distances, lists.keys[: distances.shape[1]])
    listed = np.take_along_axis(distances, ids, axis=1)
    assert (low[:, :-1] <= low[:, 1:]).all()
    assert (low == low[:, -1:])[ids < 0].all()
    assert (low <= listed * (1 + rtol))[ids >= 0].all()
    for own, others in zip(ids, eligible, strict=True):
        for slot in own[own >= 0]:
            assert others[slot]
            others[slot] = False
    assert (low[:, -1:] <= distances * (1 + rtol))[eligible].all()
    return np.where(ids >= 0, listed, low)


def assert_nearest(lists, distances, rows, targets, groups=None, ceilings=np.inf):
    """The lists are exact, and padded only at their ceilings."""
    assert_array_equal(lists.low[rows], assert_bounds(lists, distances, rows, targets, groups, 1e-16))
    assert (lists.low[rows] == np.reshape(ceilings, (-1, 1)))[lists.ids[rows] < 0].all()
    near = lists.near[rows]
    assert_array_equal(near, lists.ids[rows, 0])
    nearest = np.where(near < 0, lists.low[rows, 0], distances[np.arange(len(rows)), near])
    assert_allclose(lists.dist[rows], nearest, rtol=1e-12)
