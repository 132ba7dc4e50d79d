"""A DataFrame as a Parquet file, with a JSON layout for what Parquet would lose.

Parquet requires string column names and one type in a column, but labels and feature names can
have mixed types. Such a column is stored as JSON strings, and the layout records its encoding.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, Any

import numpy as np
import pandas as pd

from daskeval.result.data import escape_unprintable
from daskeval.result.storage.values import decode_value, encode_value

Layout = dict[str, Any]

_MAX_ITEM_BYTES = 1024


def write_table(table: pd.DataFrame, file: IO[bytes]) -> Layout:
    """Write the table, and return the layout that `read_table` needs."""
    index, labels = table.index, _describe_labels(table.columns)
    layout: Layout = {"labels": labels, "index": encode_value(list(index.names))}
    columns = [table.iloc[:, column_index] for column_index in range(table.shape[1])]
    names = [escape_unprintable(label) for label in table.columns]
    if isinstance(index, pd.RangeIndex):
        layout["range"] = [index.start, index.stop, index.step]
    else:
        unnamed_index = index.set_names([None] * index.nlevels)  # a level may be named 0
        columns += [unnamed_index.get_level_values(level) for level in range(index.nlevels)]
        names += [f"index_{level}" for level in range(index.nlevels)]
        layout["levels"] = isinstance(index, pd.MultiIndex)
        has_frequency = isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex)
        layout["freq"] = index.freqstr if has_frequency else None
    if len(set(names)) < len(names):
        names = [f"{column_index}_{name}" for column_index, name in enumerate(names)]
    stored_columns, layout["columns"] = {}, []
    for name, column in zip(names, columns, strict=True):
        values = pd.Series(column.array, dtype=column.dtype, copy=False)
        stored_columns[name], description = _encode_column(values)
        layout["columns"].append(description)
    pd.DataFrame(stored_columns, copy=False).to_parquet(file, engine="pyarrow", index=False)
    return layout


def read_table(file: IO[bytes], layout: Layout) -> pd.DataFrame:
    """The inverse of `write_table`."""
    stored_table = pd.read_parquet(file, engine="pyarrow")
    columns = [
        _decode_column(stored_table[name], description)
        for name, description in zip(stored_table.columns, layout["columns"], strict=True)
    ]
    labels = _restore_labels(layout["labels"])
    index = _restore_index(columns[len(labels) :], layout)
    if not len(labels):
        return pd.DataFrame(index=index, columns=labels)
    table = pd.concat(columns[: len(labels)], axis=1)
    return table.set_axis(labels, axis=1).set_axis(index, axis=0)


def _restore_index(levels: list[pd.Series], layout: Layout) -> pd.Index:
    if "range" in layout:
        index = pd.RangeIndex(*layout["range"])
    elif layout["levels"]:
        index = pd.MultiIndex.from_arrays([pd.Index(level, dtype=level.dtype) for level in levels])
    else:
        index = pd.Index(levels[0], dtype=levels[0].dtype, tupleize_cols=False)
        with suppress(ValueError):  # a custom calendar cannot be rebuilt from its freqstr
            index = type(index)(index, freq=layout["freq"]) if layout["freq"] else index
    return index.set_names(decode_value(layout["index"]))


def _describe_labels(labels: pd.Index) -> Layout:
    values, name = encode_value(labels.tolist()), encode_value(labels.name)
    return {"values": values, "dtype": str(labels.dtype), "name": name}


def _restore_labels(layout: Layout) -> pd.Index:
    values, name = decode_value(layout["values"]), decode_value(layout["name"])
    return pd.Index(values, dtype=_check_dtype(layout["dtype"]), name=name, tupleize_cols=False)


def _encode_column(column: pd.Series) -> tuple[pd.Series, Layout]:
    description: Layout = {"dtype": str(column.dtype)}
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = column.cat.categories
        description |= {"categories": _describe_labels(categories), "ordered": column.cat.ordered}
        return column.cat.rename_categories(_encode_categories(categories)), description
    if column.dtype != object or _is_text(column):
        return column, description
    # Millions of labels are a few objects. Grouping by equality would merge 1, 1.0 and True.
    values = column.to_numpy()
    identities = np.fromiter(map(id, values), dtype=np.uint64, count=len(values))
    _, first_indices, codes = np.unique(identities, return_index=True, return_inverse=True)
    texts = pd.array(_to_json_texts(values[first_indices]), dtype="str")
    return pd.Series(texts.take(codes)), description | {"json": True}


def _decode_column(column: pd.Series, description: Layout) -> pd.Series:
    if "categories" in description:
        categories = _restore_labels(description["categories"])
        codes = pd.Index(_encode_categories(categories), dtype="str").get_indexer(column)
        return pd.Series(pd.Categorical.from_codes(codes, categories, description["ordered"]))
    if description.get("json"):
        codes, texts = pd.factorize(column)
        values = np.fromiter((decode_value(json.loads(text)) for text in texts), dtype=object)
        return pd.Series(values[codes], dtype=object)
    if str(column.dtype) == description["dtype"]:
        return column
    return column.astype(_check_dtype(description["dtype"]))


def _check_dtype(name: str) -> str:
    """A name such as U2000000000 would allocate gigabytes for each value."""
    dtype = pd.api.types.pandas_dtype(name)
    if isinstance(dtype, np.dtype) and not 0 <= dtype.itemsize <= _MAX_ITEM_BYTES:
        raise ValueError(f"the dtype {name!r} has items of more than {_MAX_ITEM_BYTES} bytes")
    return name


def _encode_categories(categories: pd.Index) -> list[str]:
    return list(categories) if _is_text(categories) else _to_json_texts(categories)


def _to_json_texts(values: Iterable[Any]) -> list[str]:
    texts = (json.dumps(encode_value(value), ensure_ascii=False) for value in values)
    return [text.encode(errors="backslashreplace").decode() for text in texts]


def _is_text(values: pd.Series | pd.Index) -> bool:
    """Whether Parquet can hold these as text. UTF-8 cannot encode a lone surrogate."""
    if pd.api.types.infer_dtype(values, skipna=False) != "string":
        return False
    try:
        pd.array(values, dtype="str")
    except UnicodeEncodeError:
        return False
    return True
