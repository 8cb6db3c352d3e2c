"""The audit table: a row for each batch, whose key is stamped on the rows that it loads."""

import json
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from tunelab.columns import Column, Kind, Table
from tunelab.engine.mapping import find_name
from tunelab.engine.restart.rules import FORMAT, hold_lock, require_format, short_hash, user_name
from tunelab.errors import DatabaseError, UsageError
from tunelab.knobs import Knobs
from tunelab.targets.base import Database
from tunelab.targets.session import Session

AUDIT_TABLE, KEY_COLUMN = "tunelab_audit", "batch_key"

_COLUMNS = (
    Column("batch_key", Kind.INTEGER, nullable=False),
    Column("package", Kind.TEXT),
    Column("user_name", Kind.TEXT, length=256),
    Column("machine_name", Kind.TEXT, length=256),
    Column("started_utc", Kind.TIMESTAMP),
    Column("ended_utc", Kind.TIMESTAMP),
    Column("status", Kind.TEXT, length=20),  # running, succeeded, failed or undone
    Column("rows_loaded", Kind.INTEGER),
    Column("rows_rejected", Kind.INTEGER),
    Column("run_id", Kind.TEXT, length=64),
    Column("written", Kind.TEXT),  # JSON: the tables and checkpoints, for `undo`
    Column("format", Kind.INTEGER, bits=32),
)
_NAMES = [column.name for column in _COLUMNS]


def _now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def stamp_column(table: Table, name: str) -> Column | None:
    """The table's column for the batch key, if it has one."""
    found = find_name(name, [column.name for column in table.columns])
    column = next((column for column in table.columns if column.name == found), None)
    if column and (column.kind is not Kind.INTEGER or column.identity or column.generated):
        raise UsageError(f"{found} of {table} is for the batch key. Make it a plain bigint.")
    return column


def with_stamp_column(table: Table, name: str) -> Table:
    """For a table that is about to be created."""
    others = [column for column in table.columns if not find_name(name, [column.name])]
    return replace(table, columns=(*others, Column(name, Kind.INTEGER)))


def stamped(rows: pa.RecordBatch, column: Column, batch_key: int) -> pa.RecordBatch:
    keys = pa.array(np.full(rows.num_rows, batch_key)).cast(column.arrow_type)
    return rows.append_column(column.name, keys)


