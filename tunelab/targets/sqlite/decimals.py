"""Decimals, for which SQLite has no storage class: numbers where that is exact, or else text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tunelab.targets.arrays import to_arrow
from tunelab.targets.encoding import null_mask, opposite, raw_values
from tunelab.targets.sqlite.declared_types import REAL_DIGITS

_EXACT_POWERS_OF_TEN = 22  # the largest that a double holds


def decimal_text(values: pa.Array) -> pa.Array:
    """Every digit of the scale, and never an exponent."""
    scale = values.type.scale
    if scale <= 6:  # beyond that, Arrow writes small values with an exponent
        return values.cast(pa.string())
    unscaled = values.view(pa.decimal128(38, 0)).cast(pa.string())
    digits = pc.ascii_lpad(pc.ascii_ltrim(unscaled, "-"), scale + 1, "0")
    pointed = pc.binary_replace_slice(digits, -scale, -scale, ".")
    negative = pc.binary_replace_slice(pointed, 0, 0, "-")
    return pc.if_else(pc.starts_with(unscaled, "-"), negative, pointed)


def decimal_numbers(values: pa.Array) -> pa.Array:
    """For a column of numeric affinity: numbers, or text that SQLite turns into numbers."""
    unscaled = _short_unscaled(values)
    if unscaled is None:
        return _shortest_text(values)
    scale = values.type.scale
    # Both operands are exact, so the quotient is the double nearest to the decimal.
    return to_arrow(
        unscaled / 10.0**scale if scale else unscaled, valid=opposite(null_mask(values))
    )


def loses_digits(values: pa.Array) -> pa.Array | None:
    """True for each value that neither an INTEGER nor a REAL would give back."""
    if _short_unscaled(values) is not None:
        return None
    text = _shortest_text(values)
    if (pc.max(pc.binary_length(text)).as_py() or 0) <= REAL_DIGITS:
        return None
    digits = pc.ascii_trim(pc.replace_substring(text, ".", ""), "-0")
    is_whole = pc.invert(pc.match_substring(text, "."))
    as_real = text.cast(pa.float64()).cast(pa.string())
    real_digits = pc.ascii_trim(pc.replace_substring_regex(as_real, r"\.|e.*", ""), "-0")
    whole = pc.if_else(is_whole, text, None).cast(pa.decimal128(38, 0))
    fits_integer = pc.equal(whole.cast(pa.int64(), safe=False).cast(whole.type), whole)
    kept = pc.or_(pc.equal(digits, real_digits), fits_integer.fill_null(False))
    return pc.invert(kept).fill_null(False)


def _shortest_text(values: pa.Array) -> pa.Array:
    """Without trailing zeros, since SQLite reads "9007199254740993.0" as an inexact REAL."""
    text = decimal_text(values)
    return pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".") if values.type.scale else text


def _short_unscaled(values: pa.Array) -> NDArray[np.int64] | None:
    """The values without their point, if none has more digits than a REAL keeps."""
    low, high = raw_values(values, (np.int64, 2)).T
    if values.type.precision <= REAL_DIGITS:
        return np.ascontiguousarray(low)
    limit = 10**REAL_DIGITS
    short = (high == low >> 63) & (low > -limit) & (low < limit)
    nulls = null_mask(values)
    if (
        values.type.scale > _EXACT_POWERS_OF_TEN
        or not (short if nulls is None else short | nulls).all()
    ):
        return None
    return np.ascontiguousarray(low)
