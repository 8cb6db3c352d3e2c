"""What reading delimited and fixed-width text costs in CPU time, beside DuckDB's reader.

    pytest tests/benchmarks/test_reading.py

Each side reads each file into Arrow, first with the types given and then finding them from all
the rows. TUNELAB_BENCHMARK_SCALE multiplies the number of rows.
"""

import gzip
import os
import time
from dataclasses import dataclass, field

import duckdb
import pyarrow as pa
import pytest

from tests.benchmarks.loading.tables import markdown
from tunelab.engine.sources import open_file
from tunelab.engine.sources.base import Request
from tunelab.file_options import FileOptions

SCALE = float(os.environ.get("TUNELAB_BENCHMARK_SCALE", "1"))
ORDERS = """hash(i) % 100000 AS customer,
    DATE '2020-01-01' + (hash(i + 1) % 1500)::INT AS day,
    TIMESTAMP '2020-01-01' + to_seconds((hash(i + 2) % 100000000)::BIGINT) AS seen,
    hash(i + 3) % 50 AS quantity, (hash(i + 4) % 1000000 / 100)::DECIMAL(12, 2) AS price,
    (hash(i + 5) % 100000 / 977)::DECIMAL(9, 4) AS weight, i % 3 = 0 AS paid,
    ['new', 'paid', 'shipped'][1 + i % 3] AS status,
    'user' || hash(i) % 99999 || '@example.com' AS email, 'c' || md5(i::TEXT)[:9] AS code,
    CASE i % 10 WHEN 0 THEN NULL WHEN 1 THEN 'leave at the café, ring twice'
        ELSE 'an ordinary note ' || md5(i::TEXT)[:12] END AS note"""
TIMES = ", ".join(
    f"TIMESTAMP '2020-01-01' + to_seconds((hash(i + {n}) % 100000000)::BIGINT) AS t{n}"
    for n in range(3)
)


def many(count, value):
    return ", ".join(f"{value(n)} AS c{n}" for n in range(count))


@dataclass
class Shape:
    columns: str
    rows: int = 300_000
    options: dict = field(default_factory=dict)  # DuckDB's, to write the file and to read it
    encoding: str = "utf-8"
    quoted: bool = False
    zipped: bool = False
    width: int = 0  # of every field, in a fixed-width file


SHAPES = {
    "12 mixed columns": Shape(ORDERS),
    "every field quoted": Shape(ORDERS, quoted=True),
    "gzip": Shape(ORDERS, zipped=True),
    "UTF-16": Shape(ORDERS, encoding="utf-16"),
    "Latin-1": Shape(ORDERS, encoding="latin-1"),
    "day-first dates": Shape(
        ORDERS, options={"dateformat": "%d/%m/%Y", "timestampformat": "%d/%m/%Y %H:%M:%S"}
    ),
    "US times alone": Shape(TIMES, options={"timestampformat": "%-m/%-d/%Y %-I:%M:%S %p"}),
    "named months alone": Shape(TIMES, options={"timestampformat": "%d %b %Y %H:%M:%S"}),
    "decimal commas": Shape(
        many(
            8, lambda n: f"replace((hash(i + {n}) % 9999999 / 100)::DECIMAL(9,2)::TEXT, '.', ',')"
        ),
        options={"sep": ";"},
    ),
    "17-digit floats": Shape(many(8, lambda n: f"hash(i + {n}) / 7e18")),
    "300 columns": Shape(
        many(300, lambda n: f"hash(i + {n}) % 9999{' || chr(120)' * (n % 3 == 0)}"), 20_000
    ),
    "mostly NULL": Shape(
        many(60, lambda n: f"if(hash(i + {n}) % 20 = 0, i{' || chr(120)' * (n % 3 == 0)}, NULL)"),
        200_000,
    ),
    "long text": Shape(
        """repeat(md5(i::TEXT) || ' said "so", and' || chr(10) || repeat('more ', 40), 40) body""",
        5000,
    ),
    "non-ASCII text": Shape(many(4, lambda n: f"repeat('東京ü' || i, {n + 1})")),
    "fixed width": Shape(ORDERS, width=30),
}
LINE = {"line": "TEXT"}
pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module")
def table(request):
    lines = []
    yield lines
    headings = ["File", "tunelab", "DuckDB", "Ratio", "Ratio, finding types"]
    with request.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        print("\n" + markdown(headings, lines))


