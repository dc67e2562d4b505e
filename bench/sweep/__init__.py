"""Everything public beside its fastest peer, on data that nothing was tuned on: `python -m bench.sweep`."""
