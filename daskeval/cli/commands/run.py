"""``daskeval run``: every check, on a table from files."""

from argparse import Namespace
from collections.abc import Hashable
from typing import Any

import daskeval as de
from daskeval.cli import arguments
from daskeval.cli.cluster import CommandCluster
from daskeval.cli.console import Console
from daskeval.cli.exit_codes import EXIT_RUN_FAILED
from daskeval.cli.inputs import read_inputs
from daskeval.cli.models.preprocessing import UNUSED_FEATURE_TYPES
from daskeval.cli.models.presets import create_builtin_model
from daskeval.cli.models.selection import ModelSelection, select_models
from daskeval.cli.output import finish_command
from daskeval.cli.overview import format_overview, infer_feature_types
from daskeval.cli.readers import Table
from daskeval.cli.requirements import parse_requirements, validate_against_options
from daskeval.data.feature_types import FeatureType
from daskeval.data.labels import format_values
from daskeval.report.planning import select_checks


def run_command(args: Namespace, console: Console, cluster: CommandCluster) -> int:
    arguments.validate_options(args)
    select_checks(args.checks or None)
    selection = select_models(args.model or ["boosting"], args.trust)
    rules = parse_requirements(args.require, [*selection.models, "baseline"])
    with arguments.create_scratch_directory(args) as scratch_directory:
        options = arguments.build_read_options(args, selection)
        inputs = read_inputs(args, selection, options, scratch_directory)
        train, test, selection = inputs.train, inputs.test, ModelSelection(inputs.models)
        classes = arguments.resolve_target(args, train, selection)
        warnings = validate_against_options(rules, args, classes, args.checks)

        roles = {name: "dropped" for name in args.drop if name in train.header}
        roles |= arguments.get_role_columns(args)
        non_features = {args.target, *roles, *inputs.verbatim_columns}
        types = infer_feature_types(train, [n for n in train.sample if n not in non_features])
        models, row_limits = _build_models(args, selection, train, types)
        notes = [*train.notes, *(test.notes if test else ())]
        notes += _build_preset_notes(types, row_limits) if selection.builtin else []
        notes += arguments.list_padding_notes(args, selection)
        console.print_message(format_overview(args, inputs, {**types, **roles}, notes + warnings))

        dropped_columns = inputs.list_slice_only_columns(args)
        if not selection.loaded_models:
            # Otherwise the checks would treat an ID column that no model uses as a feature.
            dropped_columns += [str(name) for name in types if types[name] in UNUSED_FEATURE_TYPES]
        test_frame = test and inputs.get_frame(test)
        report = de.evaluate(
            models,
            inputs.get_frame(train),
            args.target,
            test=test and ((test_frame, args.target) if test.class_counts else test_frame),
            checks=args.checks or None,
            drop=dropped_columns or None,
            max_train_rows=args.max_train_rows or row_limits or None,
            limits=dict(args.limit) or None,
            dry_run=args.dry_run,
            client=cluster.get_client(train.local_files + (test.local_files if test else ())),
            progress=True,
            **arguments.build_shared_keywords(args, classes, inputs.slice_columns),
        )
    exit_code = finish_command(report, console, rules, list(models), args.out, notes)
    if names := ", ".join(_list_crashed_checks(report)):
        console.print_error(f"daskeval: the run failed in {names}; the report has the cause.")
    return EXIT_RUN_FAILED if names else exit_code


def _list_crashed_checks(report: de.Report) -> list[str]:
    """List the checks that failed by an exception, for all models or for one."""
    names = report.verdicts.loc[report.verdicts["status"] == "fail", "check"].unique()
    return [name for name in names if name not in report or report[name].info.get("crashed_models")]


def _build_models(
    args: Namespace, selection: ModelSelection, train: Table, types: dict[Hashable, FeatureType]
) -> tuple[dict[str, Any], dict[str, int]]:
    """Return the models by label, and `max_train_rows` for the built-in ones that need it."""
    models, row_limits = dict(selection.models), {}
    row_count = min(train.row_count, args.max_train_rows or train.row_count)
    for label, name in selection.builtin.items():
        models[label], max_rows = create_builtin_model(name, train.sample, types, row_count)
        if train.row_count > max_rows and not args.max_train_rows:
            row_limits[label] = max_rows
    return models, row_limits


def _build_preset_notes(types: dict[Hashable, FeatureType], limits: dict[str, int]) -> list[str]:
    notes = [
        f"{label} is fitted on a stratified sample of at most {max_rows:,} rows, and scored on "
        "every test row. --max-train-rows sets another size."
        for label, max_rows in limits.items()
    ]
    for feature_type in UNUSED_FEATURE_TYPES:
        if names := [name for name in types if types[name] == feature_type]:
            title = "ID-like" if feature_type == "id" else feature_type
            text = format_values(names, 20)
            notes.append(f"The built-in models leave out the {title} columns: {text}.")
    return notes
