"""Delimited files: their records, their lines, and the ways in which people save them."""

import bz2
import csv
import datetime as dt
import gzip
import io
import lzma
import pickle
import zipfile
from decimal import Decimal
from types import SimpleNamespace

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.reading.support import IGNORE, REDIRECT, read, read_text, saved
from tunelab.columns import Column, Kind
from tunelab.engine.sources import limits, open_file
from tunelab.engine.sources.base import Request
from tunelab.errors import BadRow, TunelabError, UsageError
from tunelab.file_options import FileOptions

CLEAN = "id,name,total,day\n1,Zoë,1234.50,2024-03-15\n2,Bo,0.25,2024-01-02\n"
ROWS = [
    (1, "Zoë", Decimal("1234.50"), dt.date(2024, 3, 15)),
    (2, "Bo", Decimal("0.25"), dt.date(2024, 1, 2)),
]


def zipped(*contents):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, content in enumerate(contents):
            archive.writestr(f"{number}.csv", content)
    return buffer.getvalue()


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "end-of-file mark": CLEAN + "\x1a",
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "carets": CLEAN.replace(",", "^"),
    "hive": CLEAN.replace(",", "\x01"),
    "double pipes": CLEAN.replace(",", "||"),
    "pipes and tildes": CLEAN.replace(",", "|~|"),
    "sqlcmd": CLEAN.replace("day\n", "day\n--,----,-----,---\n") + "\n(2 rows affected)\n",
    "ssms": CLEAN + "\n(2 row(s) affected)\n\nCompletion time: 2024-03-01T10:00:00.12+01:00\n",
    "psql": CLEAN.replace(",", "|") + "(2 rows)\n",
    "space after commas": CLEAN.replace(",", ", "),
    "spaces and quotes": CLEAN.replace(",", ", ").replace("Zoë", '"Zoë"').replace(" Bo", '"Bo"'),
    "german": "id;name;total;day\n1;Zoë;1.234,50;15.03.2024\n2;Bo;0,25;02.01.2024\n",
    "american": 'id,name,total,day\n1,Zoë,"1,234.50",3/15/2024\n2,Bo,0.25,1/2/2024\n',
    "british": "id,name,total,day\n1,Zoë,1234.50,15/03/2024\n2,Bo,0.25,02/01/2024\n",
    "sep line": "sep=~\r\n" + CLEAN.replace(",", "~"),
    "title": "Orders\n" + CLEAN,
    "title with commas": "Orders, all regions\nPrinted on March 1, 2024\n\n" + CLEAN,
    "padded title": "Orders,,,\n,,,\n" + CLEAN,
    "comment": "# exported, daily\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "spaces in the header": CLEAN.replace("id,name", " id ,name "),
    "spare columns": CLEAN.replace("\n", ",,\n"),
    "rows end with a comma": CLEAN.replace("5\n", "5,\n").replace("2\n", "2,\n"),
    "header ends with a comma": CLEAN.replace("day", "day,"),
    "all quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "gzip": gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode("utf-16")),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(CLEAN),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(content):
    outcome = read(saved(content))
    assert (outcome.names, outcome.rows) == (["id", "name", "total", "day"], ROWS)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16-le"), {"encoding": "utf-16-le"}),
        (CLEAN.replace(",", "\t"), {"delimiter": "\\t"}),
        (
            CLEAN.replace(",", "||").replace("\n", "|;\n"),
            {"delimiter": "||", "row_delimiter": "|;\n"},
        ),
        (CLEAN.replace(",", "§"), {"delimiter": "§"}),
        (CLEAN.replace("Bo", "'Bo'"), {"quote": "'"}),
        ("a,b,c,d\n" + CLEAN, {"skip_lines": 1}),
        (CLEAN.partition("\n")[2], {"header": False}),
    ],
)
def test_options_say_what_a_file_cannot(content, options):
    assert read(saved(content, **options)).rows == ROWS


def test_standard_input_can_be_inferred_and_then_read(monkeypatch):
    monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=io.BytesIO(SAVED["gzip"])))
    source = open_file("-", FileOptions())
    assert (source.label, read(source).rows) == ("standard input", ROWS)


def test_a_source_and_its_splits_can_be_pickled():
    source = saved(SAVED["british"])
    request = Request(("day",), (Column("day", Kind.DATE),))
    read(source)
    copy, splits = pickle.loads(pickle.dumps((source, list(source.splits(request)))))
    days = [day for split in splits for day in copy.read(split, request).rows[0].to_pylist()]
    assert days == [row[3] for row in ROWS]


def test_a_field_that_is_not_requested_is_not_converted():
    assert read(saved("a,b\nx,1\n"), [Column("b", Kind.INTEGER)]).rows == [(1,)]
    assert read(saved("a,b\nx,1\n"), []).lines == [2]
    with pytest.raises(UsageError, match="Did you mean 'name'"):
        read(saved(CLEAN), [Column("nme", Kind.TEXT)])


