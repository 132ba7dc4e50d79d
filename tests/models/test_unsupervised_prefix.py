import numpy as np
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

from daskeval.models.unsupervised_prefix import split_unsupervised_prefix


def test_prefix_fitted_without_labels_and_suffix_equal_the_pipeline():
    model = make_pipeline(StandardScaler(), PCA(4), SelectKBest(k=2), LogisticRegression())
    assert_halves_equal_pipeline(model)


def assert_halves_equal_pipeline(model):
    X, y = make_classification(100, 6, weights=[0.7], random_state=0)
    prefix, suffix = map(clone, split_unsupervised_prefix(model))
    assert len(prefix) == 2
    actual = suffix.fit(prefix.fit_transform(X), y).predict_proba(prefix.transform(X))
    np.testing.assert_allclose(actual, clone(model).fit(X, y).predict_proba(X), atol=1e-12)


@pytest.mark.parametrize(
    "first_step",
    [
        "passthrough",
        TargetEncoder(),
        SelectKBest(),
        type("StandardScaler", (StandardScaler,), {})(),
        make_column_transformer((StandardScaler(), [0]), (TargetEncoder(), [1])),
        make_column_transformer((StandardScaler(), [0]), remainder=SelectKBest()),
        make_pipeline(StandardScaler(), SelectKBest()),
    ],
)
def test_steps_that_may_read_labels_are_not_shared(first_step):
    assert split_unsupervised_prefix(make_pipeline(first_step, LogisticRegression())) is None


def test_a_bare_model_has_no_prefix():
    assert split_unsupervised_prefix(LogisticRegression()) is None
