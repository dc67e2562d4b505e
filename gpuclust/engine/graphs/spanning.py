"""Single linkage along edges: the spanning forest that the tie rule makes unique, by Borůvka's rounds."""

import numpy as np

from gpuclust.core.jit import kernel, u32
from gpuclust.core.threads import spans
from gpuclust.core.ties import floor, pair_key
from gpuclust.core.union_find import connect
from gpuclust.engine.graphs.offers import OFFER, outranks
from gpuclust.pairs.listed import Edges

_CALL_EDGES = 1 << 23  # keeps Ctrl-C prompt


def memory(n: int, m: int) -> int:
    return 100 * n + 4 * m


def spanning_forest(edges: Edges, keys: np.ndarray) -> Edges:
    """The edges of the least forest over rows with these keys, in no order. Infinite edges are left out."""
    parts, count = np.arange(len(keys), dtype=np.int32), len(keys)
    crossing, chosen = np.arange(len(edges.first), dtype=np.int32), [np.empty(0, np.int32)]
    while True:
        shortest, left = np.zeros(count, OFFER), 0
        shortest["level"] = np.inf
        for span in spans(len(crossing), _CALL_EDGES):
            left = _find_shortest(edges, keys, parts, crossing, span.start, span.stop, left, shortest)
        crossing, picked = crossing[:left], shortest["edge"][shortest["level"] < np.inf]
        if not len(picked):
            return edges.take(np.concatenate(chosen))
        useful, labels = connect(count, parts[edges.first[picked]], parts[edges.second[picked]])
        chosen.append(picked[useful])
        parts, count = labels[parts], count - len(chosen[-1])


@kernel
def _find_shortest(
    edges: Edges,
    keys: np.ndarray,
    parts: np.ndarray,
    crossing: np.ndarray,
    start: int,
    stop: int,
    left: int,
    shortest: np.ndarray,
) -> int:
    """Offer crossing[start:stop] to the parts at their ends. Those that do cross move to crossing[left:]."""
    for at in range(start, stop):
        number = u32(crossing[at])
        i, j = u32(edges.first[number]), u32(edges.second[number])
        if parts[i] == parts[j]:
            continue
        crossing[left] = number
        left += 1
        level, pair = floor(edges.distance[number]), pair_key(keys[i], keys[j])
        for part in (parts[i], parts[j]):
            best = shortest[u32(part)]
            if outranks(level, pair, best.level, best.keys):
                best.level, best.keys, best.edge = level, pair, number
    return left
