"""`patch`: make code that cannot be edited run ours.

`functions` and `estimators` say which calls we take. `switch` puts their stand-ins in place, and takes them out again.
"""

from gpuclust.patching import estimators, functions
from gpuclust.patching.switch import Patch


def patch() -> Patch:
    """From now on, SciPy's, scikit-learn's and fastcluster's ways to build a tree or a distance matrix run ours.

    That holds for modules imported before this call and after it, on every thread. A call that we cannot serve goes
    to the original, and the ``gpuclust`` logger says why at INFO. A failure of ours is raised, never hidden.

    Returns
    -------
    Patch
        As a context manager, or by its `undo` method, it restores the originals, unless another patch is in force.

    Examples
    --------
    >>> import gpuclust
    >>> from scipy.cluster.hierarchy import linkage
    >>> with gpuclust.patch():
    ...     linkage([[0], [1], [5]], "average")[:, 2]
    array([1. , 4.5])
    """
    return Patch(lambda: [*functions.targets(), *estimators.targets()])
