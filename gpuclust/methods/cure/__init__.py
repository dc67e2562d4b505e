"""CURE: clustering by representative points."""
