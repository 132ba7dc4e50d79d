"""Every classifier of scikit-learn, XGBoost and LightGBM, bare and in a pipeline."""

import inspect

import lightgbm
import numpy as np
import pytest
import xgboost
from models.differential import add_preprocessing, assert_classifier_matches, make_dataset
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import all_estimators

import daskeval as de
from daskeval.models.fast.trees import strategy

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::FutureWarning", "ignore::UserWarning"
)

CLASSIFIERS = dict(all_estimators("classifier")) | {
    "LGBMClassifier": lightgbm.LGBMClassifier,
    "XGBClassifier": xgboost.XGBClassifier,
    "XGBRFClassifier": xgboost.XGBRFClassifier,
}
MULTI_OUTPUT = ["ClassifierChain", "MultiOutputClassifier"]
BINARY_ONLY = {"FixedThresholdClassifier", "TunedThresholdClassifierCV"}
MEMBERS = [
    ("linear", LogisticRegression()),
    ("tree", DecisionTreeClassifier(max_depth=3, random_state=0)),
    ("bayes", GaussianNB()),
]
PARAMETERS = {
    "CalibratedClassifierCV": {"estimator": GaussianNB()},
    "CategoricalNB": {"min_categories": 8},
    "HistGradientBoostingClassifier": {"max_iter": 5},
    "LGBMClassifier": {"n_jobs": 1, "verbose": -1},
    "MLPClassifier": {"hidden_layer_sizes": 8, "max_iter": 30},
    "QuadraticDiscriminantAnalysis": {"reg_param": 0.1},
    "RadiusNeighborsClassifier": {"radius": 1.5, "outlier_label": "most_frequent"},
    "SelfTrainingClassifier": {"estimator": LogisticRegression()},
    "StackingClassifier": {"estimators": MEMBERS},
    "VotingClassifier": {"estimators": MEMBERS, "voting": "soft"},
    "XGBClassifier": {"n_jobs": 1},
    "XGBRFClassifier": {"n_jobs": 1},
}
# One classifier for each fast path: (name, class_count, in_pipeline).
QUICK_CASES = {
    ("RandomForestClassifier", 3, True),
    ("HistGradientBoostingClassifier", 2, False),
    ("XGBClassifier", 3, False),
    ("LGBMClassifier", 2, True),
    ("LogisticRegression", 3, True),
    ("RidgeClassifier", 2, False),
    ("SVC", 2, True),
    ("VotingClassifier", 3, False),
    ("LabelSpreading", 2, False),
}
CASES = [
    pytest.param(*case, marks=() if case in QUICK_CASES else pytest.mark.slow)
    for name in sorted(CLASSIFIERS.keys() - MULTI_OUTPUT)
    for class_count in ((2,) if name in BINARY_ONLY else (2, 3))
    for case in ((name, class_count, False), (name, class_count, True))
]


def make_classifier(name):
    estimator_class = CLASSIFIERS[name]
    estimator = inspect.signature(estimator_class).parameters.get("estimator")
    needs_estimator = estimator is not None and estimator.default is estimator.empty
    required = {"estimator": LogisticRegression()} if needs_estimator else {}
    classifier = estimator_class(**required | PARAMETERS.get(name, {}))
    common = {"random_state": 0, "n_estimators": 5}
    return classifier.set_params(**{k: common[k] for k in common.keys() & classifier.get_params()})


@pytest.mark.parametrize(("name", "class_count", "in_pipeline"), CASES)
def test_classifier_matches_its_response_methods(name, class_count, in_pipeline, monkeypatch):
    monkeypatch.setattr(strategy, "_traversal_count", strategy._MIN_COMPILE_TRAVERSALS)
    assert_classifier_matches(make_classifier(name), class_count, in_pipeline)


@pytest.mark.parametrize("in_pipeline", [False, True])
@pytest.mark.parametrize("name", MULTI_OUTPUT)
def test_multi_output_classifiers_are_refused(name, in_pipeline):
    X, y = make_dataset(2, in_pipeline)
    targets = np.column_stack([y, 1 - y])
    model = add_preprocessing(make_classifier(name)) if in_pipeline else make_classifier(name)
    with pytest.raises(TypeError, match="multi-output"):
        de.cross_validate(model, X, targets)
    with pytest.raises(TypeError, match="multi-output"):
        de.cross_validate(model, X, y)
    with pytest.raises(TypeError, match="multi-output"):
        de.permutation_importance(model.fit(X, targets), X, y)
