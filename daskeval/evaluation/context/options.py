"""The keyword arguments that all checks share, and validators of scalar arguments."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, Literal, TypedDict

from daskeval.metrics import IntervalOptions, parse_threshold

# A plan describes every replicate before the first one runs, at a few kilobytes each.
MAX_REPEATS, MAX_REPLICATES = 100_000, 500_000


class NotApplicableError(ValueError):
    """The check does not apply to this model or data; `evaluate` skips it."""


class Options(TypedDict, total=False):
    """Keyword arguments that every check accepts, and uses where they apply.

    Attributes
    ----------
    metrics : str, Metric or list of them
        By default accuracy, precision, recall, specificity, f1 and roc_auc, with
        average_precision under 5% positives; roc_auc alone in the checks that say so.
    pos_label : label
        The positive class in binary classification. The notes always name it.
    groups, sample_weight, time : array or column name
        With two tables, a name or a pair of arrays. A named column is not a feature.
    drop : list of column names
        Columns that are not features.
    by : column names, arrays, or a dict of them
        Variables that define the slices of the scores. Named columns remain features.
    threshold : float or str
        Decision threshold that overrides the model's `predict`; or "f1", "youden", "recall>=0.9"
        or "precision>=0.8", which tune it on out-of-fold predictions of the training rows.
    confidence_level : float, default 0.95
        The level of every confidence interval.
    interval : {"auto", "delong", "bootstrap", "none"}, default "auto"
        The method of a fixed model's confidence intervals.
    interval_resamples : int, default 1000
        Number of resamples for a bootstrap confidence interval, at most 100,000.
    random_state : int, default 0
        The same seed gives the same numbers on any cluster, partitioning and batch size.
    client : distributed.Client, cluster or address
        By default the active client, else this process or the embedded cluster.
    batch_size : int or "auto", default "auto"
        Replicates per Dask task. "auto" batches those that cost less than a task's overhead.
    progress : bool
        Whether to show a progress bar. By default, only for long runs in a terminal or notebook.
    checkpoint : directory or fsspec URL
        Where finished replicates are stored, so that a rerun skips them.
    timeout : float
        Time limit for one replicate, in seconds.
    fit_mode : {"auto", "gather", "stream"}, default "auto"
        How a clone is fitted on partitioned data.
    max_train_rows : int, or dict of model name to int
        Fit on a stratified sample of the training rows, and still score every test row.
    predictions_to : directory or fsspec URL
        Where the workers write the predictions, as Parquet. daskeval's own earlier files there
        are replaced once the new ones are complete.
    fast : bool, default True
        False disables the fast paths, so that only the model's own methods are called.
    """

    metrics: Any
    pos_label: Any
    groups: Any
    sample_weight: Any
    time: Any
    drop: Any
    by: Any
    threshold: float | str | None
    confidence_level: float
    interval: str
    interval_resamples: int
    random_state: int
    client: Any
    batch_size: int | Literal["auto"]
    progress: bool | None
    checkpoint: str | os.PathLike[str] | None
    timeout: float | None
    fit_mode: str
    max_train_rows: int | Mapping[str, int] | None
    predictions_to: str | os.PathLike[str] | None
    fast: bool


@dataclass(frozen=True)
class Settings:
    metrics: Any = None
    pos_label: Any = None
    groups: Any = None
    sample_weight: Any = None
    time: Any = None
    drop: Any = None
    by: Any = None
    threshold: Any = None
    confidence_level: float = 0.95
    interval: str = "auto"
    interval_resamples: int = 1000
    random_state: int = 0
    client: Any = None
    batch_size: Any = "auto"
    progress: bool | None = None
    checkpoint: Any = None
    timeout: float | None = None
    fit_mode: str = "auto"
    max_train_rows: Any = None
    predictions_to: Any = None
    fast: bool = True

    def __post_init__(self) -> None:
        _ = self.uncertainty, self.parsed_threshold
        require_replicate_count(self.interval_resamples, "interval_resamples")
        if self.random_state >= 2**32:
            raise ValueError(f"random_state must be below 2**32, but it is {self.random_state}.")
        if self.batch_size != "auto":
            require_count(self.batch_size, "batch_size", alternative=" or 'auto'")
        if self.timeout is not None and not (is_number(self.timeout) and self.timeout > 0):
            raise ValueError(
                f"timeout must be seconds above 0, or None, but it is {self.timeout!r}."
            )
        if self.fit_mode not in ("auto", "gather", "stream"):
            raise ValueError(
                f"fit_mode must be 'auto', 'gather' or 'stream', but it is {self.fit_mode!r}."
            )
        limits = self.max_train_rows
        for limit in limits.values() if isinstance(limits, Mapping) else [limits]:
            if limit is not None:
                require_count(limit, "max_train_rows", minimum=2)

    @property
    def seed(self) -> int:
        return int(self.random_state)

    @property
    def uncertainty(self) -> IntervalOptions:
        return IntervalOptions(
            self.confidence_level, self.interval, self.interval_resamples, self.random_state
        )

    @property
    def parsed_threshold(self) -> Any:
        return None if self.threshold is None else parse_threshold(self.threshold)

    def get_max_train_rows(self, model: str) -> int | None:
        limits = self.max_train_rows
        limit = limits.get(model) if isinstance(limits, Mapping) else limits
        return None if limit is None else int(limit)


OPTION_NAMES = [option.name for option in fields(Settings)]


def parse_settings(options: Mapping[str, Any], function: str) -> Settings:
    reject_unknown_names(options, OPTION_NAMES, f"{function} has no argument")
    return Settings(**options)


def reject_unknown_names(
    names: Any, valid_names: Any, prefix: str, error_type: type[Exception] = TypeError
) -> None:
    for name in names:
        if name not in valid_names:
            matches = get_close_matches(str(name), list(valid_names), n=1)
            hint = f"Valid names: {', '.join(valid_names)}."
            hint = f"Did you mean {matches[0]!r}?" if matches else hint
            raise error_type(f"{prefix} {name!r}. {hint}")


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def require_count(value: Any, parameter_name: str, minimum: int = 1, alternative: str = "") -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(
            f"{parameter_name} must be an integer of {minimum} or more{alternative}, but it is "
            f"{value!r}."
        )
    return int(value)


def require_replicate_count(value: Any, parameter_name: str, multiplier: int = 1) -> int:
    """`multiplier` is the number of replicates that each unit of `argument` adds."""
    count = require_count(value, parameter_name)
    if count > (max_count := min(MAX_REPEATS, MAX_REPLICATES // max(1, multiplier))):
        raise ValueError(
            f"{parameter_name} must be at most {max_count:,} here, but it is {count:,}. The "
            f"limits are "
            f"{MAX_REPEATS:,} repetitions and {MAX_REPLICATES:,} replicates of a model in a check."
        )
    return count


def require_fraction(value: Any, parameter_name: str) -> float:
    if not (is_number(value) and 0 <= value <= 1):
        raise ValueError(
            f"{parameter_name} must be a fraction in [0, 1], but it is {value!r}. Write 20% as 0.2."
        )
    return float(value)
