"""A parameter, tree node or method that a fast path does not list takes the general path."""

import inspect
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble, tree
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import all_estimators

import daskeval as de
from daskeval.models.boosters import wrap_booster
from daskeval.models.fast.trees import strategy
from daskeval.models.perturbations import ColumnReplacement
from daskeval.models.predictor import Predictor
from daskeval.models.unsupervised_prefix import split_unsupervised_prefix

X, y = make_classification(200, 5, random_state=0)
TREES, COLUMNWISE, BATCHED = "trees", "pipelines and linear models", "batched prediction"


@pytest.fixture(autouse=True)
def force_compiled_trees(monkeypatch):
    monkeypatch.setattr(strategy, "_traversal_count", strategy._MIN_COMPILE_TRAVERSALS)


def get_strategy_name(model):
    predictor = Predictor(wrap_booster(model), X, np.array([0, 1]))
    predictor.predict(
        [ColumnReplacement((0,), order=np.arange(len(X))[::-1])], labels=True, scores=True
    )
    # A note means that only the sample check rejected a strategy.
    assert predictor.notes == []
    (strategy_name,) = predictor._strategies
    return strategy_name


def add_parameter(monkeypatch, estimator_class, value):
    """Simulate a release that adds a parameter whose default is None."""
    get_params = estimator_class.get_params
    monkeypatch.setattr(
        estimator_class,
        "get_params",
        lambda self, deep=True: get_params(self, deep) | {"new_parameter": value},
    )


def make_lightgbm(**parameters):
    return lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1, **parameters)


def make_xgboost(**parameters):
    return xgboost.XGBClassifier(n_estimators=3, n_jobs=1, **parameters)


@pytest.mark.skipif(
    "categorical_features" not in inspect.signature(tree.DecisionTreeClassifier).parameters,
    reason="scikit-learn before 1.10 has no categorical splits in these trees",
)
@pytest.mark.parametrize(
    "estimator_class",
    [
        tree.DecisionTreeClassifier,
        tree.ExtraTreeClassifier,
        ensemble.RandomForestClassifier,
        ensemble.ExtraTreesClassifier,
    ],
)
def test_a_categorical_split_that_few_rows_reach(estimator_class):
    rng = np.random.default_rng(0)
    table = np.column_stack([np.arange(20_000) < 12, rng.integers(6, size=20_000)]).astype(float)
    labels = (table[:, 0] == 1) & (table[:, 1] % 2 == 0)
    parameters = {"n_estimators": 2} if "n_estimators" in estimator_class().get_params() else {}
    model = estimator_class(categorical_features=[1], max_features=None, random_state=0)
    model.set_params(**parameters).fit(table, labels)
    actual, expected = (
        de.permutation_importance(model, table, labels, features=[1], n_repeats=2, fast=fast)
        for fast in (True, False)
    )
    pd.testing.assert_frame_equal(actual.replicates, expected.replicates)
    assert actual.summary["baseline"][0] == roc_auc_score(labels, model.predict_proba(table)[:, 1])
    assert actual.notes == expected.notes


@pytest.mark.parametrize(
    ("model", "estimator_class", "fast_strategy"),
    [
        (ensemble.RandomForestClassifier(3), ensemble.RandomForestClassifier, TREES),
        (ensemble.RandomForestClassifier(3), tree.DecisionTreeClassifier, TREES),
        (ensemble.GradientBoostingClassifier(n_estimators=2), tree.DecisionTreeRegressor, TREES),
        (LogisticRegression(), LogisticRegression, COLUMNWISE),
        (make_pipeline(StandardScaler(), LogisticRegression()), StandardScaler, COLUMNWISE),
        (make_pipeline(StandardScaler(), LogisticRegression()), Pipeline, COLUMNWISE),
        (GridSearchCV(LogisticRegression(), {"tol": [0.01]}, cv=2), GridSearchCV, COLUMNWISE),
    ],
)
def test_an_unknown_parameter_must_have_its_default(
    model, estimator_class, fast_strategy, monkeypatch
):
    model = clone(model).fit(X, y)
    add_parameter(monkeypatch, estimator_class, None)
    assert get_strategy_name(model) == fast_strategy
    add_parameter(monkeypatch, estimator_class, "on")
    assert get_strategy_name(model) == BATCHED


@pytest.mark.parametrize("estimator_class", [StandardScaler, Pipeline])
def test_a_prefix_with_an_unknown_parameter_is_not_shared(estimator_class, monkeypatch):
    model = make_pipeline(StandardScaler(), LogisticRegression())
    assert split_unsupervised_prefix(model) is not None
    add_parameter(monkeypatch, estimator_class, "on")
    assert split_unsupervised_prefix(model) is None


def test_a_prefix_that_transforms_fit_arguments_is_not_shared():
    model = make_pipeline(StandardScaler(), LogisticRegression(), transform_input=["sample_weight"])
    assert split_unsupervised_prefix(model) is None


