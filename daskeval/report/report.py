"""The results of several checks, with their verdicts."""

from pathlib import Path
from typing import Any, overload

from daskeval.report.data import ReportData
from daskeval.report.rendering.html import render_notebook_output, render_page
from daskeval.report.rendering.text import format_report
from daskeval.report.status import get_failure_reason
from daskeval.result.storage import directory
from daskeval.result.storage.directory import AddTable, PathLike
from daskeval.result.storage.entries import encode_metadata, encode_result
from daskeval.result.storage.export import export_rows, write_csv
from daskeval.result.storage.manifest import Entry


class Report(ReportData):
    """A mapping of check names to their results, with verdicts.

    Attributes
    ----------
    results : dict of str to Result
        The checks that ran; ``report[name]`` is the same.
    verdicts : DataFrame
        ``check``, ``model``, ``status`` (pass, warn, fail or skipped), ``reason``, the
        ``question`` answered and the ``subject``: this model, a refitted copy or the data.
    info : dict
        What is needed to reproduce the run: versions, seed, data shapes, models and settings.
    notes : list of str
        Notes on the run as a whole.
    partial : bool
        Whether the run was unfinished or cancelled.
    """

    def __repr__(self) -> str:
        return format_report(self)

    def _repr_html_(self) -> str:
        return render_notebook_output(self)

    @property
    def passed(self) -> bool:
        """False after a ``fail``, in an unfinished run, or if no check could evaluate a model."""
        is_unfinished = self.partial or bool(self.info.get("dry_run"))
        return get_failure_reason(self.verdicts, is_unfinished) is None

    @overload
    def to_html(self, path: None = None) -> str: ...

    @overload
    def to_html(self, path: PathLike) -> Path: ...

    def to_html(self, path: PathLike | None = None) -> str | Path:
        """Write the report as one page that opens offline, and return its path.

        Without a path, return the page's HTML.
        """
        page = render_page(self)
        return page if path is None else directory.write_file(path, page)

    def to_dict(self) -> dict[str, Any]:
        """Return each check's summary, notes and small tables, and the verdicts, as JSON values."""
        checks = {name: result.to_dict() for name, result in self.items()}
        return {**checks, "verdicts": export_rows(self.verdicts)}

    def to_csv(self, folder: PathLike) -> list[Path]:
        """Write the verdicts and every check's tables as CSV files, as `Result.to_csv` does."""
        tables = {"verdicts": self.verdicts}
        for check, result in self.items():
            tables |= {f"{check}-{name}": table for name, table in result.all_tables.items()}
        return write_csv(tables, directory.to_local_path(folder))

    def save(self, path: PathLike) -> Path:
        """Write a directory that `daskeval.load` opens, with the page as ``report.html`` in it.

        An earlier save in it is replaced atomically, and other files are not modified.
        """
        return directory.write_directory(path, self._encode_report, render_page(self))

    def _encode_report(self, add_table: AddTable) -> Entry:
        entry = {
            "verdicts": add_table("verdicts", self.verdicts),
            "results": {name: encode_result(result, add_table) for name, result in self.items()},
        }
        return {"report": entry | encode_metadata(self.notes, self.info, self.partial)}
