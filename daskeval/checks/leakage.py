"""Features that predict the target by themselves, and IDs among the features."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd
import scipy.sparse as sp

from daskeval.data.encoding import get_ordered_values, select_feature_indices
from daskeval.data.feature_types import infer_feature_type
from daskeval.data.features import Array, Features, get_column_values
from daskeval.data.labels import Classes, format_values
from daskeval.data.randomness import create_rng
from daskeval.data.targets import Targets
from daskeval.data.token_scores import compute_token_scores, tokenize_texts
from daskeval.engine.graph.nodes import CallNode
from daskeval.engine.graph.plan import Replicate, ReplicateResults
from daskeval.evaluation.check import Check, CheckPlan, NoParameters, run_check
from daskeval.evaluation.context.context import EvaluationContext
from daskeval.evaluation.context.options import Options
from daskeval.evaluation.operations.feature_groups import sample_bounded_rows
from daskeval.evaluation.operations.scoring import RANKING_METRICS, MetricSet, Scorer
from daskeval.evaluation.reducers.result_tables import build_records, build_result
from daskeval.evaluation.verdicts import rules
from daskeval.evaluation.verdicts.rules import Limits, Verdict
from daskeval.metrics import IntervalOptions, summarize_metrics
from daskeval.models.predictions import Predictions
from daskeval.result import Result
from daskeval.result.presentation import Plot, Presentation

_MAX_ROWS, _MIN_ROWS_PER_CLASS = 20_000, 200
_SCAN_TASK, _METRIC_NAME = "column-leak", "best_column_auc"
_FOLD_COUNT, _MAX_BINS, _TOP_FEATURE_COUNT = 5, 64, 10
_MAX_UNSCORED_AUC = 0.55
# This few distinct values all occur in training, so their tokens add no information.
_MAX_LOW_CARDINALITY = 10
# Valid features often separate one of many classes well, so only a near-perfect AUC counts.
_MIN_CLASS_AUC, _MIN_SEPARATED_ROWS = 0.999, 10


def leakage(X: Any, y: Any, **options: Unpack[Options]) -> Result:
    """Score each feature alone against the target, to detect target leakage.

    Parameters
    ----------
    X : table, array, sparse matrix or Dask collection
        A sample of at most 20,000 rows is used.
    y : labels, or the name of a column of X
    **options
        The keywords that every check takes; see `Options`.

    Returns
    -------
    Result
        ``.features`` has each feature's ``auc``, largest first, and whether it is ``id_like``.
        With several classes, ``separated_class`` names one that the feature alone separates.

    Examples
    --------
    >>> import numpy as np, daskeval as de
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> de.leakage(X, X[:, 1] > 0).features[["feature", "auc"]].values[0].tolist()
    [1.0, 1.0]
    """
    return run_check(CHECK, None, X, y, **options)


class _FeatureScore(NamedTuple):
    auc: float
    predictions: Predictions
    is_id: bool
    separated_class: str | None


def build_plan(context: EvaluationContext, parameters: NoParameters) -> CheckPlan:
    context = context.with_settings(metrics=RANKING_METRICS, threshold=None)
    scorer, names, settings = Scorer(context), context.train.columns, context.settings
    all_rows = context.train.select_all_rows()
    rows = sample_bounded_rows(all_rows, _MAX_ROWS, settings.seed, _MIN_ROWS_PER_CLASS)
    args = (scorer.metric_set, settings.uncertainty, context.session.create_data_node(names))
    node = CallNode(_score_features, *args, rows.take_features(), rows.targets)
    is_sampled = rows.positions is not None

    def reduce_results(results: ReplicateResults) -> Result:
        tables, summary, records = {}, [], []
        notes = [f"Features were scored on a sample of {rows.row_count:,} rows."] * is_sampled
        if (scores := results.get(None, _SCAN_TASK)) is not None:
            features = scores.assign(feature=pd.Series([names[n] for n in scores["feature"]]))
            tables["features"], best_row = features.drop(columns="interval"), scores.iloc[0]
            row = {"estimate": best_row["auc"], "n": 1, **best_row[["low", "high", "interval"]]}
            summary.append({"model": rules.DATA_MODEL, "metric": _METRIC_NAME, **row})
            records = build_records(rules.DATA_MODEL, [np.array([best_row["auc"]])])
            if unscored_count := len(names) - len(scores):
                notes.append(
                    f"{unscored_count:,} sparse features are not listed: they are so rarely "
                    f"nonzero that their AUC is at most {_MAX_UNSCORED_AUC}."
                )
        return build_result(
            scorer,
            summary,
            records,
            row_count=rows.row_count,
            metric_names=[_METRIC_NAME],
            notes=notes,
            tables=tables,
            info={"sampled": is_sampled},
        )

    return CheckPlan([Replicate(_SCAN_TASK, None, (), node)], reduce_results)


def _score_features(
    metric_set: MetricSet,
    options: IntervalOptions,
    names: tuple[Hashable, ...],
    X: Features,
    targets: Targets,
) -> pd.DataFrame:
    units = np.arange(targets.row_count) if targets.groups is None else targets.groups
    folds = create_rng(options.seed, "leakage").permutation(units.max() + 1)[units] % _FOLD_COUNT
    feature_indices, classes = _select_candidates(X, targets), metric_set.classes
    X = X.tocsc() if hasattr(X, "nnz") else X

    def score_feature(index: int) -> _FeatureScore:
        values = get_column_values(X, index)
        values = values.infer_objects() if values.dtype == object else values
        feature_type = infer_feature_type(names[index], values)
        orderings = []
        if (numbers := get_ordered_values(values, feature_type)) is not None:
            orderings = [filled_values := np.nan_to_num(numbers, nan=-1e301), -filled_values]
        candidates = _predict_from_feature(classes, values, orderings, targets.codes, folds)
        aucs = [metric_set.compute_values(targets, predictions)[0] for predictions in candidates]
        separated_class = _find_separated_class(classes, targets, candidates, orderings)
        best_index = np.argmax(aucs)
        return _FeatureScore(
            aucs[best_index], candidates[best_index], feature_type == "id", separated_class
        )

    # No predictions are kept in memory; the best features are scored again below.
    rows = [(s.auc, s.is_id, s.separated_class) for s in map(score_feature, feature_indices)]
    aucs, is_id, separated_class = zip(*rows, strict=True)
    columns = {"auc": aucs, "low": np.nan, "high": np.nan, "id_like": is_id, "interval": "none"}
    table = pd.DataFrame({"feature": feature_indices, **columns})
    if classes.positive is None:
        table["separated_class"] = pd.array(separated_class, dtype="str")
    table = table.sort_values("auc", ascending=False, kind="stable", ignore_index=True)
    for row, index in enumerate(table["feature"].tolist()[:_TOP_FEATURE_COUNT]):
        labeled_rows = metric_set.label_predictions(targets, score_feature(index).predictions)
        summary, _ = summarize_metrics(labeled_rows, metric_set.metrics, options)
        for name in ("low", "high", "interval"):
            table.loc[row, name] = summary[name].iloc[0]
    return table


def _find_separated_class(
    classes: Classes, targets: Targets, candidates: list[Predictions], orderings: list[Array]
) -> str | None:
    """One of several classes that the feature alone separates, which a macro AUC hides."""
    if classes.positive is not None:
        return None
    counts = np.bincount(targets.codes, minlength=len(classes))
    is_large = np.minimum(counts, targets.row_count - counts) >= _MIN_SEPARATED_ROWS
    for code in np.flatnonzero(is_large):
        is_member = targets.codes == code
        class_scores = (p.scores[:, code] for p in candidates if p.scores is not None)
        for scores in (*orderings, *class_scores):
            if _is_separated(scores[is_member], scores[~is_member]):
                return str(classes.labels[code])
    return None


def _is_separated(members: Array, other_values: Array) -> bool:
    """Whether the AUC of `members` against `others` reaches `_MIN_CLASS_AUC`."""
    if np.mean(other_values >= np.median(members)) > 4 * (1 - _MIN_CLASS_AUC):
        return False  # This bound avoids most sorting.
    other_values = np.sort(other_values)
    ranks = (
        other_values.searchsorted(members, "left") + other_values.searchsorted(members, "right")
    ) / 2
    return bool(ranks.mean() / len(other_values) >= _MIN_CLASS_AUC)


def _select_candidates(X: Features, targets: Targets) -> list[int]:
    """Every feature, except sparse ones that are too rarely nonzero to reach a high AUC."""
    if not hasattr(X, "nnz"):
        return select_feature_indices(X)
    weights = np.ones(targets.row_count) if targets.weights is None else targets.weights
    by_class = sp.csr_array((weights, (targets.codes, np.arange(targets.row_count))))
    totals = np.maximum(by_class.sum(axis=1), np.finfo(float).tiny)
    densities = (by_class @ sp.csr_array(X != 0, dtype=float)).multiply(1 / totals[:, None])
    # A feature's AUC exceeds 0.5 by at most its highest density in a class.
    candidates = np.flatnonzero(densities.max(axis=0).toarray() > _MAX_UNSCORED_AUC - 0.5)
    return sorted({*select_feature_indices(X), *candidates.tolist()})


def _predict_from_feature(
    classes: Classes, values: pd.Series, orderings: list[Array], labels: Array, folds: Array
) -> list[Predictions]:
    """Out-of-fold class fractions by value, bin and token; for two classes, the order too."""
    class_count, positive = len(classes), classes.positive
    codes, unique_values = pd.factorize(values.astype("str") if values.dtype == object else values)
    probabilities, has_repeats = [], len(unique_values) < len(values)
    if has_repeats:
        probabilities.append(_compute_class_fractions(codes + 1, labels, class_count, folds))
    bin_count = int(np.clip(len(labels) // 20, 10, _MAX_BINS))
    if orderings and (len(unique_values) > bin_count or not has_repeats):
        edges = np.sort(orderings[0])[len(labels) * np.arange(1, bin_count) // bin_count]
        bins = np.searchsorted(edges, orderings[0])
        probabilities.append(_compute_class_fractions(bins, labels, class_count, folds))
    is_text = values.dtype.kind not in "biufmM"
    if is_text and (len(unique_values) > _MAX_LOW_CARDINALITY or not has_repeats):
        probabilities.append(
            compute_token_scores(tokenize_texts(values), labels, class_count, folds)
        )
    if positive is None:
        return [Predictions(None, fractions, True) for fractions in probabilities]
    candidates = [*(fractions[:, positive] for fractions in probabilities), *orderings]
    return [Predictions(None, scores, False) for scores in candidates]


def _compute_class_fractions(bins: Array, labels: Array, class_count: int, folds: Array) -> Array:
    """For each row, those of its bin in the other folds, smoothed towards the class prior."""
    counts = np.zeros((_FOLD_COUNT, bins.max() + 1, class_count))
    np.add.at(counts, (folds, bins, labels), 1)
    prior = np.bincount(labels, minlength=class_count) / len(labels)
    out_of_fold = counts.sum(axis=0) - counts + prior
    return np.asarray((out_of_fold / out_of_fold.sum(axis=2, keepdims=True))[folds, bins])


def _format_best_feature(features: pd.DataFrame) -> str:
    row = features.to_dict("records")[0]
    interval = rules.format_interval(row["auc"], row["low"], row["high"])
    return f"{row['feature']!r}, with an AUC of {interval}"


def build_verdicts(result: Result, limits: Limits) -> Iterator[Verdict]:
    features = result.tables.get("features")
    if features is None or not features["auc"].count():
        yield rules.create_undefined_verdict(CHECK.question, rules.DATA_MODEL)
        return
    candidates = features[features["auc"] >= limits.leak_auc]
    # On a few rows, one of many features can reach a high AUC by chance.
    leaks = candidates[~(candidates["low"] < limits.leak_auc - limits.max_interval_width)]
    id_features, reasons = features["feature"][features["id_like"]], []
    if not leaks.empty:
        other_leaks = f", and so does each of {format_values(leaks['feature'].iloc[1:])}"
        reasons.append(
            f"The feature {_format_best_feature(leaks)}, predicts the target by itself"
            f"{other_leaks * (len(leaks) > 1)}: that is leakage unless it is known at prediction "
            f"time, so check it or drop it."
        )
    elif not candidates.empty:
        reasons.append(
            f"The feature {_format_best_feature(candidates)}, may predict the target by itself, "
            "but there are too few rows to be sure; check that it is known at prediction time."
        )
    elif "separated_class" in features and limits.leak_auc <= _MIN_CLASS_AUC:
        separating_rows = features.dropna(subset="separated_class")
        reasons += [
            f"The feature {row['feature']!r} alone separates the class {row['separated_class']!r} "
            "from all others: that is leakage unless it is known at prediction time, so check it "
            "or drop it."
            for row in separating_rows.head(_TOP_FEATURE_COUNT).to_dict("records")
        ]
    if not id_features.empty:
        reasons.append(
            f"An ID is among the features ({format_values(id_features)}): a model that uses it can "
            "memorize rows, which is leakage, so drop it."
        )
    yield from (Verdict(CHECK.question, rules.DATA_MODEL, "warn", reason) for reason in reasons)
    if not reasons:
        scope = f" in a sample of {result.info['rows']:,} rows" * result.info.get("sampled", False)
        best_feature = _format_best_feature(features)
        reason = f"No single feature reaches leak_auc={limits.leak_auc:g}{scope}"
        yield Verdict(
            CHECK.question, rules.DATA_MODEL, "pass", f"{reason}: the best is {best_feature}."
        )


CHECK = Check(
    name="leakage",
    question=rules.SIGNAL_QUESTION,
    subject="data",
    build_plan=build_plan,
    build_verdicts=build_verdicts,
    fixed_metrics=(_METRIC_NAME,),
    presentation=Presentation(
        "Leakage",
        "Each feature is scored alone against the target. One that almost determines the target "
        "may have been recorded after the outcome, and would be unavailable at prediction time.",
        (
            Plot(
                "features",
                "A feature with an AUC near 1 determines the target alone. Check when it was "
                "recorded.",
                chart="feature_auc",
            ),
        ),
    ),
)
