"""Validates the options that `run` and `score` share, and converts them to Python arguments."""

import os
import posixpath
import tempfile
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from fsspec.implementations.local import LocalFileSystem

from daskeval.checks.registry import CHECKS
from daskeval.cli.models.selection import ModelSelection
from daskeval.cli.parser import QUOTES
from daskeval.cli.readers import ReadOptions, Table
from daskeval.cli.readers.labels import LabelMatcher
from daskeval.cli.readers.locations import open_filesystem, resolve_location
from daskeval.data.labels import Classes, resolve_classes, sort_labels
from daskeval.evaluation.context.unlabelled import is_semi_supervised
from daskeval.evaluation.output.prediction_directory import PREDICTION_FILE
from daskeval.evaluation.output.publishing import join_subdirectory
from daskeval.evaluation.verdicts.rules import Limits
from daskeval.metrics import resolve_metrics
from daskeval.report.loading import check_destination
from daskeval.result.storage.directory import list_replaceable_tables, to_local_path


def validate_options(args: Namespace) -> None:
    """Validate the options that do not depend on the content of an input file."""
    if args.predictions_to or args.out:
        _protect_input_files(args)
    if args.out is not None:
        check_destination(args.out)
    if args.metrics:
        resolve_metrics(args.metrics, 2)
    Limits.from_argument(dict(args.limit))


def _protect_input_files(args: Namespace) -> None:
    """Raise ValueError if --predictions-to or --out would replace an input file."""
    for source in filter(None, [args.data, args.test]):
        location = resolve_location(source)
        for path in (_resolve_path(location.filesystem, path) for path in location.paths):
            is_prediction = _is_prediction_file(path, args)
            if is_prediction or _is_saved_table(path, args):
                option = "--predictions-to" if is_prediction else "--out"
                raise ValueError(
                    f"{option} would replace the input file {path}. Choose another directory."
                )


def _resolve_path(filesystem: object, path: str) -> str:
    return os.path.realpath(path) if isinstance(filesystem, LocalFileSystem) else path.rstrip("/")


def _is_prediction_file(path: str, args: Namespace) -> bool:
    directory, name = posixpath.split(path)
    if not args.predictions_to or not PREDICTION_FILE.fullmatch(name):
        return False
    targets = [args.predictions_to]
    if args.command == "run":
        targets = [join_subdirectory(args.predictions_to, check) for check in args.checks or CHECKS]
    return any(directory == _resolve_path(*open_filesystem(target)) for target in targets)


def _is_saved_table(path: str, args: Namespace) -> bool:
    if args.out is not None:
        directory = to_local_path(args.out).resolve()
        name = os.path.relpath(path, directory)
        with suppress(ValueError):  # A corrupt save is reported by a later check.
            return name.startswith("tables-") and name in list_replaceable_tables(directory)
    return False


def create_scratch_directory(args: Namespace) -> tempfile.TemporaryDirectory[str]:
    if args.scratch and not Path(args.scratch).is_dir():
        raise ValueError(f"--scratch must be an existing directory, but it is {args.scratch}.")
    return tempfile.TemporaryDirectory(prefix="daskeval-", dir=args.scratch)


def get_role_columns(args: Namespace) -> dict[str, str]:
    """Map each column of --groups, --weights and --time to that option's name."""
    columns = {role: getattr(args, role) for role in ("groups", "weights", "time")}
    for role, name in columns.items():
        if name == args.target:
            raise ValueError(f"--{role} and --target must be different columns: both are {name!r}.")
    return {name: role for role, name in columns.items() if name is not None}


def build_read_options(args: Namespace, selection: ModelSelection) -> ReadOptions:
    required_columns = dict.fromkeys(selection.features, "The model") | dict.fromkeys(
        args.by, "--by"
    )
    is_only_groups = args.groups not in (None, args.time, args.weights, *selection.features)
    return ReadOptions(
        target=args.target,
        required_columns=required_columns
        | {name: f"--{role}" for name, role in get_role_columns(args).items()},
        skip=tuple(args.drop),
        known_labels=selection.classes,
        relabel=dict(args.relabel),
        identifiers=(args.groups,) if is_only_groups else (),
        slices=tuple(args.by),
        infinite_as_missing=bool(selection.builtin),
        sep=args.sep,
        quote=QUOTES.get(args.quote),
        encoding=args.encoding,
        header=not args.no_header,
        decimal=args.decimal,
        date_format=args.date_format,
        missing_markers=tuple(args.na),
        text=tuple(args.text),
        keep_text=args.keep_text or selection.has_padded_categories,
    )


def list_padding_notes(args: Namespace, selection: ModelSelection) -> list[str]:
    note = "Text is read with its spaces, since a model was fitted on values that have them."
    return [note] if selection.has_padded_categories and not args.keep_text else []


def resolve_target(args: Namespace, table: Table, selection: ModelSelection) -> Classes | None:
    """Return the classes and the positive class; None for one class, which the checks report."""
    labels = sort_labels([*table.class_counts, *selection.classes])
    if any(map(is_semi_supervised, selection.loaded_models)):
        labels = tuple(label for label in labels if str(label) != "-1")
    if len(labels) < 2:
        return None
    counts = [table.class_counts.get(label, 0) for label in labels]
    return resolve_classes(labels, counts, _parse_label(args.pos_label, labels))


def _parse_label(text: str | None, labels: tuple[Any, ...]) -> Any:
    if text is None or text in labels:
        return text
    if not any(isinstance(label, str) for label in labels):
        number = pd.to_numeric(text, errors="coerce")
        if number in labels:
            return labels[labels.index(number)]
    return LabelMatcher(labels).match_labels([text])[text]


def build_shared_keywords(args: Namespace, classes: Classes | None, by: Any) -> dict[str, Any]:
    """Return the keyword arguments common to all checks, omitting those that no option sets."""
    has_pos_label = args.pos_label is not None
    keywords = {
        "metrics": args.metrics or None,
        "pos_label": classes.labels[classes.positive or 0] if classes and has_pos_label else None,
        "groups": args.groups,
        "sample_weight": args.weights,
        "time": args.time,
        "by": by or None,
        "threshold": args.threshold,
        "random_state": args.seed,
        "checkpoint": args.checkpoint,
        "timeout": args.timeout,
        "predictions_to": args.predictions_to,
    }
    return {name: value for name, value in keywords.items() if value is not None}
