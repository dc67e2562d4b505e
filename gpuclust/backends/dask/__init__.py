"""The Dask back end: the CPU back end on the client, with its large passes over pairs spread over the workers.

The client runs the driver and owns the truth. Each worker holds a `Replica` of the table and of the clusters, as a
Dask actor, and runs the CPU or the CUDA back end on it. The `Ledger` can bring any replica up to date from any
point, so losing a worker loses nothing, and a new one can join at any time. The `Replicas` hands out the pieces.

Importing this package imports Dask.
"""

from gpuclust.backends.dask.backend import DaskBackend

__all__ = ["DaskBackend"]
