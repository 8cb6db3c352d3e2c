"""Tables as people lay them out, with a row of units below the header or of totals at the end.

Such a row is left out where it is plainly that, and else refused: loaded, it would be a false
row, and would turn a new table's numbers into text.
"""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa

from tunelab.columns import Column, Kind
from tunelab.engine.convert.arrays import Integers, Mask, matches, trimmed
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
    r"|(unit|piece|item|hour|day|year|second|minute|dollar|euro|met(er|re)|(kilo)?gram)s?|percent"
)
_IS_UNIT = re.compile(
    rf"\(\D.*\)|\[.+\]|(in |per )?({_UNIT})[²³23]?(( ?/ ?| per )\w+)?", re.IGNORECASE
)
_IS_VALUE = re.compile(r"[-+−(]?[$€£¥]? ?[.,]?\d[\d\s.,:/'’TZeE+)-]*[%$€£¥]?")
_IS_MISSING = re.compile(
    r"|-+|\?|n/?a|n\.a\.|#.*|null|\\n|none|nan|-?inf\w*|unknown", re.IGNORECASE
)
# These two spare nearly every file a closer look.
_HAS_NUMBER = re.compile(rb"(?<![a-zA-Z^])\d")
_MAY_BE_TOTAL = re.compile(rf"\W*({_TOTAL})\b", re.IGNORECASE)
_HAS_WORD = re.compile(rb"[\w\x80-\xff]")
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
        if self.options.units_and_totals == "keep":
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
        words = [row[at] for at in _value_fields(below) if not _IS_MISSING.fullmatch(row[at])]
        if not words or any(map(_IS_VALUE.fullmatch, words)):
            return None
        if all(_IS_UNIT.fullmatch(cell) or _IS_MISSING.fullmatch(cell) for cell in row):
            return line
        if any(map(_IS_UNIT.fullmatch, words)) or (len(set(words)) > 1 and len(below) > 1):
            return self._in_doubt(
                line, f"a row of units, as it has '{words[0][:40]}' above numbers"
            )
        return None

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
        is_misplaced = place in _value_fields(above[len(above) > 1 :])
        are_numbers = all(map(_IS_VALUE.fullmatch, figures.values()))
        # That 1 and 2 stand above 3 may be chance.
        is_telling = is_misplaced or len(figures) * (len(above) - 1) > 1
        if are_numbers and is_telling and self._add_up(figures, line):
            return line
        is_bare = re.fullmatch(rf"\W*({_TOTAL})\W*", label, re.IGNORECASE)
        if is_misplaced or (is_bare and are_numbers and _value_fields(above[-1:])):
            return self._in_doubt(
                line, f"a row of totals, as it is the last and has '{label[:40]}'"
            )
        return None

    def _add_up(self, figures: dict[int, str], line: int) -> bool:
        """Whether each figure is the sum or the mean of its field, to the digits that it shows."""
        sums = {(at, mark): np.zeros(3) for at in figures for mark in _MARKS}
        for piece in self.all_pieces(PIECE_BYTES) if figures else ():
            batch = self.split_fields(piece, list(figures), keep_raw=False)
            is_total = raw_values(batch.origin["line"], np.int64) == line
            for (at, mark), found in sums.items() if len(batch) else ():
                text = batch.rows.column(list(figures).index(at))
                spelling = Spelling(replace(self.options, decimal=mark))
                numbers = fit(text, Column("", Kind.FLOAT), spelling).values.to_numpy(False)
                summed = numbers[~is_total & ~np.isnan(numbers)]
                found += summed.sum(), len(summed), numbers[is_total].sum()

        def agrees(at: int, mark: DecimalMark) -> bool:
            added, count, stated = sums[at, mark]
            digits = sum(map(str.isdigit, figures[at].partition(mark)[2]))
            results = [added, added / max(count, 1)] if digits else [added]
            return bool(np.isclose(results, stated, rtol=1e-12, atol=0.51 / 10**digits).any())

        return all(any(agrees(at, mark) for mark in _MARKS) for at in figures)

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


def _value_fields(rows: Sequence[Row]) -> list[int]:
    """The fields that hold numbers or dates, and nothing else."""
    columns = (
        [c for c in cells if not _IS_MISSING.fullmatch(c)] for cells in zip(*rows, strict=True)
    )
    return [
        at for at, cells in enumerate(columns) if cells and all(map(_IS_VALUE.fullmatch, cells))
    ]
