"""What calamine does not tell of an .xlsx file: a sheet's size beforehand, formats and formulas."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element, fromstring

from tunelab.engine.sources import limits
from tunelab.errors import TunelabError

_BLOCK_BYTES = 4 * 2**20
_FORMULA = r"f(?<=[<:]f)[\s/>][^<]*+(?:</[\w:]*f>\s*)?"
_NO_VALUE = r"(?:<[\w:]*v\s*(?:/>|>\s*</[\w:]*v>)\s*)?"
# This starts at a rare letter, and so spares most sheets a look at each cell.
_EMPTY_FORMULA = re.compile(rf"{_FORMULA}{_NO_VALUE}</[\w:]*c>")
# A formula's result may be empty text: its cell then has the type "str", and an empty value.
_UNCALCULATED = re.compile(
    r"""<(?:\w+:)?c(?=\s)(?=[^>]*\sr=["'](?P<place>\w+))(?P<text>[^>]*\st=["']str)?+[^>]*+>\s*"""
    rf"<(?:\w+:)?{_FORMULA}(?(text)|{_NO_VALUE})</[\w:]*c>"
)
_STYLE = re.compile(r"""\ss=["'](\d+)""")


def check_size(path: Path, label: str, sheet: str) -> None:
    """calamine holds every cell from the first to the last, and ends the process if it cannot."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > limits.WORKBOOK_BYTES:
            raise TunelabError(
                f"{label} unpacks to more than the limit of {limits.WORKBOOK_BYTES // 2**30} GB. "
                "Save the sheet as CSV."
            )
        if not (part := _sheet_part(archive, sheet)):
            return
        with archive.open(part) as stream:
            stated = re.search(rb'dimension ref="(?:\w+:)?([A-Z]+\d+)"', stream.read(4096))
        rows, columns = _place(stated[1].decode()) if stated else (0, 0)
        if (rows + 1) * (columns + 1) <= limits.SHEET_CELLS:
            return
        # The stated size includes cells that have only a format.
        rows = columns = 0
        for row, column, _ in _cells(archive, part):
            rows, columns = max(rows, row + 1), max(columns, column + 1)
            if rows * columns > limits.SHEET_CELLS:
                raise TunelabError(
                    f"The sheet '{sheet}' of {label} spans {rows:,} rows and {columns:,} columns, "
                    f"past the limit of {limits.SHEET_CELLS:,} cells. Delete any stray cell far "
                    "from the table, or save the sheet as CSV."
                )


def padded_cells(path: Path, sheet: str) -> Iterator[tuple[int, int, int]]:
    """The row, column and width of each number that has a format such as 00000."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        styles = _parsed(archive, "xl/styles.xml")
        formats = {
            each.get("numFmtId"): len(code)
            for each in styles.iterfind("{*}numFmts/*")
            if re.fullmatch("00+", code := each.get("formatCode", ""))
        }
        widths = {
            str(number): formats[style.get("numFmtId")]
            for number, style in enumerate(styles.iterfind("{*}cellXfs/*"))
            if style.get("numFmtId") in formats
        }
        if widths and (part := _sheet_part(archive, sheet)):
            padded = rf"""(?=[^>]*\ss=["'](?:{"|".join(widths)})["'])(?![^>]*\st=["'][^n])"""
            for row, column, tag in _cells(archive, part, padded):
                yield row, column, widths[_STYLE.findall(tag)[0]]


def uncalculated_cells(path: Path, sheet: str) -> Iterator[tuple[int, int]]:
    """The row and column of each formula with no result, as programs that write them leave it."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        part = _sheet_part(archive, sheet)
        for rows in _rows(archive, part) if part else ():
            if _EMPTY_FORMULA.search(rows):
                yield from (_place(found["place"]) for found in _UNCALCULATED.finditer(rows))


def _parsed(archive: zipfile.ZipFile, part: str) -> Element:
    return fromstring(archive.read(part)) if part in archive.namelist() else Element("missing")


def _sheet_part(archive: zipfile.ZipFile, sheet: str) -> str | None:
    """None for the other formats that are ZIP archives."""
    for each in _parsed(archive, "xl/workbook.xml").iterfind("{*}sheets/*"):
        ids = [value for name, value in each.items() if name.endswith("}id")]
        for link in _parsed(archive, "xl/_rels/workbook.xml.rels"):
            if each.get("name") == sheet and link.get("Id") in ids:
                part = str(PurePosixPath("xl", link.get("Target", ""))).lstrip("/")
                return part if part in archive.namelist() else None
    return None


def _cells(archive: zipfile.ZipFile, part: str, having: str = "") -> Iterator[tuple[int, int, str]]:
    """The place and tag of each that has a value, says where it is, and matches `having`."""
    cell = re.compile(
        rf"""<(?:\w+:)?c(?=\s){having}[^>]*\sr=["']([A-Za-z]+\d+)[^>]*(?<!/)>(?!\s*</)"""
    )
    for rows in _rows(archive, part):
        yield from ((*_place(found[1]), found[0]) for found in cell.finditer(rows))


def _rows(archive: zipfile.ZipFile, part: str) -> Iterator[str]:
    """A sheet's text, cut at the ends of rows so that no cell is."""
    with archive.open(part) as stream:
        text = ""
        while block := stream.read(_BLOCK_BYTES).decode("latin-1"):
            rows, _, text = (text + block).rpartition("row>")
            yield rows
            if len(text) > limits.RECORD_BYTES:
                raise ValueError("a row is too long")


def _place(reference: str) -> tuple[int, int]:
    """B3 is row 2 and column 1."""
    letters, column = reference.rstrip("0123456789"), 0
    for letter in letters.upper():
        column = column * 26 + ord(letter) - ord("A") + 1
    return int(reference[len(letters) :]) - 1, column - 1
