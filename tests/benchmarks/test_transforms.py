"""Each transform and destination, and a loop over small files, beside DuckDB doing the same work.

    pytest tests/benchmarks/test_transforms.py

A cell is tunelab's time divided by DuckDB's, as CPU/wall, so lower is better. Both sides start
from Parquet files. Through the API a transform ends in an Arrow table, which times `keep` too,
and as a command in a Parquet file. TUNELAB_BENCHMARK_SCALE=10 makes every input ten times as large,
and the loop 2,000 files. TUNELAB_BENCHMARK_SHAPE names the shape that the commands are given.
"""

import os
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import duckdb
import psutil
import pytest

from tests.benchmarks import transform_cases as cases
from tests.benchmarks.timing import Contender, keeping_bytecode
from tests.support.commands import COMMAND
from tests.support.flows import write
from tests.support.servers import run_sql
from tunelab import api
from tunelab.engine.package import run_package
from tunelab.units import MB

SCALE = float(os.environ.get("TUNELAB_BENCHMARK_SCALE", "1"))
COMMAND_SHAPE = os.environ.get("TUNELAB_BENCHMARK_SHAPE", "many keys")
SMALL_ROWS = 1000
FILES, ROWS_A_FILE = int(200 * SCALE), 50
OUT = "sqlite:///out.db"
pytestmark = pytest.mark.timeout(7200)


@pytest.fixture(autouse=True)
def remove_large_files(work_in_a_temporary_folder):
    yield
    remove("*.*")


def remove(pattern):
    for path in Path().glob(pattern):
        path.unlink()


def prepare(shape, rows):
    remove("*.*")
    cases.write_inputs(shape, rows)
    with duckdb.connect("reference.duckdb") as duck, closing(sqlite3.connect("ref.db")) as lite:
        duck.execute("CREATE TABLE labels AS FROM 'labels.parquet'")
        labels = duck.table("labels")
        lite.execute(f"CREATE TABLE labels (key {labels.types[0]} PRIMARY KEY, label text)")
        lite.executemany("INSERT INTO labels VALUES (?, ?)", labels.fetchall())
        lite.commit()


def package(flow):
    connections = f"{{reference: 'sqlite:///ref.db', out: '{OUT}'}}"
    return write("package.yaml", f"connections: {connections}\ntasks:\n- flow: [{flow}]")


def attached(sql):
    return "ATTACH 'reference.duckdb'; " * ("reference." in sql) + sql


def timed(work, clock=time.process_time):
    """CPU seconds, wall seconds and the result."""
    cpu, wall = clock(), time.perf_counter()
    result = work()
    return clock() - cpu, time.perf_counter() - wall, result


def ratios(ours, theirs):
    return f"{ours[0] / theirs[0]:.1f}/{ours[1] / theirs[1]:.1f}"


def fingerprint(rows):
    """Of an Arrow table or a file, whatever the order of its rows."""
    name = f"'{rows}'" if isinstance(rows, str) else "rows"
    if ".csv" in name:  # the two spell a whole float differently
        name = f"(SELECT id, note FROM read_csv({name}, all_varchar = true))"
    return duckdb.sql(f"SELECT count(*), sum(hash(*COLUMNS(*))) FROM {name}").fetchall()


def stored(name):
    """What a destination left, from either side."""
    if name.startswith("write"):
        return fingerprint(f"out.{name.split()[1]}")
    totals = "SELECT count(*), sum(id), sum(length(note)) FROM t"
    if Path("out.db").exists():
        return run_sql(OUT, totals)
    with duckdb.connect("out.duckdb") as duck:
        return duck.sql(totals).fetchall()


def duckdb_file(name):
    return "out.duckdb" if name == "load" else ":memory:"


def race_transform(case):
    def query():
        with duckdb.connect() as duck:
            return duck.sql(attached(case.sql)).to_arrow_table()

    file = package(f"{case.flow}, {{keep: out}}")
    ours, theirs = timed(lambda: api.run(file).tables["out"]), timed(query)
    assert fingerprint(ours[2].cast(theirs[2].schema)) == fingerprint(theirs[2])
    return ratios(ours, theirs)


def race_destination(name, flow, peer):
    file = package(flow)
    ours, expected = timed(lambda: api.run(file)), stored(name)
    remove("out.*")
    theirs = timed(peer)
    assert stored(name) == expected
    remove("out.*")
    return ratios(ours, theirs)


def race_all_through_the_api():
    def execute(name):
        with duckdb.connect(duckdb_file(name)) as duck:
            duck.execute(cases.DESTINATIONS[name].sql)

    def execute_for_each_row():
        with duckdb.connect("out.duckdb") as duck:
            rows = duck.sql(cases.COMMAND.sql).fetchall()
            duck.execute("BEGIN; CREATE TABLE t (id bigint, note text)")
            duck.executemany("INSERT INTO t VALUES (?, ?)", rows).commit()

    cells = {name: race_transform(case) for name, case in cases.TRANSFORMS.items()}
    run_sql(OUT, "CREATE TABLE t (id bigint, note text)")
    cells["command"] = race_destination("command", cases.COMMAND.flow, execute_for_each_row)
    for name, case in cases.DESTINATIONS.items():
        cells[name] = race_destination(name, case.flow, lambda name=name: execute(name))
    return cells


