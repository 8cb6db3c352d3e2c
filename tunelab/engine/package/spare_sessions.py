"""Sessions that one flow leaves for the next: connecting costs more than a small load does."""

import time
from dataclasses import dataclass
from threading import Lock

from tunelab.engine.flow.scope import Connection
from tunelab.targets.session import Session

_MOST_SPARES = 4
# A server or a firewall may drop one that has been idle for long.
_MOST_IDLE_SECONDS = 2.0


@dataclass(frozen=True, eq=False)
class Spare:
    session: Session
    connection: Connection
    # The load that it has served, and may hold things for. None if it has only looked at tables.
    load: object
    since: float


class SpareSessions:
    """They have the default knobs, and have run none of the user's SQL."""

    def __init__(self) -> None:
        self._spares: list[Spare] = []
        self._lock = Lock()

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

    def close(self, only_files: bool = False) -> None:
        with self._lock:
            self._keep(
                [spare for spare in self._spares if only_files and not spare.connection.file]
            )

    def _keep(self, kept: list[Spare]) -> None:
        for spare in self._spares:
            if spare not in kept:
                spare.session.close()
        self._spares = kept
