"""The summary printed before a run: each table's shape and each column's role."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from daskeval.cli.inputs import Inputs
from daskeval.cli.readers import Table
from daskeval.data.feature_types import FeatureType, infer_feature_type
from daskeval.result.data import escape_unprintable
from daskeval.result.rendering.formatting import format_count
from daskeval.result.rendering.text import format_notes, wrap_text

_MAX_LISTED_COLUMNS = 60
_MAX_LISTED_CLASSES = 12
_ROLE_TITLES = {"id": "ID-like", "text": "free text"}


def infer_feature_types(table: Table, features: Iterable[str]) -> dict[Hashable, FeatureType]:
    types: dict[Hashable, FeatureType] = {}
    for name in features:
        types[name] = infer_feature_type(name, table.sample[name])
        if table.is_partitioned and types[name] in ("constant", "empty"):
            # Rows outside the sample may vary.
            kind = table.sample[name].dtype.kind
            types[name] = "number" if kind in "biuf" else "date" if kind == "M" else "category"
    return types


def format_overview(
    args: Namespace, inputs: Inputs, roles: Mapping[Any, str], notes: list[str]
) -> str:
    counts = sorted(inputs.train.class_counts.items(), key=lambda pair: -pair[1])
    classes = _join_truncated([f"{label} {n:,}" for label, n in counts], _MAX_LISTED_CLASSES)
    names_by_role = defaultdict(list)
    for name, role in roles.items():
        names_by_role[_ROLE_TITLES.get(role, role)].append(str(name))
    groups = {"target": f"{escape_unprintable(args.target)} ({classes})"}
    for role, names in names_by_role.items():
        groups[role] = _join_truncated(names, _MAX_LISTED_COLUMNS)
    lines, indent = [_format_shape(args.data, inputs.train)], max(map(len, groups)) + 4
    for role, text in groups.items():
        lines += wrap_text(text, f"  {role}".ljust(indent), " " * indent)
    lines += [_format_shape(args.test, inputs.test)] if inputs.test else []
    return "\n".join([*lines, *format_notes(notes), ""])


def _format_shape(source: str, table: Table) -> str:
    text = f"{escape_unprintable(source)}: {format_count(table.row_count, 'row')}"
    if table.is_partitioned:
        text += f" in {format_count(table.frame.npartitions, 'partition')}"
    text += f", {format_count(len(table.header), 'column')}"
    return text if table.class_counts else f"{text}, no labels"


def _join_truncated(names: list[str], max_count: int) -> str:
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return escape_unprintable(", ".join(names[:max_count])) + suffix
