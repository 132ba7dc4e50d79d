"""JSON encoding of labels and settings that preserves their types."""

import datetime as dt
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

_TAG = "$type"


# By tag: the type, its encoder and its decoder. A subclass precedes its base class.
_CODECS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "na": (type(pd.NA), str, lambda _: pd.NA),
    "nat": (type(pd.NaT), str, lambda _: pd.NaT),
    "tuple": (tuple, list, tuple),
    "frozenset": (frozenset, lambda value: sorted(value, key=repr), frozenset),
    "complex": (complex, repr, complex),
    # Fraction("1e999999999") would compute the power.
    "fraction": (Fraction, str, lambda text: Fraction(*map(int, text.split("/")))),
    "dict": (Mapping, lambda value: [list(pair) for pair in value.items()], dict),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "timestamp": (pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (dt.timedelta, lambda v: pd.Timedelta(v).isoformat(), pd.Timedelta),
    "period": (pd.Period, lambda v: [str(v), v.freqstr], lambda parts: pd.Period(*parts)),
    "interval": (pd.Interval, lambda v: [v.left, v.right, v.closed], lambda p: pd.Interval(*p)),
}


def encode_value(value: Any) -> Any:
    """Return strict JSON values. A value of a type without a codec becomes its `str`."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = pd.array([value])[0]
    elif isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, list | np.ndarray):
        return [encode_value(item) for item in value]
    if isinstance(value, Mapping) and all(isinstance(k, str) and k != _TAG for k in value):
        return {key: encode_value(item) for key, item in value.items()}
    for tag, (value_type, encode, _) in _CODECS.items():
        if isinstance(value, value_type):
            return {_TAG: tag, "value": encode_value(encode(value))}
    return str(value)


def decode_value(value: Any) -> Any:
    """The inverse of `encode_value`."""
    if isinstance(value, list):
        return [decode_value(item) for item in value]
    if not isinstance(value, dict):
        return value
    if _TAG in value:
        _, _, decode = _CODECS[value[_TAG]]
        return decode(decode_value(value["value"]))
    return {key: decode_value(item) for key, item in value.items()}
