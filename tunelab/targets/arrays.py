"""Arrow arrays made from numpy's memory. `pa.array` would copy it, and import pandas."""

import binascii
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tunelab.targets.encoding import (
    Bytes,
    Nulls,
    matrix_array,
    null_mask,
    raw_values,
    side_by_side,
    validity,
)


def number_array(values: NDArray[Any], nulls: Nulls, type: pa.DataType | None = None) -> pa.Array:
    buffers = [validity(nulls), pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(type or pa.from_numpy_dtype(values.dtype), len(values), buffers)


def text_array(matrix: Bytes, nulls: Nulls, sizes: NDArray[Any] | None = None) -> pa.Array:
    """One value for each row of a matrix of characters: all of it, or its first `sizes`."""
    if sizes is None:
        return matrix_array(matrix, nulls).view(pa.string())
    rows, width = matrix.shape
    offsets = np.arange(rows + 1, dtype=np.int32) * width
    data = pa.py_buffer(np.ascontiguousarray(matrix).reshape(-1))
    # Each row becomes two values, its text and the rest, and every other value is taken.
    offsets = offsets.repeat(2)[:-1]
    offsets[1::2] += sizes
    halves = pa.Array.from_buffers(pa.string(), 2 * rows, [None, pa.py_buffer(offsets), data])
    return halves.take(number_array(np.arange(0, 2 * rows, 2), nulls))


def uuid_text(values: pa.Array) -> pa.Array:
    digits = binascii.hexlify(raw_values(values, (np.uint8, 16)).reshape(-1).data)
    a, b, c, d, e = np.hsplit(np.frombuffer(digits, np.uint8).reshape(-1, 32), [8, 12, 16, 20])
    return text_array(side_by_side(a, b"-", b, b"-", c, b"-", d, b"-", e), null_mask(values))
