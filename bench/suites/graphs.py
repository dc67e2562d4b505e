"""Trees under a connectivity graph, from a pair list, and up to a threshold. The goals are for two cores."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from bench import data
from bench.job import Goal, Job, Peer, Verdict, faster, within
from gpuclust.core.threads import usable_cores
from gpuclust.tree.compare import compare_trees

TILE = 2048


def photo(n):
    """The pixels of a square photo, and their grid."""
    from sklearn.datasets import load_sample_image
    from sklearn.feature_extraction.image import grid_to_graph

    side = math.isqrt(n)
    picture = np.pad(load_sample_image("china.jpg"), ((0, side), (0, side), (0, 0)), "reflect")[:side, :side]
    return picture.reshape(-1, 3).astype(np.float64), grid_to_graph(side, side)


def neighbours(d, n):
    from sklearn.neighbors import kneighbors_graph

    X = data.load("blobs", n, d) / 10 + data.load("normal", n, d)  # the groups overlap, so the graph is connected
    return X, kneighbors_graph(X, 10, n_jobs=-1)


def linked_ward(job, backend):
    import gpuclust

    return gpuclust.linkage(job[0], "ward", connectivity=job[1], backend=backend)


def higra_graph(job):
    import higra
    from scipy.sparse import triu

    links, graph = triu(job[1] + job[1].T, 1), higra.UndirectedGraph(len(job[0]))
    graph.add_edges(links.row, links.col)
    return graph, job[0]


def higra_ward(job):
    import higra

    tree, altitudes = higra.binary_partition_tree_ward_linkage(*job, altitude_correction="none")
    return np.argsort(tree.parents()[:-1], kind="stable").reshape(-1, 2), np.sqrt(2 * altitudes[len(job[1]) :])


def sklearn_ward(job):
    from sklearn.cluster import ward_tree

    tree = ward_tree(job[0], connectivity=job[1], return_distance=True)
    return tree[0], tree[-1]


def same_tree(ours, theirs):
    return compare_trees(ours, np.column_stack([*theirs, ours[:, 3]]))


def pair_list(n):
    """Ten pairs an item: most within groups of about 50, a tenth between any two items, and a tenth with ten hubs."""
    from scipy.sparse import coo_array

    rng = np.random.default_rng(data.SEED)
    first, kind = rng.integers(n, size=11 * n), rng.integers(10, size=11 * n)
    second = np.minimum(first // 50 * 50 + rng.integers(50, size=11 * n), n - 1)
    second = np.where(kind > 1, second, rng.integers(np.where(kind, n, 10)))
    pairs = np.unique((np.minimum(first, second) * n + np.maximum(first, second))[first != second])
    ends = rng.permutation(n).astype(np.int32)[np.array(np.divmod(pairs, n))]
    return coo_array((rng.random(len(pairs)), tuple(ends)), shape=(n, n))


def listed_average(pairs, backend):
    import gpuclust

    return gpuclust.linkage(pairs, "average", "precomputed", absent=1.0, backend=backend)


def clusters_up_to(method, metric, height, X, backend):
    import gpuclust

    return gpuclust.cut(gpuclust.linkage(X, method, metric, max_height=height, backend=backend), height=height)


def components_of(n, close, each=map):
    """`close(top, left)` says which pairs of a tile are linked."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    def links(corner):
        tile = close(*corner)
        return np.add(np.divmod(np.flatnonzero(tile), tile.shape[1]), np.array(corner)[:, None])

    ends = np.hstack(list(each(links, [(top, left) for top in range(0, n, TILE) for left in range(top, n, TILE)])))
    return connected_components(coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(n, n)))[1]


def numpy_components(height, X):
    X = (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32)
    return components_of(len(X), lambda top, left: X[top : top + TILE] @ X[left : left + TILE].T >= 1 - height)


def numkong_components(height, X):
    import numkong

    bits = np.packbits(X, axis=1)
    packed = {left: numkong.hammings_pack(bits[left : left + TILE]) for left in range(0, len(X), TILE)}

    def close(top, left):  # its distances are float32
        return np.asarray(numkong.jaccards_packed(bits[top : top + TILE], packed[left])) <= height + 1e-6

    with ThreadPoolExecutor(usable_cores()) as pool:
        return components_of(len(X), close, pool.map)


def nested(ours, components):
    """Each of our clusters lies within a component. Under single linkage they are the same."""
    inside = len(np.unique(ours * len(ours) + components)) == ours.max() + 1
    return Verdict(inside, "differs" if not inside else "same" if ours.max() == components.max() else "within them")


WARD_PEERS = (
    Peer("higra", higra_ward, module="higra", prepare=higra_graph),
    Peer("scikit-learn", sklearn_ward),
)
WARD = linked_ward, WARD_PEERS, same_tree, (faster(3, "higra"),), ("cpu",), ("higra",)
LEAN = Goal("1.5 GB", lambda row: row.ours.added_bytes <= 1.5e9)
TILES = (Peer("numpy", partial(numpy_components, 0.1), exact=False),)
BIT_TILES = (Peer("numkong", partial(numkong_components, 0.5), module="numkong"),)

JOBS = [
    Job("ward-grid-photo-250000x3", 250_000, photo, *WARD),
    Job("ward-10-neighbours-100000x8", 100_000, partial(neighbours, 8), *WARD),
    Job("average-pair-list-1000000", 1_000_000, pair_list, listed_average, (), same_tree, (within(15), LEAN), ("cpu",)),
    *(
        Job(
            f"{method}-to-cosine-0.1-sentences-60000x384",
            *(60_000, data.sentences, partial(clusters_up_to, method, "cosine", 0.1), TILES, nested, (faster(4),)),
        )
        for method in ("single", "average", "complete")
    ),
    Job(
        "single-to-tanimoto-0.5-50000x2048",
        *(50_000, data.fingerprints, partial(clusters_up_to, "single", "tanimoto", 0.5), BIT_TILES, nested),
        goals=(faster(2),),
    ),
]