def race_commands(name, environment):
    if case := cases.TRANSFORMS.get(name):
        flow = f"{case.flow}, {{write: out.parquet}}"
        name, sql = "write parquet", f"COPY ({case.sql}) TO 'out.parquet'"
    else:
        flow, sql = cases.DESTINATIONS[name].flow, cases.DESTINATIONS[name].sql
    peer = "import duckdb, sys; duckdb.connect(sys.argv[1]).execute(sys.argv[2]).close()"
    ours = Contender([*COMMAND, "run", package(flow)], environment)
    theirs = Contender([sys.executable, "-c", peer, duckdb_file(name), attached(sql)], environment)
    left = []
    for side in (ours, theirs):
        side.run()
        left.append(stored(name))
        remove("out.*")
    assert left[0] == left[1]
    times = [(side.median_cpu or side.median, side.median) for side in (ours, theirs)]
    return f"{ratios(*times)} {ours.peak_bytes // MB}/{theirs.peak_bytes // MB} MB"


@pytest.fixture
def report(benchmark, capsys):
    """Runs a function that gives a table's columns, each a dict of cells, and prints the table."""

    def report(title, measure):
        columns = benchmark.pedantic(measure, rounds=1)
        benchmark.extra_info.update(columns)
        width = 2 + max(len(text) for name, c in columns.items() for text in (name, *c.values()))
        with capsys.disabled():
            print(f"\n{title:24}", *(f"{name:>{width}}" for name in columns), sep="")
            for row in next(iter(columns.values())):
                cells = (f"{column.get(row, ''):>{width}}" for column in columns.values())
                print(f"{row:24}", *cells, sep="")

    return report


def test_through_the_api(report):
    def measure():
        prepare("many keys", SMALL_ROWS)
        race_all_through_the_api()  # pays for the imports
        columns = {f"{SMALL_ROWS:,} rows": race_all_through_the_api()}
        for shape, (rows, _) in cases.SHAPES.items():
            prepare(shape, int(rows * SCALE))
            columns[shape] = race_all_through_the_api()
        return columns

    report("API", measure)


def test_through_the_command(report, tmp_path_factory):
    environment = keeping_bytecode(tmp_path_factory.mktemp("python"))
    environment["PYTHONPATH"] = str(Path(__file__).parents[2])  # for the Python transform

    def measure():
        few = ("select", "derive", "sort", "load")
        prepare(COMMAND_SHAPE, SMALL_ROWS)
        for _ in ("compiling", "timed"):
            small = {name: race_commands(name, environment) for name in few}
        prepare(COMMAND_SHAPE, int(cases.SHAPES[COMMAND_SHAPE][0] * SCALE))
        names = [*cases.TRANSFORMS, *cases.DESTINATIONS]
        large = {name: race_commands(name, environment) for name in names}
        return {COMMAND_SHAPE: large, f"{SMALL_ROWS:,} rows": small}

    report("tunelab run", measure)


def write_small_files(folder, count):
    Path(folder).mkdir()
    for file in range(count):
        ids = range(file * ROWS_A_FILE, (file + 1) * ROWS_A_FILE)
        lines = (f"{n},2024-03-{n % 28 + 1:02},{n % 90}.25,note {n}\n" for n in ids)
        write(f"{folder}/{file:05}.csv", "id,day,amount,note\n" + "".join(lines))


def clock_with_server(url):
    """Counts the private PostgreSQL server's processes too, since DuckDB is its own server."""
    if url == OUT:
        return time.process_time
    pid_file = Path(run_sql(url, "SHOW data_directory")[0][0], "postmaster.pid")
    server = psutil.Process(int(pid_file.read_text().split()[0]))

    def clock():
        while True:
            try:
                processes = [server, *server.children()]
                return time.process_time() + sum(sum(p.cpu_times()[:4]) for p in processes)
            except psutil.NoSuchProcess:  # a backend has just ended
                continue

    return clock


@pytest.mark.parametrize("target", ["sqlite", "postgres"])
def test_loop_over_small_files(report, request, target):
    url = OUT if target == "sqlite" else request.getfixturevalue("postgres_url")
    create = (
        "CREATE TABLE t (id bigint, day date, amount decimal(9,2), note text, batch_key bigint)"
    )
    totals, clock = "SELECT count(*), sum(id) FROM t", clock_with_server(url)
    counts = {"few": max(FILES // 10, 1), "many": FILES}
    for folder, count in counts.items():
        write_small_files(folder, count)

    def expected(folder):
        ids = range(counts[folder] * ROWS_A_FILE)
        return [(len(ids), sum(ids))]

    def loop(folder, run, audit):
        run_sql(url, "DROP TABLE IF EXISTS t", create)
        tasks = f"[{{for_each: f, files: {folder}/*.csv, tasks: [flow: [read: $f, load: t]]}}]"
        file = write("loop.yaml", f"audit: {audit}\nconnections: {{db: '{url}'}}\ntasks: {tasks}")
        times = timed(lambda: run(file), clock)
        assert run_sql(url, totals) == expected(folder)
        return times

    def duckdb_loop():
        inserts = [f"INSERT INTO t BY NAME FROM read_csv('{p}')" for p in Path("many").iterdir()]
        with duckdb.connect("loop.duckdb") as duck:
            duck.execute(create)
            times = timed(lambda: [duck.execute(insert) for insert in inserts])
            assert duck.sql(totals).fetchall() == expected("many")
        return times

    def measure():
        modes = {
            "no checkpoint": (run_package, "false"),
            "checkpoint": (api.run, "false"),
            "checkpoint and audit": (api.run, "true"),
        }
        loop("few", api.run, "true")  # pays for the imports
        theirs = duckdb_loop()
        times = {name: [loop(folder, *mode) for folder in counts] for name, mode in modes.items()}
        return {
            "to DuckDB": {name: ratios(many, theirs) for name, (_, many) in times.items()},
            "to a tenth": {name: ratios(many, few) for name, (few, many) in times.items()},
            "CPU a turn": {n: f"{many[0] / FILES * 1000:.1f} ms" for n, (_, many) in times.items()},
        }

    report(f"{FILES:,} files, {target}", measure)
