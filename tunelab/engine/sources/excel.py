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
from tunelab.engine.convert.fitted import Fault
from tunelab.engine.sources import limits, xlsx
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
_UNCALCULATED = (
    "a formula with no saved result, since the program that wrote the workbook did not calculate "
    "it. Open the file in Excel or LibreOffice and save it, or have the program write values"
)


@dataclass(frozen=True)
class _Rows:
    cells: pa.RecordBatch
    lines: Integers
    uncalculated: Mask  # by row and column

    def select(self, records: slice | Mask) -> "_Rows":
        is_slice = isinstance(records, slice)
        cells = (
            self.cells[records] if is_slice else self.cells.filter(to_arrow(np.asarray(records)))
        )
        return _Rows(cells, self.lines[records], self.uncalculated[records])

    def raw(self) -> pa.Array:
        return row_text(self.cells)

    def rough_text(self, row: int) -> bytes:
        return ",".join(column[row].as_py() or "" for column in self.cells.columns).encode()


def _first_column(cells: pa.RecordBatch, sheet: CalamineSheet) -> int:
    """calamine gives the empty rows above a sheet's cells, but not the columns left of them."""
    return int((sheet.end or (0, 0))[1] + 1 - cells.num_columns)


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
                cells, uncalculated = self._with_uncalculated(cells, sheet)
        except (CalamineError, BadZipFile, zlib.error, ParseError, ValueError) as error:
            raise TunelabError(f"Cannot read {self.label} as a workbook: {error}") from None
        used = np.array([present(trimmed(text)) for text in cells.columns]) | uncalculated.T
        rows = np.flatnonzero(used.any(axis=0))
        rows = rows[rows >= (options.skip_lines or 0)]
        if not len(rows):
            raise TunelabError(f"{self.label} is empty: it has no header and no rows.")
        first = int(rows[0])
        if options.header and options.skip_lines is None:
            sample = cells.slice(first, SAMPLE_RECORDS).columns
            texts = np.array([text.fill_null("").to_pylist() for text in sample], object).T
            top = np.where(uncalculated[first : first + len(texts)], "#N/A", texts).tolist()
            index = find_header(top)
            first += index
            require_header(self.label, first + 1, top[index], top[index + 1 :])
        # Margins and spacer columns have neither a name nor a value.
        kept = np.flatnonzero(used[:, first:].any(axis=1)).tolist()
        cells, uncalculated = cells.select(kept), uncalculated[:, kept]
        if options.header and not options.names and uncalculated[first].any():
            raise TunelabError(f"{self.label}, line {first + 1}: the header has {_UNCALCULATED}.")
        header = [(text[first].as_py() or "") if options.header else "" for text in cells.columns]
        self._names = field_names(self.label, header, options)
        rows = rows[rows >= first + options.header]
        self._rows = _Rows(cells.take(to_arrow(rows)), rows + 1, uncalculated[rows])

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
        left = _first_column(cells, sheet)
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

    def _with_uncalculated(
        self, cells: pa.RecordBatch, sheet: CalamineSheet
    ) -> tuple[pa.RecordBatch, Mask]:
        """calamine takes such formulas for empty, and so leaves out rows and columns of them."""
        found = xlsx.uncalculated_cells(self._path, sheet.name)
        rows, columns = np.fromiter(found, np.dtype((np.int64, 2))).T
        own = dict(enumerate(cells.columns, _first_column(cells, sheet)))
        places = np.union1d(list(own), columns)
        height = max(cells.num_rows, int(rows.max(initial=0)) + 1)
        if len(rows) and height * len(places) > limits.SHEET_CELLS:
            raise ValueError(f"its formulas span more than {limits.SHEET_CELLS:,} cells")
        uncalculated = np.zeros((height, len(places)), bool)
        uncalculated[rows, places.searchsorted(columns)] = True
        if uncalculated.shape != cells.shape:
            empty = pa.nulls(height, pa.string())
            texts = (own.get(place, empty) for place in places)
            padded = [pa.concat_arrays([text, empty[len(text) :]]) for text in texts]
            cells = pa.record_batch(padded, names=list(map(str, places)))
        return cells, uncalculated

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

    def lost_values(self, piece: _Rows, positions: Sequence[int]) -> dict[int, Fault]:
        lost = piece.uncalculated[:, positions]
        fields = np.flatnonzero(lost.any(axis=0)).tolist()
        return {at: Fault(np.flatnonzero(lost[:, at]), _UNCALCULATED) for at in fields}

    def split_fields(self, piece: _Rows, positions: Sequence[int], keep_raw: bool) -> Batch:
        fields = [piece.cells.column(position) for position in positions]
        return self.text_batch(fields, piece.lines, piece.raw() if keep_raw else None, [])
