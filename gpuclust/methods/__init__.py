"""Hierarchical methods other than the linkages."""
