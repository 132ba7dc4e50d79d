"""CatBoost, which has no build for the newest Python."""

import pytest
from checks.support import create_signal_frame
from checks.test_real_models import assert_report_matches_scikit_learn, create_nominal_data
from sklearn.model_selection import GridSearchCV

import daskeval as de

catboost = pytest.importorskip("catboost")


def test_a_report_has_the_numbers_of_scikit_learn():
    model = catboost.CatBoostClassifier(
        5, cat_features=("a",), verbose=0, random_state=0, allow_writing_files=False
    )
    assert_report_matches_scikit_learn("catboost", model, create_nominal_data)


def test_early_stopping_is_not_refitted():
    search = GridSearchCV(catboost.CatBoostClassifier(early_stopping_rounds=3), {})
    with pytest.raises(ValueError, match="eval_set"):
        de.cross_validate(search, *create_signal_frame())
