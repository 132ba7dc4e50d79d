"""Reads a command's tables, with the categories and labels that its fitted models expect."""

from argparse import Namespace
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from daskeval.cli.arguments import get_role_columns
from daskeval.cli.models import category_inputs
from daskeval.cli.models.selection import ModelSelection, get_feature_names
from daskeval.cli.readers import ReadOptions, Table, read_table
from daskeval.cli.readers.column_names import raise_missing_column
from daskeval.cli.readers.nominal import get_verbatim_name
from daskeval.data.labels import format_values, sort_labels
from daskeval.models.input_adapter import get_fitted_feature_count

type _Categories = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Inputs:
    train: Table
    test: Table | None
    # The selected models, adapted to these tables.
    models: dict[str, Any]
    # For each --by column, itself, or the extra column with its text if parsing would alter that.
    slice_columns: dict[str, str]

    @property
    def verbatim_columns(self) -> list[str]:
        return [column for name, column in self.slice_columns.items() if column != name]

    def get_frame(self, table: Table) -> Any:
        """Return the frame of `table`, adding the verbatim columns that only the other has."""
        missing_columns = {
            column: table.frame[name].astype("str")
            for name, column in self.slice_columns.items()
            if column not in table.sample and name in table.sample
        }
        return table.frame.assign(**missing_columns) if missing_columns else table.frame

    def list_slice_only_columns(self, args: Namespace) -> list[str]:
        return [name for name in args.drop if name in args.by] + self.verbatim_columns


def read_inputs(
    args: Namespace, selection: ModelSelection, options: ReadOptions, scratch_directory: str
) -> Inputs:
    def read_train(options: ReadOptions, text_columns: Iterable[str] = ()) -> Table:
        options = replace(options, text=(*options.text, *text_columns))
        return read_table(args.data, options, scratch_directory)

    options = _add_categories(options, selection, _list_model_features(selection, []), {})
    train, test = read_train(options), None
    # The features of a model without feature names are known only after the first read.
    non_features = {args.target, *get_role_columns(args), *args.drop}
    columns = [name for name in train.header if name in train.sample and name not in non_features]
    features = _list_model_features(selection, columns)
    untraced_categories = _match_untraced(selection, features, partial(read_train, options))
    if (
        updated_options := _add_categories(options, selection, features, untraced_categories)
    ) != options:
        options, train = updated_options, read_train(updated_options)
    if args.test:
        test = _read_test_table(args, options, train, scratch_directory)
        shared_identifiers = [name for name in options.identifiers if name in train.sample]
        if names := [n for n in shared_identifiers if _is_text(test, n) and not _is_text(train, n)]:
            train = read_train(options, names)
        _require_same_types(args, train, test)
    _require_named_columns(args, [*train.header, *(test.header if test else ())])

    models = dict(selection.models)
    text_categories = {**dict.fromkeys(options.identifiers, ()), **options.categories}
    for label, names in features.items():
        models[label] = category_inputs.adapt_model(
            models[label], train.sample[names], text_categories, untraced_categories.get(label, {})
        )
    extra_columns = {*train.sample, *(test.sample if test else ())}.difference(train.header)
    by = {n: get_verbatim_name(n) if get_verbatim_name(n) in extra_columns else n for n in args.by}
    return Inputs(train, test, models, by)


def _list_model_features(selection: ModelSelection, columns: list[str]) -> dict[str, list[str]]:
    """Return each loaded model's feature names, or else `columns` if their count matches."""
    features = {}
    for label, model in selection.models.items():
        if label not in selection.builtin:
            is_positional = get_fitted_feature_count(model) == len(columns)
            features[label] = get_feature_names(model) or (columns if is_positional else [])
    return {label: names for label, names in features.items() if names}


def _match_untraced(
    selection: ModelSelection,
    features: dict[str, list[str]],
    read_as_text: Callable[[list[str]], Table],
) -> dict[str, _Categories]:
    """Return, by model, the categories that a custom step passes unchanged to an encoder."""
    candidates = [
        (label, name)
        for label, names in features.items()
        for name in category_inputs.find_untraced_features(selection.models[label], names)
    ]
    matches: dict[str, _Categories] = {}
    if candidates:
        sample = read_as_text([name for _, name in candidates]).sample
        for label, name in candidates:
            model = selection.models[label]
            if levels := category_inputs.match_untraced_categories(model, sample[name]):
                matches.setdefault(label, {})[name] = levels
    return matches


def _add_categories(
    options: ReadOptions,
    selection: ModelSelection,
    features: dict[str, list[str]],
    untraced_categories: dict[str, _Categories],
) -> ReadOptions:
    """Read a column as text if any model has text categories for it; take their union."""
    identifiers, traced_names = list(options.identifiers), []
    for label, names in features.items():
        identifiers += category_inputs.find_hashed_features(selection.models[label], names)
        traced_names.append(category_inputs.find_text_categories(selection.models[label], names))
    categories: _Categories = {}
    for model_categories in (*traced_names, *untraced_categories.values()):
        for name, levels in model_categories.items():
            categories[name] = (*categories.get(name, ()), *levels)
    return replace(options, categories=categories, identifiers=tuple(dict.fromkeys(identifiers)))


def _read_test_table(args: Namespace, options: ReadOptions, train: Table, directory: str) -> Table:
    """Read --test with the column names, labels and column types of the training table."""
    options = replace(
        options,
        is_test=True,
        required_columns={},
        optional=tuple(options.required_columns),
        expected=train.header,
        names=train.header,
        header=not args.no_test_header,
        known_labels=sort_labels(train.class_counts),
        text=tuple(name for name in train.sample if _is_text(train, name)),
        preferred_parsers=train.parsers,
    )
    test = read_table(args.test, options, directory)
    return replace(test, notes=[f"Test data: {note}" for note in test.notes])


def _require_same_types(args: Namespace, train: Table, test: Table) -> None:
    for name in train.sample.columns.intersection(test.sample.columns).difference([args.target]):
        expected, actual = _describe_dtype(train.sample[name]), _describe_dtype(test.sample[name])
        if expected != actual and train.sample[name].count() and test.sample[name].count():
            raise ValueError(
                f"The column {name!r} holds {expected} in {args.data}, but {actual} in "
                f"{args.test}, such as {format_values(test.sample[name].dropna().unique()[:3])}. "
                "Use one type, or exclude the column with --drop."
            )


def _is_text(table: Table, name: str) -> bool:
    return name in table.sample and _describe_dtype(table.sample[name]) == "text"


def _describe_dtype(values: pd.Series) -> str:
    dtype = getattr(values.dtype, "categories", values).dtype
    return "numbers" if dtype.kind in "biuf" else "dates" if dtype.kind == "M" else "text"


def _require_named_columns(args: Namespace, header: list[str]) -> None:
    """Without this check, a misspelled --drop would keep the column as a feature."""
    for option, names in [("--drop", args.drop), ("--text", args.text)]:
        for name in names:
            if name not in header:
                raise_missing_column(name, option, list(dict.fromkeys(header)), args.data)
    if args.target in args.drop:
        raise ValueError(f"--drop names the target, {args.target!r}, which is never a feature.")
