"""Can a classifier separate the training rows from the test rows, and by which features?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from operator import getitem
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd

from daskeval.checks.adversarial_validation.chance_matches import MAX_LEAK_P_VALUE
from daskeval.checks.adversarial_validation.domain_classifier import (
    DOMAIN_CLASSES,
    DomainMetadata,
    build_domain_dataset,
    create_domain_classifier,
)
from daskeval.checks.adversarial_validation.duplicate_rows import build_overlap_node
from daskeval.data.encoding import EncodedFeature
from daskeval.data.features import Array
from daskeval.data.labels import format_values
from daskeval.data.targets import Targets, compute_target_statistics
from daskeval.engine.graph.nodes import CallNode
from daskeval.engine.graph.plan import Replicate, ReplicateResults
from daskeval.engine.session import Session
from daskeval.evaluation.check import Check, CheckPlan, run_with_context
from daskeval.evaluation.context.context import EvaluationContext, create_context
from daskeval.evaluation.context.dataset import LazyDataset, RowSubset
from daskeval.evaluation.context.model_specs import ModelSpec, resolve_models
from daskeval.evaluation.context.options import NotApplicableError, Options, Settings
from daskeval.evaluation.operations.feature_groups import sample_bounded_rows
from daskeval.evaluation.operations.prediction import PermutationSpec
from daskeval.evaluation.operations.scoring import RANKING_METRICS, MetricSet, Scorer
from daskeval.evaluation.operations.splitting import Folds, create_folds
from daskeval.evaluation.operations.training import Learner, create_learners
from daskeval.evaluation.reducers import fold_estimates, result_tables
from daskeval.evaluation.verdicts import rules
from daskeval.evaluation.verdicts.rules import Limits, SummaryRow, Verdict
from daskeval.metrics import LabeledPredictions, compute_adversarial_p_value, compute_mann_whitney_z
from daskeval.models.input_adapter import InputAdapter
from daskeval.models.predictions import Predictions
from daskeval.result import Result
from daskeval.result.presentation import Plot, Presentation, SummaryLayout

_MAIN_MODEL, _MODEL_WITHOUT_IDS = "adversary", "adversary without IDs"
_FOLD_TASK, _INTERVAL_TASK = "adversary-fold", "adversary-interval"
_POOLED_Z_TASK, _OVERLAP_TASK = "adversary-pooled-z", "shared-rows"
_MAX_ROWS_PER_SET = 20_000
# Of more features than this, only those with the highest stability index are permuted.
_MAX_PERMUTED_FEATURES = 200


@dataclass(frozen=True)
class Parameters:
    cv: Any = 5
    model: Any = None


def adversarial_validation(
    X_train: Any,
    X_test: Any,
    *,
    cv: Any = Parameters.cv,
    model: Any = Parameters.model,
    **options: Unpack[Options],
) -> Result:
    """Test whether a classifier can separate two sets of rows.

    It is trained on at most 20,000 rows of each. Rows that the two sets share are counted over
    all the rows, in ``.info["shared_rows"]``.

    Parameters
    ----------
    X_train, X_test : table, array, sparse matrix, texts or Dask collection
        Name a label column in `drop`.
    cv : int or splitter, default 5
        An integer gives folds that keep groups, and identical rows, together.
    model : classifier, optional
        It receives the features unencoded. By default, histogram boosting with early stopping,
        which accepts features of any type.
    **options
        The keywords that every check takes; see `Options`. The default metric is roc_auc.

    Returns
    -------
    Result
        The mean fold AUC with a ``p_value``, and ``.features``: each feature's ``importance`` to
        the classifier, its ``auc`` alone and its population stability index, ``psi``.

    Examples
    --------
    >>> import numpy as np, daskeval as de
    >>> train, test = np.random.default_rng(0).normal(size=(2, 300, 3))
    >>> test[:, 2] += 2
    >>> de.adversarial_validation(train, test).features["feature"].tolist()[0]
    2
    """

    def load_context(session: Session, settings: Settings) -> EvaluationContext:
        names = ("X_train", "X_test")
        return create_context(session, settings, {}, X_train, None, (X_test, None), names)

    return run_with_context(CHECK, load_context, Parameters(cv, model), options)


class _FoldResult(TypedDict):
    values: Array
    z_score: float
    # By feature index, the score lost when that feature is permuted.
    importances: dict[int, float]
    # The fields of a `Predictions`.
    predictions: tuple[Any, ...]


def build_plan(context: EvaluationContext, parameters: Parameters) -> CheckPlan:
    if context.test is None:
        raise NotApplicableError("It needs a test set to compare with: pass test=, or --test.")
    session, seed, names = context.session, context.settings.seed, context.train.columns
    train, test = (
        sample_bounded_rows(data.select_all_rows(), _MAX_ROWS_PER_SET, seed)
        for data in (context.train, context.test)
    )
    has_fold_count = isinstance(parameters.cv, Integral)
    fold_count = int(parameters.cv) if has_fold_count else Parameters.cv
    if (min_rows := min(train.row_count, test.row_count)) < fold_count:
        raise NotApplicableError(
            f"Each set must have a row for each of the {fold_count} folds, but one has {min_rows}."
        )
    inputs = (train.take_features(), test.take_features(), train.targets, test.targets)
    args = (session.create_data_node(names), parameters.model is None, max(fold_count, 2))
    dataset = session.persist(CallNode(build_domain_dataset, *inputs, *args))
    metadata: DomainMetadata = session.compute(CallNode(getattr, dataset, "metadata"))
    targets = CallNode(getattr, dataset, "targets")
    statistics = session.compute(CallNode(compute_target_statistics, targets))
    data = LazyDataset(CallNode(getattr, dataset, "table"), targets, statistics, (), 0, None)
    split_targets = CallNode(getattr, dataset, "split_targets") if has_fold_count else targets
    folds = create_folds(session, replace(data, targets=split_targets), parameters.cv, seed)
    features_by_model = {_MAIN_MODEL: metadata.features}
    non_id_features = [feature for feature in metadata.features if feature.feature_type != "id"]
    if metadata.id_indices and non_id_features:
        features_by_model[_MODEL_WITHOUT_IDS] = non_id_features
    specs = [
        _create_model_spec(name, parameters.model, features, min_rows, metadata.summary_index)
        for name, features in features_by_model.items()
    ]
    settings = replace(context.settings, threshold=None, fit_mode="auto", max_train_rows=None)
    class_notes = context.classes.describe_positive_class()
    notes = [note for note in context.notes if note not in class_notes]
    domain_context = EvaluationContext(session, settings, specs, data, None, DOMAIN_CLASSES, notes)
    needs_all_responses = settings.metrics is not None
    scorer = Scorer(domain_context, RANKING_METRICS, needs_all_responses)
    learners = create_learners(scorer)
    scorer.notes[:] = _describe_sets(train, test, metadata, has_fold_count)
    replicates: list[Replicate] = []
    top_psi_rows = metadata.statistics["psi"].nlargest(_MAX_PERMUTED_FEATURES).index
    permuted_indices = {metadata.features[index].feature_index for index in top_psi_rows}
    for learner in learners:
        features = [
            f for f in features_by_model[learner.name] if f.feature_index in permuted_indices
        ]
        replicates += _plan_model(learner, folds, features)
    compared_indices = (
        sorted(set(range(len(names))) - set(metadata.id_indices)) or metadata.id_indices
    )
    overlap = build_overlap_node(train, test, tuple(compared_indices))
    replicates.append(Replicate(_OVERLAP_TASK, None, (), overlap, is_auxiliary=True))
    reduce = partial(_reduce_results, scorer, folds, context.train, metadata)
    return CheckPlan(replicates, reduce, "estimate")


def _create_model_spec(
    name: str, model: Any, features: list[EncodedFeature], min_rows: int, summary_index: int | None
) -> ModelSpec:
    columns = tuple(index for feature in features for index in feature.output_indices)
    columns += () if summary_index is None else (summary_index,)
    if model is None:
        model = create_domain_classifier(features, min_rows, summary_index is not None)
    else:
        model = resolve_models({name: model})[name]
    return ModelSpec(name, model, False, InputAdapter(None if name == _MAIN_MODEL else columns))


def _describe_sets(
    train: RowSubset, test: RowSubset, metadata: DomainMetadata, has_fold_count: bool
) -> Iterator[str]:
    names = train.data.columns
    if any(rows.row_count != rows.data.statistics.row_count for rows in (train, test)):
        yield (
            f"The classifier used a sample of {train.row_count:,} training and "
            f"{test.row_count:,} test rows."
        )
    if len(metadata.features) < len(names):
        yield (
            f"The classifier used all {len(names):,} features; .features lists the "
            f"{len(metadata.features):,} that are densest or differ significantly."
        )
    if metadata.id_indices:
        id_names = format_values(names[index] for index in metadata.id_indices)
        yield (
            f"These look like IDs, which can separate the sets without any drift: {id_names}. "
            "The AUC is also given without them."
        )
    if train.data.statistics.has_weights:
        yield "The rows were compared unweighted: this check ignores sample_weight."
    if metadata.shared_group_count:
        yield f"{metadata.shared_group_count:,} groups have rows in both sets."
    if metadata.has_duplicates and not has_fold_count:
        yield (
            "Some rows are identical, and cv may separate them, which biases the AUC. An integer "
            "cv keeps them in one fold."
        )


def _plan_model(
    learner: Learner, folds: Folds, features: list[EncodedFeature]
) -> Iterator[Replicate]:
    scorer, data, seed = learner.scorer, learner.data, learner.scorer.context.settings.seed
    indices, fold_nodes = tuple(feature.feature_index for feature in features), []
    for split in range(len(folds)):
        test = folds.get_test_rows(data, split)
        model = learner.fit_model(folds.get_train_rows(data, split), _FOLD_TASK)
        permuted_scores = [
            scorer.build_score_node(model, test, PermutationSpec(f.output_indices, seed, split))
            for f in features
        ]
        args = (test.targets, scorer.build_prediction_node(model, test), indices, permuted_scores)
        fold_nodes.append(CallNode(_score_fold, scorer.metric_set, *args))
        yield Replicate(_FOLD_TASK, learner.name, (split,), fold_nodes[-1])
    predictions, values = (
        [CallNode(getitem, node, key) for node in fold_nodes] for key in ("predictions", "values")
    )
    node = fold_estimates.build_fixed_interval_node(learner, folds, predictions, values)
    yield Replicate(_INTERVAL_TASK, learner.name, (), node, is_auxiliary=True)
    if any(folds.select_pooled(scorer.metrics)):
        pool_args = (scorer.metric_set, data.targets, folds.splits, predictions)
        node = CallNode(_compute_pooled_z, *pool_args, accepts_failed_inputs=True)
        yield Replicate(_POOLED_Z_TASK, learner.name, (), node, is_auxiliary=True)


def _compute_pooled_z(*pool_args: Any) -> float:
    _, labeled_rows = fold_estimates.pool_oof_predictions(*pool_args)
    return _compute_z(labeled_rows)


def _compute_z(labeled_rows: LabeledPredictions) -> float:
    if labeled_rows.scores is None:
        labeled_rows = replace(labeled_rows, scores=labeled_rows.labels)
    return compute_mann_whitney_z(labeled_rows)


def _score_fold(
    metric_set: MetricSet,
    targets: Targets,
    predictions: Predictions,
    feature_indices: tuple[int, ...],
    permuted_scores: list[Array],
) -> _FoldResult:
    values = metric_set.compute_values(targets, predictions)
    differences = values[0] - result_tables.stack_replicates(permuted_scores, len(values))[:, 0]
    drops = (metric_set.metrics[0].sign * differences).tolist()
    return _FoldResult(
        values=values,
        z_score=_compute_z(metric_set.label_predictions(targets, predictions)),
        importances=dict(zip(feature_indices, drops, strict=True)),
        predictions=tuple(predictions),
    )


def _reduce_results(
    scorer: Scorer,
    folds: Folds,
    train: LazyDataset,
    metadata: DomainMetadata,
    results: ReplicateResults,
) -> Result:
    summary, records, importances = [], [], {}
    for name in (spec.name for spec in scorer.context.model_specs):
        fold_results = [results.get(name, _FOLD_TASK, split) for split in range(len(folds))]
        values = [fold and fold["values"] for fold in fold_results]
        records += result_tables.build_records(name, values)
        z_scores = [fold["z_score"] if fold else np.nan for fold in fold_results]
        pooled_z, intervals = results.get(name, _POOLED_Z_TASK), results.get(name, _INTERVAL_TASK)
        z_scores = z_scores if pooled_z is None else [pooled_z]
        p_value = compute_adversarial_p_value(np.array(z_scores))
        by_metric = result_tables.stack_replicates(values, len(scorer.metrics)).T
        for index, scores in enumerate(by_metric):
            row = fold_estimates.estimate_over_folds(scorer, folds, index, scores, intervals)
            summary.append({"model": name, **row, "p_value": p_value})
        # An ID masks every other feature, so the classifier without IDs, which is last, overrides.
        drops = [fold["importances"] for fold in fold_results if fold]
        for index in drops[0] if drops else ():
            feature_drops = np.array([fold[index] for fold in drops])
            importances[index] = result_tables.summarize_values(feature_drops)
    indices = [feature.feature_index for feature in metadata.features]
    features = pd.DataFrame({"feature": pd.Series([train.columns[index] for index in indices])})
    for column, key in (("importance", "estimate"), ("std", "std")):
        features[column] = [importances.get(index, {}).get(key, np.nan) for index in indices]
    features = features.join(metadata.statistics)
    features = features.sort_values(["importance", "psi"], ascending=False, ignore_index=True)
    overlap = results.get(None, _OVERLAP_TASK)
    return result_tables.build_result(
        scorer,
        summary,
        records,
        summary_columns=["p_value"],
        notes=[f"{_describe_overlap(overlap)}."] if overlap and overlap["rows"] else [],
        tables={"features": features},
        info={
            "shared_rows": overlap,
            "shared_groups": metadata.shared_group_count,
            "is_panel": train.statistics.has_time and not train.statistics.has_one_label_per_group,
            "classes": ["train", "test"],
            "pos_label": "test",
        },
    )


def _is_leak(overlap: dict[str, float]) -> bool:
    return overlap["p_value"] <= MAX_LEAK_P_VALUE


def _describe_overlap(overlap: dict[str, float]) -> str:
    conclusion = "that is leakage" if _is_leak(overlap) else "that is no more than chance"
    return (
        f"{overlap['rows']:,} test rows ({overlap['share']:.1%}) are shared with the training set, "
        f"where chance predicts {overlap['expected_share']:.1%}: {conclusion}"
    )


def _get_auc_row(result: Result) -> SummaryRow | None:
    """The row that decides the verdict: that of the classifier without IDs, if there is one."""
    aucs = result.summary[result.summary["metric"] == "roc_auc"].dropna(subset="estimate")
    return None if aucs.empty else dict(aucs.iloc[-1])


def find_drifted_features(result: Result, limits: Limits) -> list[Any]:
    """The features that best separate the sets; none unless the drift is large and significant."""
    row, features = _get_auc_row(result), result.tables["features"]
    if not (row and row["estimate"] > limits.max_drift_auc and row["p_value"] <= limits.alpha):
        return []
    if row["model"] == _MODEL_WITHOUT_IDS:
        features = features[~features["id_like"]]
    top_features = features[features["importance"] >= features["importance"].max() / 4]
    return list((features if top_features.empty else top_features)["feature"].iloc[:3])


def build_verdicts(result: Result, limits: Limits) -> Iterator[Verdict]:
    create_verdict = partial(Verdict, CHECK.question, rules.DATA_MODEL)
    if (overlap := result.info.get("shared_rows")) and _is_leak(overlap):
        is_large = overlap["share"] - overlap["expected_share"] >= limits.max_shared_rows
        reason = f"{_describe_overlap(overlap)}, so remove them from one set and score again."
        yield create_verdict("fail" if is_large else "warn", reason)
    # A later period of the same groups is the intended test set of panel data.
    if (group_count := result.info.get("shared_groups")) and not result.info.get("is_panel"):
        reason = f"{group_count:,} groups have rows in both sets, so the test score may not hold"
        yield create_verdict("warn", f"{reason} for new groups; split by group.")
    if (row := _get_auc_row(result)) is None:
        yield rules.create_undefined_verdict(CHECK.question, rules.DATA_MODEL)
        return
    features = result.tables["features"]
    score_text = (
        f"Separating training rows from test rows reaches a {row.get('aggregation', 'mean')} AUC "
        f"of {rules.format_interval(row['estimate'], row['low'], row['high'])}, where 0.5 means no "
        "difference"
    )
    if row["model"] == _MODEL_WITHOUT_IDS:
        id_names = format_values(features["feature"][features["id_like"]])
        score_text += f", excluding the ID {id_names}"
    status, max_upper_bound = "warn", limits.max_drift_auc + limits.max_interval_width / 2
    if drifted_features := find_drifted_features(result, limits):
        conclusion = f": the data has drifted, most in {format_values(drifted_features)}"
        conclusion += ", so check how each set was collected"
    elif np.isnan(row["high"]):
        conclusion = ", but with no confidence interval drift cannot be ruled out; see the notes"
    elif row["estimate"] > limits.max_drift_auc or row["high"] > max_upper_bound:
        conclusion = ", but the confidence interval is too wide to rule out drift; get more rows"
    else:
        status, conclusion = "pass", ": no drift was detected"
    yield create_verdict(status, f"{score_text}{conclusion}.")


CHECK = Check(
    name="adversarial_validation",
    question=rules.DRIFT_QUESTION,
    subject="data",
    parameters=Parameters,
    build_plan=build_plan,
    build_verdicts=build_verdicts,
    evaluate_defaults={"metrics": None},  # The run's metrics are for the user's target.
    extra_fields=("p_value",),
    data_model=_MAIN_MODEL,
    presentation=Presentation(
        "Training against test data",
        "A domain classifier is fitted to separate training rows from test rows. An AUC near 0.5 "
        "means that it finds no distribution shift; near 1, the listed features differ.",
        (
            Plot(
                "folds",
                "Each point is a fold. The higher the AUC, the more the two sets differ.",
                chart="domain_classifier_folds",
            ),
            Plot(
                "features",
                "Long bars are the features that differ. They mean little when the AUC is near "
                "0.5.",
                chart="domain_classifier_importance",
            ),
        ),
        SummaryLayout(
            ("model", "metric"),
            headings={"estimate": "estimate", "p_value": "p-value", "n": "folds"},
        ),
        averages_splits=True,
    ),
)
