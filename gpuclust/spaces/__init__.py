"""Spaces know how far apart two clusters are: from a matrix, from summaries, or from their members."""

from gpuclust.spaces.matrix import Matrix
from gpuclust.spaces.members import MemberSpace
from gpuclust.spaces.points import Points
from gpuclust.spaces.space import Search, Space
from gpuclust.spaces.summaries import Summaries

__all__ = ["Matrix", "MemberSpace", "Points", "Search", "Space", "Summaries"]