def settings(options):
    return "".join(f", {name} = '{value}'" for name, value in options.items())


def write(shape, path):
    """Gives DuckDB's names for the columns' types."""
    query = f"SELECT i AS id, {shape.columns} FROM range({int(shape.rows * SCALE)}) t(i)"
    types = {name: kind for name, kind, *_ in duckdb.sql(f"DESCRIBE {query}").fetchall()}
    options = settings(shape.options).replace(" = ", " ") + ", FORCE_QUOTE *" * shape.quoted
    if shape.width:
        padded = " || ".join(f"rpad(coalesce({n}::TEXT, ''), {shape.width}, ' ')" for n in types)
        header = "".join(name.ljust(shape.width) for name in types)
        query, options = f'SELECT {padded} AS "{header}" FROM ({query})', ", SEP '|'"
    duckdb.sql(f"COPY ({query}) TO '{path}' (FORMAT csv, COMPRESSION none, HEADER{options})")
    data = path.read_bytes().decode().encode(shape.encoding)
    path.write_bytes(gzip.compress(data, 1) if shape.zipped else data)
    if shape.options.get("sep") == ";":
        return types | dict.fromkeys(list(types)[1:], "DECIMAL(9,2)")
    return types


def scan(shape, path, types, finding_types):
    if shape.width:
        size = shape.width
        fields = ", ".join(
            f"nullif(trim(line[{n * size + 1}:{(n + 1) * size}]), '')::{kind} AS {name}"
            for n, (name, kind) in enumerate(types.items())
        )
        lines = f"read_csv('{path}', auto_detect = false, skip = 1, sep = '|', columns = {LINE})"
        return f"SELECT {fields} FROM {lines}"
    options = shape.options | {"encoding": shape.encoding}
    if options.get("sep") == ";":
        options["decimal_separator"] = ","
    typing = "sample_size = -1" if finding_types else f"auto_detect = false, columns = {types}"
    return f"FROM read_csv('{path}', header = true, {typing}{settings(options)})"


def least_cpu(work):
    times = []
    for _ in range(3):
        start = time.process_time()
        rows = work()
        times.append(time.process_time() - start)
    return min(times), rows


@pytest.mark.parametrize("name", SHAPES)
def test_reading(benchmark, tmp_path, table, name):
    shape = SHAPES[name]
    path = tmp_path / ("rows.csv.gz" if shape.zipped else "rows.csv")
    types, database = write(shape, path), duckdb.connect(config={"threads": 1})
    widths = (shape.width,) * len(types) if shape.width else None
    options = FileOptions(encoding=shape.encoding, widths=widths)

    def ours(columns=None):
        source = open_file(path, options)
        request = Request(tuple(source.fields()), tuple(columns or source.infer_columns()))
        return pa.Table.from_batches(
            [source.read(split, request).rows for split in source.splits(request)]
        )

    def theirs(finding_types=False):
        return database.sql(scan(shape, path, types, finding_types)).to_arrow_table()

    columns = open_file(path, options).infer_columns()
    (our_cpu, our_rows), (their_cpu, their_rows) = (
        least_cpu(lambda: ours(columns)),
        least_cpu(theirs),
    )
    if name == "17-digit floats":  # which tunelab keeps as decimals, digit for digit
        our_rows = our_rows.cast(pa.schema(dict.fromkeys(types, pa.string())))
    assert our_rows.cast(their_rows.schema).equals(their_rows)
    benchmark.pedantic(ours, (columns,))
    finding = (
        "" if shape.width else f"{least_cpu(ours)[0] / least_cpu(lambda: theirs(True))[0]:.2f}"
    )
    table.append(
        [name, f"{our_cpu:.2f} s", f"{their_cpu:.2f} s", f"{our_cpu / their_cpu:.2f}", finding]
    )
    path.unlink()