@dataclass(frozen=True)
class AuditTable:
    database: Database
    name: str = AUDIT_TABLE

    def find(self, **wanted: object) -> dict[str, Any] | None:
        """The row that has this value in one column."""
        ((column, value),) = wanted.items()
        with self.database.connect() as session:
            if (table := self._describe(session)) is None:
                return None
            names, name = ", ".join(map(session.quote, _NAMES)), session.quote_table(table)
            where = f"{session.quote(column)} = {session.placeholder}"
            for values in session.execute(f"SELECT {names} FROM {name} WHERE {where}", [value]):
                row = dict(zip(_NAMES, values, strict=True))
                require_format(row["format"], f"Batch {row['batch_key']} of {table}")
                return row | {"written": json.loads(row["written"])}
        return None

    def update(self, batch_key: int, session: Session | None = None, **values: object) -> None:
        with nullcontext(session) if session else self.database.connect() as session:
            if (table := self._describe(session)) is None:
                raise DatabaseError(f"The audit table {self.name} has gone.")
            quote, mark = session.quote, session.placeholder
            settings = ", ".join(f"{quote(name)} = {mark}" for name in values)
            session.execute(
                f"UPDATE {session.quote_table(table)} SET {settings} "
                f"WHERE {quote('batch_key')} = {mark}",
                [*values.values(), batch_key],
            )

    def abandon(self, run_id: str) -> None:
        """A run that was killed, and will not be resumed, has failed."""
        if (row := self.find(run_id=run_id)) and row["status"] == "running":
            self.update(row["batch_key"], status="failed")

    def lock(self, batch_key: int, stack: ExitStack) -> None:
        hold_lock(self.database, self._lock_name(batch_key), f"Batch {batch_key}", stack)

    @contextmanager
    def running(self, run_id: str, package: str) -> Iterator["AuditRow"]:
        """A new batch, or the one that this run had before it was interrupted."""
        found = self.find(run_id=run_id) or self._insert(run_id, package)
        row = AuditRow(self, found["batch_key"], found["written"])
        with ExitStack() as stack:
            self.lock(row.batch_key, stack)
            if found["status"] != "running":
                self.update(row.batch_key, status="running", ended_utc=None)
            try:
                yield row
            except BaseException:
                with suppress(DatabaseError):
                    row.end("failed")
                raise
            row.end("succeeded")

    def _insert(self, run_id: str, package: str) -> dict[str, Any]:
        with ExitStack() as stack:
            hold_lock(self.database, self._lock_name(0), f"A change of {self.name}", stack)
            session = stack.enter_context(self.database.connect())
            table = self._describe(session) or self._create(session)
            name, key = session.quote_table(table), session.quote("batch_key")
            row = {
                "batch_key": (session.execute(f"SELECT MAX({key}) FROM {name}")[0][0] or 0) + 1,
                "package": package,
                "user_name": user_name(),
                "machine_name": socket.gethostname(),
                "started_utc": _now(),
                "status": "running",
                "rows_loaded": 0,
                "rows_rejected": 0,
                "run_id": run_id,
                "written": "[]",
                "format": FORMAT,
            }
            names, marks = map(session.quote, row), [session.placeholder] * len(row)
            sql = f"INSERT INTO {name} ({', '.join(names)}) VALUES ({', '.join(marks)})"
            session.execute(sql, list(row.values()))
        return row | {"written": []}

    def _create(self, session: Session) -> Table:
        schema, name = session.split_name(self.name)
        if schema:
            session.ensure_schema(schema)
        table = Table(name, _COLUMNS, schema, key=("batch_key",))
        return session.create_table(table, Knobs(structure="clustered"))

    def _describe(self, session: Session) -> Table | None:
        table = session.describe(self.name)
        if table and not set(_NAMES) <= {column.name for column in table.columns}:
            raise UsageError(f"{table} exists, and is not an audit table. Name another.")
        return table

    def _lock_name(self, batch_key: int) -> str:
        name = self.name.rpartition(".")[2].strip('[]"`').casefold()
        return f"tunelab_batch_{short_hash(name, batch_key)}"


class AuditRow:
    """A running batch. Its counts are stored as it ends."""

    def __init__(self, table: AuditTable, batch_key: int, written: list[dict[str, Any]]) -> None:
        self._table, self.batch_key, self._written = table, batch_key, written
        self._committed = json.dumps(written)
        self._counts: dict[str, int] = {}
        self._lock = Lock()

    def count(self, rows_loaded: int, rows_rejected: int) -> None:
        """The whole batch's, earlier attempts included."""
        self._counts = {"rows_loaded": rows_loaded, "rows_rejected": rows_rejected}

    def will_write(
        self,
        role: str,
        table: Table,
        column: str | None = None,
        connection: str | None = None,
        session: Session | None = None,
    ) -> None:
        """Say so before a `table` or a `checkpoint` is written, so that `undo` will find it.

        `connection` is None in the audit table's own database.
        """
        place = {"role": role, "connection": connection, "column": column}
        place |= {"schema": table.schema, "name": table.name}
        with self._lock:
            if place not in self._written:
                self._written.append(place)
            written = json.dumps(self._written)
            if written != self._committed:
                self._table.update(self.batch_key, session, written=written)
                if session is None:  # another's transaction may yet be rolled back
                    self._committed = written

    def end(self, status: str) -> None:
        ending = {"status": status, "ended_utc": _now(), "written": json.dumps(self._written)}
        self._table.update(self.batch_key, None, **ending, **self._counts)
