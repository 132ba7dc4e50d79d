"""Exit codes, and error messages that name command-line options."""

import re
from collections.abc import Sequence

from daskeval.redaction import redact_text

EXIT_SUCCESS, EXIT_REQUIREMENT_NOT_MET, EXIT_BAD_INPUT, EXIT_RUN_FAILED = 0, 1, 2, 3
# As in a shell, an interrupted command exits with this plus the signal's number.
EXIT_SIGNAL_BASE = 128

_OPTION_NAMES = {
    "pos_label": "--pos-label",
    "sample_weight": "--weights",
    "max_train_rows": "--max-train-rows",
    "predictions_to": "--predictions-to",
    "random_state": "--seed",
    "n_workers": "--workers",
    "memory_limit": "--memory-limit",
    "y_score": "--score",
    "y_pred": "--pred",
    "test=(X_test, y_test)": "--test DATA",
    "call score": "use `daskeval score`",
}
_KEYWORD = re.compile(rf"(?<![\w'/.-])({'|'.join(map(re.escape, _OPTION_NAMES))})(?![\w'/])(=?)")


def describe_error(error: Exception, urls: Sequence[str] = ()) -> tuple[int, str]:
    """Return the exit code and the message, with options in place of Python keyword parameters."""
    from daskeval.errors import RunError

    message = redact_text(str(error), *urls)
    message = _KEYWORD.sub(lambda match: _OPTION_NAMES[match[1]] + " " * len(match[2]), message)
    is_input_error = isinstance(error, ValueError | TypeError | FileNotFoundError | PermissionError)
    if is_input_error and not getattr(error, "daskeval_replicate", False):
        return EXIT_BAD_INPUT, f"error: {message}"
    if not isinstance(error, RunError):
        message = f"{type(error).__name__}: {message}\n--debug adds a traceback."
    return EXIT_RUN_FAILED, f"the run failed: {message}"
