"""A result's rows, in which each field is text after its length, as typed columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tunelab.columns import Column, Kind
from tunelab.targets.arrays import numbers_at
from tunelab.targets.mariadb.names import quote
from tunelab.targets.raw_rows import RawRows, fields_at
from tunelab.targets.text_rows import surrounded

# A field's first byte is its length, or one of these: NULL, or a length of 2, 3 or 8 bytes.
_NULL = 251
_LENGTH_BYTES = {252: 2, 253: 3, 254: 8}


def exactly(column: Column) -> str:
    """An expression whose text keeps all of the column's value, for `decode_rows`."""
    name = quote(column.name)
    if column.kind is Kind.UUID:
        return f"UNHEX(REPLACE({name}, '-', ''))"
    if column.kind is Kind.FLOAT:
        return f"CAST({name} AS DOUBLE)"  # the server prints only six digits of a FLOAT
    return f"{name} + 0" if column.native.startswith("bit") else name


def decode_rows(columns: Sequence[Column], rows: RawRows) -> list[pa.Array]:
    data, places = rows
    arrays = []
    for column in columns:
        first, starts = data[places], places + 1
        nulls = first == _NULL
        lengths = np.where(nulls, 0, first).astype(np.int64)
        for mark, width in _LENGTH_BYTES.items() if first.max() > _NULL else ():
            long = first == mark
            lengths[long] = numbers_at(data, starts[long], "<u8") & ((1 << 8 * width) - 1)
            starts[long] += width
        places = starts + lengths
        arrays.append(_typed(column, fields_at(data, starts, places, nulls)))
    return arrays


def _typed(column: Column, values: pa.Array) -> pa.Array:
    if column.kind in (Kind.BINARY, Kind.UUID):
        return values.cast(column.arrow_type)
    text = values.cast(pa.string())
    match column.kind:
        case Kind.BOOLEAN:
            text = text.cast(pa.int16())
        case Kind.TIMESTAMP_TZ:
            text = text.cast(pa.timestamp("us"))
        case Kind.TIME:
            # Arrow parses a time only as part of a timestamp.
            text = surrounded(b"1970-01-01 ", text, b"").view(pa.string()).cast(pa.timestamp("us"))
    return text.cast(column.arrow_type)
