"""What one flow leaves for the next: connecting and describing cost more than a small load."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Lock
from typing import Literal

from tunelab.columns import Table
from tunelab.engine.flow.scope import Connection
from tunelab.targets.session import Session

# The databases that a task may move, alter or lock, and to which no idle session may stay open.
NeedsAlone = Literal["all", "files", None]

_MOST_SPARES = 4
# A server or a firewall may drop one that has been idle for long.
_MOST_IDLE_SECONDS = 2.0
# Someone else may alter a table, as they may while a single flow is being planned.
_DESCRIPTION_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class Spare:
    session: Session
    connection: Connection
    # The load that it has served, and may hold things for. None if it has only looked at tables.
    load: object
    since: float


@dataclass(frozen=True)
class Described:
    table: Table
    connection: Connection
    since: float


class SpareSessions:
    """They have the default knobs, and have run none of the user's SQL."""

    def __init__(self) -> None:
        self._spares: list[Spare] = []
        self._tables: dict[tuple[str, str], Described] = {}
        self._lock = Lock()

    def described(self, connection: Connection, name: str) -> Table | None:
        key, now = (connection.identity, name), time.monotonic()
        if (known := self._tables.get(key)) and now - known.since < _DESCRIPTION_SECONDS:
            return known.table
        if table := connection.describe(name):
            with self._lock:
                self._tables[key] = Described(table, connection, now)
        return table

    @contextmanager
    def around(self, needs_alone: NeedsAlone) -> Iterator[None]:
        """Around a task. A flow that fails may drop the tables that it made."""
        self.close(needs_alone)
        try:
            yield
        except BaseException:
            needs_alone = "all"
            raise
        finally:
            self.close(needs_alone)

    def take(self, connection: Connection, load: object) -> Spare | None:
        with self._lock:
            now = time.monotonic()
            self._keep([spare for spare in self._spares if now - spare.since < _MOST_IDLE_SECONDS])
            for spare in reversed(self._spares):
                suits = load is None or spare.load in (None, load)
                if suits and spare.connection.database is connection.database:
                    self._spares.remove(spare)
                    return spare
        return None

    def put(self, session: Session, connection: Connection, load: object) -> None:
        with self._lock:
            self._spares.append(Spare(session, connection, load, time.monotonic()))
            self._keep(self._spares[-_MOST_SPARES:])

    def close(self, which: NeedsAlone = "all") -> None:
        def stays(connection: Connection) -> bool:
            return which is None or (which == "files" and not connection.file)

        with self._lock:
            self._keep([spare for spare in self._spares if stays(spare.connection)])
            self._tables = {
                k: known for k, known in self._tables.items() if stays(known.connection)
            }

    def _keep(self, kept: list[Spare]) -> None:
        for spare in self._spares:
            if spare not in kept:
                spare.session.close()
        self._spares = kept
