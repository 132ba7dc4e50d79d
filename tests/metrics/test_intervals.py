import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from metrics.cases import (
    build_summary,
    build_summary_row,
    create_binary,
    draw_resamples,
    generate_predictions,
)
from scipy import special, stats
from sklearn import metrics as sk

from daskeval.metrics import (
    IntervalOptions,
    Metric,
    build_detail_tables,
    build_slice_table,
    compute_metrics,
    resolve_metrics,
    summarize_metrics,
)
from daskeval.metrics.binning import create_bin_finder

Z = stats.norm.ppf(0.975)
DEFAULT_METRICS = ["accuracy", "precision", "recall", "specificity", "f1", "roc_auc"]
OTHER_METRICS = [
    "npv",
    "balanced_accuracy",
    "mcc",
    "kappa",
    "average_precision",
    "log_loss",
    "brier",
]
THRESHOLD_METRICS = ["ks", "recall@fpr=0.1", "precision@top=0.2"]


def compute_agresti_coull(hits, size, z=Z):
    center = (hits + z**2 / 2) / (size + z**2)
    half_width = z * np.sqrt(center * (1 - center) / (size + z**2))
    return np.clip([center - half_width, center + half_width], 0, 1)


def search_newcombe_grid(auc, m, n, z=Z):
    a = np.linspace(0, 1, 200_001)
    variance = a * (1 - a) * (1 + ((m + n) / 2 - 1) * ((1 - a) / (2 - a) + a / (1 + a))) / (m * n)
    return a[np.abs(a - auc) <= z * np.sqrt(variance)][[0, -1]]


def compute_jackknife(predictions, function):
    left_out = [
        function(predictions.take(predictions.groups != g)) for g in np.unique(predictions.groups)
    ]
    squares = (left_out - np.mean(left_out)) ** 2
    degrees = 2 * len(squares) * squares.mean() ** 2 / squares.var()
    return squares.mean() * (len(squares) - 1), degrees


def get_limits(actual):
    return [actual.low, actual.high]


def test_proportions_get_agresti_coull_and_f1_gets_it_through_jaccard():
    predictions = create_binary(*np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [231, 27, 32, 54], axis=1))
    table, notes = build_summary(predictions, [*DEFAULT_METRICS[:5], "npv"])
    sizes = {"accuracy": (285, 344), "precision": (231, 263), "recall": (231, 258), "npv": (54, 81)}
    for name, (hits, size) in sizes.items():
        assert get_limits(table.loc[name]) == pytest.approx(compute_agresti_coull(hits, size))
    jaccard = compute_agresti_coull(231, 290)
    assert get_limits(table.loc["f1"]) == pytest.approx(2 * jaccard / (1 + jaccard))
    assert notes == ""


def test_published_delong_values(public_data):
    table = pd.read_csv(public_data / "aSAH.csv")
    wfns = build_summary_row(
        create_binary(table.outcome == "Poor", scores=table.wfns), "roc_auc", method="delong"
    )
    assert wfns.estimate == pytest.approx(0.823678861788618, abs=1e-12)
    assert wfns["std"] ** 2 == pytest.approx(0.00146991470882363, abs=1e-14)
    assert get_limits(wfns) == pytest.approx(wfns.estimate + Z * wfns["std"] * np.array([-1, 1]))
    s100b = build_summary_row(create_binary(table.outcome == "Poor", scores=table.s100b), "roc_auc")
    assert s100b.estimate == pytest.approx(0.731368563685637, abs=1e-12)


@pytest.mark.parametrize("rows", [40, 2500])
def test_auc_gets_the_union_of_logit_delong_and_newcombe(rows):
    predictions = generate_predictions(0, rows, ties=True)
    s, y = predictions.scores, predictions.truth == 1
    wins = (np.sign(s[y, None] - s[~y]) + 1) / 2
    auc = wins.mean()
    std = np.sqrt(sum(v.var(ddof=1) / len(v) for v in (wins.mean(0), wins.mean(1))))
    logit = special.expit(special.logit(auc) + np.array([-Z, Z]) * std / (auc * (1 - auc)))
    limits = [*logit, *search_newcombe_grid(auc, *wins.shape)]
    table, _ = build_summary(predictions, ["roc_auc", "gini"])
    assert table.loc["roc_auc", "std"] == pytest.approx(std)
    assert get_limits(table.loc["roc_auc"]) == pytest.approx([min(limits), max(limits)], abs=1e-5)
    assert get_limits(table.loc["gini"]) == pytest.approx(
        2 * np.array(get_limits(table.loc["roc_auc"])) - 1
    )


