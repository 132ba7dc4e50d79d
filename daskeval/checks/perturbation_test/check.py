"""The score that a fitted model loses under random noise in its inputs."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, Unpack

import numpy as np

from daskeval.checks.perturbation_test.feature_statistics import (
    NEAR_CONSTANT_FRACTION,
    FeatureStatistics,
    compute_feature_statistics,
)
from daskeval.data.features import Array
from daskeval.data.labels import format_values
from daskeval.engine.graph.nodes import Node
from daskeval.engine.graph.plan import Replicate, ReplicateResults
from daskeval.evaluation.check import Check, CheckPlan, run_check
from daskeval.evaluation.context.context import EvaluationContext
from daskeval.evaluation.context.dataset import RowSubset
from daskeval.evaluation.context.model_specs import ModelSpec
from daskeval.evaluation.context.options import (
    NotApplicableError,
    Options,
    is_number,
    require_fraction,
    require_replicate_count,
)
from daskeval.evaluation.operations.feature_groups import resolve_feature_groups
from daskeval.evaluation.operations.prediction import NoiseSpec
from daskeval.evaluation.operations.scoring import Scorer
from daskeval.evaluation.operations.test_setup import create_test_setup
from daskeval.evaluation.reducers import result_tables
from daskeval.evaluation.verdicts import rules
from daskeval.evaluation.verdicts.rules import Limits, Verdict
from daskeval.models.categories import find_categorical_features
from daskeval.result import Result
from daskeval.result.presentation import Plot, Presentation, SummaryLayout

_DRAW_TASK, _BASELINE_TASK = "noise-draw", "clean-score"
# The same draws without noise in the near-constant features, and the summary column of their drop.
_PARTIAL_DRAW_TASK, _PARTIAL_DROP = "noise-draw-sparing", "drop_without_near_constant"
# Noise makes a sparse table dense.
_MAX_SPARSE_CELLS = 20_000_000
_NO_NUMERIC_FEATURE = (
    "Gaussian noise needs a numeric feature that is not constant, binary or categorical, but there "
    "is none. Pass category_noise=0.05 to redraw that fraction of the other features' values."
)


@dataclass(frozen=True)
class Parameters:
    noise: Any = 0.1
    n_repeats: int = 10
    features: Any = None
    category_noise: float = 0


def perturbation_test(
    model: Any,
    X: Any,
    y: Any,
    *,
    noise: Any = Parameters.noise,
    n_repeats: int = Parameters.n_repeats,
    features: Any = Parameters.features,
    category_noise: float = Parameters.category_noise,
    **options: Unpack[Options],
) -> Result:
    """Measure the score that a fitted model loses under Gaussian noise in its inputs.

    Several models get the same draws. Integer codes that a model treats as categories get no
    Gaussian noise. The confidence interval covers the draws, not the sampling of the rows.

    Parameters
    ----------
    model : fitted classifier, or dict of name to classifier
    X : table, array, sparse matrix, texts or Dask collection
    y : labels, or the name of a column of X
    noise : float or list of floats, default 0.1
        The noise's standard deviation, as a fraction of that of each numeric feature.
    n_repeats : int, default 10
        Draws at each level.
    features : list of columns, optional
        The features to perturb. By default all.
    category_noise : float, default 0
        The fraction of each binary, categorical or text feature to redraw from its own values.
    **options
        The keywords that every check takes; see `Options`.

    Returns
    -------
    Result
        The mean score at each level of ``noise``, the clean ``baseline`` and the ``drop``, which
        is positive when the score got worse.

    Examples
    --------
    >>> import daskeval as de
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_iris(return_X_y=True)
    >>> model = GaussianNB().fit(X[::2], y[::2])
    >>> result = de.perturbation_test(model, X[1::2], y[1::2], noise=[0, 1], metrics="accuracy")
    >>> (result.summary["drop"] > 0.1).tolist()
    [False, True]
    """
    parameters = Parameters(noise, n_repeats, features, category_noise)
    return run_check(CHECK, model, X, y, **vars(parameters), **options)


@dataclass(frozen=True)
class _ModelNoise:
    # By task name, the numeric features with their standard deviations.
    scales: dict[str, Node]
    redrawn_columns: tuple[int, ...]
    # The types of feature that it perturbs in the model's input: "numeric", "categorical".
    feature_types: list[str]
    notes: list[str]


def _parse_levels(noise: Any) -> list[float]:
    levels = list(noise) if np.ndim(noise) == 1 else [noise]
    if not levels or not all(is_number(level) and level >= 0 for level in levels):
        raise ValueError(
            f"noise must be a number, 0 or more, or a list of them, but it is {noise!r}."
        )
    return list(dict.fromkeys(map(float, levels)))


def _create_noise_by_model(
    scorer: Scorer, rows: RowSubset, features: Any, fraction: float
) -> dict[str, _ModelNoise]:
    """One model may treat as categorical a feature that another treats as numeric."""
    context, names = scorer.context, rows.data.columns
    groups = resolve_feature_groups(features, names)
    feature_indices = tuple(sorted({column for columns in groups.values() for column in columns}))
    is_sparse = rows.data.estimated_bytes < 8 * rows.data.statistics.row_count * len(names)
    if is_sparse and (cell_count := rows.row_count * len(names)) > _MAX_SPARSE_CELLS:
        raise NotApplicableError(
            f"Noise makes a sparse table dense, so it may have at most {_MAX_SPARSE_CELLS:,} "
            f"cells, but it has {cell_count:,}. Pass fewer rows."
        )
    statistics = compute_feature_statistics(
        context.session, rows, feature_indices, context.settings.seed
    )
    noise_by_model = {
        spec.name: _create_model_noise(context, spec, statistics, feature_indices, fraction)
        for spec in context.model_specs
    }
    if not any(noise.feature_types for noise in noise_by_model.values()):
        raise NotApplicableError(_NO_NUMERIC_FEATURE)
    notes = {name: noise.notes for name, noise in noise_by_model.items()}
    scorer.notes += result_tables.merge_model_notes(notes)
    return noise_by_model


def _create_model_noise(
    context: EvaluationContext,
    spec: ModelSpec,
    statistics: FeatureStatistics,
    feature_indices: tuple[int, ...],
    fraction: float,
) -> _ModelNoise:
    names, numeric, notes = context.train.columns, statistics.numeric_indices, []
    inputs = list(spec.input_adapter.columns or range(len(names)))
    is_noised = np.isin(numeric, inputs) & ~_find_category_codes(spec, inputs, names, statistics)
    is_near_constant = statistics.is_near_constant & is_noised
    non_numeric_indices = tuple(
        sorted(set(feature_indices).intersection(inputs) - set(numeric[is_noised].tolist()))
    )
    if non_numeric_indices:
        action = f"had {fraction:.3g} of their values redrawn" if fraction else "were not perturbed"
        other_names = format_values((names[column] for column in non_numeric_indices), 30)
        notes.append(f"Binary, categorical, text and constant features {action}: {other_names}.")
    masks = {_DRAW_TASK: is_noised}
    if is_near_constant.any():
        masks[_PARTIAL_DRAW_TASK] = is_noised & ~is_near_constant
        notes.append(
            f"At least {NEAR_CONSTANT_FRACTION:.0%} of the values are the same in "
            f"{format_values((names[column] for column in numeric[is_near_constant]), 30)}, so "
            f"noise gives unrealistic rows; {_PARTIAL_DROP} adds no noise to those features."
        )
    scales: dict[str, Node] = {
        task_name: context.session.create_data_node((numeric, statistics.deviations * mask))
        for task_name, mask in masks.items()
    }
    redrawn_columns = non_numeric_indices if fraction else ()
    feature_types = ["numeric"] * bool(is_noised.any()) + ["categorical"] * bool(redrawn_columns)
    return _ModelNoise(scales, redrawn_columns, feature_types, notes)


def _find_category_codes(
    spec: ModelSpec, inputs: list[int], names: Sequence[Hashable], statistics: FeatureStatistics
) -> Array:
    """For each numeric feature, whether the model treats it as categorical."""
    input_names = spec.input_adapter.names or [names[index] for index in inputs]
    sample = None if statistics.head is None else statistics.head.iloc[:, inputs]
    categories = find_categorical_features(spec.model, input_names, sample)
    is_categorical = np.isin(statistics.numeric_indices, [inputs[index] for index in categories])
    # A custom transformer may derive the categories from a continuous feature.
    code_indices = [inputs[index] for index, values in categories.items() if values is not None]
    is_confirmed = np.isin(statistics.numeric_indices, code_indices)
    return np.asarray(is_categorical & (statistics.is_discrete | is_confirmed))


def build_plan(context: EvaluationContext, parameters: Parameters) -> CheckPlan:
    levels, seed = _parse_levels(parameters.noise), context.settings.seed
    repeat_count = require_replicate_count(parameters.n_repeats, "n_repeats", len(levels))
    fraction = require_fraction(parameters.category_noise, "category_noise")
    scorer = Scorer(context)
    setup = create_test_setup(scorer)
    rows = setup.rows
    scorer.check_memory(rows)
    noise_by_model = _create_noise_by_model(scorer, rows, parameters.features, fraction)
    replicates = [
        Replicate(_BASELINE_TASK, name, (), scorer.build_score_node(model, rows), is_auxiliary=True)
        for name, model in setup.models.items()
    ]
    for repeat, level, name in product(range(repeat_count), levels, noise_by_model):
        noise = noise_by_model[name]
        for task_name, scales in noise.scales.items():
            spec = NoiseSpec(scales, level, noise.redrawn_columns, fraction, seed, repeat)
            node = scorer.build_score_node(setup.models[name], rows, spec)
            is_auxiliary = task_name == _PARTIAL_DRAW_TASK
            replicates.append(Replicate(task_name, name, (level, repeat), node, is_auxiliary))
    args = (scorer, rows.row_count, noise_by_model, levels, repeat_count, fraction)
    return CheckPlan(replicates, partial(_reduce_results, *args), "baseline")


def _reduce_results(
    scorer: Scorer,
    row_count: int,
    noise_by_model: dict[str, _ModelNoise],
    levels: list[float],
    repeat_count: int,
    category_noise: float,
    results: ReplicateResults,
) -> Result:
    summary, records, shape = [], [], (repeat_count, len(scorer.metrics))
    for (name, noise), level in product(noise_by_model.items(), levels):
        draws = [results.get(name, _DRAW_TASK, level, repeat) for repeat in range(repeat_count)]
        records += result_tables.build_records(name, draws, level)
        scores = partial_scores = result_tables.stack_replicates(draws, len(scorer.metrics))
        if _PARTIAL_DRAW_TASK in noise.scales:
            partial_scores = results.to_array(name, _PARTIAL_DRAW_TASK, level, shape=shape)
        baseline = results.to_array(name, _BASELINE_TASK, shape=shape[1:])
        for index, metric in enumerate(scorer.metrics):
            values = scores[:, index]
            row = result_tables.summarize_draws(scorer, values, metric.bounds, "t over draws")
            partial_mean = result_tables.summarize_values(partial_scores[:, index])["estimate"]
            for column, mean in (("drop", row["estimate"]), (_PARTIAL_DROP, partial_mean)):
                row[column] = metric.sign * (baseline[index] - mean) + 0.0
            row |= {"noise": level, "baseline": baseline[index]}
            summary.append({"model": name, "metric": metric.name, **row})
    has_partial = any(_PARTIAL_DRAW_TASK in noise.scales for noise in noise_by_model.values())
    perturbed_types = {name: noise.feature_types for name, noise in noise_by_model.items()}
    return result_tables.build_result(
        scorer,
        summary,
        records,
        summary_columns=["noise", "baseline", "drop", *[_PARTIAL_DROP] * has_partial],
        key_columns=["noise"],
        row_count=row_count,
        notes=["Intervals cover the noise draws on these rows, not the sampling of the rows."],
        info={"category_noise": category_noise, "perturbed": perturbed_types},
    )


def _describe_perturbation(result: Result, model: str, level: float) -> str:
    """Empty if it leaves the model's input unchanged."""
    feature_types = result.info.get("perturbed", {}).get(model, ["numeric"])
    parts = [f"noise of {level:g} standard deviations"] * bool(level and "numeric" in feature_types)
    if "categorical" in feature_types:
        parts.append(f"a redraw of {result.info['category_noise']:g} of the categorical values")
    return " with ".join(parts).capitalize()


