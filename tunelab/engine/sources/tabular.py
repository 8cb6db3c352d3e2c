"""Tables as people lay them out, with a row of units below the header or of totals at the end.

Such a row is left out where it is plainly that, loaded where it could well be data, and refused
in between: loaded, it would be a false row, and would turn a new table's numbers into text.
"""

import math
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa

from tunelab.columns import Column, Kind
from tunelab.engine.convert.arrays import Integers, Mask, matches, trimmed
from tunelab.engine.convert.inference import NULL_WORDS
from tunelab.engine.convert.spelling import Spelling
from tunelab.engine.convert.typed import fit
from tunelab.engine.sources.text import PIECE_BYTES, TextSource
from tunelab.errors import TunelabError
from tunelab.file_options import DecimalMark
from tunelab.targets.encoding import raw_values

_TOTAL = (
    r"(grand |overall )?totals?|sum|summe|gesamt(summe|ergebnis)?|insgesamt|total général|totale"
    r"|totaal|totalt|suma|somme|razem|итого|всего|合計|合计|总计"
)
_UNIT = (
    r"[kmcµμnd]?[gmlst]|[kmg]?(wh?|b|hz|pa|v|a|j)|h|hrs?|min|sec|lbs?|oz|ft|in|mi|mph|bar|psi|ppm"
    r"|°[cf]?|deg|%|[$€£¥]|usd|eur|gbp|chf|jpy|cad|aud|cny|inr|pcs|ea|qty|count|#|date|y{4}-mm-dd"
    r"|(unit|piece|item|hour|day|year|second|minute|dollar|euro|met(er|re)|(kilo)?gram|ton(ne)?)s?"
    r"|percent"
)
_MEASURE = rf"(in |per )?({_UNIT})[²³23]?(( ?/ ?| per )\w+)?"
_IS_UNIT = re.compile(rf"{_MEASURE}|[(\[]{_MEASURE}[)\]]", re.IGNORECASE)
# Sizes, grades, seats and states are spelled as some units are: M, a, A2, MA.
_IS_CODE = re.compile(r"[a-zA-Z]\d?|[A-Z]{2}\d?")
_IS_REMARK = re.compile(r"\(\D.*\)|\[.+\]|units?:?", re.IGNORECASE)
_IS_VALUE = re.compile(r"[-+−(]?[$€£¥]? ?[.,]?\d[\d\s.,:/'’TZeE+)-]*[%$€£¥]?")
_IS_MISSING = re.compile(
    "|".join(["", r"#|nan|-?inf(inity)?|unknown", *map(re.escape, NULL_WORDS)]), re.IGNORECASE
)
_IS_TOTAL = re.compile(rf"\W*({_TOTAL})\W*", re.IGNORECASE)
# These two spare nearly every file a closer look.
_HAS_NUMBER = re.compile(rb"(?<![a-zA-Z^])\d")
_MAY_BE_TOTAL = re.compile(rf"\W*({_TOTAL})\b", re.IGNORECASE)
_HAS_WORD = re.compile(rb"[\w\x80-\xff]")
_BLANKS = frozenset({"", "-"})
_SAMPLE_BYTES, _SAMPLE_ROWS = 2**16, 20
_MARKS: tuple[DecimalMark, ...] = (".", ",")

Row = tuple[str, ...]


class Rows(Protocol):
    @property
    def lines(self) -> Integers: ...

    def select(self, records: slice | Mask) -> Self: ...

    def raw(self) -> pa.Array: ...

    def rough_text(self, row: int) -> bytes:
        """One row's values with anything but letters and digits between them."""


