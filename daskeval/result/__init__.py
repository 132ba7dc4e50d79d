"""A check's result as plain data, with its rendering and its saved format."""

from daskeval.result.result import Result

__all__ = ["Result"]
