"""DIANA: divisive clustering."""
