"""One target, shape and size: who runs how often, and for how long at most."""

from collections import defaultdict

from tests.benchmarks.loading.contenders import TUNELAB
from tests.benchmarks.timing import Contender
from tests.support.servers import spelled

# A peer is stopped after the longest of these seconds, twice tunelab's time, and what a goal needs.
LEAST_LIMIT = 30
# Whoever is not among the leaders runs again only while its runs add up to less than this.
SHORT_SECONDS = 1.5
# Peers within this factor of the fastest peer are leaders, as are tunelab and its first limit.
CLOSE = 1.15


class Cell:
    def __init__(self, job, entries, margins=None, exhaustive=False):
        """`margins` has the ratio that a goal asks for, by contender.

        With `exhaustive` every contender runs in every round, and to its end.
        """
        self.job, self._margins, self._exhaustive = job, margins or {}, exhaustive
        self.target, self.shape, self.rows = job.place.target, job.data.shape, job.data.rows
        self.file_bytes = job.data.path.stat().st_size
        self.invited = entries
        self.unavailable = {e: reason for e in entries if (reason := e.unavailable(job))}
        self.entries = [entry for entry in entries if entry not in self.unavailable]
        self.results = defaultdict(Contender)

    @property
    def ours(self):
        return self.results[TUNELAB.name]

    def fastest_peer(self):
        ran = [e for e in self.entries if e.role == "peer" and self.results[e.name].seconds]
        return min(ran, key=lambda entry: self.results[entry.name].median, default=None)

    def prepare(self, entry=TUNELAB):
        self.job.place.empty(self.job.data)
        result = self.results[entry.name]
        result.command, *result.alongside = entry.commands(self.job)
        result.environment = self.job.environment

    def finish_round(self):
        """After tunelab's run: check it, and give the others their turns."""
        self._check(TUNELAB)
        is_first = len(self.ours.seconds) == 1
        if is_first and any(entry.role == "limit" for entry in self.entries):
            self.job.encode()
        for entry in [each for each in self.entries[1:] if is_first or self._runs_again(each)]:
            self.prepare(entry)
            self.results[entry.name].run(self._limit(entry))
            if self.results[entry.name].stopped_after:
                self.job.place.close()
            else:
                self._check(entry)

    def close(self):
        for path in self.job.encoded:
            path.unlink(missing_ok=True)

    def _check(self, entry):
        """A command gives the same rows each time, so its first load is the one that is checked."""
        if len(self.results[entry.name].seconds) == 1:
            url = spelled(self.job.place.url)
            self.job.data.check(self.target, url, empty_is_null=entry.name == "import")

    def _limit(self, entry):
        if self._exhaustive or entry.role != "peer" or self.results[entry.name].seconds:
            return None
        # With some room, as tunelab's later runs may be slower than its first.
        factor = max(2, 1.05 * self._margins.get(entry.name, 0))
        return max(LEAST_LIMIT, round(factor * self.ours.median))

    def _runs_again(self, entry):
        result = self.results[entry.name]
        if result.stopped_after:
            return False
        if self._exhaustive or entry.name == "encoded" or sum(result.seconds) < SHORT_SECONDS:
            return True
        if entry.role != "peer":
            return False
        return result.median <= CLOSE * self.results[self.fastest_peer().name].median
