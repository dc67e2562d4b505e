"""Functions of a finished linkage matrix."""
