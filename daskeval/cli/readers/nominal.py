"""Nominal columns (groups, slices, categories), whose distinct texts must stay distinct."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from daskeval.cli.readers import formats
from daskeval.cli.readers.formats import CellParser, mask_null_markers, normalize_unicode
from daskeval.cli.readers.options import ReadOptions
from daskeval.data.slices import MAX_SLICES

# One program writes 1 where another writes 1.0. No other two texts are the same value.
_ZERO_FRACTION = r"^(-?(?:0|[1-9][0-9]*))\.0+$"
# Integers that a float holds exactly, and prints with the same digits.
_EXACT_INTEGER = r"^-?(0|[1-9][0-9]{0,14})(\.0+)?$"
_CODE = r"^(0[0-9]+|-?[0-9]{16,})$"
# The additional null markers of pandas.read_csv.
_PANDAS_MARKERS = (
    *("None", "#NA", "#N/A N/A", "-NaN", "-nan"),
    *("1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)
CATEGORY_MARKERS = (*formats.TEXT_NULL_MARKERS, *_PANDAS_MARKERS)
_MAX_UNBANDED_NUMBERS = 10


def strip_zero_fraction(text: str) -> str:
    return re.sub(_ZERO_FRACTION, r"\1", text)


def get_verbatim_name(column: str) -> str:
    """The name of the extra column that holds a slice column's cells verbatim."""
    return f"{column} (as written)"


class NominalProfile:
    """Detects whether parsing a column would merge its values or change their text."""

    def __init__(self, options: ReadOptions) -> None:
        self.missing = ("", *options.missing_markers)
        self.has_only_integers = True
        self.has_codes = self.has_markers = False
        # Collected only while there are few enough to be slices.
        self.distinct_texts: set[str] = set()

    def add_cells(self, cells: pa.Array) -> None:
        values = mask_null_markers(cells.unique(), self.missing).drop_null()
        self.has_markers |= mask_null_markers(values, formats.TEXT_NULL_MARKERS).null_count > 0
        values = mask_null_markers(values, formats.NUMERIC_NULL_MARKERS).drop_null()
        self.has_only_integers &= not pc.match_substring_regex(values, _EXACT_INTEGER).false_count
        self.has_codes |= pc.match_substring_regex(values, _CODE).true_count > 0
        if len(self.distinct_texts) <= MAX_SLICES:
            texts = values[: 4 * MAX_SLICES].to_pylist()
            self.distinct_texts.update(map(strip_zero_fraction, texts))

    def is_changed_by(self, parser: CellParser | None) -> bool:
        """A column with many distinct numbers is continuous, so its text need not be kept."""
        if parser is None:
            return self.has_markers
        if parser is not formats.parse_integers and not isinstance(parser, formats.NumberParser):
            return False
        if self.has_codes or len(self.distinct_texts) > MAX_SLICES:
            return self.has_codes
        has_trailing_zero = any(re.search(r"\.[0-9]*0$", text) for text in self.distinct_texts)
        if has_trailing_zero and len(self.distinct_texts) <= _MAX_UNBANDED_NUMBERS:
            return True
        numbers = parser(pa.array(self.distinct_texts, pa.string()))
        return len(numbers.unique()) < len(numbers)


def convert_text(cells: pa.Array, markers: tuple[str, ...], options: ReadOptions) -> pa.Array:
    """Null for `markers` and --na values; the rest trimmed, unless --keep-text is given."""
    texts = mask_null_markers(cells, (*markers, *options.missing_markers))
    if options.keep_text:
        return pc.if_else(texts.is_valid(), cells, None)
    return normalize_unicode(texts)


def convert_categories(cells: pa.Array, levels: Sequence[str], options: ReadOptions) -> pa.Array:
    """A cell that matches one of `levels` is kept, even NA. Other null markers become null."""
    categories = pa.array(
        [level for level in levels if level not in options.missing_markers], pa.string()
    )
    texts = cells if options.keep_text else normalize_unicode(pc.utf8_trim_whitespace(cells))
    exact_indices = pc.coalesce(pc.index_in(cells, categories), pc.index_in(texts, categories))
    keys = [pc.replace_substring_regex(v, _ZERO_FRACTION, r"\1") for v in (texts, categories)]
    matched_categories = categories.take(pc.coalesce(exact_indices, pc.index_in(*keys)))
    return pc.coalesce(matched_categories, convert_text(cells, CATEGORY_MARKERS, options))
