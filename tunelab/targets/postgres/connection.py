"""A PostgreSQL database, and a session on it."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg import pq
from sqlalchemy import URL

from tunelab.columns import Column, Kind, Table
from tunelab.errors import DatabaseError
from tunelab.knobs import Knobs
from tunelab.targets.base import Encoder
from tunelab.targets.postgres import catalog, names, steps, writers
from tunelab.targets.postgres.binary_rows import decode_binary
from tunelab.targets.postgres.copy_protocol import CopySender, copy_out, copy_sender
from tunelab.targets.postgres.errors import PermissionDenied, translated
from tunelab.targets.postgres.parts import read_parts
from tunelab.targets.postgres.tables import create_statements
from tunelab.targets.server_session import ServerSession, respelled
from tunelab.targets.server_target import UrlDatabase
from tunelab.targets.session import LoadSteps, Preview, QueryResult, ResultSet, Writer, unquoted

_OLDEST_VERSION = 130000


class PostgresDatabase(UrlDatabase):
    """With `schema`, every table is in that schema, whichever one its name has."""

    def __init__(self, url: URL, is_scratch: bool = False, schema: str | None = None) -> None:
        super().__init__(url)
        self.is_scratch, self.schema = is_scratch, schema

    def connect(self, knobs: Knobs | None = None) -> "PostgresSession":
        return PostgresSession(self)

    def encoder(self, table: Table, knobs: Knobs) -> Encoder:
        return writers.encoder(table, knobs)


class PostgresSession(ServerSession):
    def __init__(self, database: PostgresDatabase) -> None:
        self.database, url = database, database.url
        options: dict[str, Any] = {"application_name": "tunelab", "connect_timeout": 20}
        options |= {name: ",".join(values) for name, values in url.normalized_query.items()}
        options |= url.translate_connect_args(username="user", database="dbname")
        options["client_encoding"] = "UTF8"
        with translated():
            # Without prepared statements, a session also works through a connection pooler.
            self._connection = psycopg.connect(
                psycopg.conninfo.make_conninfo(**options), autocommit=True, prepare_threshold=None
            )
        self.version = self._connection.info.server_version
        if self.version < _OLDEST_VERSION:
            self.close()
            raise DatabaseError(f"tunelab needs PostgreSQL 13, not {self.version // 10000}.")
        if database.schema:
            self.execute(f"SET search_path = {names.quote(database.schema)}")

    @property
    def connection(self) -> psycopg.Connection:
        """The driver's connection, free for a statement."""
        self.skip_unread()
        return self._connection

    @cached_property
    def copy_sender(self) -> CopySender:
        """One for all of its loads: choosing it takes a query, and each adds a notice handler."""
        with translated():
            return copy_sender(self.connection)

    @property
    def server_id(self) -> int:
        with translated():
            return self._connection.info.backend_pid

    def close(self) -> None:
        self._connection.close()

    def cancel(self) -> None:
        self.cancelled = True
        with suppress(psycopg.Error):
            self._connection.cancel_safe(timeout=5)

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        with translated(), self.connection.cursor() as cursor:
            cursor.execute(sql.encode(), parameters or None)
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.description else []

    def commit(self) -> None:
        # The server answers COMMIT in a failed transaction with a rollback, and no error.
        failed = self.connection.pgconn.transaction_status == pq.TransactionStatus.INERROR
        super().commit()
        if failed:
            raise DatabaseError("PostgreSQL rolled the transaction back, as a statement failed.")

    def results(self, sql: str, parameters: Sequence[object] = ()) -> list[ResultSet]:
        with translated(), self.connection.cursor() as cursor:
            # Bound by the driver, since the server takes no parameters in SET or in DDL.
            if parameters:
                sql = psycopg.ClientCursor(self.connection).mogrify(sql, parameters)
            cursor.execute(sql.encode())
            names = [column.name for column in cursor.description or ()]
            return [ResultSet(names, cursor.fetchall())] if names else []

    def preview(self, sql: str, parameters: Sequence[object] = ()) -> Preview:
        empty = f"SELECT * FROM {self._subquery(sql, parameters)} LIMIT 0"
        with translated():
            result = self.connection.execute(empty.encode()).pgresult
        assert result is not None
        fields = [
            ((result.fname(n) or b"").decode(), result.ftype(n), result.fmod(n))
            for n in range(result.nfields)
        ]
        return Preview(tuple(catalog.typed_columns(self, fields)))

    def query(self, sql: str, parameters: Sequence[object] = ()) -> QueryResult:
        columns, source = self.preview(sql, parameters).columns, self._subquery(sql, parameters)
        aliases = [f"c{n}" for n in range(len(columns))]
        selected = ", ".join(map(_readable, columns, aliases))
        copy = f"COPY (SELECT {selected} FROM {source}({', '.join(aliases)})) TO STDOUT BINARY"
        rows = copy_out(self._connection.pgconn, copy)
        return self._stream(columns, rows, partial(decode_binary, columns))

    def quote(self, name: str) -> str:
        return names.quote(name)

    def ensure_schema(self, name: str) -> bool:
        # Even with IF NOT EXISTS, CREATE SCHEMA needs a right that few logins have.
        if not self.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", (name,)):
            self.execute(f"CREATE SCHEMA {names.quote(name)}")
        return True

    def table_names(self, start: str, schema: str | None) -> list[str]:
        sql = (
            "SELECT relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace "
            "WHERE relkind IN ('r', 'p', 'v', 'f') AND starts_with(relname, %s) "
            "AND nspname = coalesce(%s, current_schema())"
        )
        return [name for (name,) in self.execute(sql, (start, self.database.schema or schema))]

    def select_settled(self, table: Table) -> str:
        # The statements of one message are one transaction, and each takes its own snapshot.
        return (
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; "
            f"LOCK TABLE {self.quote_table(table)} IN SHARE MODE; {super().select_settled(table)}"
        )

    def is_denial(self, error: DatabaseError) -> bool:
        return isinstance(error, PermissionDenied)

    def lock(self, name: str) -> bool:
        # A transaction's lock, unlike a session's, also holds through a connection pooler.
        self.execute(
            "BEGIN ISOLATION LEVEL READ COMMITTED; "
            "SET LOCAL idle_in_transaction_session_timeout = 0"
        )
        key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
        if not (held := self.execute(f"SELECT pg_try_advisory_xact_lock({key})")[0][0]):
            self.rollback()
        return bool(held)

    def describe_spelled(self, name: str) -> Table:
        """The table that SQL means by this name."""
        schema, table = self.execute(catalog.TABLE_SPELLED, (name,))[0]
        return self._describe(unquoted(schema), table)

    def revision(self, table: Table) -> object:
        return self.execute(catalog.REVISION, (names.qualified(table),)) or None

    def create_table(self, table: Table, knobs: Knobs) -> Table:
        schema = self.database.schema or self._schema_named(table.schema)
        self.execute(";".join(create_statements(replace(table, schema=schema), knobs)))
        return replace(self._describe(schema, table.name), key=table.key)

    def as_stored(self, column: Column, values: pa.Array) -> pa.Array:
        if column.length and column.native.startswith("character("):
            return pc.utf8_rpad(values, column.length, " ")
        if column.kind is not Kind.OTHER:
            return values
        native = column.native.replace("%", "%%")
        sql = f"SELECT concat(given::{native}) FROM unnest(%s::text[]) AS given"
        return respelled(values, lambda texts: [row[0] for row in self.execute(sql, (texts,))])

    def load_steps(self, table: Table, knobs: Knobs) -> LoadSteps:
        parts = read_parts(self, table, knobs)
        return steps.plan(table, knobs, parts, self.database.is_scratch)

    def writer(self, table: Table, knobs: Knobs) -> Writer:
        kind = writers.InsertWriter if knobs.method == "insert" else writers.CopyWriter
        return kind(self, table, knobs)

    def overwrite(self, table: Table, key: str, column: str, value: str) -> bool:
        # Under SERIALIZABLE, an UPDATE's search would conflict with every other writer's rows.
        by, field = self.quote(table.key[0]), self.quote(column)
        sql = (
            f"INSERT INTO {self.quote_table(table)} ({by}) VALUES (%s) "
            f"ON CONFLICT ({by}) DO UPDATE SET {field} = %s RETURNING {field}"
        )
        return self.execute(sql, (key, value)) == [(value,)]

    def sign(self, name: str) -> None:
        self.execute("SELECT set_config('application_name', %s, false)", (f"tunelab {name}",))

    def terminate(self, name: str) -> None:
        sql = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = %s"
        self.execute(sql, (f"tunelab {name}",))

    def blockers(self, server_ids: Sequence[int]) -> dict[int, set[int]]:
        sql = "SELECT pid, pg_blocking_pids(pid) FROM unnest(%s::int[]) AS pid"
        return {pid: set(held) for pid, held in self.execute(sql, (list(server_ids),)) if held}

    def _subquery(self, sql: str, parameters: Sequence[object]) -> str:
        if parameters:
            with translated():
                sql = psycopg.ClientCursor(self.connection).mogrify(sql, parameters)
        return f"(\n{sql.rstrip().rstrip(';')}\n) AS source"

    def _tables_named(self, schema: str | None, name: str) -> list[tuple[str, str]]:
        return self.execute(catalog.TABLES_NAMED, (name, self.database.schema or schema))

    def _describe(self, schema: str, name: str) -> Table:
        return catalog.read_table(self, schema, name)

    def _schema_named(self, name: str | None) -> str:
        """The schema that a user means in any letter case, or else the current one."""
        sql = (
            "SELECT coalesce((SELECT nspname FROM pg_namespace WHERE lower(nspname) = lower(wanted)"
            " ORDER BY nspname = wanted DESC LIMIT 1), wanted, current_schema(), 'public') "
            "FROM CAST(%s AS name) AS wanted"
        )
        return str(self.execute(sql, (name,))[0][0])


def _readable(column: Column, alias: str) -> str:
    """Types whose binary form `decode_binary` does not read are fetched as text."""
    if column.kind is Kind.OTHER:
        # A cast to text can differ from the type's own spelling: it adds /32 to an address.
        return f"CASE WHEN num_nulls({alias}) = 0 THEN concat({alias}) END"
    return f"{alias}::text" if column.kind is Kind.DECIMAL else alias