@pytest.mark.parametrize("method", ["auto", "delong"])
def test_a_perfect_auc_gets_newcombe_alone(method):
    actual = build_summary_row(
        create_binary([0] * 12 + [1] * 8, scores=np.arange(20)), "roc_auc", method=method
    )
    assert get_limits(actual) == pytest.approx(search_newcombe_grid(1, 8, 12), abs=1e-5)


def test_errors_concentrated_in_one_group_reduce_degrees_of_freedom():
    groups = np.repeat(np.arange(30), 10)
    actual = build_summary_row(
        create_binary(groups % 2, (groups % 2) ^ (groups == 0), groups=groups), "accuracy"
    )
    squares = (np.append(1, np.full(29, 28 / 29)) - 29 / 30) ** 2
    t = stats.t.ppf(0.975, 2 * squares.mean() ** 2 * 30 / squares.var())
    assert get_limits(actual) == pytest.approx(compute_agresti_coull(29 / 30 * 29, 29, t))


def test_groups_get_the_leave_one_group_out_variance():
    predictions = generate_predictions(0, 400, ties=True, groups=25)
    table, _ = build_summary(predictions, ["recall", "roc_auc"])
    variance, _ = compute_jackknife(predictions, lambda o: sk.roc_auc_score(o.truth, o.scores))
    assert table.loc["roc_auc", "std"] ** 2 == pytest.approx(variance)
    counts = np.unique(predictions.groups[predictions.truth == 1], return_counts=True)[1]
    recall = table.loc["recall", "estimate"]
    variance, degrees = compute_jackknife(
        predictions.take(predictions.truth == 1), lambda o: o.labels.mean()
    )
    size = min(counts.sum(), recall * (1 - recall) / variance)
    t = stats.t.ppf(0.975, min(counts.sum() ** 2 / (counts**2).sum() - 1, degrees))
    assert get_limits(table.loc["recall"]) == pytest.approx(
        compute_agresti_coull(recall * size, size, t)
    )


@pytest.mark.parametrize("rows", [300, 10_000])
def test_duplicates_within_a_group_do_not_reduce_the_standard_error(rows):
    original = generate_predictions(0, rows)
    copies = np.tile(np.arange(rows), 60)
    names = ["accuracy", "roc_auc", "log_loss"]
    grouped, _ = build_summary(replace(original.take(copies), groups=copies), names)
    assert grouped["std"].to_numpy() == pytest.approx(
        build_summary(original, names)[0]["std"], rel=0.01
    )


@pytest.mark.parametrize(
    ("rows", "classes", "options"),
    [
        (150, 2, {"ties": True}),
        (1500, 2, {}),
        (1500, 2, {"weights": True}),
        (5000, 2, {"ties": True, "weights": True}),
        (1500, 2, {"groups": 80, "weights": True}),
        (600, 3, {"weights": True}),
    ],
)
def test_the_bootstrap_agrees_with_resampling_the_rows(rows, classes, options):
    predictions = generate_predictions(2, rows, classes, **options)
    metrics = resolve_metrics(
        [*DEFAULT_METRICS, *OTHER_METRICS, *THRESHOLD_METRICS, "roc_auc_ovo_weighted"], classes
    )
    reference = np.array(
        [compute_metrics(predictions.take(r), metrics) for r in draw_resamples(predictions, 1500)]
    )
    table, _ = build_summary(predictions, metrics, method="bootstrap", resamples=4000)
    assert table["std"].to_numpy() == pytest.approx(reference.std(0), rel=0.1)
    low, high = np.quantile(reference, [0.025, 0.975], axis=0)
    assert (reference < table.low.to_numpy() - 1e-12).mean(0).max() < 0.045
    assert (reference > table.high.to_numpy() + 1e-12).mean(0).max() < 0.045
    # With few units, the percentiles are expanded by Student's t.
    weights = np.ones(rows) if predictions.weights is None else predictions.weights
    units = weights if predictions.groups is None else np.bincount(predictions.groups, weights)
    size = units.sum() ** 2 / (units**2).sum()
    tail = stats.norm.cdf(stats.t.ppf(0.025, size - 1) * np.sqrt(size / (size - 1)))
    low, high = np.quantile(reference, [tail, 1 - tail], axis=0)
    assert ((table.high - table.low) / (high - low)).median() == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(("prevalence", "distance"), [(0.3, 1), (0.001, 2), (0.3, 5)])
