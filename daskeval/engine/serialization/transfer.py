"""Pickling between processes, where every failure is a `SerializationError`."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from daskeval.engine.serialization.pickling import SerializedValue, pickle_value
from daskeval.errors import SerializationError


@contextmanager
def _convert_errors(operation: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # `__getstate__` and `__setstate__` may raise anything.
        cause = error.__cause__ or error
        raise SerializationError(
            "Models, metrics, splitters and data must be picklable to reach other processes, but "
            f"{operation} raised {type(cause).__name__}: {str(cause).rstrip('.')}. Open files, "
            "locks and connections where they are used, and do not keep them in attributes or "
            "globals."
        ) from error


def serialize(value: Any, buffer_callback: Callable[[Any], None] | None = None) -> SerializedValue:
    with _convert_errors("pickling"):
        return pickle_value(value, buffer_callback)


def deserialize(data: bytes, buffers: Sequence[Any] = ()) -> Any:
    with _convert_errors("unpickling"):
        return pickle.loads(data, buffers=buffers)


class Recomputable:
    """An unpicklable result, such as a fitted model that holds a lock.

    It is pickled as its call. Fits are seeded, so the receiving process computes an equal value.
    """

    def __init__(self, function: Callable[..., Any], args: Sequence[Any]) -> None:
        self.function, self.args = function, args

    @cached_property
    def value(self) -> Any:
        return self.function(*map(resolve_value, self.args))

    def __reduce__(self) -> tuple[Any, ...]:
        return Recomputable, (self.function, self.args)


def resolve_value(value: Any) -> Any:
    return value.value if isinstance(value, Recomputable) else value


def call_recomputably(function: Callable[..., Any], *args: Any) -> Any:
    """Return `function(*args)`, wrapped in a `Recomputable` unless it survives pickling."""
    call = Recomputable(function, args)
    value = call.value
    try:
        deserialize(serialize(value).data)
    except SerializationError:
        return call
    return value
