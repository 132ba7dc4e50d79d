"""CatBoost against scikit-learn's loop and against `fast=False`."""

import pytest
from models.differential import assert_classifier_matches

catboost = pytest.importorskip("catboost")


@pytest.mark.parametrize(
    ("class_count", "in_pipeline"),
    [
        (2, False),
        (3, True),
        pytest.param(2, True, marks=pytest.mark.slow),
        pytest.param(3, False, marks=pytest.mark.slow),
    ],
)
def test_catboost_matches_its_response_methods(class_count, in_pipeline):
    classifier = catboost.CatBoostClassifier(
        5, verbose=0, random_state=0, thread_count=1, allow_writing_files=False
    )
    assert_classifier_matches(classifier, class_count, in_pipeline)
