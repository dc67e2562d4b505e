"""Linkage along the edges of a graph: listed pairs, a connectivity matrix, or the pairs within a threshold."""