def test_binning_and_bucketing_preserve_the_variance_of_a_large_auc(prevalence, distance):
    rng = np.random.default_rng(0)
    y = rng.random(200_000) < prevalence
    predictions = create_binary(y, scores=rng.normal(size=len(y)) + distance * y)
    binned = build_summary_row(predictions, "roc_auc", method="bootstrap", resamples=2000)
    assert binned["std"] == pytest.approx(
        build_summary_row(predictions, "roc_auc")["std"], rel=0.07
    )


@pytest.mark.parametrize("scale", [1e-300, 1e-12, 1, 1e300])
@pytest.mark.parametrize("offset", [0, 0.5])
def test_bin_lookup_equals_searchsorted(scale, offset):
    keys = offset + scale * np.round(np.random.default_rng(0).normal(size=5000), 2)
    edges = np.unique([*keys[:60], np.inf])
    with np.errstate(all="ignore"):
        actual = create_bin_finder(edges, 10**6)(keys)
    np.testing.assert_array_equal(actual, edges.searchsorted(keys))


def test_custom_metric_is_resampled_like_a_built_in_one():
    def compute_accuracy(y_true, y_pred, sample_weight):
        return np.average(y_true == y_pred, weights=sample_weight)

    predictions = generate_predictions(0, 300, weights=True, groups=40)
    table, _ = build_summary(
        predictions, ["accuracy", Metric(compute_accuracy, "custom")], resamples=300
    )
    assert get_limits(table.loc["custom"]) == pytest.approx(get_limits(table.loc["accuracy"]))


def test_custom_metric_is_called_less_often_on_many_rows(monkeypatch):
    monkeypatch.setattr("daskeval.metrics.resampling._MAX_CUSTOM_METRIC_ROWS", 100_000)
    calls = []
    metric = Metric(lambda y, p: calls.append(1) or np.mean(y == p), "custom")
    table, _ = build_summary(generate_predictions(0, 2000), ["accuracy", metric])
    widths = table.high - table.low
    assert len(calls) == 51
    assert widths["custom"] == pytest.approx(widths["accuracy"], rel=0.25)


