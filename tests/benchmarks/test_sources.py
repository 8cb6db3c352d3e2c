"""Every source but delimited and fixed-width text, beside the fastest library that reads it.

    pytest tests/benchmarks/test_sources.py -q
    TUNELAB_BENCHMARK_SCALE=10 pytest tests/benchmarks/test_sources.py -q -k jsonl

Each ratio is tunelab's time over the peer's, so less is better.
"""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pyarrow as pa
import pytest

from tests.benchmarks.loading.tables import markdown
from tests.benchmarks.sources.inputs import ROWS, save, table_of
from tests.benchmarks.sources.readers import PEERS, QUERY
from tests.benchmarks.timing import Contender, keeping_bytecode
from tests.support.servers import run_sql
from tests.support.tds import Result, ServerProcess
from tunelab import api
from tunelab.engine.convert.printing import to_text
from tunelab.units import MB

SCALE = float(os.environ.get("TUNELAB_BENCHMARK_SCALE", "1"))
ROOT = Path(__file__).parents[2]
DATABASES = ["sqlite", "postgres", "mariadb"]
# What writes these inputs is slow, and so they are smaller.
SHARES = {"xlsx": 0.1, "tds": 0.1}
PAGE_ROWS = 1000
TDS_TYPES = {"int64": "bigint", "double": "float", "string": "nvarchar(max)", "bool": "bit"}

pytestmark = pytest.mark.timeout(0)

# DuckDB reads, and ADBC writes: DuckDB's own extensions for these databases need a download.
PEER_LOAD = """
import sys, duckdb
from adbc_driver_sqlite import dbapi
with dbapi.connect(sys.argv[2]) as connection, connection.cursor() as cursor:
    cursor.adbc_ingest("copied", duckdb.sql(f"FROM '{sys.argv[1]}'").to_arrow_reader(65536))
    connection.commit()
"""
PEER_COPY = """
import sys, adbc_driver_postgresql.dbapi, adbc_driver_sqlite.dbapi
def connect(url):
    if url.startswith("sqlite"):
        return adbc_driver_sqlite.dbapi.connect(url.removeprefix("sqlite:///"))
    return adbc_driver_postgresql.dbapi.connect(url.replace("+psycopg", ""))
with connect(sys.argv[1]) as source, connect(sys.argv[2]) as target:
    with source.cursor() as reading, target.cursor() as writing:
        reading.execute(sys.argv[3])
        writing.adbc_ingest("copied", reading.fetch_record_batch())
    target.commit()
"""


@cache
def rows_for(shape, kind=None):
    rows = ROWS[shape] if shape == "small" else ROWS[shape] * SCALE * SHARES.get(kind, 1)
    table = table_of(shape, int(rows))
    if shape == "nested" and kind:
        return pa.table([table["id"], *map(to_text, table.columns[1:])], table.column_names)
    return table


def id_sum(table):
    return len(table) * (len(table) - 1) // 2


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("sources")


def saved_as(suffix, shape, folder):
    table = rows_for(shape, "xlsx") if suffix == "xlsx" else rows_for(shape)
    if not (path := folder / f"{shape}.{suffix}").exists():
        save(table, path)
    return table, path


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        shape, _, page = self.path[1:].partition("?page=")
        body = b"".join(self.server.pages[shape][int(page) - 1 : int(page)]) or b"[]"
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def served(folder, stack):
    server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Pages))
    Thread(target=server.serve_forever, daemon=True).start()
    stack.callback(server.shutdown)
    server.pages = {}
    for shape in ROWS:
        table, path = saved_as("jsonl", shape, folder)
        lines, name = path.read_bytes().splitlines(), shape.replace(" ", "-")
        starts = range(0, len(lines), PAGE_ROWS)
        server.pages[name] = [b"[%s]" % b",".join(lines[at : at + PAGE_ROWS]) for at in starts]
        yield table, f"http://127.0.0.1:{server.server_port}/{name}"


def tds_url(table, stack):
    """The test server's own time to spell its reply is in both sides' wall time."""
    server = stack.enter_context(stack.enter_context(ServerProcess()).server())
    columns = ", ".join(f"{f.name} {TDS_TYPES.get(str(f.type), 'date')}" for f in table.schema)
    rows = list(zip(*(column.to_pylist() for column in table.columns), strict=True))
    server.on("FROM source_rows", Result(columns, rows))
    server.on("FMTONLY ON", Result(columns))
    return server.url()


def database_url(kind, shape, request, stack):
    if kind == "tds":
        return tds_url(rows_for(shape, kind), stack)
    url = request.getfixturevalue(f"{kind}_url")
    run_sql(url, "DROP TABLE IF EXISTS source_rows")
    api.load(rows_for(shape, kind), url, "source_rows")
    return url


def read_by(side, kind, places, folder):
    command = [sys.executable, "-m", "tests.benchmarks.sources.readers", kind, side, *places]
    done = subprocess.run(
        command, cwd=ROOT, env=keeping_bytecode(folder), stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout)


