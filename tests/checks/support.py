"""Data, a classifier that logs its fits, and result accessors, shared by the checks' tests."""

from typing import ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin


def create_signal_data(row_count=200, feature_count=4, class_count=2, seed=0, strength=1.5):
    """Only the first feature is informative."""
    rng = np.random.default_rng(seed)
    y = rng.integers(class_count, size=row_count)
    X = rng.normal(size=(row_count, feature_count))
    X[:, 0] += strength * y
    return X, y


def create_signal_frame(row_count=200, seed=0):
    X, y = create_signal_data(row_count, seed=seed)
    return pd.DataFrame(X, columns=list("abcd")), y


def get_value(table, metric=None, column="estimate", **where):
    """The one cell that these conditions select, of a result's summary or of a table."""
    table = getattr(table, "summary", table)
    for name, expected in (where | ({"metric": metric} if metric else {})).items():
        table = table[table[name] == expected]
    return table[column].item()


def get_replicate_values(result, metric):
    return result.replicates.query("metric == @metric")["value"].to_numpy()


def has_note(result, fragment):
    return any(fragment in note for note in result.notes)


class SpyClassifier(ClassifierMixin, BaseEstimator):
    """Reads row numbers from the last column, and logs those of each fit."""

    log: ClassVar[list] = []

    def fit(self, X, y, sample_weight=None):
        self.classes_, self.rows_ = np.unique(y), np.asarray(X)[:, -1].astype(int)
        self.log.append({"rows": self.rows_, "y": y, "weights": sample_weight})
        return self

    def predict_proba(self, X):
        probability = 1 / (1 + np.exp(-np.asarray(X)[:, 0]))
        return np.column_stack([1 - probability, probability])

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1) % len(self.classes_)]


def create_spy_case(row_count=120):
    """A SpyClassifier with an empty log, and data whose last column numbers the rows."""
    X, y = create_signal_data(row_count)
    SpyClassifier.log.clear()
    return SpyClassifier(), np.column_stack([X, np.arange(row_count)]), y
