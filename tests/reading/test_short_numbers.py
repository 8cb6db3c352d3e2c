"""Numbers that are read in place, against the conversion that all other text goes through."""

import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from tests.reading.support import REDIRECT, converted, read, saved
from tunelab.columns import Column, Kind
from tunelab.engine.convert.short_numbers import short_numbers
from tunelab.engine.convert.spans import Spans
from tunelab.engine.convert.spelling import Spelling
from tunelab.file_options import FileOptions

COLUMNS = [
    Column("x", Kind.INTEGER),
    Column("x", Kind.INTEGER, bits=16),
    Column("x", Kind.INTEGER, bits=8, signed=False),
    Column("x", Kind.FLOAT),
    Column("x", Kind.DECIMAL, precision=10, scale=2),
    Column("x", Kind.DECIMAL, precision=5, scale=0),
    Column("x", Kind.DECIMAL, precision=38, scale=10),
]


def number(chance, column, mark):
    digits = chance.choices("0123456789", k=chance.randint(0, chance.choice([2, 4, 8, 17])))
    if chance.random() < (0.05 if column.kind is Kind.INTEGER else 0.7):
        digits.insert(max(len(digits) - chance.randint(0, chance.choice([2, 15])), 0), mark)
    if chance.random() < 0.05:
        digits.insert(chance.randint(0, len(digits)), chance.choice("-+.,/:e é"))
    return "-" * (chance.random() < 0.3) + "".join(digits)


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("column", COLUMNS)
def test_a_shortcut_gives_what_the_full_conversion_gives_or_nothing(column, mark):
    chance, taken = random.Random(1), 0
    for _ in range(400):
        texts = [number(chance, column, mark) for _ in range(chance.randint(1, 3))]
        lengths = np.array([len(text.encode()) for text in texts])
        starts = np.cumsum(lengths + 1) - lengths - 1
        spans = Spans("-".join(texts).encode(), starts, lengths, lengths > 0)
        values = short_numbers(spans, column, Spelling(FileOptions(decimal=mark)))
        if values is not None:
            taken += 1
            full = converted(pa.array(texts), column, decimal=mark)
            assert list(map(repr, values.to_pylist())) == list(map(repr, full.values)), texts
    assert taken > 40


@pytest.mark.parametrize(
    "content",
    [
        "n,price\n-12345678901,-1234567.5\n7,\n,.25",
        '"n","price"\r\n"-12345678901","-1234567.5"\r\n"7",\r\n,".25"\r\n',
        "n;price\n-12345678901;-1234567,5\n7;\n;0,25\n",
    ],
)
def test_numbers_read_the_same_at_the_edges_of_a_file_and_in_quotes(content):
    columns = [Column("n", Kind.INTEGER), Column("price", Kind.DECIMAL, precision=10, scale=2)]
    assert read(saved(content), columns).rows == [
        (-12345678901, Decimal("-1234567.50")),
        (7, None),
        (None, Decimal("0.25")),
    ]


def test_a_number_can_stand_for_null():
    assert read(saved("n\n5\n-1\n", null="-1"), [Kind.INTEGER]).values == [5, None]
    assert read(saved("n\n5\n6\n", null="NA"), [Kind.INTEGER]).values == [5, 6]


def test_a_mark_that_could_group_thousands_is_still_questioned():
    outcome = read(saved("a;b\n1,234;x\n"), [Kind.FLOAT, Kind.TEXT], REDIRECT)
    assert "decimal mark or a thousands separator" in outcome.rejected[0]["reason"]
