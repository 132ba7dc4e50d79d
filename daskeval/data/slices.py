"""Assignment of rows to slices: by value, quantile bin or time period."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from daskeval.data.features import Array

MAX_SLICES = 50
_MAX_DISCRETE_VALUES = 10
_BIN_COUNT = 5
_MAX_PERIODS = 24


@dataclass(frozen=True)
class Slicing:
    name: Hashable
    codes: Array
    names: tuple[str, ...]


def slice_by_value(name: Hashable, values: pd.Series) -> Slicing:
    if values.dtype.kind == "M":
        return slice_by_period(values, name)
    codes, uniques = pd.factorize(values)
    if values.dtype.kind in "iuf" and len(uniques) > _MAX_DISCRETE_VALUES:
        return _slice_by_quantile(name, values)
    names = [_format_value(value) for value in uniques]
    if len(uniques) > MAX_SLICES:
        frequent_codes = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[
            : MAX_SLICES - 1
        ]
        code_map = np.full(len(uniques) + 1, MAX_SLICES - 1)
        code_map[frequent_codes], code_map[-1] = np.arange(len(frequent_codes)), -1
        other_name = f"({len(uniques) - len(frequent_codes):,} rarer values)"
        codes, names = code_map[codes], [*(names[i] for i in frequent_codes), other_name]
    return _create_slicing(name, codes, names)


def slice_by_period(timestamps: pd.Series, name: Hashable = "time") -> Slicing:
    if timestamps.dtype.kind != "M":
        return slice_by_value(name, timestamps)
    local = timestamps.dt.tz_localize(None)
    span = local.agg(["min", "max"])
    for unit in ["h", "D", "W", "M", "Q", "Y"]:
        first, last = span.dt.to_period(unit).array.asi8
        if last - first < _MAX_PERIODS:
            break
    return slice_by_value(name, local.dt.to_period(unit))


def _slice_by_quantile(name: Hashable, values: pd.Series) -> Slicing:
    numbers = values.to_numpy(np.float64, na_value=np.nan)
    quantiles = np.arange(1, _BIN_COUNT) / _BIN_COUNT
    edges = np.nanquantile(numbers, quantiles, method="lower")
    # A value that spans several quantiles gets a separate bin, so that other values stay distinct.
    repeated_edges = edges[1:][edges[1:] == edges[:-1]]
    bins = np.searchsorted(np.unique([*edges, *np.nextafter(repeated_edges, -np.inf)]), numbers)
    bins[np.isnan(numbers)] = -1
    ranges = pd.Series(numbers).groupby(bins).agg(["min", "max"]).drop(-1, errors="ignore")
    names = [
        _format_value(low) if low == high else f"{_format_value(low)} to {_format_value(high)}"
        for low, high in ranges.to_numpy()
    ]
    return _create_slicing(name, ranges.index.get_indexer(bins), names)


def _format_value(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _create_slicing(name: Hashable, codes: Array, names: list[str]) -> Slicing:
    if (codes < 0).any():
        codes, names = np.where(codes < 0, len(names), codes), [*names, "(missing)"]
    return Slicing(name, codes.astype(np.int8), tuple(names))
