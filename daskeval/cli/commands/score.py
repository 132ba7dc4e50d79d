"""``daskeval score``: fitted models or saved predictions. Nothing is fitted."""

from argparse import Namespace
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import daskeval as de
from daskeval.cli import arguments, prediction_columns
from daskeval.cli.cluster import CommandCluster
from daskeval.cli.console import Console
from daskeval.cli.inputs import read_inputs
from daskeval.cli.models.selection import ModelSelection, select_models
from daskeval.cli.output import finish_command
from daskeval.cli.overview import format_overview, infer_feature_types
from daskeval.cli.prediction_columns import PredictionColumns
from daskeval.cli.readers import Table
from daskeval.cli.requirements import parse_requirements, validate_against_options
from daskeval.data.labels import Classes, format_values
from daskeval.report.evaluate import build_report


def run_command(args: Namespace, console: Console, cluster: CommandCluster) -> int:
    arguments.validate_options(args)
    selection = _load_fitted_models(args)
    with arguments.create_scratch_directory(args) as scratch_directory:
        # Unused columns are not read, so their invalid values cannot fail the command.
        options = replace(
            arguments.build_read_options(args, selection),
            only_required=selection.has_feature_names,
            optional=prediction_columns.list_candidate_names(args.pred + args.score),
            predictions=prediction_columns.list_candidate_names(args.pred),
        )
        inputs = read_inputs(args, selection, options, scratch_directory)
        table, columns = inputs.train, PredictionColumns()
        classes = arguments.resolve_target(args, table, selection)
        if not selection.models:
            columns = prediction_columns.resolve_prediction_columns(args, table, classes)
        models = list(selection.models) or columns.models
        rules = parse_requirements(args.require, models)
        warnings = validate_against_options(rules, args, classes, ["score", "score_predictions"])
        notes = table.notes + columns.notes + arguments.list_padding_notes(args, selection)
        roles = _get_column_roles(args, table, selection, columns)
        console.print_message(format_overview(args, inputs, roles, notes + warnings))

        keywords = arguments.build_shared_keywords(args, classes, inputs.slice_columns)
        keywords["client"] = cluster.get_client(table.local_files)
        if selection.models:
            keywords["drop"] = inputs.list_slice_only_columns(args)
            result = de.score(inputs.models, table.frame, args.target, **keywords)
        else:
            assert classes is not None
            result = _score_columns(table.frame, args.target, columns, classes, keywords)
    report = build_report(result, limits=dict(args.limit) or None)
    return finish_command(report, console, rules, models, args.out, notes)


def _load_fitted_models(args: Namespace) -> ModelSelection:
    if bool(args.model) == bool(args.pred or args.score):
        raise ValueError(
            "score needs either fitted models (--model FILE) or saved predictions (--pred COLUMN, "
            f"--score COLUMN), but it got {'both' if args.model else 'neither'}."
        )
    selection = select_models(args.model, args.trust)
    if selection.builtin:
        raise ValueError(
            "score never fits, and the built-in model "
            f"{format_values(selection.builtin.values())} is not fitted. "
            "Use `daskeval run`, or give a model file."
        )
    return selection


def _get_column_roles(
    args: Namespace, table: Table, selection: ModelSelection, columns: PredictionColumns
) -> dict[Hashable, str]:
    roles: dict[Hashable, str] = dict.fromkeys(columns.predictions.values(), "prediction")
    for names in columns.scores.values():
        roles |= dict.fromkeys([names] if isinstance(names, str) else names, "score")
    option_roles = arguments.get_role_columns(args)
    if selection.models:
        features = selection.features if selection.has_feature_names else table.header
        non_features = {args.target, *option_roles, *args.drop}
        names = [name for name in features if name in table.sample and name not in non_features]
        roles |= infer_feature_types(table, names)
    return roles | option_roles


def _score_columns(
    frame: Any, target: str, columns: PredictionColumns, classes: Classes, keywords: dict[str, Any]
) -> Any:
    for role in {"groups", "sample_weight", "time"} & keywords.keys():
        keywords[role] = frame[keywords[role]]
    if "by" in keywords:
        keywords["by"] = {name: frame[column] for name, column in keywords["by"].items()}
    has_class_columns = any(isinstance(names, list) for names in columns.scores.values())
    return de.score_predictions(
        frame[target],
        y_pred={model: frame[name] for model, name in columns.predictions.items()} or None,
        y_score={model: frame[names] for model, names in columns.scores.items()} or None,
        classes=list(classes.labels) if has_class_columns else None,
        **keywords,
    )
