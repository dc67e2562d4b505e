"""Tables of the kinds that strain a route."""

import numpy as np

N = 70
KINDS = {
    "blobs": lambda rng, n: rng.normal(size=(n, 24)) + rng.normal(scale=5, size=(6, 24))[rng.integers(6, size=n)],
    "embeddings": lambda rng, n: rng.normal(size=(n, 64)) * rng.uniform(0.8, 1.2, (n, 1)) + 0.3,
    "hub": lambda rng, n: rng.normal(size=(n, 64)) * rng.uniform(0.1, 2, (n, 1)),
    "line": lambda rng, n: np.cumsum(np.arange(n, dtype=float))[:, None] * np.ones(24),
    "identical": lambda rng, n: np.ones((n, 24)),
}


def hub(rng, n, d):
    """Radii so varied that one central cluster swallows the rest."""
    return rng.normal(size=(n, d)) * np.linspace(0.05, 2, n)[rng.permutation(n), None]


def tie_free(rng):
    yield rng.normal(size=(N, 3))
    yield hub(rng, N, 19)
    yield np.cumsum(1.07 ** np.arange(N))[rng.permutation(N), None]


def hard_to_screen(rng):
    base = rng.normal(size=(N, 9))
    yield np.concatenate([base[: N // 2], base[: N // 2] + 1e-9 * base[N // 2 :]])
    yield base + 1.7e9
    yield 1e-4 * base + 1e6 * rng.normal(size=(3, 9))[rng.integers(3, size=N)]
    yield base * 10.0 ** np.arange(-8, 9, 2)
    yield np.concatenate([base[1:], [np.full(9, 1e25)]])


def tied(rng):
    yield rng.integers(5, size=(N, 2))
    yield np.indices((8, 8)).reshape(2, -1).T
    yield np.eye(41)[1:]
