"""Running a whole command, and measuring its wall time, processor time and peak memory."""

import os
import statistics
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from threading import Event, Thread

import psutil

_POLL_SECONDS = 0.02


@dataclass
class Contender:
    command: Sequence[str] = ()
    environment: dict[str, str] | None = None
    alongside: Sequence[Sequence[str]] = ()  # commands that run at the same time, and count too
    seconds: list[float] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0
    stopped_after: float | None = None

    @property
    def median(self):
        return statistics.median(self.seconds)

    @property
    def median_cpu(self):
        return statistics.median(self.cpu_seconds)

    def run(self, limit=None):
        """A run that passes `limit` seconds is stopped, and sets `stopped_after`."""
        ended = Event()
        with TemporaryFile() as output:
            options = {"stdout": output, "stderr": subprocess.STDOUT, "env": self.environment}
            cpu_before, start = _children_cpu(), time.perf_counter()
            processes = [psutil.Popen(each, **options) for each in (self.command, *self.alongside)]
            watcher = Thread(target=self._watch, args=(processes, ended, start, limit))
            watcher.start()
            for process in processes:
                process.communicate()
            seconds = time.perf_counter() - start
            ended.set()
            watcher.join()
            if self.stopped_after is None:
                output.seek(0)
                statuses = [process.returncode for process in processes]
                assert not any(statuses), f"{statuses}: {output.read().decode(errors='replace')}"
                self.seconds.append(seconds)
                self.cpu_seconds.append(_children_cpu() - cpu_before)

    def _watch(self, processes, ended, start, limit):
        # Sampled, because the kernel's own peak for a child starts at the size of its parent.
        while not ended.wait(_POLL_SECONDS):
            is_late = limit is not None and time.perf_counter() - start > limit
            resident = 0
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    resident += process.memory_info().rss
                    if is_late:
                        process.kill()
                        self.stopped_after = limit
            self.peak_bytes = max(self.peak_bytes, resident)


def _children_cpu():
    """Of the child processes that have ended. Windows does not count it, and gives zero."""
    times = os.times()
    return times.children_user + times.children_system


def keeping_bytecode(folder, environment=os.environ):
    """An environment in which Python compiles each module once, as it does when installed."""
    cache = environment.get("PYTHONPYCACHEPREFIX") or str(folder / "bytecode")
    return {**environment, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
