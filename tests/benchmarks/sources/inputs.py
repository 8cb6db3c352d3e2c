"""Tables of several shapes, saved in each format."""

import json
from datetime import date
from xml.sax.saxutils import escape

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

WORDS = ["order", "shipped", "leave", "at", "the", "front", "door", "R&D", "call", '"first"']
FOREIGN_WORDS = ["Zoë", "São", "Москва", "東京", "配達", "ελιά", "😀", "naïve", "서울", "żółć"]
# Rows at scale 1, which give files of about the same size.
ROWS = {
    "small": 1000,
    "mixed": 120_000,
    "300 columns": 4000,
    "long text": 4000,
    "non-ASCII": 80_000,
    "mostly NULL": 100_000,
    "nested": 80_000,
}


def table_of(shape, rows):
    chance = np.random.default_rng(1)

    def numbers(limit=10**6):
        return chance.integers(limit, size=rows)

    def prose(words, count):
        sentences = pa.array([" ".join(chance.choice(words, count)) for _ in range(1000)])
        return sentences.take(numbers(1000))

    def mixed(kind):
        days = pa.array(numbers(3000).astype(np.int32) + 18_000, pa.date32())
        return [numbers(), numbers() / 100, prose(WORDS, 3), days, numbers(2) > 0][kind % 5]

    match shape:
        case "small" | "mixed":
            columns = [mixed(kind) for kind in range(10)]
        case "300 columns":
            columns = [mixed(kind) for kind in range(299)]
        case "long text":
            columns = [prose(WORDS, 1000)]
        case "non-ASCII":
            columns = [prose(FOREIGN_WORDS, 4) for _ in range(4)]
        case "mostly NULL":
            filled = (pa.array(mixed(kind)) for kind in range(40))
            columns = [
                each.take(pa.array(np.arange(rows), mask=numbers(10) > 0)) for each in filled
            ]
        case "nested":
            address = pa.StructArray.from_arrays([prose(WORDS, 2), numbers()], ["city", "zip"])
            tags = pa.ListArray.from_arrays(np.arange(rows + 1) * 3, numbers().repeat(3))
            columns = [address, tags, prose(WORDS, 3)]
    return pa.table({"id": np.arange(rows)} | {f"field_{n}": c for n, c in enumerate(columns)})


def _records(table):
    for batch in table.to_batches(10_000):
        for row in batch.to_pylist():
            yield {key: value for key, value in row.items() if value is not None}


def _json_texts(table, ensure_ascii):
    return map(
        json.JSONEncoder(ensure_ascii=ensure_ascii, default=date.isoformat).encode, _records(table)
    )


def _element(name, value):
    if isinstance(value, list):
        return "".join(_element(name, item) for item in value)
    if isinstance(value, dict):
        return f"<{name}>{''.join(_element(*member) for member in value.items())}</{name}>"
    return f"<{name}>{escape(value) if isinstance(value, str) else value}</{name}>"


def _save_workbook(table, path):
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(table.column_names)
    for row in zip(*(column.to_pylist() for column in table.columns), strict=True):
        sheet.append(row)
    book.save(path)


def save(table, path):
    """In the format that the suffix names. A JSON list escapes what is not ASCII."""
    if path.suffix == ".parquet":
        return pq.write_table(table, path)
    if path.suffix == ".xlsx":
        return _save_workbook(table, path)
    with path.open("w", encoding="utf-8") as file:
        if path.suffix == ".jsonl":
            file.writelines(f"{text}\n" for text in _json_texts(table, ensure_ascii=False))
        elif path.suffix == ".json":
            texts = _json_texts(table, ensure_ascii=True)
            file.writelines([f"[{next(texts)}", *(f",\n{text}" for text in texts), "]"])
        else:
            file.write("<rows>\n")
            file.writelines(f"{_element('row', record)}\n" for record in _records(table))
            file.write("</rows>")
