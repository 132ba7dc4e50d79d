"""Loading a saved result or report."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import pyarrow as pa

from daskeval.checks.registry import PRESENTATIONS
from daskeval.report.report import Report
from daskeval.result import Result
from daskeval.result.storage.directory import PathLike, check_directory, load_table, to_local_path
from daskeval.result.storage.entries import decode_metadata, decode_result
from daskeval.result.storage.manifest import MANIFEST_FILE, read_manifest

_LOAD_ERRORS = (
    *(OSError, ValueError, TypeError, LookupError, ArithmeticError, AttributeError),
    *(RecursionError, NotImplementedError, pa.ArrowException),
)


def load(path: PathLike) -> Result | Report:
    """Open a saved result or report. This runs no code and reads nothing outside the directory.

    Parameters
    ----------
    path : str or Path
        The directory that ``.save`` or the command line's ``--out`` wrote.

    Returns
    -------
    Result or Report
        Whichever was saved, with the same tables, plots and page.

    Raises
    ------
    ValueError
        If the directory holds no save, a damaged one, or one in a newer format.
    """
    directory = to_local_path(path)
    if directory.name == MANIFEST_FILE and directory.is_file():
        directory = directory.parent
    manifest = read_manifest(directory)
    read_table = partial(load_table, directory, manifest)
    with wrap_load_errors(directory):
        if "report" not in manifest:
            return Result(**decode_result(manifest["result"], read_table, PRESENTATIONS))
        entry = manifest["report"]
        results = {
            name: Result(**decode_result(result_entry, read_table, PRESENTATIONS))
            for name, result_entry in entry["results"].items()
        }
        return Report(results, read_table(entry["verdicts"]), **decode_metadata(entry))


@contextmanager
def wrap_load_errors(directory: PathLike) -> Iterator[None]:
    """Convert the many exception types that a malformed save can cause to one ValueError."""
    try:
        yield
    except _LOAD_ERRORS as error:
        raise ValueError(
            f"The save in {directory} is damaged or incomplete ({type(error).__name__}: {error}). "
            "Copy the whole directory again, or repeat the run."
        ) from error


def check_destination(path: PathLike) -> None:
    """Raise ValueError if ``Report.save(path)`` would be refused. Nothing is written."""
    check_directory(path, with_page=True)
