"""The loads that are written in Python, each as a program that imports only what it needs.

    python peers.py FUNCTION JOB

JOB is JSON with `target`, `url`, `file`, `table` and `columns` (name: type). Every peer is told the
types, loads in one transaction, and leaves the database's durability settings alone. SQLite keeps
dates, times and UUIDs as text, so there the peers do not parse them at all.
"""

import json
import os
import sys
from types import SimpleNamespace

_TEXT_IN_SQLITE = {"date": "text", "timestamp": "text", "uuid": "text", "decimal": "float64"}


def _types(job):
    plainer = _TEXT_IN_SQLITE if job.target == "sqlite" else {}
    return {name: plainer.get(kind, kind) for name, kind in job.columns.items()}


def _sqlite_path(job):
    return job.url.removeprefix("sqlite:///")


def _ingest(job, rows):
    """Through the driver's own interface: its DB-API layer would import pandas, if installed."""
    import adbc_driver_manager as manager

    if job.target == "sqlite":
        from adbc_driver_sqlite import connect
    else:
        from adbc_driver_postgresql import connect

    database = connect(_sqlite_path(job) if job.target == "sqlite" else job.url)
    with database, manager.AdbcConnection(database) as connection:
        connection.set_autocommit(False)
        with manager.AdbcStatement(connection) as statement:
            statement.set_options(
                **{
                    "adbc.ingest.target_table": job.table,
                    "adbc.ingest.mode": "adbc.ingest.mode.append",
                }
            )
            statement.bind_stream(rows.__arrow_c_stream__())
            statement.execute_update()
        connection.commit()


def polars(job):
    """Streamed, so that parsing overlaps inserting. `write_database` does one after the other."""
    import polars as pl

    types = {
        "int16": pl.Int16,
        "int32": pl.Int32,
        "int64": pl.Int64,
        "float64": pl.Float64,
        "decimal": pl.Decimal(10, 2),
        "boolean": pl.Boolean,
        "date": pl.Date,
        "timestamp": pl.Datetime("us"),
        "text": pl.String,
        "uuid": pl.String,
    }
    kinds = _types(job)
    rows = pl.scan_csv(job.file, schema={name: types[kind] for name, kind in kinds.items()})
    uuids = pl.col([name for name, kind in kinds.items() if kind == "uuid"])
    rows = rows.with_columns(uuids.str.replace_all("-", "", literal=True).str.decode("hex"))
    _ingest(job, rows.collect_batches(maintain_order=False))


def adbc(job):
    """pyarrow's streaming reader, a few batches ahead of the driver in a thread of its own."""
    import pyarrow as pa
    import pyarrow.csv

    types = {"decimal": pa.decimal128(10, 2), "date": "date32", "timestamp": "timestamp[us]"}
    types |= {"boolean": "bool", "text": "string", "uuid": "string"}
    kinds = _types(job)
    schema = pa.schema({name: types.get(kind, kind) for name, kind in kinds.items()})
    options = pyarrow.csv.ConvertOptions(
        column_types=schema, strings_can_be_null=True, null_values=[""], check_utf8=False
    )
    reader = pyarrow.csv.open_csv(job.file, convert_options=options)
    uuids = [place for place, kind in enumerate(kinds.values()) if kind == "uuid"]
    for place in uuids:
        schema = schema.set(place, schema.field(place).with_type(pa.binary(16)))

    def next_batch():
        if (batch := next(reader, None)) is None:
            return None
        columns = batch.columns
        for place in uuids:
            text = columns[place].buffers()[2].to_pybytes()[: 36 * len(batch)]
            octets = pa.py_buffer(bytes.fromhex(text.replace(b"-", b"").decode()))
            columns[place] = pa.Array.from_buffers(pa.binary(16), len(batch), [None, octets])
        return pa.RecordBatch.from_arrays(columns, schema=schema)

    _ingest(job, pa.RecordBatchReader.from_batches(schema, _ahead(next_batch)))


def _ahead(produce):
    """What `produce` gives, until it gives None."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:
        coming = [thread.submit(produce) for _ in range(4)]
        while (item := coming.pop(0).result()) is not None:
            coming.append(thread.submit(produce))
            yield item


def duckdb(job):
    import duckdb

    types = {"float64": "double", "decimal": "decimal(10,2)"}
    columns = {name: types.get(kind, kind) for name, kind in _types(job).items()}
    place = _sqlite_path(job) if job.target == "sqlite" else job.url
    # Its insert into another database runs on one thread, and further ones only spin.
    duckdb.execute(f"LOAD {job.target}; SET threads = 1")
    duckdb.execute(f"ATTACH {_literal(place)} AS target (TYPE {job.target})")
    rows = (
        f"read_csv({_literal(job.file)}, header = true, auto_detect = false, columns = {columns})"
    )
    # With a plain `*`, it would read each field as the table's type, and SQLite has no Boolean.
    as_numbers = ("boolean",) if job.target == "sqlite" else ()
    fields = ", ".join(f"{n}::int" if kind in as_numbers else n for n, kind in columns.items())
    duckdb.execute(f"INSERT INTO target.{job.table} SELECT {fields} FROM {rows}")


def _literal(text):
    return "'" + text.replace("'", "''") + "'"


def pandas(job):
    """Dates and decimals stay as text, which the databases parse faster than pandas spells them."""
    import pandas as pd

    numeric = ("int16", "int32", "int64", "float64")
    types = {name: kind if kind in numeric else object for name, kind in _types(job).items()}
    types |= {name: bool for name, kind in job.columns.items() if kind == "boolean"}
    chunks = pd.read_csv(job.file, dtype=types, chunksize=50_000)
    if job.target == "sqlite":
        import sqlite3

        # `to_sql` commits on a sqlite3 connection, and this load is to commit once.
        class OneCommit(sqlite3.Connection):
            def commit(self):
                pass

        connection = sqlite3.connect(_sqlite_path(job), factory=OneCommit)
    else:
        import sqlalchemy

        url = sqlalchemy.make_url(job.url)
        url = url.set(drivername="mariadb+pymysql", password=os.environ["MYSQL_PWD"])
        connection = sqlalchemy.create_engine(url).connect()
        connection.begin()

    def executemany(table, cursor, names, rows):
        marks = ", ".join(["%s"] * len(names))
        cursor.exec_driver_sql(f"INSERT INTO {table.name} VALUES ({marks})", list(rows))

    # The driver's own `executemany`, without SQLAlchemy's work for each row.
    options = {} if job.target == "sqlite" else {"method": executemany}
    for chunk in chunks:
        chunk.to_sql(job.table, connection, if_exists="append", index=False, **options)
    sqlite3.Connection.commit(connection) if job.target == "sqlite" else connection.commit()


def encoded(job):
    """SQLite copies the finished records of another database, without decoding them."""
    import apsw

    connection = apsw.Connection(_sqlite_path(job))
    connection.execute("ATTACH ? AS encoded", [job.file])
    connection.execute(f"INSERT INTO main.{job.table} SELECT * FROM encoded.{job.table}")


def api(job):
    from tunelab import api

    api.load(job.file, job.url, job.table)


if __name__ == "__main__":
    globals()[sys.argv[1]](SimpleNamespace(**json.loads(sys.argv[2])))