def test_unnamed_and_repeated_fields_get_distinct_names():
    assert saved(",a,A,a_2\n1,2,3,4\n").fields() == ["column1", "a", "A_2", "a_2_2"]


def test_a_null_word_is_null_in_every_kind_of_column():
    assert read(saved("a,b\n\\N,\\N\n1,x\n", null="\\N")).rows == [(None, None), (1, "x")]


def test_lines_are_physical_and_rejected_rows_keep_their_text():
    content = 'Title here\n\nid,t\n1,"a\nb"\n\nx,"c\r\nd"\n3\n4,e,f\n5,g\n'
    outcome = read(saved(content), [Kind.INTEGER, Kind.TEXT], REDIRECT, keep_raw=True)
    assert (outcome.lines, outcome.raw) == ([4, 11], ['1,"a\nb"', "5,g"])
    assert [(row["line"], row["column"], row["raw"]) for row in outcome.rejected] == [
        (7, "id", 'x,"c\r\nd"'),
        (9, None, "3"),
        (10, None, "4,e,f"),
    ]


@pytest.mark.parametrize("rows", ["1,x\nx,1\n1\n", "1\n1,x\n", '1,"x\ny,1\n'])
def test_the_first_bad_line_is_the_one_reported(rows):
    with pytest.raises(BadRow, match=r"data\.csv, line 3\b"):
        read(saved("a,b\n1,1\n" + rows), [Kind.INTEGER, Kind.INTEGER])


def test_a_stray_quote_spoils_only_its_own_line():
    outcome = read_text(saved('a,b\n1,"open\n2,5 in\n3,"shut"\n4,5" nail\n5,"x"y\n6,"end'), IGNORE)
    assert outcome.rows == [("2", "5 in"), ("3", "shut"), ("4", '5" nail')]
    assert outcome.rejected_lines == [2, 6, 7]
    assert read_text(saved('a,b\n1,"x"y\n', quote="")).rows == [("1", '"x"y')]


def test_a_value_in_a_spare_column_is_not_dropped():
    outcome = read_text(saved("a,b,\n" + "1,2,\n" * 200 + "1,2,3\n"), REDIRECT)
    assert (len(outcome.rows), outcome.rejected_lines) == (200, [202])


def test_bytes_that_are_not_utf8_name_their_line_and_the_option():
    source = saved(CLEAN.encode("cp1252"))
    with pytest.raises(BadRow, match=r"line 2: .*not UTF-8.*--encoding"):
        read(source)
    outcome = read(source, policy=REDIRECT)
    assert (outcome.rows, outcome.rejected[0]["raw"]) == (ROWS[1:], "1,Zo\\xeb,1234.50,2024-03-15")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf\n\n", "is empty"),
        (CLEAN.encode("utf-16-le"), "--encoding utf-16-le"),
        (CLEAN.encode("utf-16")[:-1], "--encoding"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged or incomplete"),
        (zipped(CLEAN, CLEAN), "holds 2 files"),
        ("a," * limits.COLUMNS + "a\n", "limit of 16,384 fields"),
    ],
    ids=range(7),
)
def test_a_file_that_cannot_be_read_says_why(content, message):
    with pytest.raises(TunelabError, match=message):
        read(saved(content))


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "utf-9"},
        {"time_zone": "Mars/Base"},
        {"delimiter": ""},
        {"quote": "''"},
        {"date_order": "dym"},
        {"widths": "1,x"},
        {"names": "a,b"},
    ],
)
def test_a_wrong_option_is_named(options):
    with pytest.raises(UsageError, match="--" + next(iter(options)).replace("_", "-")):
        saved(CLEAN, **options)


def test_a_record_past_the_limit_is_refused_but_an_unclosed_quote_is_one_bad_row(monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 1000)
    with pytest.raises(BadRow, match=r"line 3: .*longer than the limit"):
        read_text(saved("a,b\n1,2\n3," + "x" * 5000 + "\n"), piece_bytes=100)
    outcome = read_text(saved('a,b\n1,"2\n' + "3,4\n" * 900), REDIRECT, piece_bytes=100)
    assert (len(outcome.rows), outcome.rejected_lines) == (900, [2])


def test_an_unclosed_quote_does_not_make_the_rest_of_the_file_one_piece():
    source = saved('a,b\n1,"2\n' + "3,4\n" * 900)
    assert max(map(len, source.pieces(100))) <= 75


def test_a_field_longer_than_a_piece_is_read_whole():
    text = 'line, "one"\n' * 400_000
    content = 'a,b\n1,"{}"\n2,x\n'.format(text.replace('"', '""'))
    outcome = read(saved(content))
    assert (outcome.rows == [(1, text), (2, "x")], outcome.lines) == (True, [2, 400_003])


