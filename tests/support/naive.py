"""The textbook algorithm, written apart from the package, and checks built on it."""

import numpy as np
from scipy.cluster.hierarchy import is_valid_linkage
from scipy.spatial.distance import squareform

METHODS = ("single", "complete", "average", "weighted", "centroid", "median", "ward")
EUCLIDEAN_METHODS = ("centroid", "median", "ward")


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

    def closest(self):
        among = self.distances[np.ix_(self.live, self.live)]
        a, b = np.unravel_index(among.argmin(), among.shape)
        return self.live[a], self.live[b], among[a, b]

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
        self.next += 1


def naive_linkage(condensed, method, weights=None, beta=-0.25):
    clusters, rows = Clusters(condensed, method, weights, beta), []
    counts = [1] * clusters.n
    while len(clusters.live) > 1:
        a, b, height = clusters.closest()
        counts.append(counts[a] + counts[b])
        rows.append([a, b, height, counts[-1]])
        clusters.merge(a, b)
    return np.array(rows)


def assert_replays(z, condensed, method, weights=None, atol=0.0):
    """Each merge joins a closest pair at its step, at that pair's distance: what is right when there are ties."""
    assert is_valid_linkage(z, throw=True)
    clusters = Clusters(condensed, method, weights)
    for step, (a, b, height, _) in enumerate(z):
        a, b = int(a), int(b)
        assert a < b
        for name, distance in (("its pair", clusters.distances[a, b]), ("the closest pair", clusters.closest()[2])):
            assert abs(height - distance) <= 1e-9 * distance + atol, f"step {step} is at {height}, {name} at {distance}"
        clusters.merge(a, b)


def assert_same_tree(z, expected, atol=0.0):
    np.testing.assert_array_equal(z[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    np.testing.assert_allclose(z[:, 2], expected[:, 2], rtol=1e-9, atol=atol)


def depth(z):
    depths = [0] * (len(z) + 1)
    for a, b in z[:, :2].astype(int):
        depths.append(1 + max(depths[a], depths[b]))
    return depths[-1]
