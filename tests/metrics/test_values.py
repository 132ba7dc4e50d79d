"""Point estimates against scikit-learn and published tables, and bugs that other tools have had."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from metrics.cases import compute_metric, create_binary, generate_predictions
from scipy import stats
from sklearn import metrics as sk

from daskeval.metrics import (
    LabeledPredictions,
    Metric,
    compute_metrics,
    compute_no_information_scores,
    resolve_metrics,
)


def compute_expected_values(predictions):
    y, pred, s, weights = (
        predictions.truth,
        predictions.labels,
        predictions.scores,
        {"sample_weight": predictions.weights},
    )
    expected = {
        "accuracy": sk.accuracy_score(y, pred, **weights),
        "balanced_accuracy": sk.balanced_accuracy_score(y, pred, **weights),
        "mcc": sk.matthews_corrcoef(y, pred, **weights),
        "kappa": sk.cohen_kappa_score(y, pred, **weights),
    }
    default = (
        {"average": "macro"}
        if predictions.positive is None
        else {"pos_label": predictions.positive}
    )
    for name in ("precision", "recall", "f1", "jaccard"):
        function = partial(getattr(sk, f"{name}_score"), y, pred, zero_division=0, **weights)
        expected[name] = function(**default)
        expected |= {f"{name}_{a}": function(average=a) for a in ("macro", "micro", "weighted")}
    cells = sk.multilabel_confusion_matrix(y, pred, **weights)
    cells = cells if predictions.positive is None else cells[[predictions.positive]]
    expected["specificity"] = np.mean(cells[:, 0, 0] / cells[:, 0].sum(1))
    expected["npv"] = np.mean(cells[:, 0, 0] / cells[:, :, 0].sum(1))
    if predictions.positive is None:
        auc = partial(sk.roc_auc_score, y, s)
        expected["roc_auc"] = expected["roc_auc_ovr"] = auc(multi_class="ovr", **weights)
        expected["roc_auc_ovr_weighted"] = auc(multi_class="ovr", average="weighted", **weights)
        if predictions.weights is None:
            expected["roc_auc_ovo"] = auc(multi_class="ovo")
            expected["roc_auc_ovo_weighted"] = auc(multi_class="ovo", average="weighted")
    else:
        y, pred = y == predictions.positive, pred == predictions.positive
        fpr, tpr, _ = sk.roc_curve(y, s, drop_intermediate=False, **weights)
        expected["roc_auc"] = sk.roc_auc_score(y, s, **weights)
        expected["ks"] = np.abs(tpr - fpr).max()
        expected["recall@fpr=0.13"] = tpr[fpr <= 0.13].max()
        positive, negative = sk.class_likelihood_ratios(y, pred, **weights)
        expected["positive_likelihood_ratio"] = positive
        expected["neg_negative_likelihood_ratio"] = -negative
    expected["gini"] = 2 * expected["roc_auc"] - 1
    expected["average_precision"] = sk.average_precision_score(y, s, **weights)
    expected["log_loss"] = sk.log_loss(y, s, **weights)
    expected["brier"] = sk.brier_score_loss(y, s, **weights)
    return expected | {"neg_log_loss": -expected["log_loss"], "neg_brier_score": -expected["brier"]}


def assert_equals_scikit_learn(predictions):
    expected = compute_expected_values(predictions)
    actual = compute_metrics(predictions, resolve_metrics(list(expected), len(predictions.classes)))
    assert dict(zip(expected, actual, strict=True)) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("classes", [2, 3, 20])
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("weights", [False, True])
@pytest.mark.parametrize("seed", [0, 1])
def test_every_metric_equals_scikit_learn(classes, ties, weights, seed):
    assert_equals_scikit_learn(generate_predictions(seed, 500, classes, ties=ties, weights=weights))


@pytest.mark.parametrize(("ties", "weights"), [(True, False), (False, True)])
def test_rows_beyond_one_chunk_equal_scikit_learn(ties, weights):
    assert_equals_scikit_learn(generate_predictions(1, 150_000, ties=ties, weights=weights))


@pytest.mark.filterwarnings("ignore")
def test_averages_treat_absent_classes_as_scikit_learn_does():
    y, pred = np.array([0, 0, 1, 1, 2]), np.array([0, 3, 1, 0, 1])
    predictions = LabeledPredictions(y, tuple("abcde"), None, pred)
    for name in ("precision", "recall", "f1"):
        for average in ("macro", "weighted"):
            expected = getattr(sk, f"{name}_score")(y, pred, average=average)
            assert compute_metric(predictions, f"{name}_{average}") == pytest.approx(expected)
    assert compute_metric(predictions, "balanced_accuracy") == pytest.approx(1 / 3)


def test_float32_probabilities_are_clipped_at_float32_precision():
    y, p = [1, 0, 1, 0], np.array([0, 0.25, 0.7, 0.1], np.float32)
    assert compute_metric(create_binary(y, scores=p), "log_loss") == pytest.approx(
        sk.log_loss(y, p), abs=1e-6
    )


def test_ks_is_the_two_sample_statistic():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    for s in (rng.normal(size=200) + y, np.round(rng.normal(size=200) - y)):
        expected = stats.ks_2samp(s[y == 1], s[y == 0]).statistic
        assert compute_metric(create_binary(y, scores=s), "ks") == pytest.approx(expected)


def test_precision_at_top_weights_ties_at_the_threshold_fractionally():
    predictions = create_binary(
        [1, 0, 1, 0, 0, 1, 0, 0, 0, 0], scores=[9, 8, 7, 7, 7, 3, 2, 1, 1, 1]
    )
    assert compute_metric(predictions, "precision@top=0.2") == pytest.approx(1 / 2)
    assert compute_metric(predictions, "precision@top=0.3") == pytest.approx((1 + 1 / 3) / 3)
    assert compute_metric(predictions, "precision@top=0.01") == pytest.approx(1)
    assert compute_metric(predictions, "precision@top=1") == pytest.approx(0.3)


def test_recall_at_fpr_allows_exactly_the_rate():
    predictions = create_binary([0] * 29 + [1] + [0] * 71, scores=-np.arange(101))
    assert compute_metric(predictions, "recall@fpr=0.29") == 1
    assert compute_metric(predictions, "recall@fpr=0.28") == 0


def test_published_two_class_example(public_data):
    table = pd.read_csv(public_data / "two_class_example.csv")
    predictions = create_binary(table.truth == "Class1", table.predicted == "Class1", table.Class1)
    actual = compute_metrics(predictions, resolve_metrics(["roc_auc", "accuracy", "f1", "mcc"], 2))
    expected = [0.939313857389967, 0.838, 0.848598130841122, 0.676847560349213]
    assert actual == pytest.approx(expected, abs=1e-12)
    assert compute_metric(predictions, "brier") == pytest.approx(0.10561859, abs=1e-8)


def test_published_four_classes_with_columns_in_unsorted_order(public_data):
    table, classes = pd.read_csv(public_data / "hpc_cv.csv"), pd.Index(["VF", "F", "M", "L"])
    truth, labels = classes.get_indexer(table.obs), classes.get_indexer(table.pred)
    predictions = LabeledPredictions(
        truth, tuple(classes), None, labels, table[classes].to_numpy(), True
    )
    actual = compute_metrics(predictions, resolve_metrics(["f1", "kappa", "roc_auc"], 4))
    expected = [0.570451209073099, 0.508248428444457, 0.869263627712270]
    assert actual == pytest.approx(expected, abs=1e-12)


def create_from_cells(tp, fn, fp, tn):
    return create_binary(*np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [tp, fn, fp, tn], axis=1))


def test_published_liver_scans():
    actual = compute_metrics(
        create_from_cells(231, 27, 32, 54), resolve_metrics(["recall", "specificity"], 2)
    )
    assert actual == pytest.approx([0.895348837209302, 0.627906976744186], abs=1e-12)


def test_mcc_does_not_overflow():
    assert compute_metric(
        create_from_cells(90_000, 10_000, 10_000, 90_000), "mcc"
    ) == pytest.approx(0.8)


def test_the_positive_class_may_sort_first_and_a_curve_is_never_flipped():
    y, ill = np.array([0, 0, 1, 1]), np.array([0.9, 0.8, 0.2, 0.1])
    assert compute_metric(LabeledPredictions(y, ("ill", "well"), 0, scores=ill), "roc_auc") == 1
    assert compute_metric(LabeledPredictions(y, ("ill", "well"), 1, scores=ill), "roc_auc") == 0


def test_log_loss_is_the_mean_over_rows():
    predictions = create_binary([1] * 100, scores=[0.9] * 98 + [0.1] * 2)
    assert compute_metric(predictions, "log_loss") == pytest.approx(0.149, abs=5e-4)


@pytest.mark.parametrize("scores", [[40, 50, 60, 70], 0.5 + 1e-12 * np.arange(4)])
def test_scores_are_ranked_without_transformation(scores):
    assert compute_metric(create_binary([0, 1, 0, 1], scores=scores), "roc_auc") == 0.75


def test_average_precision_does_not_interpolate():
    predictions = create_binary([1, 0, 0, 0, 0], scores=[0.5] * 5)
    assert compute_metric(predictions, "average_precision") == pytest.approx(0.2)


def test_f1_is_zero_where_precision_is_undefined():
    predictions = create_binary([1, 1, 0, 0], [0, 0, 0, 0])
    assert compute_metric(predictions, "f1") == 0
    assert np.isnan(compute_metric(predictions, "precision"))


def test_a_missing_class_leaves_other_metrics_intact():
    actual = compute_metrics(
        create_binary([0, 0, 0, 0], [0, 0, 0, 1], [0.1, 0.2, 0.3, 0.6]),
        resolve_metrics(["roc_auc", "recall", "accuracy", "specificity"], 2),
    )
    np.testing.assert_array_equal(actual, [np.nan, np.nan, 0.75, 0.75])


def test_undefined_metrics_are_nan():
    metrics = resolve_metrics(["accuracy", "roc_auc", "log_loss"], 2)
    margins = LabeledPredictions(np.array([0, 1]), (0, 1), 1, scores=np.array([-3.0, 2.0]))
    np.testing.assert_array_equal(compute_metrics(margins, metrics), [np.nan, 1, np.nan])
    assert np.isnan(compute_metrics(generate_predictions(0, 50).take(slice(0)), metrics)).all()
    assert np.isnan(compute_metric(create_binary([0, 1, 0], scores=[0.1, 0.9, np.nan]), "roc_auc"))


@pytest.mark.parametrize("classes", [2, 3])
def test_no_information_is_the_score_over_all_pairings(classes):
    predictions = generate_predictions(3, 40, classes, weights=True)
    names = ["accuracy", "f1", "mcc", "roc_auc", "gini", "average_precision", "log_loss", "brier"]
    metrics = resolve_metrics(names, classes)
    a, b = np.divmod(np.arange(1600), 40)
    weights = predictions.weights[a] * predictions.weights[b]
    crossed = LabeledPredictions(
        predictions.truth[a],
        predictions.classes,
        predictions.positive,
        predictions.labels[b],
        predictions.scores[b],
        True,
        weights,
    )
    assert compute_no_information_scores(predictions, metrics) == pytest.approx(
        compute_metrics(crossed, metrics), abs=1e-12
    )


def test_no_information_of_a_custom_metric_is_near_the_built_in_one():
    metrics = resolve_metrics(["accuracy", Metric(sk.accuracy_score, "custom")], 2)
    built_in, custom = compute_no_information_scores(generate_predictions(0, 2000), metrics)
    assert custom == pytest.approx(built_in, abs=0.015)


@pytest.mark.parametrize("seed", [0, 1])
def test_scikit_learns_functions_as_custom_metrics_follow_the_positive_class(seed):
    predictions = generate_predictions(seed, 200, weights=True)
    custom = [
        Metric(sk.f1_score, "a"),
        Metric(sk.roc_auc_score, "b", "scores"),
        Metric(sk.average_precision_score, "c", "scores"),
        Metric(sk.log_loss, "d", "probabilities", False),
    ]
    built_in = resolve_metrics(["f1", "roc_auc", "average_precision", "log_loss"], 2)
    assert compute_metrics(predictions, custom) == pytest.approx(
        compute_metrics(predictions, built_in)
    )


def test_a_custom_function_receives_original_labels_and_cannot_mutate_predictions():
    def compute_mean_ill_score(y_true, scores):
        scores *= 2
        return scores[y_true == "ill"].mean()

    predictions = LabeledPredictions(
        np.array([0, 0, 1]), ("ill", "well"), 0, scores=np.array([4.0, 2, 1])
    )
    assert compute_metric(predictions, Metric(compute_mean_ill_score, "custom", "scores")) == 6
    assert predictions.scores.tolist() == [4, 2, 1]


def test_a_custom_function_must_take_the_weights_and_return_a_number():
    with pytest.raises(TypeError, match="sample_weight"):
        compute_metric(generate_predictions(0, 30, weights=True), Metric(lambda y, p: 1, "custom"))
    with pytest.raises(TypeError, match="one number"):
        compute_metric(generate_predictions(0, 30), Metric(lambda y, p: y == p, "custom"))


def test_a_custom_error_is_raised_unless_a_class_is_missing():
    metric = Metric(lambda y, p: int("no"), "custom")
    with pytest.raises(ValueError, match="invalid literal"):
        compute_metric(create_binary([0, 1], [0, 1]), metric)
    assert np.isnan(compute_metric(create_binary([0, 0], [0, 1]), metric))


@pytest.mark.parametrize(
    ("spec", "error", "message"),
    [
        ("rocauc", ValueError, "Did you mean 'roc_auc'"),
        ("recall@fpr=5", ValueError, "between 0 and 1"),
        ("precision@top", ValueError, "between 0 and 1"),
        ("positive_likelihood_ratio", ValueError, "two classes"),
        ([], ValueError, "got none"),
        (["f1", Metric(len, "f1")], ValueError, "distinct names"),
        (len, TypeError, "Metric"),
    ],
)
def test_invalid_metrics_are_rejected(spec, error, message):
    with pytest.raises(error, match=message):
        resolve_metrics(spec, 3)


def test_metrics_are_picklable_and_have_direction_and_bounds():
    metrics = resolve_metrics(["brier", "neg_log_loss", "recall@fpr=0.01", "mcc", "mcc"], 3)
    assert pickle.loads(pickle.dumps(metrics)) == metrics
    assert [m.greater_is_better for m in metrics] == [False, True, True, True]
    assert [m.sign for m in metrics] == [-1, 1, 1, 1]
    assert [m.bounds for m in metrics] == [(0, 2), (-np.inf, 0), (0, 1), (-1, 1)]
