"""Known pitfalls of evaluation tools, each through a public function."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from checks.support import (
    create_signal_data,
    create_signal_frame,
    get_replicate_values,
    get_value,
    has_note,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeClassifier

import daskeval as de


@pytest.fixture(scope="module")
def parkinsons_table(public_data):
    table = pd.read_csv(public_data / "parkinsons.csv")
    return table.assign(name=table["name"].str.rpartition("_")[0])


def test_a_class_missing_from_training_gets_probability_zero(public_data):
    table = pd.read_csv(public_data / "penguins.csv").dropna()
    X, y = table.select_dtypes(float), table["species"]
    result = de.cross_validate(GaussianNB(), X, y, cv=KFold(4))
    train, test = list(KFold(4).split(X))[-1]
    model = GaussianNB().fit(X.iloc[train], y.iloc[train])
    actual = result.predictions.iloc[test]
    assert (actual["score_Chinstrap"] == 0).all()
    assert_allclose(actual[["score_Adelie", "score_Gentoo"]], model.predict_proba(X.iloc[test]))
    assert has_note(result, "probability 0")


def test_folds_without_a_positive_leave_the_other_metrics_intact():
    X, y = create_signal_data(40)[0], np.arange(40) < 3
    result = de.cross_validate(LogisticRegression(), X, y)
    assert (get_value(result, "roc_auc", "n"), get_value(result, "accuracy", "n")) == (3, 5)
    assert get_value(result, "roc_auc") == pytest.approx(
        np.nanmean(get_replicate_values(result, "roc_auc"))
    )
    assert has_note(result, "roc_auc is undefined in 2 of 5")


def test_an_undefined_score_is_never_significant():
    X, y = create_signal_data(40)[0], np.arange(40) < 3
    assert (
        get_value(de.y_randomization(GaussianNB(), X, y, n_permutations=19), None, "p_value") > 0.05
    )
    undefined_result = de.y_randomization(
        DummyClassifier(), X, y, n_permutations=9, metrics="precision"
    )
    assert not get_value(undefined_result, column="p_value") < 1


@pytest.mark.parametrize("pos_label", [0, 1])
def test_a_model_without_probabilities_is_ranked_by_its_margin(pos_label):
    X, y = create_signal_data()
    model = SVC().fit(X, y)
    result = de.score(model, X, y, pos_label=pos_label)
    assert get_value(result, "roc_auc") == pytest.approx(
        metrics.roc_auc_score(y, model.decision_function(X))
    )
    assert get_value(result, "recall") == metrics.recall_score(
        y, model.predict(X), pos_label=pos_label
    )


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "model",
    [FixedThresholdClassifier(GaussianNB(), threshold=0.8), SVC(probability=True, random_state=0)],
)
def test_labels_come_from_predict(model):
    X, y = create_signal_data(300, strength=0.6)
    model.fit(X, y)
    assert (model.predict(X) != model.predict_proba(X).argmax(axis=1)).any()
    assert_array_equal(de.score(model, X, y).predictions["prediction"], model.predict(X))
    noiseless = de.perturbation_test(model, X, y, noise=1e-12, n_repeats=2, metrics="accuracy")
    assert get_value(noiseless) == model.score(X, y)


@pytest.mark.parametrize("index", [np.random.default_rng(0).permutation(200), np.arange(200) % 3])
def test_the_index_has_no_effect(index):
    X, y = create_signal_frame()
    expected = de.cross_validate(GaussianNB(), X, y)
    actual = de.cross_validate(GaussianNB(), X.set_axis(index), pd.Series(y, index))
    pd.testing.assert_frame_equal(actual.summary, expected.summary)
    pd.testing.assert_frame_equal(actual.predictions, expected.predictions.set_axis(index))


def test_grouped_folds_are_not_optimistic(parkinsons_table):
    model = make_pipeline(StandardScaler(), KNeighborsClassifier())
    by_row = de.cross_validate(model, parkinsons_table, "status", drop="name", metrics="accuracy")
    by_person = de.cross_validate(
        model, parkinsons_table, "status", groups="name", metrics="accuracy"
    )
    assert get_value(by_row) > 0.87
    assert get_value(by_person) < 0.8
    assert (by_person.predictions["fold"].groupby(parkinsons_table["name"]).nunique() == 1).all()


@pytest.mark.parametrize("mixed_group_count", [0, 1])
def test_labels_are_permuted_between_groups(parkinsons_table, mixed_group_count):
    y = parkinsons_table["status"].to_numpy().copy()
    y[:mixed_group_count] ^= 1
    result = de.y_randomization(
        GaussianNB(),
        parkinsons_table[["PPE", "spread1", "name"]],
        y,
        groups="name",
        n_permutations=39,
    )
    assert get_value(result, column="p_value") <= 0.05
    assert get_value(result, column="null_mean") == pytest.approx(0.5, abs=0.08)
    assert has_note(result, "exchanged" if mixed_group_count else "between groups")


def test_randomly_split_groups_show_no_drift(parkinsons_table):
    people = np.random.default_rng(0).permutation(parkinsons_table["name"].unique())
    is_train = parkinsons_table["name"].isin(people[:16])
    tables = parkinsons_table[is_train], parkinsons_table[~is_train]
    assert get_value(de.adversarial_validation(*tables, drop=["name", "status"])) > 0.8
    grouped = de.adversarial_validation(*tables, drop="status", groups="name")
    assert get_value(grouped) < 0.65
    assert get_value(grouped, column="p_value") > 0.05


def test_nearest_neighbour_on_noise():
    X, y = np.random.default_rng(0).normal(size=(600, 3)), np.arange(600) % 2
    result = de.bootstrap(KNeighborsClassifier(1), X, y, n_resamples=25, metrics="accuracy")
    assert result.summary["method"].tolist() == ["apparent", "oob", ".632", ".632+"]
    assert_allclose(result.summary["estimate"], [1, 0.5, 0.68, 0.5], atol=0.05)


def test_632_plus_matches_the_formula():
    X, y = create_signal_data(150)
    model = KNeighborsClassifier(3)
    result = de.bootstrap(model, X, y, n_resamples=15, metrics="accuracy")
    predicted = model.fit(X, y).predict(X)
    apparent, oob_error = (
        np.mean(predicted != y),
        1 - get_replicate_values(result, "accuracy").mean(),
    )
    no_information = np.mean(predicted[:, None] != y)
    weight = 0.632 / (1 - 0.368 * (oob_error - apparent) / (no_information - apparent))
    expected = (1 - weight) * apparent + weight * oob_error
    assert 1 - get_value(result, method=".632+") == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc", "log_loss"])
def test_a_majority_class_model_has_p_of_one(metric):
    X, y = create_signal_data(103)[0], np.arange(103) < 31
    result = de.y_randomization(DummyClassifier(), X, y, n_permutations=19, metrics=metric)
    assert get_value(result, column="p_value") == 1


def test_the_p_value_of_a_loss_is_reversed_and_its_floor_is_named():
    result = de.y_randomization(
        GaussianNB(), *create_signal_data(), n_permutations=19, metrics="log_loss"
    )
    assert get_value(result, column="p_value") == 1 / 20
    assert get_value(result) < get_replicate_values(result, "log_loss").min()
    assert has_note(result, "floor")


def test_the_test_labels_are_permuted_too():
    X, y = load_iris(return_X_y=True)
    y = y == 0
    result = de.y_randomization(LogisticRegression(), X[::2], y[::2], test=(X[1::2], y[1::2]))
    assert (get_value(result), get_value(result, column="p_value")) == (1, 0.01)


def test_a_threshold_for_recall_is_tuned_out_of_fold():
    X, y = create_signal_data(2000, strength=1)
    forest = RandomForestClassifier(15)
    result = de.holdout(forest, X, y, test_size=0.6, threshold="recall>=0.9", metrics="recall")
    assert 0.85 < get_value(result) < 0.97


def test_labels_edited_in_place_give_a_fresh_result():
    X, y = create_signal_data()
    model = GaussianNB().fit(X, y)
    original_accuracy = get_value(de.score(model, X, y), "accuracy")
    y[:] = 1 - y
    assert get_value(de.score(model, X, y), "accuracy") == pytest.approx(1 - original_accuracy)


def test_unseeded_members_of_an_ensemble_stay_different():
    ensemble = VotingClassifier([(name, ExtraTreeClassifier()) for name in "ab"], voting="soft")
    scores = de.holdout(ensemble, *create_signal_data()).predictions["score"]
    assert (scores == 0.5).any()
    assert_array_equal(de.holdout(ensemble, *create_signal_data()).predictions["score"], scores)


def test_the_target_among_the_features_is_named():
    X, y = create_signal_frame()
    X["sick"] = y
    assert has_note(de.cross_validate(GaussianNB(), X, X["sick"]), "'sick' is y itself")
    assert not has_note(de.cross_validate(GaussianNB(), X, "sick"), "itself")


def test_a_label_that_numpy_would_merge_with_another_is_rejected():
    X, y = create_signal_data(60)
    labels = ["yes\0", *np.where(y[1:], "yes", "no").tolist()]
    with pytest.raises(ValueError, match=r"end in a NUL character: 'yes\\x00'"):
        de.cross_validate(LogisticRegression(), X, labels)


def test_annotations_that_only_a_type_checker_can_resolve_are_ignored(workers, tmp_path):
    def compute_hit_rate(y_true: Labels, y_pred: Labels, sample_weight=None):  # noqa: F821
        return np.average(y_true == y_pred, weights=sample_weight)

    @dataclass
    class Lookup:
        table: Table = None  # noqa: F821

        def get_params(self, deep=True):
            return {}

        def fit(self, X: Table, y, sample_weight=None):  # noqa: F821
            self.classes_ = np.unique(y)
            return self

        def predict(self, X):
            return (X[:, 0] > 0.75).astype(int)

    X, y = create_signal_data(60)
    options = {"metrics": [de.Metric(compute_hit_rate, "hits"), "accuracy"], "sample_weight": 1 + y}
    for execution_options in ({}, {"client": workers}, {"client": workers, "checkpoint": tmp_path}):
        result = de.cross_validate(Lookup(), X, y, **execution_options, **options)
        assert get_value(result, "hits") == pytest.approx(get_value(result, "accuracy"))
