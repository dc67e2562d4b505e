"""The textbook algorithm, written apart from the package, and checks built on it."""

from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import is_valid_linkage
from scipy.spatial.distance import squareform

METHODS = ("single", "complete", "average", "weighted", "centroid", "median", "ward")
EUCLIDEAN_METHODS = ("centroid", "median", "ward")


def key_of(row):
    return row * 0x9E3779B1 % 2**32


def rounded(distances):
    """To 34 bits after the leading one."""
    fractions, exponents = np.frexp(distances)
    return np.ldexp(np.floor(fractions * 2.0**35 + 0.5), exponents - 35)


class Clusters:
    """A full matrix of distances between clusters, indexed by SciPy's ids."""

    def __init__(self, condensed, method, weights=None, beta=-0.25):
        square = squareform(np.asarray(condensed, float))
        self.n = self.next = n = len(square)
        self.method, self.beta = method, beta
        self.sizes = np.ones(2 * n - 1)
        self.sizes[:n] = 1 if weights is None else weights
        if method == "ward":
            square = square * np.sqrt(2 / (1 / self.sizes[:n, None] + 1 / self.sizes[:n]))
        self.distances = np.full((2 * n - 1, 2 * n - 1), np.inf)
        self.distances[:n, :n] = square + np.diag(np.full(n, np.inf))
        self.live = list(range(n))
        self.keys = [key_of(row) for row in range(n)]

    def least(self):
        return self.distances[np.ix_(self.live, self.live)].min()

    def first(self):
        """The pair that the tie rule merges next."""
        among = rounded(self.distances[np.ix_(self.live, self.live)])
        tied = ((self.live[i], self.live[j]) for i, j in zip(*np.nonzero(among == among.min()), strict=True))
        return min(tied, key=lambda pair: (self.keys[pair[0]], self.keys[pair[1]]))

    def merge(self, a, b):
        self.live.remove(a)
        self.live.remove(b)
        x, y, z = self.distances[a, self.live], self.distances[b, self.live], self.distances[a, b]
        i, j, k = self.sizes[a], self.sizes[b], self.sizes[self.live]
        self.distances[self.next, self.live] = self.distances[self.live, self.next] = {
            "single": lambda: np.minimum(x, y),
            "complete": lambda: np.maximum(x, y),
            "average": lambda: (i * x + j * y) / (i + j),
            "weighted": lambda: (x + y) / 2,
            "centroid": lambda: np.sqrt((i * x**2 + j * y**2) / (i + j) - i * j * z**2 / (i + j) ** 2),
            "median": lambda: np.sqrt(x**2 / 2 + y**2 / 2 - z**2 / 4),
            "ward": lambda: np.sqrt(((i + k) * x**2 + (j + k) * y**2 - k * z**2) / (i + j + k)),
            "flexible": lambda: (1 - self.beta) * (x + y) / 2 + self.beta * z,
        }[self.method]()
        self.sizes[self.next] = i + j
        self.live.append(self.next)
        self.keys.append(min(self.keys[a], self.keys[b]))
        self.next += 1


class Merge(NamedTuple):
    parts: tuple  # two sets of rows
    height: float
    keys: list


def _merge_of(first, second, height):
    return Merge((first, second), height, sorted(min(map(key_of, part)) for part in (first, second)))


def _closest_first(condensed, method, weights, beta):
    clusters = Clusters(condensed, method, weights, beta)
    members = [frozenset([row]) for row in range(clusters.n)]
    while len(clusters.live) > 1 and clusters.least() < np.inf:
        a, b = clusters.first()
        yield _merge_of(members[a], members[b], clusters.distances[a, b])
        members.append(members[a] | members[b])
        clusters.merge(a, b)


def _kruskal(condensed):
    """Single linkage ranks the edges by the keys of their own two rows."""
    square = squareform(np.asarray(condensed, float))
    edges = [(*sorted((key_of(i), key_of(j))), i, j) for i, j in combinations(range(len(square)), 2)]
    members = [frozenset([row]) for row in range(len(square))]
    for level, (*keys, i, j) in sorted(zip(rounded(squareform(square, checks=False)).tolist(), edges, strict=True)):
        if j not in members[i] and level < np.inf:
            yield Merge((members[i], members[j]), square[i, j], keys)
            for row in (both := members[i] | members[j]):
                members[row] = both


def _balanced(parts, height):
    parts = sorted(parts, key=lambda part: min(map(key_of, part)))
    while len(parts) > 1:
        yield from (_merge_of(*parts[at : at + 2], height) for at in range(0, len(parts) - 1, 2))
        parts = [frozenset().union(*parts[at : at + 2]) for at in range(0, len(parts), 2)]


def _tops(merges, n):
    made = {frozenset([row]) for row in range(n)} | {first | second for (first, second), _, _ in merges}
    return made - {part for merge in merges for part in merge.parts}


def naive_linkage(condensed, method, weights=None, beta=-0.25):
    """The one tree of the documented tie rule, with its rows in the documented order."""
    n = len(squareform(np.asarray(condensed, float)))
    merges = list(_kruskal(condensed) if method == "single" else _closest_first(condensed, method, weights, beta))
    copies = _tops([merge for merge in merges if merge.height == 0], n)
    merges = [merge for merge in merges if merge.height > 0]
    merges += [merge for rows in copies for merge in _balanced([frozenset([row]) for row in rows], 0.0)]
    merges += _balanced(_tops(merges, n), np.inf)
    merges.sort(key=lambda merge: merge.height)
    runs = np.cumsum([0] + [later.height > merge.height * (1 + 1e-13) for merge, later in pairwise(merges)])
    waiting = [merge for _, merge in sorted(zip(runs, merges, strict=True), key=lambda item: (item[0], item[1].keys))]
    ids, rows = {frozenset([row]): row for row in range(n)}, []
    while waiting:
        (first, second), height, _ = merge = next(m for m in waiting if m.parts[0] in ids and m.parts[1] in ids)
        waiting.remove(merge)
        rows.append([*sorted((ids[first], ids[second])), height, len(first | second)])
        ids[first | second] = len(ids)
    return np.array(rows)


def assert_replays(z, condensed, method, weights=None, atol=0.0):
    """Each merge joins a closest pair at its step, at that pair's distance: what is right when there are ties."""
    assert is_valid_linkage(z, throw=True)
    clusters = Clusters(condensed, method, weights)
    for step, (a, b, height, _) in enumerate(z):
        a, b = int(a), int(b)
        assert a < b
        for name, distance in (("its pair", clusters.distances[a, b]), ("the closest pair", clusters.least())):
            assert abs(height - distance) <= 1e-9 * distance + atol, f"step {step} is at {height}, {name} at {distance}"
        clusters.merge(a, b)


def assert_same_tree(z, expected, atol=0.0, name=""):
    np.testing.assert_array_equal(z[:, [0, 1, 3]], expected[:, [0, 1, 3]], name)
    np.testing.assert_allclose(z[:, 2], expected[:, 2], rtol=1e-9, atol=atol)


def depth(z):
    depths = [0] * (len(z) + 1)
    for a, b in z[:, :2].astype(int):
        depths.append(1 + max(depths[a], depths[b]))
    return depths[-1]
