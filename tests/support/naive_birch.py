"""BIRCH as its definition reads. An entry is the list of its rows, so every centre and radius is computed afresh."""

import itertools

import numpy as np


def subclusters(X, threshold, branching):
    """The rows of each subcluster, as a sorted list of lists."""

    def centre(entry):
        return X[entry[0]].mean(axis=0)

    def apart(a, b):
        return ((a - b) ** 2).sum()

    def halves(node):
        seeds = max(itertools.combinations(map(centre, node), 2), key=lambda pair: apart(*pair))
        first = [apart(centre(entry), seeds[0]) < apart(centre(entry), seeds[1]) for entry in node]
        parts = [[entry for entry, side in zip(node, first, strict=True) if side == wanted] for wanted in (True, False)]
        return [([row for rows, _ in part for row in rows], part) for part in parts]

    def insert(node, row):
        at = min(range(len(node)), key=lambda at: apart(centre(node[at]), X[row]))
        rows, child = node[at]
        if child is None and np.sqrt(X[[*rows, row]].var(axis=0).sum()) > threshold:
            node.append(([row], None))
            return
        rows.append(row)
        if child is not None:
            insert(child, row)
            if len(child) > branching:
                node[at], second = halves(child)
                node.append(second)

    def leaves(node):
        return [found for rows, child in node for found in ([sorted(rows)] if child is None else leaves(child))]

    root = [([0], None)]
    for row in range(1, len(X)):
        insert(root, row)
        root = halves(root) if len(root) > branching else root
    return sorted(leaves(root))
