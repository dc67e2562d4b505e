"""Each cluster's best edge, in a tournament by the tie rule: node t plays 2t against 2t + 1."""

import numpy as np

from gpuclust.core.jit import helper, u64

OFFER = np.dtype([("level", "f8"), ("keys", "u8"), ("owner", "i4"), ("edge", "i4")])


def new_offers(n: int) -> np.ndarray:
    offers = np.zeros(2 * max(n, 1), OFFER)
    offers["level"] = np.inf
    return offers


@helper
def winner(offers: np.ndarray) -> np.void:
    return offers[1]


@helper
def outranks(level: float, keys: int, other_level: float, other_keys: int) -> bool:
    return (level < other_level) | ((level == other_level) & (keys < other_keys))


@helper
def post(offers: np.ndarray, owner: int, level: float, keys: int, edge: int) -> None:
    """Replace a cluster's offer: its rounded distance, the keys of its two ends, and the edge."""
    node, one = u64(len(offers) // 2 + owner), u64(1)
    offer = offers[node]
    offer.level, offer.keys, offer.owner, offer.edge = level, keys, owner, edge
    while node > one:
        rival = offers[node ^ one]
        best = offers[node ^ u64(outranks(rival.level, rival.keys, offers[node].level, offers[node].keys))]
        node >>= one
        offer = offers[node]
        if best.owner != owner and best.owner == offer.owner and best.level == offer.level:
            break
        offer.level, offer.keys, offer.owner, offer.edge = best.level, best.keys, best.owner, best.edge
