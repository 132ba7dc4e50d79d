"""Groups the --pred and --score columns of saved predictions by model."""

import re
from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from daskeval.cli.models.selection import require_distinct_labels
from daskeval.cli.parser import split_list
from daskeval.cli.readers import Table
from daskeval.cli.readers.column_names import normalize_name, raise_missing_column
from daskeval.data.labels import Classes, format_values

_PROBABILITY_PREFIX = re.compile(r"\W*(p|pr|prob|proba|probability|class)?[\W_]*")


class _ColumnSpec(NamedTuple):
    # The model's label, if the option gives one.
    label: str | None
    # One column, or a list with one column for each class.
    names: Any


@dataclass
class PredictionColumns:
    """For each model, its column of predicted labels, and its score column or columns."""

    predictions: dict[str, str] = field(default_factory=dict)
    scores: dict[str, str | list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def models(self) -> list[str]:
        return list({**self.predictions, **self.scores})


def list_candidate_names(specs: Sequence[str]) -> tuple[str, ...]:
    """List every column name that `specs` could refer to, before the header is known."""
    values = [part for spec in specs for part in (spec, spec.partition("=")[2]) if part]
    return tuple(dict.fromkeys([*values, *(name for part in values for name in split_list(part))]))


def resolve_prediction_columns(
    args: Namespace, table: Table, classes: Classes | None
) -> PredictionColumns:
    predictions = _parse_specs(args.pred, "--pred", table, args.data)
    scores = _parse_specs(args.score, "--score", table, args.data)
    for values in (table.sample[name] for _, name in scores):
        if values.dtype.kind not in "biuf":
            raise ValueError(
                f"--score needs numbers, but the column {values.name!r} holds "
                f"{format_values(values.unique()[:3])}. Predicted labels go to --pred."
            )
    if classes is None:
        raise ValueError(
            f"--target must have at least two classes, but {args.target!r} has only one class, "
            f"{format_values(table.class_counts)}."
        )
    scores = _group_score_columns(scores, classes)
    if len(predictions) == len(scores):  # Paired in order, except where both have labels.
        pairs = list(zip(predictions, scores, strict=True))
        label_columns = [(p.label or s.label or p.names, p.names) for p, s in pairs]
        score_columns = [(s.label or p.label or p.names, s.names) for p, s in pairs]
    else:
        label_columns = [(label or name, name) for label, name in predictions]
        score_columns = [
            (label or (n if isinstance(n, str) else "model"), n) for label, n in scores
        ]
    require_distinct_labels((label for label, _ in label_columns), "--pred LABEL=COLUMN")
    require_distinct_labels((label for label, _ in score_columns), "--score LABEL=COLUMN")
    return PredictionColumns(
        dict(label_columns), dict(score_columns), _build_direction_notes(score_columns, classes)
    )


def _parse_specs(specs: Sequence[str], option: str, table: Table, source: str) -> list[_ColumnSpec]:
    """Parse each spec as a column name, or else as [LABEL=]COLUMN[,COLUMN...]."""
    columns = []
    for spec in specs:
        label, separator, text = spec.partition("=")
        if spec in table.header or not separator:
            label, text = "", spec
        for name in [text] if text in table.header else split_list(text) or [text]:
            if name not in table.sample:
                raise_missing_column(name, option, table.header, source)
            columns.append(_ColumnSpec(label or None, name))
    return columns


def _group_score_columns(columns: list[_ColumnSpec], classes: Classes) -> list[_ColumnSpec]:
    names_by_label = defaultdict(list)
    for label, name in columns:
        names_by_label[label].append(name)
    groups = []
    for label, names in names_by_label.items():
        if (class_columns := _match_class_columns(names, classes.labels)) is not None:
            groups.append(_ColumnSpec(label, class_columns))
        elif len(classes) > 2:
            raise ValueError(
                f"With {len(classes)} classes, --score needs a column for each of "
                f"{format_values(classes.labels)}, named after it (a shared prefix, as in "
                f"'p_{classes.labels[0]}', is allowed), but it got {format_values(names)}."
            )
        elif classes.is_positive_inferred:
            raise ValueError(
                f"--score {names[0]} does not specify which of {format_values(classes.labels)} a "
                "high score predicts. Name that class with --pos-label."
            )
        else:
            groups += [_ColumnSpec(label, name) for name in names]
    return groups


def _match_class_columns(names: list[str], labels: Sequence[Any]) -> list[str] | None:
    """Return `names` in class order if each is a shared prefix plus a label, else None."""
    names_by_key = {normalize_name(name): name for name in names}
    suffix = normalize_name(labels[0])
    prefixes = [key.removesuffix(suffix) for key in names_by_key if key.endswith(suffix)]
    # With the classes 0 and 1, model_0 and model_1 could equally be two models.
    if len(labels) == 2 and suffix.isdecimal():
        prefixes = [prefix for prefix in prefixes if _PROBABILITY_PREFIX.fullmatch(prefix)]
    for prefix in prefixes if len(names) == len(labels) else ():
        expected_names = [prefix + normalize_name(label) for label in labels]
        if set(expected_names) == set(names_by_key):
            return [names_by_key[name] for name in expected_names]
    return None


def _build_direction_notes(scores: list[tuple[str, Any]], classes: Classes) -> list[str]:
    if classes.positive is None:
        return []
    positive, negative = classes.labels[classes.positive], classes.labels[1 - classes.positive]
    return [
        f"A high value of {column!r} is read as {positive!r}, the positive class, although the "
        "column is named after the other."
        for _, column in scores
        if isinstance(column, str)
        and re.split(r"[\W_]", normalize_name(column))[-1] == normalize_name(negative)
    ]
