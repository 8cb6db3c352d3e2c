"""On a worker: the objects that it keeps for a client, and the calls that they answer.

A call runs in a thread of its own, and the client asks after it in short Dask tasks. So Dask never
repeats or moves a writer by itself, and each side notices when the other falls silent.
"""

import pickle
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from threading import Event, Thread
from typing import Any

from tunelab.engine.cluster.allocator import keeping_freed_memory
from tunelab.errors import TunelabError, describe

# A guest whose client has been silent for this long gives up its transaction and its locks.
ORPHAN_SECONDS = 20.0
# The longest that a task waits for a call to end, and so the pace of a progress bar.
_WAIT_SECONDS = 0.25


class Guest:
    """What is kept from one call to the next."""

    def news(self) -> Any:
        """From another thread: what the client should hear while a call runs."""

    def cancel(self) -> None:
        """From another thread: make the running call end soon."""

    def close(self) -> None:
        pass


@dataclass(frozen=True)
class Call:
    """It is sent again until it has ended, and is started only once."""

    guest: str
    kind: type[Guest]
    number: int  # the first, 0, makes the guest
    function: Callable[..., Any] | None  # is given the guest and the arguments; None closes it
    arguments: tuple[Any, ...] = ()
    cancel: bool = False


@dataclass(frozen=True)
class Failure:
    """An error in parts, as pickle would call its constructor with the wrong arguments."""

    kind: type[TunelabError]
    args: tuple[Any, ...]
    state: dict[str, Any]

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        if not isinstance(error, TunelabError):
            error = TunelabError(f"{type(error).__name__}: {describe(error)}")
        return cls(type(error), error.args, vars(error))

    def error(self) -> TunelabError:
        error = self.kind.__new__(self.kind)
        error.args = self.args
        vars(error).update(self.state)
        return error


@dataclass(frozen=True)
class Reply:
    done: bool
    value: Any = None
    failure: Failure | None = None
    news: Any = None


class _Room:
    def __init__(self, name: str, guest: Guest) -> None:
        self._name, self._guest = name, guest
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="tunelab-guest")
        self._number = -1
        self._running: Future[Any] = self._thread.submit(lambda: None)
        self._left = Event()
        self.heard = time.monotonic()
        Thread(target=self._watch, name="tunelab-watch", daemon=True).start()

    def answer(self, call: Call) -> Reply:
        self.heard = time.monotonic()
        if call.function is None:
            self._leave()
            return Reply(done=True)
        if call.number > self._number:
            self._number = call.number
            function = keeping_freed_memory()(call.function)
            self._running = self._thread.submit(function, self._guest, *call.arguments)
        if call.cancel:
            self._guest.cancel()
        if wait([self._running], _WAIT_SECONDS).not_done:
            return Reply(done=False, news=self._guest.news())
        if error := self._running.exception():
            return Reply(True, failure=Failure.of(error), news=self._guest.news())
        return Reply(True, self._running.result(), news=self._guest.news())

    def _watch(self) -> None:
        while not self._left.wait(1):
            if time.monotonic() - self.heard > ORPHAN_SECONDS:
                self._leave()

    def _leave(self) -> None:
        if _rooms.pop(self._name, None) is None:
            return
        self._left.set()
        while not self._running.done():
            self._guest.cancel()
            wait([self._running], _WAIT_SECONDS)
        self._guest.close()
        self._thread.shutdown()


_rooms: dict[str, _Room] = {}


def serve(pickled: bytes) -> Reply | None:
    """None if the guest is no longer here. It never raises, as Dask would log the task."""
    from distributed import secede

    secede()  # type: ignore[no-untyped-call]  # or writers would queue for the worker's threads
    try:
        call: Call = pickle.loads(pickled)
        if call.number == 0 and call.guest not in _rooms:
            _rooms[call.guest] = _Room(call.guest, call.kind())
        room = _rooms.get(call.guest)
        return room.answer(call) if room else None
    except ImportError as error:
        advice = "Install tunelab on every worker, with the same extras as here."
        return Reply(True, failure=Failure.of(TunelabError(f"{error}. {advice}")))
    except Exception as error:
        return Reply(True, failure=Failure.of(error))


def keep(names: Iterable[str]) -> None:
    """Their client lives, and still wants these guests."""
    for name in names:
        if room := _rooms.get(name):
            room.heard = time.monotonic()