def build_verdicts(result: Result, limits: Limits) -> Iterator[Verdict]:
    levels = result.summary["noise"]
    min_level = levels[levels > 0].min() if levels.any() else 0.0
    summary = result.summary[levels == min_level].dropna(subset="drop")
    rows_by_model = dict(rules.iter_model_rows(result, summary))
    for model in result.models:
        if not (perturbation := _describe_perturbation(result, model, min_level)):
            reason = _NO_NUMERIC_FEATURE if min_level else "No noise was added; set noise above 0."
            yield Verdict(CHECK.question, model, "skipped", reason)
            continue
        if not rows_by_model.get(model):
            yield rules.create_undefined_verdict(CHECK.question, model)
            continue
        # Noise can flip many predicted labels while the ranking is unchanged.
        accuracy = summary[(summary["model"] == model) & (summary["metric"] == "accuracy")]
        rows = [rows_by_model[model][0], *accuracy.to_dict("records")]
        row = max(rows, key=lambda row: row.get(_PARTIAL_DROP, row["drop"]))
        drop, row_count = row.get(_PARTIAL_DROP, row["drop"]), result.info["rows"]
        # The rule of three: a fraction of 3 / row_count of the population can be unobserved.
        draw_error, sampling_error = np.nan_to_num(row["high"] - row["low"]) / 2, 3 / row_count
        score_text = (
            f"{perturbation} takes its {rules.format_metric_name(row['metric'])} from "
            f"{row['baseline']:.3f} to {row['estimate']:.3f}"
        )
        if drop != row["drop"]:
            score_text += f", a drop of {drop:.3f} without the near-constant features"
        status, margin = "warn", max(draw_error, sampling_error)
        if drop > max(limits.max_noise_drop, margin):
            conclusion = ": it is sensitive to noise, so regularize it or keep its inputs exact"
        elif drop <= limits.max_noise_drop and drop + margin <= 2 * limits.max_noise_drop:
            status, conclusion = "pass", ": it is robust to small errors in its inputs"
        elif draw_error > sampling_error:
            conclusion = ", but the draws vary too much to be sure; raise n_repeats"
        else:
            conclusion = f", but {row_count:,} rows are too few to be sure; get more"
        yield Verdict(CHECK.question, model, status, f"{score_text}{conclusion}.")


CHECK = Check(
    name="perturbation_test",
    question=rules.ROBUSTNESS_QUESTION,
    subject="fitted_model",
    parameters=Parameters,
    build_plan=build_plan,
    build_verdicts=build_verdicts,
    extra_fields=("baseline", "drop", _PARTIAL_DROP),
    presentation=Presentation(
        "Noise",
        "Numeric features get random noise, as a fraction of their standard deviation. A large "
        "drop at a low noise level means that small measurement errors change the predictions.",
        (
            Plot(
                "curve",
                "The flatter the line, the more robust the model is to noise.",
                chart="noise_curve",
            ),
            Plot(
                "distribution",
                "Pale points are noise draws, and the solid point is their mean. Its distance from "
                "the vertical mark is the drop.",
                chart="noise_distribution",
            ),
        ),
        SummaryLayout(
            ("model", "metric", "noise"),
            headings={
                "baseline": "clean",
                "estimate": "with noise",
                "drop": "drop",
                _PARTIAL_DROP: "drop without near-constant",
            },
            one_metric_when_long=True,
        ),
    ),
)
