"""Spaces know how far apart two clusters are: from a matrix, from summaries, or from their members."""

from gpuclust.engine.spaces.matrix import Matrix
from gpuclust.engine.spaces.members import MemberSpace
from gpuclust.engine.spaces.points import Points
from gpuclust.engine.spaces.space import Space
from gpuclust.engine.spaces.subtrees import SubtreeSpace
from gpuclust.engine.spaces.summaries import Summaries
from gpuclust.engine.spaces.ward import WardSpace

__all__ = ["Matrix", "MemberSpace", "Points", "Space", "SubtreeSpace", "Summaries", "WardSpace"]
