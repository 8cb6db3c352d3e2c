"""Finds, for a field of text, the column that holds every one of its values unchanged."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tunelab.columns import Column, Kind
from tunelab.engine.convert.arrays import (
    byte_lengths,
    is_true,
    matches,
    only,
    repeated,
    text_bytes,
    trimmed,
)
from tunelab.engine.convert.dates import Reading, read_moments
from tunelab.engine.convert.fitted import try_cast
from tunelab.engine.convert.moments import already_fits
from tunelab.engine.convert.numbers import AMBIGUOUS, NOT_FINITE, plain_numbers, points_are_decimal
from tunelab.engine.convert.spelling import Spelling
from tunelab.engine.convert.words import UUID
from tunelab.targets.arrays import to_arrow
from tunelab.targets.encoding import raw_values

# Among numbers or dates these leave the type as it is, so that loading asks for --null.
NULL_WORDS = ("NULL", "\\N")
_PROBE = 8
_PLAIN = r"-?(0|[1-9]\d*|(0|[1-9]\d*)?\.\d+)"
# Leading zeros and plus signs mark codes and telephone numbers, as do spaces and 12E3.
_NUMBER = (
    r"[-−]?((0|[1-9]\d*)?([.,]\d+)?|[1-9]\d{0,2}([.,'’\x{a0}\x{202f}]\d{2,3})+([.,]\d+)?"
    r"|[1-9]\d{0,2}( \d{3})+[.,]\d+|\d([.,]\d+[eE][+-]?|[eE][+-])\d{1,3})"
    r"|\((0|[1-9][\d.,]*)[.,]\d+\)|(0|[1-9][\d.,]*)[.,]\d+-"
)
_IP_ADDRESS = r"[12]?\d?\d(\.[12]\d\d){3}"
# A year of four digits, a month's name, a clock or slashes: 1.2.10 is more likely a version.
_TEMPORAL = r".*(\d[-./ ]\d{4}|\d{4}[-./]\d|\d/\d+/\d|\d:\d\d|\d[- ][[:alpha:]]{3}|\d, \d{4}).*"
_FLOAT_DIGITS = 17
_WIDER = (
    (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT),
    (Kind.DATE, Kind.TIMESTAMP),
)


@dataclass(frozen=True)
class Profile:
    """What some values of a field need. The profiles of a field's parts add up to its own."""

    kinds: frozenset[Kind] = frozenset()
    whole_digits: int = 0
    scale: int = 0
    beyond_integers: bool = False
    beyond_floats: bool = False
    has_offset: bool = False
    has_blanks: bool = False

    def __add__(self, other: "Profile") -> "Profile":
        return Profile(
            self.kinds | other.kinds,
            max(self.whole_digits, other.whole_digits),
            max(self.scale, other.scale),
            self.beyond_integers or other.beyond_integers,
            self.beyond_floats or other.beyond_floats,
            self.has_offset or other.has_offset,
            self.has_blanks or other.has_blanks,
        )

    @property
    def kind(self) -> Kind | None:
        """None until a value has been seen."""
        for family in _WIDER:
            if self.kinds and self.kinds <= set(family):
                return max(self.kinds, key=family.index)
        return Kind.TEXT if len(self.kinds) > 1 else next(iter(self.kinds), None)

    def column(self, name: str) -> Column:
        kind, digits = self.kind or Kind.TEXT, self.whole_digits + self.scale
        if kind is Kind.DECIMAL or (kind is Kind.INTEGER and self.beyond_integers):
            if digits > 38:
                return Column(name, Kind.TEXT)
            # Room to spare, for the next file that is loaded into the same table.
            return Column(
                name, Kind.DECIMAL, precision=18 if digits <= 18 else 38, scale=self.scale
            )
        if kind in (Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMP_TZ):
            if self.scale > 7:
                return Column(name, Kind.TEXT)
            return Column(name, kind, scale=self.scale or None, keeps_offset=self.has_offset)
        # With no digits beside them, Nan and Inf are words.
        if kind is Kind.FLOAT and (self.beyond_floats or not digits):
            return Column(name, Kind.TEXT)
        return Column(name, kind, untyped=not self.kinds and not self.has_blanks)


_TEXT = Profile(frozenset({Kind.TEXT}))


