"""Tables from CSV, TSV and Parquet files. Errors name the command line's options."""

from daskeval.cli.readers.options import ReadOptions
from daskeval.cli.readers.table import Table, read_table

__all__ = ["ReadOptions", "Table", "read_table"]
