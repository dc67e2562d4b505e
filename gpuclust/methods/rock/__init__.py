"""ROCK: clustering of categories by shared neighbours."""
