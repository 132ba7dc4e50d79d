"""The command's stdout and stderr, with credentials and control characters masked."""

import errno
import os
import re
import sys
from collections.abc import Sequence
from typing import Any, TextIO, cast

from daskeval.redaction import redact_known_urls

_CONTROL_CHARACTERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class RedactingStream:
    """A text stream that masks the credentials of `urls`, also in what libraries log."""

    def __init__(self, stream: TextIO, urls: Sequence[str]) -> None:
        self._stream, self._urls = stream, urls

    def write(self, text: str) -> int:
        return self._stream.write(redact_known_urls(text, *self._urls))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def wrap_stream(stream: TextIO, urls: Sequence[str]) -> TextIO:
    return cast(TextIO, RedactingStream(stream, urls)) if urls else stream


class Console:
    """With --json, standard output gets the result alone, and the rest goes to standard error."""

    def __init__(self, output: TextIO, json_only: bool, urls: Sequence[str] = ()) -> None:
        self.output, self.json_only, self.urls = wrap_stream(output, urls), json_only, urls

    def print_result(self, text: str) -> None:
        _write_line(self.output, text)

    def print_message(self, text: str) -> None:
        _write_line(sys.stderr if self.json_only else self.output, text)

    def print_error(self, text: str) -> None:
        _write_line(sys.stderr, text)


def _write_line(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    text = _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError as error:
        if not isinstance(error, BrokenPipeError) and error.errno != errno.EIO:
            raise
        # The pipe (as with `head`) or the terminal was closed. Saving and --require continue.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
