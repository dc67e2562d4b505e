"""Pictures of trees of any size. All but `explore` need matplotlib, from the ``plot`` extra."""

from gpuclust.plot.heatmap import clustermap
from gpuclust.plot.page import explore
from gpuclust.plot.tree import dendrogram

__all__ = ["clustermap", "dendrogram", "explore"]
