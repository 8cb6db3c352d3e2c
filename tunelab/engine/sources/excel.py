"""A sheet of an Excel or OpenDocument workbook. A row's line is its number in the sheet."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from tunelab.engine.batch import Batch
from tunelab.engine.convert import row_text
from tunelab.engine.convert.arrays import Integers, Mask, present, trimmed
from tunelab.engine.sources import xlsx
from tunelab.engine.sources.cells import text_columns
from tunelab.engine.sources.files import InputFile
from tunelab.engine.sources.header import field_names, find_header, require_header
from tunelab.engine.sources.lines import SAMPLE_RECORDS
from tunelab.engine.sources.tabular import TabularSource
from tunelab.errors import TunelabError, UsageError, suggest
from tunelab.file_options import FileOptions
from tunelab.targets.arrays import to_arrow

_BYTES_PER_CELL = 16
_CELLS_AT_ONCE = 100_000


@dataclass(frozen=True)
class _Rows:
    cells: pa.RecordBatch
    lines: Integers

    def select(self, records: slice | Mask) -> "_Rows":
        is_slice = isinstance(records, slice)
        cells = (
            self.cells[records] if is_slice else self.cells.filter(to_arrow(np.asarray(records)))
        )
        return _Rows(cells, self.lines[records])

    def raw(self) -> pa.Array:
        return row_text(self.cells)

    def rough_text(self, row: int) -> bytes:
        return ",".join(column[row].as_py() or "" for column in self.cells.columns).encode()


class ExcelSource(TabularSource):
    """A sheet has at most about a million rows, and is held in memory."""

    has_own_numbers = True

    def __init__(self, file: InputFile, options: FileOptions) -> None:
        super().__init__(file.label, options)
        self.has_names = options.header or bool(options.names)
        self._path = file.seekable_path()
        try:
            with self._path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
                sheet = self._choose_sheet(book)
                cells = self._with_leading_zeros(self._read_cells(sheet), sheet)
                self._note_missing_results(cells, sheet)
        except (CalamineError, BadZipFile, zlib.error, ParseError, ValueError) as error:
            raise TunelabError(f"Cannot read {self.label} as a workbook: {error}") from None
        used = [present(trimmed(text)) for text in cells.columns]
        rows = np.flatnonzero(np.any(used, axis=0))
        rows = rows[rows >= (options.skip_lines or 0)]
        if not len(rows):
            raise TunelabError(f"{self.label} is empty: it has no header and no rows.")
        first = int(rows[0])
        if options.header and options.skip_lines is None:
            sample = cells.slice(first, SAMPLE_RECORDS).columns
            top = list(zip(*(text.fill_null("").to_pylist() for text in sample), strict=True))
            index = find_header(top)
            first += index
            require_header(self.label, first + 1, top[index], top[index + 1 :])
        # Margins and spacer columns have neither a name nor a value.
        cells = cells.select([at for at, filled in enumerate(used) if filled[first:].any()])
        header = [(text[first].as_py() or "") if options.header else "" for text in cells.columns]
        self._names = field_names(self.label, header, options)
        rows = rows[rows >= first + options.header]
        self._rows = _Rows(cells.take(to_arrow(rows)), rows + 1)

    def _choose_sheet(self, book: CalamineWorkbook) -> CalamineSheet:
        if (wanted := self.options.sheet) is not None:
            for name in book.sheet_names:
                if name.strip().lower() == wanted.strip().lower():
                    return self._open_sheet(book, name)
            advice = suggest(wanted, book.sheet_names)
            raise UsageError(f"{self.label} has no sheet '{wanted}'. {advice}")
        sheets = [
            self._open_sheet(book, sheet.name)
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        ]
        filled = [sheet for sheet in sheets if sheet.height]
        # A cover or a page of notes has a single column or row.
        tables = [sheet for sheet in filled if sheet.height > 1 and sheet.width > 1] or filled
        if not tables:
            raise TunelabError(f"{self.label} is empty: it has no header and no rows.")
        if len(tables) > 1:
            names = ", ".join(sheet.name for sheet in tables)
            raise UsageError(f"{self.label} has several sheets: {names}. Choose one with --sheet.")
        return tables[0]

    def _open_sheet(self, book: CalamineWorkbook, name: str) -> CalamineSheet:
        xlsx.check_size(self._path, self.label, name)
        return book.get_sheet_by_name(name, load_merged_cells=False)

    def _with_leading_zeros(self, cells: pa.RecordBatch, sheet: CalamineSheet) -> pa.RecordBatch:
        """Postal codes and the like are often numbers, with a format that shows their zeros."""
        padded: dict[int, list[tuple[int, int]]] = defaultdict(list)
        left = (sheet.end or (0, 0))[1] + 1 - cells.num_columns
        for row, column, width in xlsx.padded_cells(self._path, sheet.name):
            if row < cells.num_rows and 0 <= column - left < cells.num_columns:
                padded[column - left].append((row, width))
        for position, widths in padded.items():
            texts = cells.column(position).to_pylist()
            for row, width in widths:
                if (texts[row] or "").isdecimal():
                    texts[row] = texts[row].zfill(width)
            cells = cells.set_column(position, str(position), pa.array(texts, pa.string()))
        return cells

    def _note_missing_results(self, cells: pa.RecordBatch, sheet: CalamineSheet) -> None:
        has_gaps = any(text.null_count for text in cells.columns)
        if has_gaps and (cell := xlsx.uncalculated_cell(self._path, sheet.name)):
            self.notes = (
                f"{self.label} has formulas with no saved result, first in {cell}, which were read "
                "as empty. Open and save it in a spreadsheet program to calculate them.",
            )

    def _read_cells(self, sheet: CalamineSheet) -> pa.RecordBatch:
        if not sheet.height:
            raise TunelabError(f"The sheet '{sheet.name}' of {self.label} is empty.")
        rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
        parts = []
        while some := list(islice(rows, _CELLS_AT_ONCE // sheet.width + 1)):
            columns = text_columns(some)
            parts.append(pa.record_batch(columns, names=[str(at) for at in range(len(columns))]))
        return pa.concat_batches(parts)

    def fields(self) -> list[str]:
        return self._names

    def estimate_rows(self) -> int:
        return len(self._rows.lines)

    def all_pieces(self, size: int) -> Iterator[_Rows]:
        step = max(size // (_BYTES_PER_CELL * len(self._names)), 1)
        starts = range(0, len(self._rows.lines), step)
        return (self._rows.select(slice(start, start + step)) for start in starts)

    def split_fields(self, piece: _Rows, positions: Sequence[int], keep_raw: bool) -> Batch:
        fields = [piece.cells.column(position) for position in positions]
        return self.text_batch(fields, piece.lines, piece.raw() if keep_raw else None, [])
