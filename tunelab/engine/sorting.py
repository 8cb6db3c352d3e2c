"""Sorting any number of rows, of any width, in bounded memory.

DuckDB's own sort runs out of memory on rows of a few kilobytes. So it orders only the keys of a
run of rows that fits in memory. The runs wait on disk, and are then merged by their marks: bytes
that compare as the keys do, which travel as the last column of the rows' origin.

NULL is lower than any value, and text goes by its characters' code points.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tunelab.engine import duck
from tunelab.engine.batch import Batch
from tunelab.engine.spool import Spool, spool_folder
from tunelab.units import MB

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MARK = "mark"
BUFFER_BYTES = 4 * MB
# An Arrow column holds at most 2 GB of text.
MOST_HELD_BYTES = 512 * MB
# A merge has one or two pieces of each of its runs in memory.
_PIECE_BYTES = MB
_MOST_RUNS = 32


@dataclass(frozen=True)
class SortKey:
    position: int  # of its column
    descending: bool = False

    @property
    def direction(self) -> str:
        return "DESC NULLS LAST" if self.descending else "ASC NULLS FIRST"


def key_columns(batch: Batch, keys: Sequence[SortKey]) -> pa.RecordBatch:
    """Under the names that `mark_sql` has for them."""
    return pa.record_batch({f"c{key.position}": batch.rows[key.position] for key in keys})


def mark_sql(keys: Sequence[SortKey]) -> str:
    arguments = ", ".join(f"c{key.position}, '{key.direction}'" for key in keys)
    # A key of under eight bytes would come back as a number. An empty last part prevents that.
    return f"create_sort_key({arguments}, ''::BLOB, 'ASC NULLS FIRST')"


def with_marks(batch: Batch, marks: pa.Array) -> Batch:
    return Batch(batch.rows, batch.origin.append_column(MARK, marks))


def without_marks(batch: Batch) -> Batch:
    return Batch(
        batch.rows, batch.origin.select([n for n in batch.origin.schema.names if n != MARK])
    )


class SortedRows:
    """Batches that are in order and have marks, of which some rows at a time are at hand."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self._batches = iter(batches)
        self._at_hand: Batch | None = None
        self._enough = 1
        self.read_on()

    @property
    def last_mark(self) -> bytes | None:
        """Of the rows at hand. After `read_on`, None is the end."""
        return bytes(self._at_hand.origin[MARK][-1].as_py()) if self._at_hand else None

    def take_below(self, mark: bytes, or_equal: bool) -> Batch:
        assert self._at_hand
        bisect = bisect_right if or_equal else bisect_left
        count = bisect(self._at_hand.origin[MARK], mark, key=lambda other: other.as_py())
        taken, self._at_hand = self._at_hand.slice(0, count), self._at_hand.slice(count)
        return taken

    def read_on(self) -> None:
        """Once few rows are left, so that no step of a merge is much smaller than a batch."""
        if len(self._at_hand or ()) < self._enough and (more := next(self._batches, None)):
            self._at_hand = _concatenated([self._at_hand, more]) if self._at_hand else more
            self._enough = len(more) // 2 + 1


def merged(inputs: Iterable[Iterable[Batch]]) -> Iterator[Batch]:
    """Sorted inputs as one. Of rows with equal marks, an earlier input's come first."""
    sides = list(map(SortedRows, inputs))
    while ends := [(mark, n) for n, side in enumerate(sides) if (mark := side.last_mark)]:
        # That input may have more rows with this mark, for which later inputs' must wait.
        mark, lowest = min(ends)
        parts = list(filter(len, (sides[n].take_below(mark, n <= lowest) for _, n in ends)))
        if len(parts) == 1:
            yield parts[0]
        else:
            whole = _concatenated(parts)
            order = pc.sort_indices(whole.origin[MARK])
            for part in _slices(whole, BUFFER_BYTES):
                yield whole.take(order[part])
        for side in sides:
            side.read_on()


