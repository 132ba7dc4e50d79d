"""Normalizes labels to one value for each class, across rows, files and models."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from shlex import quote
from typing import Any

import pyarrow as pa

from daskeval.cli.readers.dataframe_conversion import TableStatistics
from daskeval.cli.readers.formats import NUMERIC_NULL_MARKERS, TEXT_NULL_MARKERS, parse_numbers
from daskeval.cli.readers.nominal import strip_zero_fraction
from daskeval.cli.readers.options import ReadOptions
from daskeval.data.labels import format_values

# As programs write integers: 1, +1, 1., 1.0, 1,0 and NumPy's 1.000e+00; but not 01 or 1E5.
_INTEGER = re.compile(r"[-+\u2212]?((0|[1-9]\d{0,18})(\.0*|,00?)?|\d\.\d+e\+0\d)")
_ZERO_PADDED = re.compile(r"0[0-9]+")
# A target with more distinct non-integer values than this is continuous.
_MAX_FRACTIONAL_CLASSES = 20


def get_label_null_markers(options: ReadOptions) -> tuple[str, ...]:
    """A marker that --relabel names or a model knows is a class: NA may be North America."""
    known_labels = {str(label).strip() for label in options.known_labels}
    markers = (
        *(m for m in (*TEXT_NULL_MARKERS, "?") if m not in known_labels),
        *options.missing_markers,
    )
    return tuple(marker for marker in markers if marker not in options.relabel)


def resolve_labels(
    statistics: TableStatistics, options: ReadOptions, source: str, notes: list[str], is_text: bool
) -> tuple[dict[str, dict[Any, Any]], dict[Any, int]]:
    """Return the label of each stored value by column, and the target's class counts."""

    def normalize_column(name: str, known_labels: Sequence[Any]) -> dict[Any, Any]:
        counts = statistics.label_counts.get(name, Counter())
        values = [value for value, _ in counts.most_common()]
        infer_types = is_text and name not in options.text
        return _normalize_labels(values, known_labels, options, infer_types)

    target, class_counts = options.target, Counter[Any]()
    subject = f"The column {target!r} of {source}"
    labels = {target: normalize_column(target, options.known_labels)}
    for value, count in statistics.label_counts.get(target, {}).items():
        class_counts[labels[target][value]] += count
    null_count = class_counts.pop(None, 0)
    if not class_counts:
        if not options.is_test:
            raise ValueError(f"{subject} has no labels: it is empty.")
        return {}, {}
    if options.known_labels:
        _reject_unknown_labels(list(class_counts), options.known_labels, subject)
    if null_count:
        rows = "1 row has" if null_count == 1 else f"{null_count:,} rows have"
        total = statistics.row_count
        notes.append(f"{rows} no label in {target!r}: left out, of {total:,} in all.")
    for name in sorted(statistics.label_counts.keys() - {target}):
        labels[name] = normalize_column(name, list(class_counts))
    if any(map(_has_text, labels.values())):  # A predicted 01 is wrong where the class is 1.
        labels = {name: _convert_to_text(mapping) for name, mapping in labels.items()}
        class_counts = Counter({str(label): count for label, count in class_counts.items()})
    for name, mapping in labels.items():
        notes += _build_merge_notes(mapping, name)
    return labels, dict(class_counts)


def _normalize_labels(
    values: list[Any], known_labels: Sequence[Any], options: ReadOptions, infer_types: bool
) -> dict[Any, Any]:
    """Map each stored value to its known label, else to its first variant, or to None.

    `infer_types` is for the cells of a text file, which may be integers or booleans.
    """
    labels = {value: _clean_label(value, known_labels, options) for value in values}
    if infer_types:
        texts = {label for label in labels.values() if label is not None}
        parsed_labels = _infer_label_types(
            texts, {*known_labels, *options.relabel}, options.keep_text
        )
        labels = {v: x if x in known_labels else parsed_labels.get(x, x) for v, x in labels.items()}
    for value, label in labels.items():
        if label is not None:
            names = (str(value).strip(), str(label), strip_zero_fraction(str(label)))
            labels[value] = next((options.relabel[n] for n in names if n in options.relabel), label)
    matcher = LabelMatcher(known_labels, options.keep_text)
    matches = matcher.match_labels(label for label in labels.values() if label is not None)
    labels = {value: matches.get(label) for value, label in labels.items()}
    return _convert_to_text(labels) if _has_text(labels) else labels


def _has_text(labels: dict[Any, Any]) -> bool:
    return any(isinstance(label, str) for label in labels.values())


def _convert_to_text(labels: dict[Any, Any]) -> dict[Any, Any]:
    return {value: None if label is None else str(label) for value, label in labels.items()}


def _clean_label(value: Any, known_labels: Sequence[Any], options: ReadOptions) -> Any:
    """Text files' markers are null already. Parquet has nulls, so there NA is a label."""
    label = int(value) if isinstance(value, float) and value.is_integer() else value
    text = str(label).strip()
    is_marker = text in get_label_null_markers(options)
    is_missing = is_marker and (known_labels or text in ("", *options.missing_markers))
    if value is None or (is_missing and label not in known_labels):
        return None
    return text if isinstance(label, str) and not options.keep_text else label


