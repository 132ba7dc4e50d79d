"""Models whose prediction for a row depends on the other rows in the call."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import daskeval as de
from daskeval.evaluation.operations import prediction
from daskeval.models.fast import strategies
from daskeval.models.fast.independence import is_row_independent, mark_row_independent

ROW_COUNT = 1000


def make_transactions(row_count=ROW_COUNT):
    """Each card has one row, except for one card with 20."""
    rng = np.random.default_rng(0)
    cards = np.arange(row_count, dtype=float)
    cards[rng.choice(row_count, 20, replace=False)] = -1
    X = pd.DataFrame(
        {
            "card": cards,
            "amount": rng.normal(size=row_count),
            "is_abroad": (cards % 2 == 0) * 1.0,
            "unused": rng.normal(size=row_count),
        }
    )
    return X, ((cards < 0) | (X["amount"] > 2)).to_numpy(int)


def count_card_rows(X):
    return np.column_stack([X.groupby("card")["card"].transform("size") > 15, X["amount"]])


def flag_repeated_rows(X):
    return np.column_stack([X.duplicated(["card", "amount"]), X["amount"]])


def lag_rare_amounts(X):
    return np.column_stack([X["amount"].shift(fill_value=0) > 3, X["amount"]])


def flag_cards_in_two_countries(X):
    """Constant until `card` or `is_abroad` is permuted."""
    return np.column_stack([X.groupby("card")["is_abroad"].transform("nunique"), X["amount"]])


def flag_large_batches(X):
    return np.column_stack([np.full(len(X), len(X) > 3 * ROW_COUNT), X["amount"]])


class SumClassifier(ClassifierMixin, BaseEstimator):
    def __init__(self, transform_rows=None):
        self.transform_rows = transform_rows

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X):
        positive = expit(self.transform_rows(X).sum(axis=1) - 2)
        return np.column_stack([1 - positive, positive])


def make_counting_pipeline(final_estimator=None):
    final_estimator = final_estimator or LogisticRegression()
    return make_pipeline(FunctionTransformer(count_card_rows), final_estimator)


def assert_fast_equals_general(check, model, X, y, **options):
    actual, expected = (
        check(model, X, y, metrics=["log_loss", "accuracy"], fast=fast, **options)
        for fast in (True, False)
    )
    pd.testing.assert_frame_equal(actual.replicates, expected.replicates, rtol=0, atol=1e-9)
    return actual


def test_an_unused_feature_has_no_importance_when_a_step_counts_the_rows_of_each_card():
    # Four stacked copies would flag the card with two rows. A sample of rows misses both cards.
    cards = np.append([-1.0] * 6 + [-2.0] * 2, np.arange(3992))
    X = pd.DataFrame({"card": cards, "unused": np.random.default_rng(0).normal(size=4000)})
    y = (cards == -1).astype(int)

    def flag_frequent_cards(X):
        return X.groupby("card")["card"].transform("size").to_frame() > 5

    model = make_pipeline(FunctionTransformer(flag_frequent_cards), DecisionTreeClassifier())
    options = {"features": ["unused"], "n_repeats": 8, "batch_size": 20, "metrics": "precision"}
    result = de.permutation_importance(model.fit(X, y), X, y, **options)
    assert result.summary["estimate"].tolist() == [0]


@pytest.mark.parametrize(
    "transform_rows",
    [
        count_card_rows,
        flag_repeated_rows,
        lag_rare_amounts,
        flag_cards_in_two_countries,
        flag_large_batches,
    ],
)
def test_importance_and_noise_equal_those_of_whole_tables(transform_rows):
    X, y = make_transactions()
    model = SumClassifier(transform_rows).fit(X, y)
    assert_fast_equals_general(de.permutation_importance, model, X, y, n_repeats=5, batch_size=20)
    assert_fast_equals_general(de.perturbation_test, model, X, y, n_repeats=5, batch_size=20)


def test_a_function_is_known_to_be_row_independent_only_if_it_is_marked():
    def double_values(X):
        return 2 * X

    assert not is_row_independent(FunctionTransformer(double_values))
    assert is_row_independent(FunctionTransformer(mark_row_independent(double_values)))


def weight_by_batch_size(distances):
    return 1 / (1 + distances) ** (1 + (len(distances) > 3 * ROW_COUNT))


class BatchScaler(StandardScaler):
    def transform(self, X):
        return super().transform(X) * (1 + (len(X) > 3 * ROW_COUNT))


def make_nested_pipeline():
    return make_pipeline(make_column_transformer((BatchScaler(), ["amount"])), LogisticRegression())


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(50, weights=weight_by_batch_size),
        make_nested_pipeline(),
        VotingClassifier([("nested", make_nested_pipeline())], voting="soft"),
        DummyClassifier(strategy="stratified", random_state=0),
    ],
    ids=["callable", "subclass", "ensemble", "seeded"],
)
def test_user_code_inside_a_library_estimator_is_verified(model):
    X, y = make_transactions()
    options = {"features": ["amount"], "n_repeats": 6, "batch_size": 20}
    assert_fast_equals_general(de.permutation_importance, model.fit(X, y), X, y, **options)


def test_a_table_is_not_split_into_blocks_for_an_unknown_step(monkeypatch):
    limits = {
        "_MAX_UNPROBED_ROWS": 0,
        "_PROBE_ROWS": 100,
        "_MAX_CACHED_CELLS": 0,
        "_BLOCK_CELLS": 1,
    }
    for name, limit in limits.items():
        monkeypatch.setattr(strategies, name, limit)
    X, y = make_transactions()
    row_counts = []

    def record_row_count(table):
        row_counts.append(len(table))
        return table

    widening_step = make_column_transformer(*[(StandardScaler(), ["card", "amount"])] * 7)
    model = make_pipeline(
        widening_step, FunctionTransformer(record_row_count), LogisticRegression()
    )
    de.perturbation_test(model.fit(X, y), X, y, n_repeats=2, metrics="log_loss")
    assert 100 not in row_counts


def test_labels_of_tied_rows_come_from_the_whole_table():
    X, _ = make_transactions()
    X["amount"] = 0.0
    # The frequent card has both labels equally often, so its rows tie and get the first class.
    y = np.where(X["card"] < 0, np.cumsum(X["card"] < 0) % 2, 1)

    def flag_frequent_cards(X):
        return (X.groupby("card")["card"].transform("size") / len(X) == 0.02).to_frame()

    model = make_pipeline(FunctionTransformer(flag_frequent_cards), DecisionTreeClassifier())
    result = de.score(model.fit(X, y), X, y, metrics=["recall", "log_loss"], pos_label=1)
    assert result.summary["estimate"][0] == pytest.approx(model.predict(X)[y == 1].mean())


@pytest.mark.parametrize("fast", [True, False])
def test_small_partitioned_data_is_predicted_as_one_table(workers, fast):
    X, y = make_transactions()
    model = make_counting_pipeline().fit(X, y)
    frame = dd.from_pandas(X.assign(y=y), npartitions=4)
    options = {"metrics": ["log_loss", "accuracy"], "fast": fast, "client": workers}
    expected = [log_loss(y, model.predict_proba(X)), accuracy_score(y, model.predict(X))]
    np.testing.assert_allclose(de.score(model, frame, "y", **options).summary["estimate"], expected)
    pd.testing.assert_frame_equal(
        de.permutation_importance(model, frame, "y", n_repeats=2, **options).replicates,
        de.permutation_importance(model, X, y, n_repeats=2, **options).replicates,
    )


def test_concatenated_partitions_keep_their_index(workers):
    X, y = make_transactions()
    X.index = X.index * 3
    model = SumClassifier(lambda table: table.index.to_numpy()[:, None] / 1000).fit(X, y)
    frame = dd.from_pandas(X.assign(y=y), npartitions=4)
    result = de.score(model, frame, "y", metrics="log_loss", client=workers)
    assert result.summary["estimate"][0] == pytest.approx(log_loss(y, model.predict_proba(X)))


def test_large_partitioned_data_is_refused_only_if_rows_are_dependent(workers, monkeypatch):
    monkeypatch.setattr(prediction, "_MAX_CONCATENATED_BYTES", 0)
    X, y = make_transactions()
    frame = dd.from_pandas(X.assign(y=y), npartitions=2)
    dependent = SumClassifier(flag_repeated_rows).fit(X, y)
    with pytest.raises(Exception, match="must predict each row independently"):
        de.score(dependent, frame, "y", client=workers)
    independent = SumClassifier(lambda table: table[["amount"]].to_numpy()).fit(X, y)
    result = de.score(independent, frame, "y", metrics="log_loss", client=workers)
    assert result.summary["estimate"][0] == pytest.approx(log_loss(y, independent.predict_proba(X)))
