import numpy as np
import pytest

import gpuclust
from tests.support.samples import assert_tree, blobs

distributed = pytest.importorskip("distributed")


def test_the_tree_is_built_on_a_dask_cluster(command, monkeypatch):
    table, groups = blobs(400, 3)
    np.save("x.npy", table)
    addresses, linkage = [], gpuclust.linkage

    def watched(*arguments, backend, **options):
        addresses.append(backend.scheduler.address)
        return linkage(*arguments, backend=backend, **options)

    monkeypatch.setattr(gpuclust, "linkage", watched)
    settings = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(host="127.0.0.1", protocol="tcp://", **settings) as cluster:
        outcome = command("cluster", "x.npy", "--scheduler", cluster.scheduler_address, "--tree", "z.npy")
        assert addresses == [cluster.scheduler_address]
    assert outcome.labels == groups
    assert outcome.said("dask").startswith("1 worker at tcp://127.0.0.1:")
    assert_tree(table, "ward")
