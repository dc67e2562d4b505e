"""Arguments that come out of arrays and frames act like Python's own numbers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust import AgglomerativeClustering, Cure, medoids

TABLE = np.random.default_rng(0).normal(size=(300, 2))


@pytest.mark.parametrize("estimator", [AgglomerativeClustering, Cure])
def test_a_count_may_be_of_a_type_too_narrow_for_the_rows(estimator):
    assert_array_equal(estimator(np.int8(100)).fit_predict(TABLE), estimator(100).fit_predict(TABLE))


def test_negative_labels_among_objects_are_in_no_cluster():
    labels = np.arange(len(TABLE)) % 3 - 1
    assert_array_equal(medoids(labels.astype(object), TABLE), medoids(labels, TABLE))
