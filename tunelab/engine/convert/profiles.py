"""What the values of a field need of a column, and the column that has it."""

from dataclasses import dataclass

from tunelab.columns import Column, Kind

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
