"""Drivers decide which pairs merge. Each writes its merges to a `Log`, parts before the whole, up to a ceiling."""

from gpuclust.engine.drivers.log import Log
from gpuclust.engine.drivers.ordered import ordered
from gpuclust.engine.drivers.rounds import Schedule, rounds
from gpuclust.engine.drivers.spanning import spanning_tree

__all__ = ["Log", "Schedule", "ordered", "rounds", "spanning_tree"]