def profile(text: pa.Array, spelling: Spelling) -> Profile:
    text = text.drop_null()
    if len(text) > _PROBE and profile(text.slice(0, _PROBE), spelling).kind is Kind.TEXT:
        return _TEXT
    if not len(text):
        return Profile()
    if canonical := _profile_canonical(text):
        return canonical
    text = trimmed(text)
    is_null_word = [is_true(pc.equal(text, repeated(word, 1)[0])) for word in NULL_WORDS]
    text = only(text, ~np.any(is_null_word, axis=0)).drop_null()
    if not len(text):
        return Profile(has_blanks=True)

    def all_match(pattern: str) -> bool:
        return bool(matches(text.slice(0, 1), pattern)[0] and matches(text, pattern).all())

    if all_match(_PLAIN) and points_are_decimal(text, spelling):
        return _profile_plain(text)
    if all_match(f"{_NUMBER}|{NOT_FINITE}") and (numbers := _profile_numbers(text, spelling)):
        return numbers
    if all_match("(?i:true|false)"):
        return Profile(frozenset({Kind.BOOLEAN}))
    if all_match(UUID):
        return Profile(frozenset({Kind.UUID}))
    return _profile_moments(text, spelling) if all_match(_TEMPORAL) else _TEXT


def _profile_canonical(text: pa.Array) -> Profile | None:
    """A short cut for the commonest fields, as Arrow's casts are faster than any pattern."""
    if text_bytes(text).max(initial=0) <= ord("9") and try_cast(text, pa.int64()) is not None:
        lengths = byte_lengths(text)
        padded = is_true(pc.starts_with(text, "0")) & (lengths > 1)
        if not padded.any() and not is_true(pc.starts_with(text, "-0")).any():
            digits = lengths - is_true(pc.starts_with(text, "-"))
            return Profile(frozenset({Kind.INTEGER}), int(digits.max()))
    for kind in (Kind.DATE, Kind.TIMESTAMP):
        column = Column("", kind)
        values = try_cast(text, column.arrow_type)
        if values is not None and already_fits(values, column):
            return Profile(frozenset({kind}))
    return None


def _profile_numbers(text: pa.Array, spelling: Spelling) -> Profile | None:
    if matches(text, _IP_ADDRESS).any():
        return None
    plain = plain_numbers(text, spelling, whole=True)
    # A value with two readings is still a number, and loading it will ask which one is meant.
    if any(fault.reason != AMBIGUOUS for fault in plain.faults):
        return None
    found = Profile(frozenset({Kind.DECIMAL}), 3, 3) if plain.faults else Profile()
    text = plain.values.drop_null()
    exact = matches(text, _PLAIN)
    if exact.any():
        found += _profile_plain(text.filter(to_arrow(exact)))
    if not exact.all():
        floats = text.filter(to_arrow(~exact))
        # A float would change a value with a larger exponent, or more digits than %.18e has.
        fits = rf"-?\d(\.\d{{1,{_FLOAT_DIGITS + 1}}})?[eE][+-]?([0-2]?\d?\d|30[0-7])|{NOT_FINITE}"
        found += Profile(
            frozenset({Kind.FLOAT}),
            whole_digits=int(not matches(floats, NOT_FINITE).all()),
            beyond_floats=not matches(floats, fits).all(),
        )
    return found


def _profile_plain(text: pa.Array) -> Profile:
    unsigned = pc.ascii_ltrim(text, "-0")
    lengths = byte_lengths(unsigned)
    points = raw_values(pc.find_substring(unsigned, "."), np.int32)
    whole = np.where(points < 0, lengths, points)
    scale = int((lengths - whole - 1).max(initial=0))
    long = lengths > _FLOAT_DIGITS
    significant = pc.ascii_trim(pc.replace_substring(text.filter(to_arrow(long)), ".", ""), "-0")
    huge = text.filter(to_arrow((whole > 18) & (points < 0)))
    return Profile(
        frozenset({Kind.DECIMAL if scale else Kind.INTEGER}),
        int(whole.max()),
        scale,
        beyond_integers=try_cast(huge, pa.int64()) is None,
        beyond_floats=bool(len(significant) and byte_lengths(significant).max() > _FLOAT_DIGITS),
    )


def _profile_moments(text: pa.Array, spelling: Spelling) -> Profile:
    moments, readings = read_moments(text, spelling)
    # As with numbers, loading will explain a date that has two readings.
    if np.isin(readings, (Reading.UNKNOWN, Reading.IMPOSSIBLE)).any():
        return _TEXT
    dated, timed, zoned = moments.has_date, moments.has_time, moments.zoned
    found = {
        Kind.DATE: ~timed,
        Kind.TIME: ~dated & ~zoned,
        Kind.TIMESTAMP: dated & timed & ~zoned,
        Kind.TIMESTAMP_TZ: dated & zoned,
        Kind.TEXT: ~dated & zoned,
    }
    nanoseconds = moments.nanoseconds[moments.nanoseconds > 0]
    return Profile(
        frozenset(kind for kind, rows in found.items() if rows.any()),
        scale=9 if (nanoseconds % 100).any() else 7 if len(nanoseconds) else 0,
        has_offset=bool(moments.offset.any()),
    )