class TabularSource(TextSource):
    @abstractmethod
    def all_pieces(self, size: int) -> Iterator[Any]:
        """As `pieces`, with every row below the header. Each is `Rows`."""

    def pieces(self, size: int) -> Iterator[Any]:
        return self.only_data(self.all_pieces(size))

    def only_data(self, pieces: Iterator[Any], first: Rows | None = None) -> Iterator[Any]:
        """Without units and totals. `first` is the file's first piece, if these start later."""
        # A row is known by its line, which rows share where something else ends them.
        share_lines = not {"\r", "\n"} & set(self.options.row_delimiter or "\n")
        if self.options.units_and_totals == "keep" or share_lines:
            yield from pieces
            return
        units = None
        for number, piece in enumerate(pieces):
            if not number and self.options.header:
                has_number = _HAS_NUMBER.search((first or piece).rough_text(0))
                units = None if has_number else self._units_line
            tail = [piece.rough_text(row).decode(errors="replace") for row in _last_rows(piece)]
            total = self._total_line if any(map(_MAY_BE_TOTAL.match, tail)) else None
            for line, holds in ((units, "units"), (total, "totals")):
                if line and line in piece.lines:
                    piece = piece.select(piece.lines != line)
                    note = f"{self.label}, line {line} was left out as a row of {holds}."
                    self.notes = tuple(dict.fromkeys([*self.notes, note]))
            if len(piece.lines):
                yield piece

    def _cells(self, piece: Rows) -> list[tuple[int, Row]]:
        if not len(piece.lines):
            return []
        batch = self.split_fields(piece, range(len(self.fields())), keep_raw=False)
        columns = (
            [text or "" for text in trimmed(each).to_pylist()] for each in batch.rows.columns
        )
        return list(zip(batch.origin["line"].to_pylist(), zip(*columns, strict=True), strict=False))

    @cached_property
    def _first_rows(self) -> list[tuple[int, Row]]:
        rows: list[tuple[int, Row]] = []
        for piece in self.all_pieces(_SAMPLE_BYTES):
            rows += self._cells(piece.select(slice(2 * _SAMPLE_ROWS)))
            if len(rows) >= _SAMPLE_ROWS:
                break
        return rows[:_SAMPLE_ROWS]

    @cached_property
    def _units_line(self) -> int | None:
        if len(self._first_rows) < 2:
            return None
        line, row = self._first_rows[0]
        # The last of a few rows may be their total.
        below = [cells for _, cells in self._first_rows[1 : max(len(self._first_rows) - 1, 2)]]
        measured = _value_fields(below)
        filled = {at: cell for at, cell in enumerate(row) if not _IS_MISSING.fullmatch(cell)}
        words = [filled.pop(at) for at in measured if at in filled]
        if not words or any(map(_IS_VALUE.fullmatch, words)):
            return None
        units = [word for word in words if _IS_UNIT.fullmatch(word)]
        labels = [word for word in words if word in units or _IS_REMARK.fullmatch(word)]
        is_clear = not all(map(_IS_CODE.fullmatch, units))
        if not all(map(_IS_REMARK.fullmatch, filled.values())):
            # It has a name, or the like, as the rows below have.
            may_be = is_clear and len(words) > 1
        elif is_clear and labels == words and len(row) > 1:
            return line
        else:
            is_odd = len(set(words)) > 1 or bool(labels and _has_gap(row, below))
            may_be = is_clear or (is_odd and len(self._first_rows) > 2)
        looks = f"a row of units, as it has '{words[0][:40]}' above numbers"
        return self._in_doubt(line, looks) if may_be else None

    @cached_property
    def _total_line(self) -> int | None:
        last: list[tuple[int, Row]] = []
        for piece in self.all_pieces(PIECE_BYTES):
            if rows := _last_rows(piece):
                last = self._cells(piece.select(slice(rows[0], rows[-1] + 1))) or last
        if not last or not any(last[-1][1]):
            return None
        line, row = last[-1]
        (place, label), *others = [(at, cell) for at, cell in enumerate(row) if cell]
        above = [cells for at, cells in self._first_rows if at < line]
        if not above or not _MAY_BE_TOTAL.match(label):
            return None
        figures = {at: cell for at, cell in others if not _IS_MISSING.fullmatch(cell)}
        is_bare = bool(_IS_TOTAL.fullmatch(label))
        sample = above[len(above) > 1 :]  # the first may be of units
        is_misplaced = place in _value_fields(sample)
        are_numbers = all(map(_IS_VALUE.fullmatch, figures.values()))
        if not is_misplaced and not (are_numbers and _value_fields(sample)):
            return None
        terms = self._terms(figures, line) if are_numbers else {}
        adds_up = are_numbers and len(terms) == len(figures)
        # A firm can be called Total, and 1 and 2 can stand above its 3 by chance.
        digits = sum(sum(map(str.isdigit, figures[at])) for at in terms if terms[at] > 1)
        is_no_chance = digits > 1 and sum(terms.values()) > 2
        is_odd = is_misplaced or (len(above) > 1 and _has_gap(row, sample))
        if is_bare and adds_up and (is_no_chance or (is_odd and digits)):
            return line
        if is_misplaced and adds_up and len(row) > 1 and (is_bare or figures):
            return line
        may_be = (is_odd or digits) if is_bare else is_no_chance or (is_misplaced and above[1:])
        looks = f"a row of totals, as it is the last and has '{label[:40]}'"
        return self._in_doubt(line, looks) if may_be else None

    def _terms(self, figures: dict[int, str], line: int) -> dict[int, int]:
        """The figures that are their field's sum or mean, to the digits that they show.

        Each has the number of values other than zero in its sum. A mean has none: any value of
        a field is likely to be near it.
        """
        sums = {(at, mark): np.zeros(4) for at in figures for mark in _MARKS}
        for piece in self.all_pieces(PIECE_BYTES) if figures else ():
            batch = self.split_fields(piece, list(figures), keep_raw=False)
            is_total = raw_values(batch.origin["line"], np.int64) == line
            for (at, mark), found in sums.items() if len(batch) else ():
                text = batch.rows.column(list(figures).index(at))
                spelling = Spelling(replace(self.options, decimal=mark))
                numbers = fit(text, Column("", Kind.FLOAT), spelling).values.to_numpy(False)
                added = numbers[~is_total & np.isfinite(numbers)]
                found += added.sum(), len(added), (added != 0).sum(), numbers[is_total].sum()
        terms: dict[int, int] = {}
        for (at, mark), (total, count, not_zero, stated) in sums.items():
            places = sum(map(str.isdigit, figures[at].partition(mark)[2]))
            agrees = partial(math.isclose, stated, rel_tol=1e-12, abs_tol=0.51 * 0.1**places)
            if agrees(total):
                terms[at] = int(not_zero)
            elif places and count and agrees(total / count):
                terms.setdefault(at, 0)
        return terms

    def _in_doubt(self, line: int, looks: str) -> int:
        if self.options.units_and_totals == "skip":
            return line
        raise TunelabError(
            f"{self.label}, line {line} looks like {looks}. Add --units-and-totals skip to leave "
            "it out, or --units-and-totals keep if it is data."
        )


def _last_rows(piece: Rows) -> list[int]:
    """A few, of those that are not blank. A footer may follow the total."""
    rows = list(range(len(piece.lines))[-3:])
    if all(_HAS_WORD.search(piece.rough_text(row)) for row in rows):
        return rows
    return list(np.flatnonzero(~matches(piece.raw(), r"[[:space:][:punct:]]*"))[-3:])


def _has_gap(row: Row, others: Sequence[Row]) -> bool:
    """Whether the row leaves a field blank that all the others fill."""
    fields = zip(row, *others, strict=True)
    return any(cell in _BLANKS and _BLANKS.isdisjoint(cells) for cell, *cells in fields)


def _value_fields(rows: Sequence[Row]) -> list[int]:
    """The fields that hold numbers or dates, and nothing else."""
    columns = (
        [c for c in cells if not _IS_MISSING.fullmatch(c)] for cells in zip(*rows, strict=True)
    )
    return [
        at for at, cells in enumerate(columns) if cells and all(map(_IS_VALUE.fullmatch, cells))
    ]
