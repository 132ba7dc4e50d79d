"""An exception as a value, so that a failed node does not discard the other replicates."""

import pickle
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from daskeval.engine.serialization.pickling import pickle_value
from daskeval.redaction import redact_text

_MAX_CAUSE_LENGTH = 300


@dataclass(frozen=True)
class Failure:
    error: BaseException
    cause: str

    @classmethod
    def from_exception(cls, error: BaseException) -> Failure:
        return cls(error, summarize_error(type(error).__name__, error))

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            pickled_error = pickle_value(self.error).data
        except Exception:
            pickled_error = b""
        traceback_text = "".join(traceback.format_tb(self.error.__traceback__))
        return _unpickle_failure, (pickled_error, self.cause, traceback_text)


def _unpickle_failure(pickled_error: bytes, cause: str, traceback_text: str) -> Failure:
    try:
        error = pickle.loads(pickled_error)
    except Exception:  # Many exception classes cannot be reconstructed from their `args`.
        error = RuntimeError(cause)
    if traceback_text:
        error.add_note(f"On the worker:\n{traceback_text}")
    return Failure(error, cause)


def summarize_error(type_name: str, message: object) -> str:
    first_line = redact_text(str(message).strip().partition("\n")[0]).rstrip(":. ")
    return f"{type_name}: {first_line[:_MAX_CAUSE_LENGTH]}" if first_line else type_name


def call_capturing_errors(function: Callable[..., Any], *args: Any) -> Any:
    try:
        return function(*args)
    except (Exception, SystemExit) as error:
        # The frames' locals would keep tables in memory for the lifetime of the failure.
        traceback.clear_frames(error.__traceback__)
        return Failure.from_exception(error)


def find_first_failure(values: Iterable[Any]) -> Failure | None:
    return next((value for value in values if isinstance(value, Failure)), None)


def raise_if_failure(value: Any) -> Any:
    if isinstance(value, Failure):
        raise value.error
    return value
