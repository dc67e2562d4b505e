"""Tables of the kinds that strain a route."""

import numpy as np

N = 70
KINDS = {
    "blobs": lambda rng, n: rng.normal(size=(n, 24)) + rng.normal(scale=5, size=(6, 24))[rng.integers(6, size=n)],
    "embeddings": lambda rng, n: rng.normal(size=(n, 64)) * rng.uniform(0.8, 1.2, (n, 1)) + 0.3,
    "hub": lambda rng, n: rng.normal(size=(n, 64)) * rng.uniform(0.1, 2, (n, 1)),
    "line": lambda rng, n: np.cumsum(np.arange(n, dtype=float))[:, None] * np.ones(24),
    "grid": lambda rng, n: np.pad(np.indices((n // 100, 10, 10)).reshape(3, -1).T, ((0, 0), (0, 21))).astype(float),
    "two-hot": lambda rng, n: np.hstack([np.eye(64)[rng.integers(64, size=n)] for _ in range(2)]),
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


def tied(rng, n=N):
    """Tables full of tied distances, by name."""
    return {
        "small integers": rng.integers(5, size=(n, 2)),
        "wider integers": rng.integers(3, size=(n, 5)),
        "tenths": rng.integers(12, size=(n, 3)) / 10,
        "grid": np.indices((8, n // 8)).reshape(2, -1).T,
        "line": np.arange(n)[:, None] / 7,
        "bits": rng.random((n, 12)) < 0.3,
        "one-hot": np.eye(n // 2 + 1)[1:],
        "two-hot": np.hstack([np.eye(7)[rng.integers(7, size=n)] for _ in range(2)]),
        "copies": rng.normal(size=(6, 3))[rng.integers(6, size=n)],
    }


def with_relatives(rng, n, d):
    """A third of the rows are copies or multiples of others, or differ from them in a last bit."""
    table = (rng.normal(size=(n, d)) + 0.5).astype(np.float32)
    copies, multiples, near = np.array_split(np.arange(n // 3), 3)
    for rows in (copies, multiples, near):
        table[rows] = table[n - 1 - rng.integers(n // 9, size=len(rows))]
    table[multiples] *= 2.0 ** rng.integers(-40, 40, (len(multiples), 1))
    table[near, near % d] = np.nextafter(table[near, near % d], np.inf)
    return table[rng.permutation(n)]
