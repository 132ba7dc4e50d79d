"""The Arrow types that stored columns are read as, so that distinct values stay distinct."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from daskeval.cli.readers.formats import try_cast
from daskeval.cli.readers.parquet import Partition, replace_types, scan_column

_MAX_EXACT_FLOAT_INTEGER = 2**53


def get_supported_type(dtype: pa.DataType) -> pa.DataType | None:
    """Return the Arrow type that converts to a pandas dtype which models accept, or None."""
    types = pa.types
    if types.is_decimal(dtype) or types.is_null(dtype) or types.is_float16(dtype):
        return pa.float64()
    if types.is_date(dtype):
        return pa.timestamp("us")
    if types.is_time(dtype) or types.is_string_view(dtype):
        return pa.string()
    if types.is_duration(dtype):
        return pa.int64()
    is_supported = types.is_primitive(dtype) or types.is_dictionary(dtype) or is_text(dtype)
    return dtype if is_supported else None


def is_text(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_string(data_type) or pa.types.is_large_string(data_type))


def exceeds_float_precision(values: pa.Array) -> bool:
    """Tell whether any value is beyond the range in which float64 holds every integer."""
    extremes = pc.min_max(values).as_py().values()
    return any(abs(value or 0) > _MAX_EXACT_FLOAT_INTEGER for value in extremes)


def resolve_decimal_types(
    partitions: list[Partition], nominal_columns: set[str]
) -> list[Partition]:
    """Read decimal columns as float64, or as int64 or text where float64 would merge values.

    The `nominal` columns hold labels, groups or slice values.
    """
    fields = [field for field in partitions[0].schema if pa.types.is_decimal(field.type)]
    types = {
        field.name: _choose_type(partitions, field, field.name in nominal_columns)
        for field in fields
    }
    return replace_types(partitions, types)


def _choose_type(partitions: list[Partition], field: pa.Field, is_nominal: bool) -> pa.DataType:
    needs_integers, fits_int64 = is_nominal or field.type.scale == 0, True
    for values in scan_column(partitions, field.name):
        if try_cast(values, pa.decimal256(76, 0)) is None:
            return _choose_fraction_type(partitions, field.name) if is_nominal else pa.float64()
        needs_integers = needs_integers or exceeds_float_precision(values)
        fits_int64 = fits_int64 and try_cast(values, pa.int64()) is not None
    if not needs_integers:
        return pa.float64()
    return pa.int64() if fits_int64 else pa.string()


def _choose_fraction_type(partitions: list[Partition], name: str) -> pa.DataType:
    round_trips = all(
        Decimal(repr(float(value))) == value
        for values in scan_column(partitions, name)
        for value in values.drop_null().unique().to_pylist()
    )
    return pa.float64() if round_trips else pa.string()
