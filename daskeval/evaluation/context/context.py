"""`EvaluationContext`: a check's validated models, data sets, classes and settings."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from daskeval.data import inputs
from daskeval.data.dataset import as_table, get_table_columns
from daskeval.data.inputs import is_column_name
from daskeval.data.labels import Classes, format_values, resolve_classes, sort_labels
from daskeval.data.targets import Role, Targets
from daskeval.engine.graph.nodes import CallNode, DataNode
from daskeval.engine.session import Session
from daskeval.evaluation.context.dataset import LazyDataset, RowSubset, open_dataset
from daskeval.evaluation.context.model_specs import ModelSpec, resolve_features
from daskeval.evaluation.context.options import Settings
from daskeval.evaluation.context.unlabelled import (
    convert_marker,
    is_semi_supervised,
    split_unlabelled,
)

BASELINE = "baseline"
MISSING_LABELS = "y must give the labels, as a vector or a column's name, but it is None."


@dataclass(frozen=True)
class EvaluationContext:
    """`baseline` is the name of the class-prior model, if the results are to include one."""

    session: Session
    settings: Settings
    model_specs: list[ModelSpec]
    train: LazyDataset
    test: LazyDataset | None
    classes: Classes
    notes: list[str]
    baseline: str | None = None
    # Shared by the checks of one run, so that their identical nodes are computed once.
    data_nodes: dict[Any, DataNode] = field(default_factory=dict)
    # The rows of X that have no label, and are therefore not in `train`.
    unlabelled: RowSubset | None = None
    in_evaluate: bool = False

    @property
    def labelled_test(self) -> LazyDataset | None:
        return self.test if self.test and self.test.statistics.class_row_counts else None

    def with_settings(self, **changes: Any) -> EvaluationContext:
        return replace(self, settings=replace(self.settings, **changes))

    def get_shared_node(self, key: object, create_value: Callable[[], object]) -> DataNode:
        if key not in self.data_nodes:
            self.data_nodes[key] = self.session.create_data_node(create_value(), contains_code=True)
        return self.data_nodes[key]

    def all_models_support(self, response: str) -> bool:
        return all(spec.supports_response(response) for spec in self.model_specs)


def create_context(
    session: Session,
    settings: Settings,
    models: Mapping[str, Any],
    X: Any,
    y: Any,
    test: Any = None,
    names: tuple[str, str] = ("X", "the test set"),
) -> EvaluationContext:
    """`names` are those of the two tables in messages."""
    train_name, test_name = names
    if models and y is None:
        raise ValueError(MISSING_LABELS)
    if isinstance(settings.max_train_rows, Mapping):
        inputs.get_column_indices(settings.max_train_rows, list(models), "max_train_rows", "model")
    is_polars, X = inputs.get_library_name(X) == "polars", as_table(X, train_name)
    X_test, y_test = _parse_test_argument(test, y, test_name)
    roles, test_roles = resolve_roles(settings, y, X_test, y_test)
    has_markers = any(map(is_semi_supervised, models.values()))
    columns = get_table_columns(X)
    test_columns = () if X_test is None else get_table_columns(X_test)
    excluded_columns = _find_excluded_columns(settings.drop, roles, [*columns, *test_columns])
    features, specs, notes = resolve_features(
        models, X, columns, excluded_columns, train_name, is_polars
    )
    for table, table_roles, name in ((X, roles, train_name), (X_test, test_roles, test_name)):
        notes += inputs.describe_index_mismatch(table, table_roles, name)
        if has_markers and "y" in table_roles:
            table_roles["y"] = convert_marker(table, table_roles["y"])
    train, test = open_dataset(session, X, roles, features, train_name), None
    if X_test is not None:
        has_names = hasattr(X, "columns") and hasattr(X_test, "columns")
        if not has_names and len(columns) != len(test_columns):
            raise ValueError(
                f"{test_name} must have the columns of {train_name}, but it has "
                f"{len(test_columns)} and {train_name} has {len(columns)}."
            )
        test = open_dataset(session, X_test, test_roles, features, test_name)
        known_columns = {*columns, *excluded_columns, *filter(is_column_name, test_roles.values())}
        if ignored_columns := [column for column in test_columns if column not in known_columns]:
            notes.append(
                f"Columns that only {test_name} has were ignored: {format_values(ignored_columns)}."
            )
    if y is None:
        return EvaluationContext(session, settings, [], train, test, Classes(()), notes)
    unlabelled_rows = None
    if has_markers:
        train, unlabelled_rows = split_unlabelled(session, train)
        test = test and split_unlabelled(session, test)[0]
        if unlabelled_rows or (test and test.origin):
            notes.append("Rows labelled -1 are not scored; only semi-supervised fits get them.")
    classes = _resolve_common_classes(train, test, specs, settings.pos_label)
    train = recode_targets(session, train, classes)
    test = test and recode_targets(session, test, classes)
    notes += _describe_target_leak(features, X, y)
    notes += [note for spec in specs for note in spec.describe_class_order(classes)]
    notes += classes.describe_positive_class()
    context = EvaluationContext(session, settings, specs, train, test, classes, notes)
    return replace(context, unlabelled=unlabelled_rows)


def _find_excluded_columns(
    drop: Any, roles: Mapping[Role, Any], columns: Sequence[Hashable]
) -> dict[Hashable, str]:
    """Map each column that is not a feature to its argument: `y`, else `drop`, else its role."""
    drop = inputs.as_list(drop)
    inputs.get_column_indices(drop, columns, "drop")
    excluded_columns = {
        value: role
        for role, value in reversed(list(roles.items()))
        if is_column_name(value) and isinstance(role, str)
    }
    return excluded_columns | {
        column: "drop" for column in drop if excluded_columns.get(column) != "y"
    }


def _describe_target_leak(features: Sequence[Hashable], X: Any, y: Any) -> list[str]:
    """Detect `y=table["y"]` where `X` is the whole table."""
    in_memory = isinstance(X, pd.DataFrame) and isinstance(y, pd.Series)
    if not (in_memory and y.name in features and X[y.name].array.equals(y.array)):
        return []
    return [
        f"The column {y.name!r} is y itself and is among the features, which is leakage. Pass "
        f"y={y.name!r} to exclude it."
    ]


def _parse_test_argument(test: Any, y: Any, name: str) -> tuple[Any, Any]:
    if test is None:
        return None, None
    has_two_items = isinstance(test, tuple | list) and len(test) == 2
    is_tuple = isinstance(test, tuple)
    if has_two_items and (hasattr(test[0], "shape") or (is_tuple and isinstance(test[0], list))):
        return as_table(test[0], name), test[1]
    if is_tuple:
        raise ValueError(f"test must be (X_test, y_test) or X_test, but it has {len(test)} items.")
    X_test = as_table(test, name)
    has_y = is_column_name(y) and hasattr(X_test, "columns") and y in get_table_columns(X_test)
    return X_test, y if has_y else None


def resolve_roles(
    settings: Settings, y: Any, X_test: Any = None, y_test: Any = None
) -> tuple[dict[Role, Any], ...]:
    """Return the vector or column name of each role, for `X` and for the test set."""
    arguments: dict[Role, Any] = {
        name: getattr(settings, name) for name in ("groups", "sample_weight", "time")
    }
    train: dict[Role, Any] = {"y": y}
    test: dict[Role, Any] = {"y": y_test}
    if X_test is not None and _is_array_pair(settings.by):
        for roles, by in zip((train, test), settings.by, strict=True):
            roles.update(inputs.parse_slice_roles(by))
    else:
        arguments |= inputs.parse_slice_roles(settings.by)
    for role, value in arguments.items():
        if X_test is None or value is None:
            train[role] = value
        elif is_column_name(value):
            train[role] = value
            # An unlabelled test set is only compared with X, which needs no role but groups.
            test[role] = value if y_test is not None or role == "groups" else None
        elif _is_array_pair(value):
            train[role], test[role] = value
        else:
            raise ValueError(
                f"With two tables, {role[0] if isinstance(role, tuple) else role} must be a column "
                "name or a pair of arrays, (for X, for the test set), but it is a single array."
            )
    return tuple({role: v for role, v in roles.items() if v is not None} for roles in (train, test))


def _is_array_pair(value: Any) -> bool:
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    return is_pair and all(hasattr(item, "__len__") and not is_column_name(item) for item in value)


def _resolve_common_classes(
    train: LazyDataset, test: LazyDataset | None, specs: list[ModelSpec], pos_label: Any
) -> Classes:
    train_counts = Counter(train.statistics.class_row_counts)
    test_counts = test.statistics.class_row_counts if test else {}
    for counts, name in ((train_counts, "y"), (test_counts, "The test set's y")):
        if len(counts) == 1:
            raise ValueError(
                f"{name} must have at least two classes, but it has only one class, "
                f"{format_values(counts)}. Add rows of another class."
            )
    if not (set(test_counts) <= set(train_counts) or set(train_counts) <= set(test_counts)):
        raise ValueError(
            f"The test set must have the labels of y, {format_values(train_counts)}, but it has "
            f"{format_values(test_counts)}. Use the same label encoding in both."
        )
    labels = sort_labels([*train_counts, *test_counts])
    for spec in specs:
        labels = sort_labels(spec.merge_labels(labels))
    return resolve_classes(labels, [train_counts[label] for label in labels], pos_label)


def recode_targets(session: Session, data: LazyDataset, classes: Classes) -> LazyDataset:
    if tuple(data.statistics.class_row_counts) in (classes.labels, ()):
        return data
    targets = CallNode(Targets.with_classes, data.targets, classes.labels)
    return replace(data, targets=session.persist(targets))
