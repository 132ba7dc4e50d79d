"""Label encoding, and the classes and positive class of a run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from daskeval.data.features import Array

MAX_CLASSES = 1000
# Up to this many classes, few rows per class indicate a small sample, not an identifier.
_MAX_UNCHECKED_CLASSES = 20
_BINARY_LABELS = [(0, 1), (-1, 1), ("0", "1"), ("-1", "1"), ("no", "yes"), ("false", "true")]


@dataclass(frozen=True)
class Classes:
    """Sorted labels; a label's code is its index. `positive` is None for multiclass labels."""

    labels: tuple[Any, ...]
    positive: int | None = None
    is_positive_inferred: bool = False

    def __len__(self) -> int:
        return len(self.labels)

    def to_array(self) -> Array:
        return np.array(self.labels)

    def describe_positive_class(self) -> list[str]:
        if self.positive is None:
            return []
        remedy = " Pass pos_label to choose the other." if self.is_positive_inferred else ""
        return [f"The positive class is {self.labels[self.positive]!r}.{remedy}"]


def to_python_scalar(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) and value.dtype.kind != "M" else value


def format_values(values: Iterable[Any], max_count: int = 8) -> str:
    """Format values for a message, truncated after `max_count`."""
    texts = [repr(to_python_scalar(value)) for value in values]
    suffix = f" and {len(texts) - max_count:,} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + suffix


def get_code_dtype(code_count: int) -> type[np.signedinteger[Any]]:
    return np.int8 if code_count < 2**7 else np.int16 if code_count < 2**15 else np.int32


def sort_labels(labels: Iterable[Any]) -> tuple[Any, ...]:
    unique_values = list(dict.fromkeys(map(to_python_scalar, labels)))
    try:
        return tuple(sorted(unique_values))
    except TypeError:
        raise TypeError(
            f"Labels must be of one type, but they mix types: {format_values(unique_values)}. "
            "Convert them all to strings or all to numbers."
        ) from None


def encode_labels(values: pd.Series, argument: str = "y") -> tuple[Array, tuple[Any, ...]]:
    """Return the integer codes and the sorted labels that they index."""
    if not isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype("category")
    codes, categories = values.cat.codes.to_numpy(), values.cat.categories
    if missing_count := int(np.count_nonzero(codes < 0)):
        raise ValueError(
            f"{argument} must have a label in every row, but {missing_count:,} of {len(codes):,} "
            f"are missing (the first is row {np.argmax(codes < 0)}). Drop those rows."
        )
    used_codes = np.flatnonzero(count_codes(codes, len(categories)))
    _validate_labels(categories[used_codes], len(codes), argument)
    labels = sort_labels(categories[used_codes])
    code_map = np.zeros(len(categories), get_code_dtype(len(labels)))
    code_map[used_codes] = [labels.index(label) for label in categories[used_codes]]
    return code_map[codes], labels


def count_codes(codes: Array, code_count: int) -> Array:
    # Chunked, because bincount casts its input to eight bytes per row.
    starts = range(0, len(codes), 2**20)
    blocks = (np.bincount(codes[start : start + 2**20], minlength=code_count) for start in starts)
    return sum(blocks, np.zeros(code_count, np.int64))


def _validate_labels(categories: pd.Index, row_count: int, argument: str) -> None:
    values = categories.infer_objects()
    if values.dtype.kind == "f" and (fractions := values[values % 1 != 0]).size:
        raise ValueError(
            f"{argument} must hold class labels, but it looks continuous: it has values such as "
            f"{format_values(fractions[:3])}. Bin it into classes, or choose another target."
        )
    count = len(categories)
    if count > MAX_CLASSES or (count > _MAX_UNCHECKED_CLASSES and 2 * count > row_count):
        raise ValueError(
            f"{argument} must hold class labels (at most {MAX_CLASSES:,} classes, with two rows "
            f"per class on average), but it has {count:,} distinct values in {row_count:,} rows, "
            "like an ID or a continuous quantity. Choose another target, or merge classes."
        )
    # NumPy string arrays strip trailing NULs, so an estimator would merge two classes.
    if padded_labels := [
        label for label in categories if isinstance(label, str) and label.endswith("\0")
    ]:
        names = format_values(padded_labels)
        raise ValueError(f"{argument} has labels that end in a NUL character: {names}. Remove it.")


def resolve_classes(labels: tuple[Any, ...], counts: Sequence[int], pos_label: Any) -> Classes:
    names = format_values(labels)
    if len(labels) < 2:
        raise ValueError(
            f"y must have at least two classes, but it has only one class, {names}. "
            "Add rows of another class."
        )
    if pos_label is None:
        return Classes(labels) if len(labels) > 2 else _infer_positive_class(labels, counts)
    if pos_label not in labels:
        raise ValueError(f"pos_label must be one of {names}, but it is {pos_label!r}.")
    if len(labels) > 2:
        raise ValueError(
            f"pos_label needs two classes, but the labels have {len(labels)}: {names}. "
            "Omit it; the per_class table scores each class against the rest."
        )
    return Classes(labels, labels.index(pos_label))


def _infer_positive_class(labels: tuple[Any, ...], counts: Sequence[int]) -> Classes:
    normalized_labels = [label.lower() if isinstance(label, str) else label for label in labels]
    for negative, positive in _BINARY_LABELS:
        if set(normalized_labels) == {negative, positive}:
            return Classes(labels, normalized_labels.index(positive))
    return Classes(labels, 0 if 3 * counts[0] < sum(counts) else 1, is_positive_inferred=True)
