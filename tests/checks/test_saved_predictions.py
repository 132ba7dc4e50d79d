import numpy as np
import pandas as pd
import polars as pl
import pytest
from checks.support import get_value, has_note
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

import daskeval as de


def test_published_delong_values(public_data):
    table = pd.read_csv(public_data / "aSAH.csv")
    scores = {name: table[name] for name in ("wfns", "s100b")}
    result = de.score_predictions(
        table["outcome"], y_score=scores, pos_label="Poor", metrics="roc_auc", interval="delong"
    )
    assert result.summary["estimate"].tolist() == pytest.approx(
        [0.823678861788618, 0.731368563685637], abs=1e-9
    )
    half_width = get_value(result, column="high", model="wfns") - get_value(result, model="wfns")
    assert (half_width / 1.959963984540054) ** 2 == pytest.approx(0.00146991470882363, abs=1e-9)
    assert result.comparison[["p_value", "low", "high"]].iloc[0].tolist() == pytest.approx(
        [0.0271757822291882, 0.0104061769564846, 0.174214419249478], abs=1e-9
    )


def test_published_two_classes(public_data):
    table = pd.read_csv(public_data / "two_class_example.csv")
    names = ["roc_auc", "accuracy", "f1", "mcc", "brier"]
    expected = [0.939313857389967, 0.838, 0.848598130841122, 0.676847560349213, 0.10561859]
    for scores in (table["Class1"], table[["Class2", "Class1"]]):
        result = de.score_predictions(
            table["truth"], y_score=scores, pos_label="Class1", metrics=names
        )
        assert result.summary["estimate"].tolist() == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("container", ["pandas", "polars", "array"])
def test_published_four_classes_in_their_own_order(public_data, container):
    table, order = pd.read_csv(public_data / "hpc_cv.csv"), ["VF", "F", "M", "L"]
    arguments = {
        "pandas": {"y_score": table[order]},
        "polars": {"y_score": pl.from_pandas(table[order])},
        "array": {"y_score": table[order].to_numpy(), "classes": order},
    }[container]
    result = de.score_predictions(
        table["obs"],
        table["pred"],
        metrics=["f1", "kappa", "roc_auc"],
        interval="none",
        **arguments,
    )
    expected = [0.570451209073099, 0.508248428444457, 0.869263627712270]
    assert result.summary["estimate"].tolist() == pytest.approx(expected, abs=1e-9)


def test_published_liver_scans_with_the_truth_in_rows():
    y, predicted = (np.repeat(side, [231, 27, 32, 54]) for side in ([1, 1, 0, 0], [1, 0, 1, 0]))
    result = de.score_predictions(y, predicted)
    assert get_value(result, "recall") == pytest.approx(0.895348837209302, abs=1e-12)
    assert get_value(result, "specificity") == pytest.approx(0.627906976744186, abs=1e-12)
    assert result.confusion_matrix.to_numpy().tolist() == [[54, 32], [27, 231]]


def test_a_score_vector_needs_pos_label_and_is_never_flipped():
    y, ill = ["ill", "ill", "well", "well"], [0.9, 0.8, 0.2, 0.1]
    with pytest.raises(ValueError, match="needs pos_label"):
        de.score_predictions(y, y_score=ill)
    for positive, auc in (("ill", 1), ("well", 0)):
        result = de.score_predictions(y, y_score=ill, pos_label=positive)
        assert (get_value(result, "roc_auc"), get_value(result, "accuracy")) == (auc, auc)


def test_scores_that_are_not_probabilities_predict_only_with_a_threshold():
    y, scores = [0, 1, 0, 1], [40, 50, 60, 70]
    result = de.score_predictions(y, y_score=scores)
    assert get_value(result, "roc_auc") == 0.75
    assert np.isnan(get_value(result, "accuracy"))
    assert get_value(de.score_predictions(y, y_score=scores, threshold=50), "recall") == 1


def test_two_logits_rank_as_their_softmax():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    logits = rng.normal(size=(200, 2)) + np.eye(2)[y] + 5 * rng.normal(size=(200, 1))
    expected = roc_auc_score(y, softmax(logits, axis=1)[:, 1])
    assert get_value(de.score_predictions(y, y_score=logits), "roc_auc") == pytest.approx(expected)


def test_percentages_keep_their_scale():
    result = de.score_predictions([0, 1, 1], y_score=[[90, 10], [70, 30], [20, 80]], threshold=30)
    assert get_value(result, "accuracy") == 1


def test_equal_predictions_have_p_of_one():
    scores = np.linspace(0, 1, 30)
    result = de.score_predictions(np.arange(30) % 3 == 0, y_score={"a": scores, "b": scores})
    assert (result.comparison["p_value"] == 1).all()


def test_a_predicted_class_that_y_lacks_is_named():
    result = de.score_predictions(["no", "yes", "yes"], ["no", "yes", "Yes"])
    assert has_note(result, "'Yes', which y lacks")


def test_rare_positives_add_average_precision():
    def get_metric_names(positive_count):
        result = de.score_predictions(
            np.arange(100) < positive_count, y_score=np.linspace(1, 0, 100)
        )
        return result.summary["metric"].tolist()

    default_metrics = ["accuracy", "precision", "recall", "specificity", "f1", "roc_auc"]
    assert (get_metric_names(5), get_metric_names(4)) == (
        default_metrics,
        [*default_metrics, "average_precision"],
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs y_pred or y_score"),
        ({"y_pred": [0, 1]}, "lengths differ"),
        ({"y_pred": [0.2, 0.7, 0.9]}, "y_pred must hold class labels"),
        ({"y_pred": ["a", "b", "a"]}, "Spell them alike"),
        ({"y_score": [0.1, np.nan, 0.3]}, "1 are missing"),
        ({"y_score": ["a", "b", "c"]}, "must hold a number"),
        ({"y_score": np.ones((3, 3))}, "one column for each class"),
        ({"y_score": [0.1, 0.2, 0.3], "threshold": "f1"}, "must be a number for saved"),
        ({"y_score": [0.1, 0.2, 0.3], "groups": "site"}, "has no table"),
        ({"y_pred": [0, 1, 1], "threshold": 0.5}, "threshold needs scores"),
        ({"y_pred": [0, 1, 1], "metrics": "roc_auc"}, "roc_auc needs y_score"),
    ],
)
def test_invalid_predictions_are_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        de.score_predictions([0, 1, 1], **arguments)


def test_scores_with_the_index_of_y_in_another_order_are_noted():
    y = pd.Series([0, 0, 1, 1])
    scores = pd.Series([0.1, 0.2, 0.8, 0.9])
    assert has_note(de.score_predictions(y, y_score=scores[::-1]), "index of y_score")
    assert not has_note(de.score_predictions(y, y_score=scores), "index")