def compared(kind, inputs, folder):
    tables, places = zip(*inputs, strict=True)
    ours, peers = (read_by(side, kind, map(str, places), folder) for side in ("tunelab", "peer"))
    floors = read_by("floor", kind, places, folder) if kind == "xml" else [[]] * len(places)
    for table, (new, existing), (peer,), floor in zip(tables, ours, peers, floors, strict=True):
        assert new["ids"] == existing["ids"] == peer["ids"] == id_sum(table)
        ratios = [each[what] / peer[what] for each in (new, existing) for what in ("cpu", "wall")]
        peaks = max(new["peak"], existing["peak"]) // MB, peer["peak"] // MB
        shown = [f"{new['cpu']:.2f}", *(f"{ratio:.1f}" for ratio in ratios), *peaks]
        yield [len(table), *shown, *(f"{new['cpu'] / each['cpu']:.1f}" for each in floor)]


def show(capsys, benchmark, headings, rows):
    benchmark.extra_info["table"] = [dict(zip(headings, row, strict=True)) for row in rows]
    with capsys.disabled():
        print(f"\n\n{markdown(headings, rows)}")


@pytest.mark.parametrize("kind", PEERS)
def test_reading(kind, benchmark, capsys, folder, request):
    """From the source to typed Arrow batches, for a new table and for one that exists."""
    shapes = ["mixed", "300 columns", "long text"] if kind in (*DATABASES, "tds") else list(ROWS)

    def measure():
        with ExitStack() as stack:
            if kind == "http":
                return list(compared(kind, list(served(folder, stack)), folder))
            if kind not in (*DATABASES, "tds"):
                suffix = "parquet" if kind in ("arrow", "pandas") else kind
                return list(compared(kind, [saved_as(suffix, s, folder) for s in shapes], folder))
            inputs = ((rows_for(s, kind), database_url(kind, s, request, stack)) for s in shapes)
            return [row for each in inputs for row in compared(kind, [each], folder)]

    rows = benchmark.pedantic(measure, rounds=1)
    headings = [f"{kind} over {PEERS[kind]}", "rows", "CPU s", "new: CPU", "wall", "existing: CPU"]
    rows = [[shape, *row] for shape, row in zip(shapes, rows, strict=True)]
    floor = ["new: CPU over expat alone"] if kind == "xml" else []
    show(capsys, benchmark, [*headings, "its wall", "MB", "peer's MB", *floor], rows)


def costs(ours, peer):
    if not peer.seconds:
        return [f"{ours.median:.2f}", "", "", ours.peak_bytes // MB, ""]
    ratios = ours.median_cpu / (peer.median_cpu or float("nan")), ours.median / peer.median
    peaks = ours.peak_bytes // MB, peer.peak_bytes // MB
    return [f"{ours.median:.2f}", *(f"{ratio:.1f}" for ratio in ratios), *peaks]


COSTS = ["wall s", "CPU ratio", "wall ratio", "MB", "peer's MB"]
TUNELAB = [sys.executable, "-m", "tunelab"]


def test_the_load_command(benchmark, capsys, folder):
    """Whole processes, into a new SQLite table. DuckDB has no reader here for the last two."""

    def measure(suffix, shape):
        (table, path), target = saved_as(suffix, shape, folder), folder / "target.db"
        load = [*TUNELAB, "load", path, "--target", f"sqlite:///{target}", "--table", "copied"]
        ours = Contender(load, keeping_bytecode(folder))
        peer = Contender([sys.executable, "-c", PEER_LOAD, path, target], ours.environment)
        for side in [ours] if suffix in ("xml", "xlsx") else [ours, peer]:
            target.unlink(missing_ok=True)
            side.run()
            with closing(sqlite3.connect(target)) as loaded:
                assert loaded.execute("SELECT sum(id) FROM copied").fetchall() == [(id_sum(table),)]
        return [suffix, len(table), *costs(ours, peer)]

    suffixes = ["json", "jsonl", "parquet", "xml", "xlsx"]
    measure("json", "small")  # compiles the modules
    rows = benchmark.pedantic(
        lambda: [measure(suffix, shape) for suffix in suffixes for shape in ("small", "mixed")],
        rounds=1,
    )
    show(capsys, benchmark, ["load over DuckDB with ADBC", "rows", *COSTS], rows)


def test_copies_between_databases(benchmark, capsys, folder, request):
    """Whole processes: a package of a query and a new table. ADBC has no driver for MariaDB."""
    table, package = rows_for("mixed"), folder / "copy.yaml"
    urls = {kind: database_url(kind, "mixed", request, None) for kind in DATABASES}

    def measure(source, target):
        flow = [{"query": QUERY, "connection": "a"}, {"load": "copied", "connection": "b"}]
        connections = {"a": urls[source], "b": urls[target]}
        tasks = [{"name": "copy", "flow": flow}]
        package.write_text(json.dumps({"connections": connections, "tasks": tasks}))
        ours = Contender([*TUNELAB, "run", package], keeping_bytecode(folder))
        peer = Contender(
            [sys.executable, "-c", PEER_COPY, *connections.values(), QUERY], ours.environment
        )
        for side in [ours] if "mariadb" in (source, target) else [ours, peer]:
            side.run()
            assert run_sql(urls[target], "SELECT sum(id) FROM copied") == [(id_sum(table),)]
            run_sql(urls[target], "DROP TABLE copied")
        return [f"{source} to {target}", *costs(ours, peer)]

    pairs = [(source, target) for source in DATABASES for target in DATABASES if source != target]
    measure(*pairs[0])  # compiles the modules
    rows = benchmark.pedantic(lambda: [measure(*pair) for pair in pairs], rounds=1)
    show(capsys, benchmark, ["copy over ADBC", *COSTS], rows)
