"""Copies a text file as uncompressed UTF-8, in bounded memory."""

import re
from pathlib import Path
from typing import Any

MAX_ROW_BYTES = 2**23
ROW_LIMIT_TEXT = f"the limit of {MAX_ROW_BYTES // 2**20} MiB for one row"
_CHUNK_SIZE = 2**20
_LINE_END = re.compile(rb"[\r\n]")


def write_decoded_copy(
    filesystem: Any, path: str, source: str, encoding: str, copy_path: Path
) -> None:
    """Line ends are kept, since those in a quoted cell are part of its value."""
    line_bytes = 0
    try:
        with (
            filesystem.open(path, "rt", compression="infer", encoding=encoding, newline="") as file,
            copy_path.open("wb") as output,
        ):
            while line_bytes <= MAX_ROW_BYTES and (chunk := file.read(_CHUNK_SIZE).encode()):
                start = find_last_line_start(chunk)
                if line_bytes + len(_LINE_END.split(chunk, maxsplit=1)[0]) > MAX_ROW_BYTES:
                    start = 0
                line_bytes = len(chunk) - start + (0 if start else line_bytes)
                output.write(chunk)
    except UnicodeError as error:
        raise ValueError(
            f"{source} is not {encoding} text ({error}). Give its encoding with "
            "--encoding, such as cp1252, utf-16 or cp949."
        ) from error
    except Exception as error:  # Each compression codec has its own exception type.
        raise ValueError(f"{source} cannot be read: {error}") from error
    if line_bytes > MAX_ROW_BYTES:
        line_number = find_line_number(copy_path, copy_path.stat().st_size - line_bytes)
        raise ValueError(
            f"Line {line_number:,} of {source} is longer than {ROW_LIMIT_TEXT}. Shorten that "
            "line, or save the table as Parquet."
        )


def find_last_line_start(data: bytes) -> int:
    start = data.rfind(b"\n") + 1
    return max(start, data.rfind(b"\r", start) + 1)


def find_line_number(path: Path, offset: int) -> int:
    """The number, from 1, of the line that contains the byte at `offset`."""
    line_number = 1
    with path.open(encoding="latin-1", newline="") as file:
        for line in file:
            if (offset := offset - len(line)) < 0:
                break
            line_number += 1
    return line_number
