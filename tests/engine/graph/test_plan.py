import numpy as np

from daskeval.engine.graph.plan import ReplicateResults


def test_to_array_has_nan_for_missing_replicates():
    results = ReplicateResults({("model", "fold", 1): {"scores": [0.5, 0.75]}})
    array = results.to_array("model", "fold", shape=(2, 2), field="scores")
    np.testing.assert_array_equal(array, [[np.nan, np.nan], [0.5, 0.75]])


def test_to_array_of_one_dimension_is_a_single_replicate():
    results = ReplicateResults({("model", "baseline"): np.array([0.5, 0.75])})
    assert results.to_array("model", "baseline", shape=(2,)).tolist() == [0.5, 0.75]
