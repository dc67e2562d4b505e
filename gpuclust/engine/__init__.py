"""How `linkage` runs: a plan names a driver and a space, and `run` carries it out."""
