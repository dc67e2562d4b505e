"""Point symmetry: the search for each row's mirror image about each centre."""

from typing import Any

import numpy as np

from gpuclust.backends.views import Array, Centres, new_lists
from gpuclust.inputs import arrays
from gpuclust.inputs.errors import DataError, at_all
from gpuclust.measures import quantitative
from gpuclust.measures.doubled import Doubled
from gpuclust.measures.formulas import MIRROR
from gpuclust.measures.measure import make_metric
from gpuclust.measures.rounding import CLOSE, lengths
from gpuclust.pairs.fill import delivered, take_table
from gpuclust.pairs.source import Pairs


def mirror_distances(X: Any, centers: Any, backend: Any, n_jobs: int | None) -> Array:
    """See `gpuclust.point_symmetry`."""
    pairs = Pairs(arrays.as_array(X), "euclidean", {}, take_table)
    n, d = pairs.n, pairs.d
    if n < 2:
        raise ValueError("point symmetry needs at least two rows")
    with pairs.open(backend, n_jobs) as device:
        xp, table, origins = device.xp, arrays.read_table(device, pairs.y), arrays.host_reals(device, centers)
        if origins.ndim != 2 or origins.shape[1] != d or not np.isfinite(origins).all():
            raise ValueError(f"centers must be a finite table of {d} columns, but has shape {origins.shape}")
        table, _ = quantitative.in_range(device, xp.concatenate([table, device.asarray(origins)]))
        points, rows, out = xp.empty((n, d + 1)), xp.arange(n, dtype=np.int32), xp.empty((n, len(origins)))
        view = Centres(points, make_metric(device, MIRROR, points, weights=np.append(np.ones(d), 0.0)))
        lists = new_lists(xp, n)
        for k in range(len(origins)):
            points[:, :d] = table[:n] - table[n + k]
            points[:, d] = lengths(xp, points[:, :d])
            if len(central := device.to_host(xp.flatnonzero(points[:, d] == 0)).tolist()) > 1:
                raise DataError(
                    f"point symmetry is 0 / 0 for rows that all lie on centre {k}: ", at_all("row", central)
                )
            device.scan(view, lists, rows, rows)
            out[:, k] = xp.minimum(lists.dist, 1.0)
            if len(close := xp.flatnonzero(lists.dist < CLOSE)):  # their offsets from the centre have been rounded
                images = lists.near[close]
                own, other, centre = (device.to_host(table[at]) for at in (close, images, n + k))
                sums = device.asarray(((Doubled.of(own) - centre) + (Doubled.of(other) - centre)).high)
                out[close, k] = lengths(xp, sums) / (points[close, d] + points[images, d])
        return delivered(device, out, arrays.on_gpu(X))
