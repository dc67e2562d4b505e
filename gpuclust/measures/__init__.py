"""Metrics. Each prepares a table so that one formula of `formulas` gives its distances."""

from gpuclust.measures.measure import Measure, Prepared
from gpuclust.measures.table import MEASURES, find_measure, lookup

__all__ = ["MEASURES", "Measure", "Prepared", "find_measure", "lookup"]