def in_order(
    batches: Iterable[Batch],
    keys: Sequence[SortKey],
    memory_limit: int = duck.DEFAULT_MEMORY_LIMIT,
    *,
    marked: bool = False,
    check: Callable[[], None] = lambda: None,
    for_few: Callable[[], "DuckDBPyConnection"] | None = None,
) -> Iterator[Batch]:
    """Rows with equal keys stay in the order in which they came.

    `marked` leaves them their marks. `check` is called now and then, and may raise to stop it.
    `for_few` gives a DuckDB for a few rows, which take less time than starting one does.
    """
    run_bytes = min(memory_limit // 4, MOST_HELD_BYTES)
    with ExitStack() as stack:
        # The runs bound its memory. A tighter limit would only make it spill, or fail.
        connection = cache(lambda: stack.enter_context(duck.connect(8 * memory_limit, threads=2)))
        folder = cache(lambda: stack.enter_context(spool_folder()))
        levels: list[list[Spool]] = [[]]  # a run of each level is merged from those of the last
        for rows, is_last in _runs(batches, keys, run_bytes):
            if is_last and not any(levels):
                used = for_few if for_few and _bytes(rows) < BUFFER_BYTES else connection
                yield from _sorted(used(), rows, keys, marked, BUFFER_BYTES)
                return
            pieces = _sorted(connection(), rows, keys, True, _PIECE_BYTES)
            levels[0].append(Spool.of(pieces, folder()))
            del rows
            for level, runs in enumerate(levels):
                if len(runs) == _MOST_RUNS:
                    if runs is levels[-1]:
                        levels.append([])
                    levels[level + 1].append(Spool.of(_pieces(runs, check), folder()))
                    runs.clear()
        result = merged(run for runs in reversed(levels) for run in runs)
        yield from result if marked else map(without_marks, result)


def _runs(
    batches: Iterable[Batch], keys: Sequence[SortKey], most_bytes: int
) -> Iterator[tuple[Batch, bool]]:
    """Each with whether it is the last."""
    held: list[Batch] = []
    size = 0
    for batch in filter(len, batches):
        if size >= most_bytes:
            yield _drained(held), False
            size = 0
        held.append(batch)
        size += _bytes(batch) + 2 * key_columns(batch, keys).nbytes  # for DuckDB, and the marks
    if held:
        yield _drained(held), True


def _sorted(
    connection: "DuckDBPyConnection", rows: Batch, keys: Sequence[SortKey], marked: bool, size: int
) -> Iterator[Batch]:
    numbered = key_columns(rows, keys).append_column("place", pa.array(np.arange(len(rows))))
    connection.register("run", numbered.__arrow_c_stream__())
    order = ", ".join(f"c{key.position} {key.direction}" for key in keys)
    items = f"place, {mark_sql(keys)}" if marked else "place"
    found = connection.sql(f"SELECT {items} FROM run ORDER BY {order}, place").to_arrow_table()
    for part in _slices(rows, size):
        places, *marks = (column[part].combine_chunks() for column in found.columns)
        yield with_marks(rows.take(places), marks[0]) if marked else rows.take(places)


def _pieces(runs: Sequence[Spool], check: Callable[[], None]) -> Iterator[Batch]:
    for batch in merged(runs):
        check()
        for part in _slices(batch, _PIECE_BYTES):
            yield batch.slice(part.start, part.stop - part.start)
    for run in runs:
        run.remove()


def _slices(batch: Batch, size: int) -> list[slice]:
    step = size * len(batch) // _bytes(batch) + 1
    return [slice(start, start + step) for start in range(0, len(batch), step)]


def _bytes(batch: Batch) -> int:
    return int(batch.rows.nbytes + batch.origin.nbytes)


def _drained(held: list[Batch]) -> Batch:
    whole = _concatenated(held)
    held.clear()
    return whole


def _concatenated(batches: Sequence[Batch]) -> Batch:
    rows = pa.concat_batches([batch.rows for batch in batches])
    return Batch(rows, pa.concat_batches([batch.origin for batch in batches]))
