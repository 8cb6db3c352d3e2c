"""The table in which one run records what it has committed, in the same transactions.

Entries are only ever added, leases apart, so that writers never wait for each other. Each run has a
table of its own, which is dropped when the run ends.
"""

import json
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from secrets import token_hex
from typing import Any

from tunelab.columns import Column, Kind, Table
from tunelab.engine.restart.rules import FORMAT, require_format
from tunelab.errors import DatabaseError
from tunelab.knobs import Knobs
from tunelab.targets.base import Database
from tunelab.targets.session import Session

PREFIX = "tunelab_checkpoint_"
# How the ids of a remote writer's two rows start. See `leases`. No commit locks the second.
LEASE, _WRITER = "lease-", "writer-"
_COLUMNS = (
    Column("format", Kind.INTEGER, bits=32),
    Column("entry", Kind.TEXT),
    Column("id", Kind.TEXT, nullable=False, length=48),
)

Entry = dict[str, Any]  # has a `kind`


def of_kind(entries: Iterable[Entry], kind: str) -> list[Entry]:
    return [entry for entry in entries if entry["kind"] == kind]


def still_open(entries: Sequence[Entry], kind: str) -> list[Entry]:
    """Those of a kind that no `closed` entry has followed."""
    closed = {entry["id"] for entry in of_kind(entries, "closed")}
    return [entry for entry in of_kind(entries, kind) if entry["id"] not in closed]


class Checkpoint:
    def __init__(self, database: Database, name: str, schema: str | None = None) -> None:
        self.database, self.table = database, Table(name, _COLUMNS, schema, key=("id",))

    def create(self) -> bool:
        """False where the login may not create a table."""
        with self.database.connect() as session:
            try:
                if not session.table_names(self.table.name, self.table.schema):
                    self._drop(session)  # fails now, not at the end, where the login may not
                    session.create_table(self.table, Knobs(structure="clustered"))
            except DatabaseError as error:
                if session.is_denial(error):
                    return False
                raise
        return True

    def find_schema(self) -> str | None:
        with self.database.connect() as session:
            found = session.describe(self.table.name)
        return found.schema if found else None

    def add(self, session: Session, kind: str, **details: object) -> None:
        """In the session's transaction, if it has one."""
        self._insert(session, f"{time.time_ns():016x}{token_hex(8)}", {"kind": kind, **details})

    def grant(self, writer: str) -> None:
        """Let a writer on another machine commit. It has signed its session with that name."""
        with self.database.connect() as session:
            self._insert(session, _WRITER + writer, {"kind": "writer"})
            self._insert(session, LEASE + writer, {"kind": "lease"})

    def revoke(self, session: Session, writer: str) -> None:
        name, mark = session.quote_table(self.table), session.placeholder
        session.execute(f"DELETE FROM {name} WHERE id = {mark}", [LEASE + writer])

    def dismiss_writers(self) -> None:
        """Those of a run whose client died may be loading still. From now on none can commit."""
        with self.database.connect() as session:
            listing = f"SELECT id FROM {session.quote_table(self.table)} WHERE id LIKE '{_WRITER}%'"
            writers = [row.removeprefix(_WRITER) for (row,) in session.execute(listing)]
            for writer in writers:
                with suppress(DatabaseError):  # it then ends by itself, a little later
                    session.terminate(writer)
            for writer in writers:
                self.revoke(session, writer)

    def commit(self, kind: str, **details: object) -> None:
        with self.database.connect() as session:
            self.add(session, kind, **details)

    def read(self, settled: bool = True) -> list[Entry]:
        """In no order. `settled` waits for a commit that a killed run had already sent."""
        with self.database.connect() as session:
            if not session.table_names(self.table.name, self.table.schema):
                return []
            plain = f"SELECT * FROM {session.quote_table(self.table)}"
            rows = session.execute(session.select_settled(self.table) if settled else plain)
        require_format(max((row[0] for row in rows), default=0), f"The checkpoint {self.table}")
        return [json.loads(entry) for _, entry, _ in rows]

    def restore(self, entries: Sequence[Entry]) -> None:
        """Put back the indexes, constraints and triggers that a dead run had set aside."""
        for altered in still_open(entries, "altered"):
            if failures := run_each(self.database, altered["undo"]):
                raise DatabaseError("\n".join(failures))
            script = Path(altered["script"])
            if script.match("restore-*.sql"):
                with suppress(OSError):  # such as on another machine
                    script.unlink()
            self.commit("closed", id=altered["id"])

    def drop(self) -> None:
        with self.database.connect() as session:
            self._drop(session)

    def discard(self) -> None:
        """What cannot be restored is reported once, and then stands in no later run's way."""
        entries = self.read()
        try:
            self.restore(entries)
        finally:
            self.drop()

    def _insert(self, session: Session, row: str, entry: Entry) -> None:
        name, mark = session.quote_table(self.table), session.placeholder
        columns = ", ".join(session.quote(column.name) for column in _COLUMNS)
        session.execute(
            f"INSERT INTO {name} ({columns}) VALUES ({FORMAT}, {mark}, {mark})",
            [json.dumps(entry, separators=(",", ":")), row],
        )

    def _drop(self, session: Session) -> None:
        session.execute(f"DROP TABLE IF EXISTS {session.quote_table(self.table)}")


def run_each(database: Database, undo: Iterable[str]) -> list[str]:
    """Try every statement, each on a new connection. Gives advice on those that failed."""
    failures = []
    for sql in undo:
        try:
            with database.connect() as session:
                session.execute(sql)
        except DatabaseError as error:
            failures.append(f"This could not be restored ({error}). Run it yourself: {sql}")
    return failures