@pytest.mark.parametrize("method", ["auto", "delong", "bootstrap"])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "fields", [{}, {"weights": np.linspace(1, 3, 24)}, {"groups": np.arange(24) // 2}]
)
def test_no_interval_collapses_on_a_perfect_sample(method, classes, fields):
    truth = (np.arange(24) % classes).astype(np.int8)
    scores = truth * 1.0 if classes == 2 else np.eye(3)[truth]
    predictions = replace(
        generate_predictions(0, 24, classes), truth=truth, labels=truth, scores=scores
    )
    custom = Metric(
        lambda y, p, sample_weight=None: np.mean(y != p), "custom", greater_is_better=False
    )
    names = [*DEFAULT_METRICS, *OTHER_METRICS, *THRESHOLD_METRICS, "gini", custom]
    table, _ = build_summary(replace(predictions, **fields), names, method=method, resamples=200)
    assert (table.high - table.low > 0.05).all()
    assert ((table.low <= table.estimate + 1e-12) & (table.estimate <= table.high + 1e-12)).all()


def test_intervals_are_invariant_to_weight_scale():
    predictions = generate_predictions(0, 200, weights=True)
    scaled = replace(predictions, weights=predictions.weights * 1000)
    pd.testing.assert_frame_equal(
        build_summary(predictions, DEFAULT_METRICS)[0], build_summary(scaled, DEFAULT_METRICS)[0]
    )


def test_an_interval_depends_on_the_seed_and_not_on_other_metrics_or_group_codes():
    predictions = generate_predictions(0, 3000, groups=2500)
    expected = get_limits(build_summary_row(predictions, "average_precision"))
    renamed = replace(predictions, groups=10**12 - predictions.groups)
    assert (
        get_limits(
            build_summary(renamed, [*THRESHOLD_METRICS, *OTHER_METRICS])[0].loc["average_precision"]
        )
        == expected
    )
    assert get_limits(build_summary_row(predictions, "average_precision", seed=1)) != expected


def test_weighted_intervals_have_nominal_coverage():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        y = rng.integers(2, size=100)
        labels = np.where(rng.random(100) < 0.9, y, 1 - y)
        actual = build_summary_row(
            create_binary(y, labels, weights=rng.lognormal(size=100)), "accuracy", resamples=400
        )
        covered.append(actual.low <= 0.9 <= actual.high)
    assert np.mean(covered) >= 0.93


def test_the_interval_of_ks_corrects_its_upward_bias():
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    rows = [
        build_summary_row(create_binary(y, scores=rng.normal(size=100) + y), "ks", resamples=200)
        for _ in range(200)
    ]
    assert np.mean([r.low <= 2 * stats.norm.cdf(0.5) - 1 <= r.high for r in rows]) >= 0.93


def test_a_skewed_loss_gets_a_bca_upper_limit():
    probabilities = np.append(np.full(190, 0.99), np.geomspace(1e-9, 0.5, 10))
    actual = build_summary_row(
        create_binary(np.ones(200), scores=probabilities), "log_loss", resamples=5000
    )
    bca = stats.bootstrap([-np.log(probabilities)], np.mean, rng=0).confidence_interval
    assert actual.high == pytest.approx(bca.high, rel=0.04)


def test_intervals_can_be_centred_on_other_values():
    predictions = generate_predictions(0, 200)
    table, _ = build_summary(
        predictions, ["accuracy", "roc_auc", "mcc", "f1"], [0.9, 1, 0.2, np.nan]
    )
    assert get_limits(table.loc["accuracy"]) == pytest.approx(compute_agresti_coull(180, 200))
    expected = search_newcombe_grid(1, *np.bincount(predictions.truth))
    assert get_limits(table.loc["roc_auc"]) == pytest.approx(expected, abs=1e-5)
    assert table.loc["mcc", "low"] < 0.2 < table.loc["mcc", "high"] < 0.4
    assert np.isnan(get_limits(table.loc["f1"])).all()


def test_notes_warn_of_small_classes_and_count_groups():
    y = np.arange(200) < 20
    assert build_summary(create_binary(y, y), "accuracy")[1] == ""
    assert (
        "20 rows in a class ('1' has 19)"
        in build_summary(create_binary(y[1:], y[1:]), "accuracy")[1]
    )
    grouped = create_binary(y, y, groups=np.arange(200) // 5)
    assert "20 groups in a class ('1' has 4)" in build_summary(grouped, "accuracy")[1]
    uneven = create_binary(y, y, weights=np.append(1000, np.ones(199)))
    assert "uneven weights or group sizes" in build_summary(uneven, "accuracy")[1]


def test_notes_explain_why_a_value_or_an_interval_is_missing():
    y = np.arange(60) % 2
    _, notes = build_summary(create_binary(y, 0 * y), ["precision", "roc_auc", "precision_macro"])
    assert "precision is undefined: no row is predicted positive" in notes
    assert "roc_auc is undefined: there are no scores" in notes
    assert "counts as 0" in notes
    table, notes = build_summary(
        create_binary(y, y, y, groups=0 * y), ["accuracy", "roc_auc", "mcc", "brier"]
    )
    assert table.low.isna().all()
    assert "fewer than two groups" in notes
    table, notes = build_summary(create_binary(y, scores=np.full(60, 0.5)), "log_loss")
    assert table.low.isna().all()
    assert "every resample gives the same value" in notes


def test_method_none_disables_intervals():
    table, _ = build_summary(generate_predictions(0, 100), DEFAULT_METRICS, method="none")
    assert table.estimate.notna().all()
    assert table[["low", "high"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("setting", "argument"),
    [
        ({"level": 95}, "confidence_level"),
        ({"method": "wald"}, "interval must"),
        ({"resamples": 0}, "interval_resamples"),
        ({"seed": -1}, "random_state"),
    ],
)
def test_invalid_options_name_their_argument(setting, argument):
    with pytest.raises(ValueError, match=argument):
        IntervalOptions(**setting)


def test_slices_are_sorted_worst_first_with_separate_intervals():
    y = np.arange(90) % 2
    codes = np.repeat([0, 1, 3], 30)
    labels = np.where((codes == 1) & (np.arange(90) % 3 == 0), 1 - y, y)
    metrics = resolve_metrics("accuracy", 2)
    table = build_slice_table(
        create_binary(y, labels), codes, list("abcd"), metrics, IntervalOptions()
    )
    assert table.value.tolist() == ["b", "a", "d"]
    assert table.rows.tolist() == [30, 30, 30]
    assert get_limits(table.iloc[0]) == pytest.approx(compute_agresti_coull(20, 30))


@pytest.mark.parametrize("weights", [False, True])
def test_peak_memory_is_below_25_bytes_per_row(weights):
    predictions = generate_predictions(0, 2000, weights=weights).take(np.arange(2_000_000) % 2000)
    tracemalloc.start()
    try:
        summarize_metrics(predictions, resolve_metrics(DEFAULT_METRICS, 2), IntervalOptions())
        build_detail_tables(predictions, IntervalOptions())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 25 * 2_000_000