def test_every_parameter_of_the_installed_scikit_learn_is_listed():
    from daskeval.models.supported_parameters import SUPPORTED_PARAMETERS

    unlisted = {
        (name, parameter)
        for name, estimator_class in all_estimators()
        if name in SUPPORTED_PARAMETERS
        for parameter in inspect.signature(estimator_class).parameters
        if parameter not in SUPPORTED_PARAMETERS[name]
    }
    assert unlisted == {("HistGradientBoostingClassifier", "loss")}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (make_xgboost(eta=0.1, max_bin=16), TREES),
        (make_xgboost(new_parameter=1), BATCHED),
        (make_lightgbm(feature_fraction=0.9, monotone_constraints=[1, 0, 0, 0, 0]), TREES),
        (make_lightgbm(new_parameter=1), BATCHED),
        (make_lightgbm(pred_early_stop=True, pred_early_stop_margin=50), BATCHED),
    ],
)
def test_keyword_arguments_of_boosting_libraries(model, expected):
    assert get_strategy_name(model.fit(X, y)) == expected


def test_a_loaded_lightgbm_booster_is_supported_unless_a_parameter_is_unknown():
    booster = lightgbm.Booster(model_str=make_lightgbm().fit(X, y).booster_.model_to_string())
    assert get_strategy_name(booster) == TREES
    booster.params["new_parameter"] = 1
    assert get_strategy_name(booster) == BATCHED


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("is_linear=0", "is_linear=0\nnew_field=1"),
        ("decision_type=2", "decision_type=18"),
        ("label_index=0", "label_index=0\nnew_field=1"),
        ("sigmoid:1", "sigmoid:1 new_option:1"),
    ],
)
def test_unknown_lightgbm_fields(old, new, monkeypatch):
    model = make_lightgbm().fit(X, y)
    text = model.booster_.model_to_string().replace(old, new)
    monkeypatch.setattr(lightgbm.Booster, "model_to_string", lambda self: text)
    assert get_strategy_name(model) == BATCHED


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"split_type": [0', '"split_type": [2'),
        ('"split_type"', '"new_field": [], "split_type"'),
        ('"tree_info"', '"new_field": [], "tree_info"'),
        ('"num_target"', '"new_field": "1", "num_target"'),
    ],
)
def test_unknown_xgboost_fields(old, new, monkeypatch):
    booster = make_xgboost().fit(X, y).get_booster()
    text = json.dumps(json.loads(booster.save_raw("json"))).replace(old, new)
    monkeypatch.setattr(xgboost.Booster, "save_raw", lambda self, raw_format: text)
    assert get_strategy_name(booster) == BATCHED


@pytest.mark.parametrize(
    ("model", "get_component", "method"),
    [
        (LogisticRegression(), lambda model: model, "_predict_proba_lr"),
        (ensemble.RandomForestClassifier(3), lambda model: model, "_validate_X_predict"),
        (ensemble.RandomForestClassifier(3), lambda model: model[1], "_validate_X_predict"),
        (make_xgboost(), lambda model: model.get_booster(), "inplace_predict"),
        (make_lightgbm(), lambda model: model.booster_, "predict"),
    ],
)
def test_any_method_that_is_overridden_on_an_instance(model, get_component, method):
    component = get_component(model.fit(X, y))
    setattr(component, method, getattr(component, method))
    assert get_strategy_name(model) == BATCHED


def test_tied_rows_do_not_verify_that_labels_follow_scores(monkeypatch):
    monkeypatch.setattr(LogisticRegression, "predict", lambda self, table: (table[:, 0] < 0) * 1)
    labels = np.arange(80) % 2
    # Every score of the first split is 0.5.
    table = np.where(np.arange(80) < 40, 0, 2.0 * labels - 1)[:, None]
    splits = [(np.arange(20), np.arange(20, 40)), (np.arange(40, 60), np.arange(60, 80))]
    model = LogisticRegression(fit_intercept=False)
    result = de.cross_validate(model, table, labels, cv=splits, metrics=["accuracy", "log_loss"])
    actual = result.replicates.query("metric == 'accuracy'")["value"]
    np.testing.assert_array_equal(actual, cross_val_score(model, table, labels, cv=splits))


READ_ONLY_SCRIPT = """
import os
import numba
import numpy as np
from sklearn.tree import DecisionTreeClassifier
from daskeval.models.fast.trees import strategy
from daskeval.models.perturbations import ColumnReplacement
from daskeval.models.predictor import Predictor

numba.njit(lambda: 0)()  # Finish numba's imports, which another user may be unable to read.
if os.getuid() == 0:  # File permissions do not apply to root.
    os.setuid(65534)
assert not os.access(os.path.dirname(strategy.__file__), os.W_OK)
strategy._traversal_count = strategy._MIN_COMPILE_TRAVERSALS
X = np.array([[0.0], [1.0]])
predictor = Predictor(DecisionTreeClassifier().fit(X, [0, 1]), X, np.array([0, 1]))
swap = ColumnReplacement((0,), order=np.array([1, 0]))
(output,) = predictor.predict([swap], labels=True, scores=False)
print(list(predictor._strategies), predictor.notes, output.labels.tolist())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_trees_compile_with_a_read_only_installation_and_home_directory():
    # Not tmp_path, whose parent only its owner can enter.
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(de.__file__).parent, root / "daskeval", ignore=ignore)
        for path in [root, *root.rglob("*")]:
            path.chmod(0o555)
        environment = {
            "HOME": directory,
            "PYTHONPATH": directory,
            "PYTHONDONTWRITEBYTECODE": "1",
            "NUMBA_OPT": "0",
            "PATH": os.environ["PATH"],
        }
        command = [sys.executable, "-c", READ_ONLY_SCRIPT]
        stdout = subprocess.check_output(command, cwd=root, env=environment, text=True)
    assert stdout.strip() == "['trees'] [] [1, 0]"