def _infer_label_types(
    texts: set[str], declared_labels: set[Any], keep_text: bool
) -> dict[str, Any]:
    """Parse `texts` if all are booleans or integers, and distinct labels stay distinct."""
    nulls = {text: None for text in texts - declared_labels if text.strip() in NUMERIC_NULL_MARKERS}
    values = [text for text in texts if text not in nulls]
    if values and {text.strip().lower() for text in values} <= {"true", "false"}:
        parsed_labels: dict[str, Any] = {text: text.strip().lower() == "true" for text in values}
    else:
        numbers = parse_numbers(pa.array([text.strip() for text in values], pa.string()))
        if not values or numbers.null_count:
            return {}
        parsed_labels = dict(zip(values, numbers.to_pylist(), strict=True))
        if all(
            _INTEGER.fullmatch(text.strip()) and n.is_integer() for text, n in parsed_labels.items()
        ):
            parsed_labels = {
                text: _parse_integer(text, number) for text, number in parsed_labels.items()
            }
            if max(map(abs, parsed_labels.values())) >= 2**63:
                return nulls
        elif not _is_continuous(list(parsed_labels.values())):
            return nulls
    is_merged = len(set(parsed_labels.values())) < len(parsed_labels)
    return nulls if is_merged and keep_text else nulls | parsed_labels


def _parse_integer(text: str, number: float) -> int:
    """Beyond 2**53, `number` is rounded."""
    digits = re.split("[.,]", text)[0].replace("\u2212", "-")
    return int(number if "e" in text else digits)


def _is_continuous(numbers: list[float]) -> bool:
    """A continuous target is rejected later, by the checks."""
    is_fractional = not all(number.is_integer() for number in numbers)
    return is_fractional and len(numbers) == len(set(numbers)) > _MAX_FRACTIONAL_CLASSES


class LabelMatcher:
    """Matches labels to known ones that differ in case, whitespace or number formatting."""

    def __init__(self, known_labels: Sequence[Any], keep_text: bool = False) -> None:
        self.known_labels = dict.fromkeys(known_labels)
        self.get_key = str if keep_text else _compute_label_key
        self._known_by_key = {strip_zero_fraction(self.get_key(x)): x for x in self.known_labels}

    def match_labels(self, labels: Iterable[Any]) -> dict[Any, Any]:
        """Map each label of one column to its known label, else to its first variant."""
        matches = {label: self._find_known(label) for label in labels}
        # A program that reads 01 as a number writes 1. They match if neither side has both.
        unmatched_labels = _index_by_number(self.known_labels.keys() - set(matches.values()))
        for number, (label, *other_labels) in _index_by_number(matches).items():
            if (
                matches[label] is None
                and not other_labels
                and len(unmatched_labels.get(number, ())) == 1
            ):
                matches[label] = unmatched_labels[number][0]
        variants: dict[str, Any] = {}
        return {
            label: variants.setdefault(self.get_key(label), label) if match is None else match
            for label, match in matches.items()
        }

    def _find_known(self, label: Any) -> Any:
        if label in self.known_labels:
            return label
        return self._known_by_key.get(strip_zero_fraction(self.get_key(label)))


def _index_by_number(labels: Iterable[Any]) -> dict[str, list[Any]]:
    index = defaultdict(list)
    for label in labels:
        if (text := strip_zero_fraction(str(label))).isdecimal():
            index[text.lstrip("0")].append(label)
    return index


def _compute_label_key(label: Any) -> str:
    return " ".join(unicodedata.normalize("NFC", str(label)).lower().split())


def _build_merge_notes(labels: dict[Any, Any], column: str) -> list[str]:
    variants = defaultdict(list)
    for value, label in labels.items():
        if label is not None:
            variants[label].append(value)
    descriptions = [
        f"{format_values(values)} as {label!r}"
        for label, values in variants.items()
        if values[1:] or _is_zero_padded(values[0]) != _is_zero_padded(label)
    ]
    if not descriptions:
        return []
    return [
        f"In {column!r}, these spellings are read as one class: {'; '.join(descriptions[:5])}. "
        "--keep-text keeps apart the spellings in one column."
    ]


def _is_zero_padded(label: Any) -> bool:
    return bool(_ZERO_PADDED.fullmatch(str(label)))


def _reject_unknown_labels(labels: list[Any], known_labels: Sequence[Any], subject: str) -> None:
    """Raise if no label is known, or one differs from a known label only in punctuation."""
    stems = {label: _compute_label_key(label).strip(".!'\"") for label in labels}
    known_by_stem = {_compute_label_key(label).strip(".!'\""): label for label in known_labels}
    matches = {x: known_by_stem.get(stems[x]) for x in labels if x not in known_labels}
    if len(matches) < len(labels) and all(match is None for match in matches.values()):
        return
    texts = [str(label) for label in known_labels]
    # One text among known numbers has made all of them text.
    matches = {label: match for label, match in matches.items() if label not in texts} or matches
    remedies = [
        f"--relabel {quote(str(label))} {quote(close_matches[0] if match is None else str(match))}"
        for label, match in matches.items()
        if (close_matches := get_close_matches(str(label), texts, n=1)) or match is not None
    ]
    remedy = " ".join(remedies[:8]) or "--relabel OLD NEW"
    raise ValueError(
        f"{subject} has the labels {format_values(matches)}, which match none of "
        f"{format_values(known_labels)}. Rename them with {remedy}"
    )
