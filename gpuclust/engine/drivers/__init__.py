"""Drivers decide which pairs merge. Each yields batches of `Merges` as host arrays, children before parents."""

from gpuclust.engine.drivers.ordered import ordered
from gpuclust.engine.drivers.rounds import Pace, rounds
from gpuclust.engine.drivers.spanning import prim, spanning_tree

__all__ = ["Pace", "ordered", "prim", "rounds", "spanning_tree"]
