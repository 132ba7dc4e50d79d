"""imbalanced-learn, which does not support the newest scikit-learn."""

import numpy as np
import pytest
from checks.support import get_replicate_values
from checks.test_real_models import assert_report_matches_scikit_learn, create_numeric_data
from models import test_fast_paths as fast_paths
from models.test_unsupervised_prefix import assert_halves_equal_pipeline
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import daskeval as de
from daskeval.models.fast.trees import strategy

make_sampling_pipeline = pytest.importorskip("imblearn.pipeline").make_pipeline
RandomOverSampler = pytest.importorskip("imblearn.over_sampling").RandomOverSampler
RandomUnderSampler = pytest.importorskip("imblearn.under_sampling").RandomUnderSampler


def test_a_report_has_the_numbers_of_scikit_learn():
    model = make_sampling_pipeline(RandomOverSampler(random_state=0), LogisticRegression())
    assert_report_matches_scikit_learn("sampler", model, create_numeric_data)


def test_a_sampler_resamples_only_the_training_folds():
    """Copies on both sides of a split would give a tree an AUC near 1 on noise."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 3)), np.arange(1000) % 10 == 0
    model = make_sampling_pipeline(RandomOverSampler(), DecisionTreeClassifier())
    result = de.cross_validate(model, X, y, metrics="roc_auc")
    assert len(result.predictions) == 1000
    assert get_replicate_values(result, "roc_auc").mean() == pytest.approx(0.5, abs=0.05)


def test_the_steps_before_a_sampler_are_shared():
    steps = StandardScaler(), PCA(4), RandomUnderSampler(random_state=0), LogisticRegression()
    assert_halves_equal_pipeline(make_sampling_pipeline(*steps))


def test_a_pipeline_with_a_sampler_takes_the_tree_path(monkeypatch):
    monkeypatch.setattr(strategy, "_traversal_count", strategy._MIN_COMPILE_TRAVERSALS)
    steps = fast_paths.make_encoder(), RandomUnderSampler(random_state=0), fast_paths.make_forest()
    fast_paths.assert_wrappers_keep_tree_path(make_sampling_pipeline(*steps))
