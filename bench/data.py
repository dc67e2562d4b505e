"""Seeded data sets, by name and size: ``load("blobs", 20_000, 50)``."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

SEED = 0
SENTENCES = Path(__file__).parents[1] / "results" / "sentences.npy"
WORDS_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class Unavailable(Exception):
    """A data set or a peer cannot be had on this machine. The message says why."""


def blobs(n: int, d: int) -> np.ndarray:
    """Ten Gaussian groups."""
    from sklearn.datasets import make_blobs

    return make_blobs(n, d, centers=10, random_state=SEED)[0]


def normal(n: int, d: int) -> np.ndarray:
    """One standard Gaussian: no structure to prune by."""
    return _rng().standard_normal((n, d))


def word_table() -> np.ndarray:
    """The 30,522 x 384 word embeddings of MiniLM, float32 as stored. Downloaded on first use."""
    try:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from safetensors import safe_open

        source = WORDS_MODEL, "model.safetensors"
        path = try_to_load_from_cache(*source) or hf_hub_download(*source)
    except Exception as error:  # The hub's errors share no base class with its HTTP client's.
        raise Unavailable(f"cannot get {WORDS_MODEL} ({type(error).__name__})") from error
    with safe_open(path, framework="numpy") as tensors:
        return tensors.get_tensor("embeddings.word_embeddings.weight")


def words(n: int, d: int = 384) -> np.ndarray:
    """Real embeddings: a random subset of `word_table`'s rows, and its first d columns."""
    table = word_table()[:, :d]
    return table[_choose(n, len(table))]


def sentences(n: int, d: int = 384) -> np.ndarray:
    """Up to n real sentence embeddings, float32, as `bench.sentences` makes them. Debian 12 gives just under 60,000."""
    if not SENTENCES.exists():
        raise Unavailable("make the sentences first: python -m bench.sentences")
    return np.ascontiguousarray(np.load(SENTENCES)[:n, :d])


def synthetic_embeddings(n: int, d: int = 384) -> np.ndarray:
    """A made-up float32 stand-in for embeddings, for any n and without a network.

    Rows scatter around topics of uneven popularity and share an offset; the spectrum decays and the norms vary.
    """
    rng = _rng()
    topics = rng.standard_normal((max(2, math.isqrt(n)), d), dtype=np.float32)
    popularity = np.arange(1, len(topics) + 1) ** -0.7
    X = topics[rng.choice(len(topics), n, p=popularity / popularity.sum())]
    for block in np.array_split(X, 1 + n // 20_000):
        block += 0.3 + rng.standard_normal(block.shape, dtype=np.float32)
        block *= np.arange(1, d + 1, dtype=np.float32) ** -0.25
        block *= rng.lognormal(0, 0.2, (len(block), 1)).astype(np.float32)
    return X


def patches(n: int, d: int = 192) -> np.ndarray:
    """Square RGB patches of scikit-learn's sample photo; d is 3 times the side squared. Many near-duplicates."""
    from sklearn.datasets import load_sample_image

    side = math.isqrt(d // 3)
    if 3 * side**2 != d:
        raise ValueError(f"d must be 3 times a square, not {d}")
    windows = np.lib.stride_tricks.sliding_window_view(load_sample_image("china.jpg"), (side, side), axis=(0, 1))
    height, width = windows.shape[:2]
    return windows[np.divmod(_choose(n, height * width), width)].reshape(n, d).astype(np.float64)


def pixels(n: int, d: int = 3) -> np.ndarray:
    """RGB pixels of the same photo. Many ties and duplicates."""
    return np.ascontiguousarray(patches(n, 3)[:, :d])


def fingerprints(n: int, d: int = 2048) -> np.ndarray:
    """Bits like those of molecules in series of a hundred: most of a shared scaffold, and a few of their own."""
    rng = _rng()
    scaffolds, X = rng.random((n // 100 + 1, d)) < 0.02, np.empty((n, d), bool)
    for rows in np.array_split(X, n // 1000 + 1):
        draws = rng.random(rows.shape, np.float32)
        rows[:] = np.where(scaffolds[rng.integers(len(scaffolds), size=len(rows))], draws < 0.8, draws < 0.008)
    return X


def heavy_tails(n: int, d: int) -> np.ndarray:
    """Cauchy coordinates: a dense core, and outliers on every scale."""
    return _rng().standard_cauchy((n, d))


def parallel(n: int, d: int) -> np.ndarray:
    """Vectors of varied length that all point nearly the same way."""
    rng = _rng()
    return rng.lognormal(0, 0.5, (n, 1)) * (1 + rng.random(d) + 1e-4 * rng.standard_normal((n, d)))


def hub(n: int, d: int) -> np.ndarray:
    """Random directions at radii from 0 to 1: in many dimensions, the innermost row is everyone's nearest."""
    X = normal(n, d)
    return X * (np.random.default_rng(SEED + 1).random(n) / np.linalg.norm(X, axis=1))[:, None]


def genes(n: int, d: int) -> np.ndarray:
    """Made-up log counts of d genes in n samples: a few shared programmes, uneven levels and many zeros."""
    rng = _rng()
    levels = rng.normal(1, 2, d) + 0.2 * rng.standard_normal((n, 8)) @ rng.standard_normal((8, d))
    return np.log1p(rng.poisson(np.exp(levels)))


def identical(n: int, d: int) -> np.ndarray:
    """One row, n times."""
    return np.ones((n, d))


def grid(n: int, d: int) -> np.ndarray:
    """The first n points of an integer lattice: every nearest neighbour is tied."""
    side = math.ceil(n ** (1 / d))
    return np.column_stack(np.unravel_index(np.arange(n), (side,) * d)).astype(np.float64)


def line(n: int, d: int = 1) -> np.ndarray:
    """Points on the first axis with growing gaps: only one pair are mutual nearest neighbours."""
    X = np.zeros((n, d))
    X[:, 0] = np.cumsum(np.arange(n) + 0.5 * _rng().random(n))
    return X


DATA_SETS: dict[str, Callable[..., np.ndarray]] = {
    make.__name__: make
    for make in (
        *(blobs, normal, words, sentences, synthetic_embeddings, patches, pixels, fingerprints),
        *(heavy_tails, parallel, hub, genes, identical, grid, line),
    )
}


def load(name: str, n: int, d: int | None = None) -> np.ndarray:
    """The n x d table of a data set. Those with a natural width need no d."""
    return DATA_SETS[name](n) if d is None else DATA_SETS[name](n, d)


def _rng() -> np.random.Generator:
    return np.random.default_rng(SEED)


def _choose(n: int, available: int) -> np.ndarray:
    if n > available:
        raise Unavailable(f"the data set has only {available:,} rows")
    return _rng().permutation(available)[:n]
