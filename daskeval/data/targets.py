"""The per-row vectors that accompany the features: labels, weights, groups, time and slices."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from daskeval.data.features import Array, take_rows
from daskeval.data.labels import count_codes, encode_labels, get_code_dtype
from daskeval.data.slices import Slicing, slice_by_period, slice_by_value

# A role is "y", "groups", "sample_weight", "time", or ("by", name).
Role = Hashable

# A largest weight outside this range overflows or underflows in metrics and in estimators' fits.
_SAFE_WEIGHT_RANGE = (1e-15, 1e15)
# Binary exponents: a weight 2**64 times smaller than another adds nothing to their sum, and
# products of four weights stay normal floats over a range of 2**180.
_MAX_EXPONENT_GAP, _MAX_EXPONENT_RANGE = 64, 180


@dataclass(frozen=True)
class Targets:
    row_count: int
    labels: Array | None = None
    classes: tuple[Any, ...] = ()
    weights: Array | None = None
    groups: Array | None = None
    # One hash per group code, to match groups between two tables.
    group_hashes: Array | None = None
    time: Array | None = None
    slicings: tuple[Slicing, ...] = ()

    @property
    def codes(self) -> Array:
        assert self.labels is not None
        return self.labels

    def take(self, rows: Array | None) -> Targets:
        if rows is None:
            return self

        def take_vector(values: Array | None) -> Any:
            return None if values is None else take_rows(values, rows)

        return replace(
            self,
            row_count=len(rows),
            labels=take_vector(self.labels),
            weights=take_vector(self.weights),
            groups=take_vector(self.groups),
            time=take_vector(self.time),
            slicings=tuple(replace(s, codes=take_vector(s.codes)) for s in self.slicings),
        )

    def with_classes(self, classes: tuple[Any, ...]) -> Targets:
        if self.labels is None or classes == self.classes:
            return self
        indices = [classes.index(label) for label in self.classes]
        labels = np.array(indices, get_code_dtype(len(classes)))[self.labels]
        return replace(self, labels=labels, classes=classes)


@dataclass(frozen=True)
class TargetStatistics:
    """A summary of the targets for the client. No field has one entry per row."""

    row_count: int
    class_row_counts: dict[Any, int]
    group_count: int | None
    has_one_label_per_group: bool
    has_weights: bool
    has_time: bool
    # Bytes per row of the vectors other than the labels.
    extra_bytes_per_row: int
    # By class code: the groups that contain the class, or its rows if there are no groups.
    class_unit_counts: tuple[int, ...] = ()


def get_role_name(role: Role) -> Hashable:
    """The argument that a role comes from."""
    return role[0] if isinstance(role, tuple) else role


def compute_target_statistics(targets: Targets) -> TargetStatistics:
    class_rows, counts = {}, np.zeros(0, int)
    if targets.labels is not None:
        counts = count_codes(targets.labels, len(targets.classes))
        class_rows = {label: int(n) for label, n in zip(targets.classes, counts, strict=True) if n}
    group_count, has_pure_groups = None, False
    if targets.groups is not None:
        group_count = int(np.count_nonzero(np.bincount(targets.groups)))
        if targets.labels is not None:
            has_pure_groups = not has_mixed_groups(targets)
            has_class = np.zeros((len(targets.classes), int(targets.groups.max()) + 1), bool)
            has_class[targets.labels, targets.groups] = True
            counts = has_class.sum(axis=1)
    vectors = [targets.weights, targets.groups, targets.time, *(s.codes for s in targets.slicings)]
    return TargetStatistics(
        row_count=targets.row_count,
        class_row_counts=class_rows,
        group_count=group_count,
        has_one_label_per_group=has_pure_groups,
        has_weights=targets.weights is not None,
        has_time=targets.time is not None,
        extra_bytes_per_row=sum(vector.itemsize for vector in vectors if vector is not None),
        class_unit_counts=tuple(counts.tolist()),
    )


def get_group_labels(targets: Targets) -> Array:
    """For each group code, the label of one of its rows."""
    assert targets.groups is not None
    labels = np.zeros(int(targets.groups.max()) + 1, targets.codes.dtype)
    labels[targets.groups] = targets.codes
    return labels


def has_mixed_groups(targets: Targets) -> bool:
    """Whether the label varies inside some group."""
    return not np.array_equal(get_group_labels(targets)[targets.groups], targets.codes)


def encode_targets(vectors: Mapping[Role, pd.Series], row_count: int) -> Targets:
    if row_count == 0:
        raise ValueError("X must have rows, but it is empty.")
    for role, values in vectors.items():
        if len(values) != row_count:
            raise ValueError(
                f"{get_role_name(role)} must have one entry per row, but "
                f"the lengths differ: it has {len(values):,} and the data has {row_count:,} rows."
            )
    targets = Targets(row_count)
    if "y" in vectors:
        labels, classes = encode_labels(vectors["y"])
        targets = replace(targets, labels=labels, classes=classes)
    if "sample_weight" in vectors:
        targets = replace(targets, weights=_parse_weights(vectors["sample_weight"]))
    if "groups" in vectors:
        codes, uniques = _encode_groups(_require_complete(vectors["groups"], "groups"))
        targets = replace(targets, groups=codes, group_hashes=hash_values(pd.Series(uniques)))
    slicings = [slice_by_value(key[1], v) for key, v in vectors.items() if isinstance(key, tuple)]
    if "time" in vectors:
        timestamps = _parse_timestamps(_require_complete(vectors["time"], "time"))
        targets = replace(targets, time=pd.factorize(timestamps, sort=True)[0].astype(np.int32))
        slicings.append(slice_by_period(timestamps))
    return replace(targets, slicings=tuple(slicings))


def _encode_groups(groups: pd.Series) -> tuple[Array, Any]:
    """Encode in sorted order, so that a splitter treats the codes as it would the values."""
    codes, uniques = pd.factorize(groups)
    ranks, sorted_uniques = pd.factorize(pd.Series(np.asarray(uniques)), sort=True)
    return ranks.astype(np.int32)[codes], sorted_uniques


def hash_values(values: pd.Series) -> Array:
    """Hashes that are equal for equal values of different dtypes, such as 3 and 3.0."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        category_hashes = np.append(hash_values(pd.Series(values.cat.categories)), np.uint64(0))
        return np.asarray(category_hashes[values.cat.codes.to_numpy()])
    if values.dtype.kind in "biuf":
        numbers = values.to_numpy(np.float64, na_value=np.nan) + 0.0
        hashes = pd.util.hash_array(numbers)
        if values.dtype.kind in "iu" and (is_large := np.abs(numbers) >= 2**53).any():
            hashes[is_large] = pd.util.hash_array(values[is_large].to_numpy(np.uint64))
    elif values.dtype.kind in "mM":
        hashes = pd.util.hash_array(values.dt.as_unit("us").array.asi8)
    else:
        hashes = pd.util.hash_array(values.astype("str").fillna("").to_numpy(object))
    hashes[values.isna().to_numpy()] = 0
    return np.asarray(hashes)


