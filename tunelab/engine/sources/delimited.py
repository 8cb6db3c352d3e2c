"""Delimited files, with any separator."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from tunelab.engine.batch import Batch
from tunelab.engine.convert.arrays import Integers, matches
from tunelab.engine.convert.short_numbers import short_numbers
from tunelab.engine.sources import bits, limits
from tunelab.engine.sources.base import Request
from tunelab.engine.sources.delimiters import choose_delimiter, is_spaced
from tunelab.engine.sources.fields import Shortcut, begins_with, cut_field
from tunelab.engine.sources.files import InputFile
from tunelab.engine.sources.header import (
    field_names,
    find_header,
    is_underline,
    is_used,
    require_header,
)
from tunelab.engine.sources.lines import FOOTER, SAMPLE_BYTES, SAMPLE_RECORDS, LineSource, is_footer
from tunelab.engine.sources.records import Dialect, Piece
from tunelab.engine.sources.text import bad_records
from tunelab.errors import BadRow, TunelabError
from tunelab.file_options import FileOptions
from tunelab.targets.arrays import cut_out

_STRAY_QUOTE = (
    "a field starts with a quote that is not closed right before a separator. Double the quotes "
    'inside a quoted field, or use --quote "" if the file has no quoting'
)
_UNNAMED_FIELD = "has a value past the last field that the header names. Give that field a name"


class DelimitedSource(LineSource):
    def __init__(self, file: InputFile, options: FileOptions) -> None:
        super().__init__(file, options)
        quote = '"' if options.quote is None else options.quote
        lines = self.sample.decode(errors="replace").splitlines(keepends=True)
        declared = re.match(r'"?sep=(.)"?\W*$', lines[0] if lines else "", re.IGNORECASE)
        if declared:
            self.first_line = max(self.first_line, 2)
        sample = "".join(lines[self.first_line - 1 :])
        delimiter = (
            options.delimiter
            or (declared and declared[1])
            or choose_delimiter(sample, quote, options.header)
        )
        spaced = not options.delimiter and is_spaced(sample, delimiter)
        self.dialect = Dialect(delimiter.encode(), quote.encode(), self.row_delimiter(), spaced)
        self.likely_mark = {",": ".", ";": ","}.get(delimiter.strip())
        self._read_header()

    def fields(self) -> list[str]:
        return self._names

    def _read_header(self) -> None:
        records = self._first_records()
        rows = [[cell.decode(errors="replace") for cell in cells] for *_, cells in records]
        rows = [[] if re.fullmatch(FOOTER, "".join(row)) else row for row in rows]
        if not any(map(is_used, rows)):
            if not self.options.header:  # as bcp exports a table without rows
                self._names = list(self.options.names or ())
                self._width = max(len(self._names), 1)
                return
            raise TunelabError(f"{self.label} is empty: it has no header and no rows.")
        if not self.options.header:
            widths = [len(row) for row in rows if is_used(row)]
            self._width = max(widths, key=widths.count)
            names = [""] * self._width
        else:
            index = find_header(rows)
            if self.options.skip_lines is not None:
                index = next(at for at, row in enumerate(rows) if is_used(row))
            line, has_stray_quote, cells = records[index]
            if has_stray_quote:
                raise BadRow(self.label, line, None, None, _STRAY_QUOTE)
            names = [self.decode_header(cell, line) for cell in cells]
            is_underlined = index + 1 < len(rows) and is_underline(rows[index + 1], names)
            self.skipped_records = index + 1 + is_underlined
            rows = [row for row in rows[self.skipped_records :] if is_used(row)]
            if self.options.skip_lines is None:
                require_header(self.label, line, names, rows)
            self._width = _data_width(names, rows)
        # A separator at the end of each line, or a spreadsheet's spare columns, make no field.
        names += [""] * (self._width - len(names))
        while len(names) > max(len(self.options.names or ()), 1) and not names[-1].strip():
            if not self.options.header or any(
                is_used(row[len(names) - 1 : len(names)]) for row in rows if len(row) == self._width
            ):
                break
            names.pop()
        self._names = field_names(self.label, names, self.options)

    def _first_records(self) -> list[tuple[int, bool, list[bytes]]]:
        """For each of the first records: its line, whether it has a stray quote, and its fields."""
        records: list[tuple[int, bool, list[bytes]]] = []
        quote, step, size, used = self.dialect.quote, len(self.dialect.delimiter), 0, 0
        for piece in self.all_pieces(SAMPLE_BYTES):
            delimiters = bits.positions(piece.delimiters)
            firsts, lasts = np.searchsorted(delimiters, [piece.starts, piece.ends])
            facts = (piece.starts, piece.ends, firsts, lasts, piece.lines, piece.has_stray_quote())
            for start, end, first, last, line, has_stray_quote in np.transpose(facts).tolist():
                if not used:
                    limits.check_columns(self.label, last - first + 1)
                cuts = delimiters[first : min(last, first + limits.COLUMNS + 1)].tolist()
                starts = [start, *(cut + step for cut in cuts[: limits.COLUMNS])]
                cells = [piece.data[a:b] for a, b in zip(starts, [*cuts, end], strict=False)]
                if self.dialect.spaced:
                    cells = [cell.removeprefix(b" ") for cell in cells]
                cells = [
                    cell[1:-1].replace(quote * 2, quote) if quote and cell[:1] == quote else cell
                    for cell in cells
                ]
                records.append((line, bool(has_stray_quote), cells))
                used, size = used + any(cells), size + end - start
                # A spreadsheet can save a million empty rows below a few filled ones.
                is_long = (used > 20 and size > SAMPLE_BYTES) or (used and len(records) > 5000)
                if used >= SAMPLE_RECORDS or is_long:
                    return records
        return records

    def split_fields(self, piece: Piece, positions: Sequence[int], keep_raw: bool) -> Batch:
        return self._split(piece, positions, keep_raw, [None] * len(positions))

    def split_requested(
        self, piece: Piece, positions: Sequence[int], keep_raw: bool, request: Request
    ) -> Batch:
        if re.search(r"\d", self.options.null or ""):  # a number that stands for NULL
            return self.split_fields(piece, positions, keep_raw)
        shortcuts = [
            partial(short_numbers, column=column, spelling=self.spelling(at, request.fast_parse))
            for at, column in zip(positions, request.columns, strict=True)
        ]
        return self._split(piece, positions, keep_raw, shortcuts)

    def _split(
        self,
        piece: Piece,
        positions: Sequence[int],
        keep_raw: bool,
        shortcuts: Sequence[Shortcut | None],
    ) -> Batch:
        rejects: list[pa.RecordBatch] = []
        piece = self.decodable(piece, rejects)
        if len(piece.strays):
            piece = self.without(piece, piece.has_stray_quote(), _STRAY_QUOTE, rejects)
        if self.dialect.spaced:
            piece = piece.select(~matches(piece.raw(), self._blank))
        piece, cuts = self._separators(piece, rejects)
        if len(self._names) < self._width:
            tails = cut_out(piece.data, cuts[len(self._names) - 1], piece.ends)
            used = ~matches(tails, f'({self._blank}|"")*')
            piece, cuts = self.without(piece, used, _UNNAMED_FIELD, rejects), cuts[:, ~used]
        fields = []
        for position, shortcut in zip(positions, shortcuts, strict=True):
            starts = cuts[position - 1] + len(self.dialect.delimiter) if position else piece.starts
            ends = cuts[position] if position < len(cuts) else piece.ends
            if self.dialect.spaced and position:
                starts += begins_with(b" ", piece, starts, ends - starts)
            fields.append(cut_field(piece, starts, ends, self.dialect.quote, shortcut))
        return self.text_batch(fields, piece.lines, piece.raw() if keep_raw else None, rejects)

    def _separators(self, piece: Piece, rejects: list[pa.RecordBatch]) -> tuple[Piece, Integers]:
        """The records with the right number of fields: their first separators, their seconds..."""
        step = len(self.dialect.delimiter)
        last_places = np.maximum(piece.ends - (step - 1), piece.starts)
        counts = bits.count_between(piece.delimiters, piece.starts, last_places) + 1
        keep = piece.ends - piece.starts > (counts - 1) * step
        if (alone := keep & (counts == 1)).any():
            keep &= ~is_footer(piece, alone)
        if len(wrong := np.flatnonzero(keep & (counts != self._width))):
            keep[wrong] = False
            wrong = wrong[~matches(piece.select(wrong).raw(), self._blank)]
        for count in set(counts[wrong].tolist()):
            guilty = piece.select(wrong[counts[wrong] == count])
            reason = self._miscount(count)
            rejects.append(bad_records(self.label, guilty.lines, reason, guilty.raw()))
        piece = piece if keep.all() else piece.select(keep)
        return piece, bits.following(piece.delimiters, piece.starts, self._width - 1)

    @property
    def _blank(self) -> str:
        return rf"(\s|{re.escape(self.dialect.delimiter.decode())})*"

    def _miscount(self, count: int) -> str:
        found = f"{count} field{'s' if count > 1 else ''}"
        expected = f"{self._width} {'are' if self._width > 1 else 'is'} expected"
        return (
            f"{found} where {expected}. Check the row's separators and quotes, and the file's "
            f"--delimiter (now {self.dialect.delimiter.decode()!r}) and --skip-lines"
        )


def _data_width(header: list[str], rows: list[list[str]]) -> int:
    """The header's width, unless either it or all the rows have one more separator at the end."""
    named = len(header) - (not header[-1].strip())
    if rows and all(len(row) == len(header) + 1 and not row[-1].strip() for row in rows):
        return len(header) + 1
    return named if rows and all(len(row) == named for row in rows) else len(header)
