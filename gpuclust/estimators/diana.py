"""`Diana`: divisive clustering as an estimator."""

from typing import Any, ClassVar, Self

from gpuclust.core.progress import Progress
from gpuclust.estimators.base import MetricClusterer
from gpuclust.estimators.parameters import METRIC_PARAMS, whole
from gpuclust.methods.diana.divide import diana
from gpuclust.tree.cuts import cut, read_counts


class Diana(MetricClusterer):
    """Divisive clustering: the state after the ``n_clusters - 1`` highest splits of `diana`.

    Parameters
    ----------
    n_clusters : int
    metric : str or callable
        As in `linkage`. With ``"precomputed"``, X is a square matrix of distances.
    metric_params : dict, optional
        Parameters of the metric, such as ``{"p": 3}``.
    backend, memory_limit, n_jobs, progress
        As in `linkage`.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Clusters are numbered by first appearance.
    linkage_matrix_ : ndarray of shape (n - 1, 4)
        The whole tree. Its heights are the diameters of the clusters.

    Examples
    --------
    >>> from gpuclust import Diana
    >>> Diana(2).fit_predict([[0], [1], [5], [7]]).tolist()
    [0, 0, 1, 1]
    """

    _kinds: ClassVar = {
        "n_clusters": whole(1),
        "metric_params": METRIC_PARAMS,
    }

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        backend: Any = "auto",
        memory_limit: float | str | None = None,
        n_jobs: int | None = None,
        progress: Progress = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.backend = backend
        self.memory_limit = memory_limit
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the tree of X and cut it. `y` is ignored."""
        self._check_parameters()
        X = self._validated(X, fitting=True)
        read_counts(self.n_clusters, X.shape[0])
        self.linkage_matrix_ = diana(X, self.metric, **self._options()._asdict(), **(self.metric_params or {}))
        self.labels_ = cut(self.linkage_matrix_, self.n_clusters)
        return self
