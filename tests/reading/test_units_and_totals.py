"""A row of units below the header, or of totals at the end, is no data."""

from pathlib import Path

import pytest

from tests.reading.support import read, saved
from tests.reading.test_formats import workbook
from tests.support.commands import tunelab
from tunelab import api
from tunelab.columns import Kind
from tunelab.errors import TunelabError

HEADER, *ROWS = [("id", "name", "weight"), (1, "a", 1.25), (2, "b", 2.5), (3, "c", 10)]


def as_csv(rows, separator=",", **options):
    lines = [separator.join("" if cell is None else str(cell) for cell in row) for row in rows]
    text = "\n".join(lines) + f"\n{separator * 2}" * 9
    return saved(text.replace(".", ",") if separator == ";" else text, **options)


def as_fixed_width(rows, **options):
    text = "\n".join("".join(f"{cell or '':<12}" for cell in row) for row in rows)
    return saved(text, widths="12,12,12", **options)


FORMATS = {
    "csv": as_csv,
    "decimal commas": lambda rows, **options: as_csv(rows, ";", **options),
    "fixed width": as_fixed_width,
    "excel": lambda rows, **options: saved(workbook(a=rows), "a.xlsx", **options),
}
each_format = pytest.mark.parametrize("save", FORMATS.values(), ids=FORMATS)


@each_format
@pytest.mark.parametrize(
    ("units", "totals"),
    [
        ([(None, None, "kg")], []),
        ([("#", "-", "(tonnes)")], [("Total", None, 13.75)]),
        ([], [(None, "Grand total:", 13.8)]),
        ([], [(), ("SUMME", None, None)]),
    ],
)
def test_units_and_totals_give_the_clean_files_rows(save, units, totals):
    clean = read(save([HEADER, *ROWS])).rows
    source = save([HEADER, *units, *ROWS, *totals])
    assert read(source).rows == clean
    assert len(read(source, [Kind.TEXT] * 3, piece_bytes=8).rows) == 3


@each_format
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*ROWS, ("Total", None, 99)], "line 5 looks like a row of totals"),
        ([*ROWS, (None, "Total", 99)], "line 5 looks like a row of totals"),
        ([("number", "words", "stone"), *ROWS], "line 2 looks like a row of units"),
    ],
)
def test_a_row_in_doubt_is_named_and_can_be_skipped_or_kept(save, rows, message):
    with pytest.raises(TunelabError, match=message):
        read(save([HEADER, *rows]))
    assert read(save([HEADER, *rows], units_and_totals="skip")).values == [1, 2, 3]
    assert len(read(save([HEADER, *rows], units_and_totals="keep")).rows) == 4


@pytest.mark.parametrize(
    "text",
    [
        "title,year\nAlien,1979\nHeat,1995\nTotal Recall,1990",
        "firm,seat,staff\nBP,London,1\nEni,Rome,2\nTotal,Paris,3",
        "firm,staff\nBP,1\nTotal,1\nEni,2",
        "name,size\nx,N/A\ny,1\nz,2",
        "unit,word\nkg,m\ng,sum\ntotal,s",
    ],
)
def test_data_that_resembles_them_is_loaded(text):
    assert len(read(saved(text)).rows) == 3


def test_a_load_and_a_package_name_the_rows_that_they_leave_out():
    as_csv([HEADER, (None, None, "kg"), *ROWS, ("Total", None, 13.75)])
    notes = [
        "data.csv, line 2 was left out as a row of units.",
        "data.csv, line 6 was left out as a row of totals.",
    ]
    assert api.load("data.csv", "sqlite:///a.db", "t").notes == notes
    Path("p.yaml").write_text(
        "connections: {db: 'sqlite:///a.db'}\n"
        "tasks: [{name: copy, flow: [{read: data.csv}, {load: t}]}]"
    )
    printed = tunelab("run", "p.yaml").stdout
    assert all(note in printed for note in notes)
