"""A query as a source: it runs once, and SQLite's values keep their storage classes."""

import pickle
from copy import copy

import pytest

from tests.reading.support import read
from tests.support.servers import rows_of, run_sql
from tests.support.tds import Error, Result, TdsServer
from tunelab.engine.sources.sql import SqlSource
from tunelab.targets import open_target
from tunelab.targets.sqlite.session import SqliteSession


def source_of(url, sql):
    return SqlSource(open_target(url).database(), sql)


@pytest.mark.parametrize(
    ("server", "next_value"),
    [("postgres_url", "nextval('runs')"), ("mariadb_url", "NEXTVAL(runs)")],
)
def test_a_server_runs_a_query_once(request, server, next_value):
    url = request.getfixturevalue(server)
    run_sql(url, "CREATE SEQUENCE runs", "CREATE TABLE t (n int)", "INSERT INTO t VALUES (1), (2)")
    assert read(source_of(url, f"SELECT {next_value} AS run FROM t ORDER BY 1")).values == [1, 2]


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_sqlite_keeps_the_rows_that_settled_the_types_until_the_database_changes(
    sqlite_url, journal, monkeypatch
):
    run_sql(sqlite_url, f"PRAGMA journal_mode = {journal}", "CREATE TABLE t AS SELECT 1 AS n")
    runs, query = [], SqliteSession.query
    monkeypatch.setattr(SqliteSession, "query", lambda *given: runs.append(1) or query(*given))
    source = source_of(sqlite_url, "SELECT n FROM t")
    source.fields()
    assert (read(pickle.loads(pickle.dumps(source))).values, len(runs)) == ([1], 2)
    assert (read(copy(source)).values, len(runs)) == ([1], 2)

    source = source_of(sqlite_url, "SELECT n FROM t")
    source.fields()
    run_sql(sqlite_url, "UPDATE t SET n = 2")
    assert read(source).values == [2]


@pytest.mark.parametrize("refused", [False, True])
def test_sql_server_is_asked_for_the_columns_alone_and_runs_the_query_if_it_refuses(refused):
    with TdsServer() as server:
        server.on("^SELECT n FROM t", Result("n int", [(1,)]))
        server.on("FMTONLY ON", Error(208, "No") if refused else Result("n int", []))
        assert read(source_of(server.url(), "SELECT n FROM t")).values == [1]
        assert server.statements.count("SELECT n FROM t") == 1 + refused


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("1", "2.5", [1.0, 2.5]),
        ("1", "'x'", ["1", "x"]),
        ("NULL", "7", [None, 7]),
        ("9007199254740993", "0.5", ["9007199254740993", "0.5"]),
        ("'a'", "x'ff'", [b"a", b"\xff"]),
        ("2.0", "x'00'", [b"2.0", b"\0"]),
    ],
)
@pytest.mark.parametrize("rows", [3, 3000])
def test_a_last_row_of_another_class_changes_no_value(sqlite_url, first, last, expected, rows):
    query = (
        f"WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {rows}) "
        f"SELECT iif(n < {rows}, {first}, {last}) AS v, zeroblob(1000) AS filler FROM s"
    )
    values = [row["v"] for row in rows_of(sqlite_url, query)]
    assert values == expected[:1] * (rows - 1) + expected[1:]