FIELD = st.text('ab,;"\r\n é|', max_size=6)


@given(
    st.lists(st.tuples(FIELD, FIELD, FIELD).filter(any), max_size=8),
    st.sampled_from(",;|\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-16"]),
    st.integers(1, 40),
)
def test_what_the_csv_module_writes_reads_back(rows, delimiter, quoting, encoding, size):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("a", "b", "c"), *rows])
    outcome = read_text(saved(text.getvalue().encode(encoding)), piece_bytes=size)
    assert [tuple(value or "" for value in row) for row in outcome.rows] == rows


@settings(max_examples=150)
@given(st.data(), st.sampled_from([(",", None), ("||", None), ("+|", "&|\r\n"), (",", "\r\n")]))
def test_results_do_not_depend_on_where_pieces_are_cut(data, separators):
    delimiter, row_delimiter = separators
    end = row_delimiter or "\n"
    parts = ["x", '"', '"', '""', "\n", "\r", "|", "é", " ", delimiter, delimiter, end, end]
    body = "".join(data.draw(st.lists(st.sampled_from(parts), max_size=30)))
    content = f"a{delimiter}b{end}1{delimiter}2{end}{body}"
    source = saved(content, delimiter=delimiter, row_delimiter=row_delimiter, skip_lines=0)
    whole = read_text(source, REDIRECT, keep_raw=True)
    size = data.draw(st.integers(1, 12))
    assert read_text(source, REDIRECT, keep_raw=True, piece_bytes=size) == whole


@pytest.mark.parametrize(
    "content",
    [
        "1,Ada,1.5\n2,Bo,2.5\n",
        "Ada;NULL;15.03.2024\nBo;1;16.03.2024\n",
        "7\n8\n",
        "1\tx\n2\ty\n",
        "1,2\n1,3\n",
        "Ada,0,1\nBo,1,1\n",
        "2024,Oslo\n2023,Lima\n",
    ],
)
def test_a_first_row_of_data_is_not_taken_for_the_header(content):
    with pytest.raises(TunelabError, match=r"line 1 looks like data.*--no-header.*--skip-lines 0"):
        saved(content)
    assert len(read(saved(content, header=False, null="NULL")).rows) == 2
    assert len(read(saved(content, skip_lines=0)).rows) == 1


@pytest.mark.parametrize("header", ["city,2023,2025", ",0,1", "city,1/22/20,1/23/20", "a,10,b"])
def test_columns_can_be_named_for_years_days_or_numbers(header):
    assert read(saved(f"{header}\nOslo,5,7\n")).rows == [("Oslo", 5, 7)]


def test_a_first_value_with_a_comma_is_not_taken_for_the_header():
    with pytest.raises(BadRow, match="line 2: 2 fields where 1 is expected"):
        read(saved("full name\nSmith, John\nDoe, Jane\n"))


def test_a_single_column_loses_only_what_sqlcmd_adds():
    outcome = read(saved("id\r\n--\r\n(1)\r\nCy\r\n\r\n(2 rows affected)\r\n"))
    assert outcome.values == ["(1)", "Cy"]
    assert read(saved("id,n\n--,-\n\n(0 rows affected)\n")).rows == []
    assert read(saved("id,name\n-,-\n")).rows == [("-", "-")]


@pytest.mark.parametrize("word", ["NULL", "\\N"])
@pytest.mark.parametrize("value", ["1.5", "2024-03-15", "true"])
def test_a_null_word_does_not_turn_a_new_column_into_text(word, value):
    with pytest.raises(BadRow, match=r"line 3.*--null"):
        read(saved(f"a,b\n1,{value}\n2,{word}\n"))


def test_an_export_of_no_rows_without_a_header_has_no_rows():
    assert read(saved("", header=False, names="a,b")).rows == []
    assert saved("", header=False).fields() == saved("", "a.jsonl").fields() == []
    with pytest.raises(TunelabError, match="no table can be made"):
        saved("[]", "a.json").infer_columns()


def test_the_rest_of_a_file_is_not_gathered_behind_an_unclosed_quote():
    source = saved('a,b\n1,"2\n' + '3,""\n4,five\n' * 900)
    assert max(len(piece.data) for piece in source.pieces(100)) < 1000
    assert read_text(source, REDIRECT, piece_bytes=100).rejected_lines == [2]


def test_a_separator_is_found_where_the_libraries_sniffers_miss_it():
    """Once one of them passes, it should replace `choose_delimiter`."""
    content = "1,5;2,5\n3,5;4,5\n"
    assert read_text(saved(content, header=False)).rows == [("1,5", "2,5"), ("3,5", "4,5")]
    assert csv.Sniffer().sniff(content, ",;\t|").delimiter != ";"
    assert duckdb.sql("SELECT delimiter FROM sniff_csv('data.csv')").fetchall() != [(";",)]
