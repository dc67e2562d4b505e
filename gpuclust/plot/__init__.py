"""Pictures of trees of any size. Drawing needs matplotlib, from the ``plot`` extra."""

from gpuclust.plot.heatmap import clustermap
from gpuclust.plot.tree import dendrogram

__all__ = ["clustermap", "dendrogram"]
