"""Confidence interval options and closed-form confidence intervals."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from scipy import special

from daskeval.metrics.outcomes import Values

_METHODS = ("auto", "delong", "bootstrap", "none")


@dataclass(frozen=True)
class IntervalOptions:
    """The keywords `confidence_level`, `interval`, `interval_resamples` and `random_state`."""

    level: float = 0.95
    method: str = "auto"
    resamples: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        if not (isinstance(self.level, Real) and 0 < self.level < 1):
            raise ValueError(
                f"confidence_level must be a number between 0 and 1, got {self.level!r}. "
                "Write 95% as 0.95."
            )
        if self.method not in _METHODS:
            raise ValueError(
                f"interval must be one of {', '.join(_METHODS)}, got {self.method!r}. "
                "Omit it for the default."
            )
        if not (isinstance(self.resamples, Integral) and self.resamples >= 2):
            raise ValueError(
                f"interval_resamples must be an integer, 2 or more, got {self.resamples!r}. "
                "Omit it for 1000."
            )
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise ValueError(
                f"random_state must be an integer, 0 or more, got {self.seed!r}. Omit it for 0."
            )


class Interval(NamedTuple):
    std: float = math.nan
    low: float = math.nan
    high: float = math.nan
    method: str = "none"
    missing_reason: str = ""


def create_rng(seed: int, purpose: int) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64([seed, purpose]))


def compute_critical_value(level: float, units: Values = None) -> Values:
    """The two-sided normal quantile, or Student's t with `units` - 1 degrees of freedom."""
    if units is None:
        return special.ndtri(0.5 + level / 2)
    return special.stdtrit(np.maximum(units - 1, 1), 0.5 + level / 2)
