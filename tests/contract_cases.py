"""The data, the models and one call for each check, shared by the contract's tests."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import daskeval as de

TIMING_COLUMNS = ["fit_seconds", "predict_seconds"]


def create_mixed_frame(row_count=400, seed=0, shift=0.0):
    """Sorted by label, with a repeated index, missing values, a category and a text column."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=row_count)
    frame = pd.DataFrame(
        {
            "signal": signal,
            "count": rng.poisson(4, row_count),
            "gappy": np.where(
                rng.random(row_count) < 0.1, np.nan, rng.normal(shift, size=row_count)
            ),
            "colour": pd.Categorical(rng.choice(["red", "green", "blue"], row_count)),
            "word": pd.Series(rng.choice(["alpha", "beta", None], row_count), dtype="str"),
            "y": np.where(2 * signal + rng.normal(size=row_count) > 0.5, "yes", "no"),
        }
    )
    return frame.sort_values("y", kind="stable").set_axis(np.arange(row_count) % 7)


def create_mixed_models():
    def create_preprocessor():
        numeric_pipeline = make_pipeline(SimpleImputer(), StandardScaler())
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        return make_column_transformer(
            (numeric_pipeline, ["signal", "count", "gappy"]), (encoder, ["colour", "word"])
        )

    return {
        "linear": make_pipeline(create_preprocessor(), LogisticRegression()),
        "forest": make_pipeline(create_preprocessor(), RandomForestClassifier(3, max_depth=4)),
    }


def create_numeric_table(row_count=300, seed=0, shift=0.0):
    """Three classes, sorted by label."""
    rng = np.random.default_rng(seed)
    y = np.sort(rng.integers(3, size=row_count))
    X = rng.normal(size=(row_count, 4))
    X[:, 0] += 2 * y
    X[:, 2] += shift
    return X, y


def create_check_calls(models, fitted, X, y, test, **options):
    """For each check, a function that runs it."""
    labels = {"drop": y} if isinstance(y, str) else {}
    return {
        "score": lambda: de.score(fitted, X, y, **options),
        "holdout": lambda: de.holdout(models, X, y, validation_size=0.3, **options),
        "cross_validate": lambda: de.cross_validate(models, X, y, cv=3, **options),
        "bootstrap": lambda: de.bootstrap(models, X, y, n_resamples=3, **options),
        "y_randomization": lambda: de.y_randomization(
            models, X, y, cv=2, n_permutations=3, **options
        ),
        "adversarial_validation": lambda: de.adversarial_validation(
            X, test, cv=2, **labels, **options
        ),
        "perturbation_test": lambda: de.perturbation_test(
            fitted, X, y, noise=[0.1, 2], n_repeats=2, category_noise=0.2, **options
        ),
        "permutation_importance": lambda: de.permutation_importance(
            fitted, X, y, n_repeats=2, **options
        ),
        "feature_curve": lambda: de.feature_curve(models, X, y, cv=2, n_features=[1, 3], **options),
        "learning_curve": lambda: de.learning_curve(
            models, X, y, cv=2, n_rows=[30, 120], **options
        ),
        "leakage": lambda: de.leakage(X, y, **options),
    }


CHECKS = list(create_check_calls(None, None, None, None, None))


def assert_same_numbers(result, expected, predictions=True):
    expected_tables = {
        n: t for n, t in expected.all_tables.items() if predictions or n != "predictions"
    }
    assert set(result.all_tables) == set(expected_tables)
    assert not result.partial
    assert result.info["failed"] == 0
    for name, table in expected_tables.items():
        pd.testing.assert_frame_equal(
            result.all_tables[name].drop(columns=TIMING_COLUMNS, errors="ignore"),
            table.drop(columns=TIMING_COLUMNS, errors="ignore"),
            rtol=0,
            atol=1e-9,
            obj=name,
        )