def _require_complete(values: pd.Series, argument: str) -> pd.Series:
    if missing_count := int(values.isna().sum()):
        raise ValueError(
            f"{argument} must have a value in every row, but {missing_count:,} are missing. "
            "Impute them or drop those rows."
        )
    return values


def _parse_weights(values: pd.Series) -> Array:
    weights: Array = pd.to_numeric(values, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if (is_invalid := ~(np.isfinite(weights) & (weights >= 0))).any():
        row = int(np.argmax(is_invalid))
        raise ValueError(
            "sample_weight must hold finite numbers that are not negative, but row "
            f"{row} has {values.iloc[row : row + 1].tolist()[0]!r}."
        )
    if not weights.any():
        raise ValueError("sample_weight must have a weight above 0, but all are 0.")
    weights = _limit_dynamic_range(weights)
    if _SAFE_WEIGHT_RANGE[0] <= weights.max() <= _SAFE_WEIGHT_RANGE[1]:
        return weights
    weights = weights / weights.max()
    return np.asarray(weights / weights.mean(where=weights > 0))


def _limit_dynamic_range(weights: Array) -> Array:
    """Raise negligible weights, so that a class, fold or slice made of them does not underflow.

    Wide gaps between exponents are narrowed, which keeps the ratios on each side of a gap.
    """
    is_positive = weights > 0
    max_weight = weights.max()
    if weights.min(where=is_positive, initial=max_weight) >= np.ldexp(
        max_weight, -_MAX_EXPONENT_RANGE
    ):
        return weights
    mantissas, exponents = np.frexp(np.where(is_positive, weights, max_weight))
    unique_values = np.unique(exponents)
    gaps = np.diff(unique_values, append=unique_values[-1]).clip(max=_MAX_EXPONENT_GAP)
    offsets = gaps[::-1].cumsum()[::-1].clip(max=_MAX_EXPONENT_RANGE)
    exponents = unique_values[-1] - offsets[unique_values.searchsorted(exponents)]
    return np.asarray(np.ldexp(mantissas * is_positive, exponents))


def _parse_timestamps(values: pd.Series) -> pd.Series:
    if values.dtype.kind in "iufmM":
        return values
    if isinstance(values.dtype, pd.PeriodDtype):
        return values.dt.start_time
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
        return values.cat.codes
    timestamps = pd.to_datetime(values.astype("str"), format="ISO8601", errors="coerce", utc=True)
    if timestamps.isna().any():
        raise ValueError(
            "time must hold numbers, dates or ISO 8601 text (2024-01-31), but it has "
            f"{values[timestamps.isna()].iloc[0]!r}. Convert it with pandas.to_datetime."
        )
    return timestamps.dt.tz_localize(None)
