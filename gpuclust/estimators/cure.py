"""`Cure`: clustering by representatives, of every row or of a sample."""

from typing import Any, ClassVar, Self

import numpy as np

from gpuclust.backends import open_backend, open_cpu
from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array
from gpuclust.core.memory import admit
from gpuclust.core.progress import Advance, Progress, reporting
from gpuclust.estimators.base import Clusterer
from gpuclust.estimators.parameters import NONE, RANDOM_STATE, real, whole
from gpuclust.estimators.sampling import appearance_order, count_sample, draw_sample
from gpuclust.inputs import arrays
from gpuclust.methods.cure import join
from gpuclust.pairs import nearest

_LABEL_BYTES = 24  # for each row, on the way to `labels_`


class Cure(Clusterer):
    """CURE: agglomerative clustering for clusters of unequal size, and of shapes other than balls.

    A cluster is represented by up to `n_representatives` well-scattered members, each moved toward the cluster's
    mean. The two clusters with the closest representatives, by Euclidean distance, are joined until `n_clusters` are
    left.

    Parameters
    ----------
    n_clusters : int
    n_representatives : int
        More of them follow a shape more closely.
    shrink : float from 0 to 1
        The share of the way to the mean that a representative moves. 1 is centroid linkage, and 0 with every point a
        representative is single linkage.
    sample_size : int, optional
        Cluster only this many random rows, leaving out small clusters that are slow to merge as outliers. Those and
        all other rows get the label of their nearest representative. With a size of n or more every row is in the
        sample, and outliers are still left out. By default every row is clustered, outliers too.
    random_state : int or RandomState, optional
        Draws the sample.
    backend, memory_limit, n_jobs, progress
        As in `linkage`.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Clusters are numbered by first appearance.
    representatives_ : list of ndarray
        For each label, its representatives after shrinking, one to a row.

    Examples
    --------
    >>> from gpuclust import Cure
    >>> model = Cure(2, shrink=0.5).fit([[0], [4], [20], [21]])
    >>> model.representatives_[0].ravel(), model.predict([[9], [15]]).tolist()
    (array([1., 3.]), [0, 1])
    """

    _kinds: ClassVar = {
        "n_clusters": whole(1),
        "n_representatives": whole(1),
        "shrink": real("from 0 to 1", lambda value: 0 <= value <= 1),
        "sample_size": whole(1) | NONE,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        n_representatives: int = 10,
        shrink: float = 0.3,
        sample_size: int | None = None,
        random_state: Any = None,
        backend: Any = "auto",
        memory_limit: float | str | None = None,
        n_jobs: int | None = None,
        progress: Progress = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.n_representatives = n_representatives
        self.shrink = shrink
        self.sample_size = sample_size
        self.random_state = random_state
        self.backend = backend
        self.memory_limit = memory_limit
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        self._check_parameters()
        X = arrays.as_array(self._validated(X, fitting=True))
        (n, d), wanted, each = X.shape, int(self.n_clusters), int(self.n_representatives)
        sampling, size = self.sample_size is not None, count_sample(n, wanted, self.sample_size)
        picks = min(wanted * each, size)
        merges, cells = size - wanted, (size * size + sampling * n * picks) * d
        with (
            open_backend(self.backend, self.n_jobs, X, cells) as device,
            reporting(self.progress, merges + sampling * n, "row") as advance,
        ):
            needed = max(join.working_memory(size, d), sampling * nearest.least_memory(picks, d))
            budget = self._budget(device, f"CURE of {size:,} rows", needed, n)
            X = _finite(device, X)
            rows: Any = draw_sample(n, size, self.random_state) if sampling else slice(None)
            sample = np.ascontiguousarray(device.to_host(X[rows]), dtype=np.float64)
            device.scratch = min(device.scratch, max(budget - needed, 1 << 14))
            labels, shrunk = join.cure(device, sample, wanted, each, float(self.shrink), sampling, advance)
            del sample
            if sampling:
                found = _label(device, X, shrunk, budget, lambda done: advance(merges + done))
                found[rows[labels >= 0]] = labels[labels >= 0]
                labels = found
        order = appearance_order(labels, len(shrunk))
        self.labels_ = np.argsort(order)[labels]
        self.representatives_ = [shrunk[label] for label in order]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The label of each row's nearest representative. For a fitted row this may differ from `labels_`."""
        X = arrays.as_array(self._validated(X, fitting=False))
        (n, d), picks = X.shape, sum(map(len, self.representatives_))
        with (
            open_backend(self.backend, self.n_jobs, X, n * picks * d) as device,
            reporting(self.progress, n, "row") as advance,
        ):
            budget = self._budget(device, f"labelling {n:,} rows", nearest.least_memory(picks, d), n)
            return _label(device, _finite(device, X), self.representatives_, budget, advance)

    def _budget(self, backend: Backend, job: str, needed: int, n: int) -> int:
        """The bytes that are left beside the labels of n rows."""
        return admit(backend, self.memory_limit, needed + _LABEL_BYTES * n, job) - _LABEL_BYTES * n


def _finite(backend: Backend, X: Array) -> Array:
    """X, checked where it is: a host table may be too large for the device."""
    with open_cpu() as host:
        device = backend if arrays.on_gpu(X) else host
        X = device.asarray(X)
        arrays.require_finite(device, X)
    return X


def _label(backend: Backend, X: Array, shrunk: list[np.ndarray], budget: int, advance: Advance) -> np.ndarray:
    owners = np.repeat(np.arange(len(shrunk)), [len(part) for part in shrunk])
    return owners[nearest.nearest_rows(backend, X, np.concatenate(shrunk), budget, advance)]
