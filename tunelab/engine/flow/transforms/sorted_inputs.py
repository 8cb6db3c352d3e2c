"""Reading sorted inputs side by side, and making sure that they are sorted."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tunelab.engine.batch import Batch
from tunelab.engine.flow.expressions import Evaluator
from tunelab.engine.flow.transforms.sort import SortKey, comparable
from tunelab.engine.flow.transforms.spilling import Pile
from tunelab.errors import BadRow


class SortedInput:
    """`complaint` is the reason given for a row that is out of order."""

    def __init__(
        self, batches: Iterator[Batch], keys: Sequence[SortKey], sql: Evaluator, complaint: str
    ) -> None:
        self._batches, self._keys, self._sql, self._complaint = batches, keys, sql, complaint
        self._batch: Batch | None = None
        self._marks = pa.array([b""])  # for each row of the batch, bytes that sort as its key does
        self._highest = self._marks
        self._advance()

    @property
    def last_mark(self) -> bytes | None:
        """Of the rows at hand; None at the end of the input."""
        return None if self._batch is None else bytes(self._marks[-1].as_py())

    def through(self, mark: bytes) -> Iterator[Batch]:
        """Every remaining row whose key is no higher."""
        while self._batch is not None:
            batch, _ = self.at_hand(mark, with_equal=True)
            if len(batch):
                yield batch
            if not self.refill():
                return

    def at_hand(self, mark: bytes, with_equal: bool) -> tuple[Batch, pa.Array]:
        """Takes those of the rows at hand whose keys are lower, and gives them with their marks."""
        assert self._batch is not None
        bisect = bisect_right if with_equal else bisect_left
        count = bisect(self._marks, mark, key=lambda other: other.as_py())
        taken = self._batch.slice(0, count), self._marks[:count]
        self._batch, self._marks = self._batch.slice(count), self._marks[count:]
        return taken

    def refill(self) -> bool:
        """Read on if no row is at hand."""
        if self._batch is None or len(self._batch):
            return False
        self._advance()
        return True

    def _advance(self) -> None:
        self._batch = next(self._batches, None)
        if self._batch is None:
            return
        values = {f"c{key.position}": self._batch.rows[key.position] for key in self._keys}
        (marks,) = self._sql.select([comparable(self._keys)], [], pa.record_batch(values))
        earlier = pa.concat_arrays([self._highest, marks[:-1]])
        if len(wrong := np.flatnonzero(pc.less(marks, earlier))):
            row = int(wrong[0])
            origin = self._batch.origin.slice(row, 1).to_pylist()[0]
            key = ", ".join(str(array[row].as_py()) for array in values.values())
            raise BadRow(origin["source"], origin["line"], None, key, self._complaint)
        self._marks, self._highest = marks, marks[-1:]


def windows(inputs: Sequence[SortedInput], folder: Path) -> Iterator[list[Pile]]:
    """The inputs' rows for one range of keys after another. No key is in two windows."""
    while marks := [side.last_mark for side in inputs if side.last_mark is not None]:
        yield [Pile(folder, side.through(min(marks))) for side in inputs]


def merged(inputs: Sequence[SortedInput]) -> Iterator[Batch]:
    """All the rows in order. Of those with equal keys, an earlier input's come first."""
    while left := [side for side in inputs if side.last_mark is not None]:
        marks = [side.last_mark or b"" for side in left]
        # That input may have more rows with this key, which later inputs' must wait for.
        lowest = marks.index(mark := min(marks))
        parts = [side.at_hand(mark, number <= lowest) for number, side in enumerate(left)]
        parts = [(batch, marks) for batch, marks in parts if len(batch)]
        if len(parts) == 1:
            yield parts[0][0]
        else:
            rows = pa.concat_batches([batch.rows for batch, _ in parts])
            origin = pa.concat_batches([batch.origin for batch, _ in parts])
            order = pc.sort_indices(pa.concat_arrays([marks for _, marks in parts]))
            yield Batch(rows, origin).take(order)
        left[lowest].refill()


def unsorted(component: str, input_name: str, keys: Sequence[str]) -> str:
    return (
        f"{component} needs {input_name} sorted by {', '.join(keys)}, but this row belongs before "
        "the one that precedes it. Add a sort. NULL comes first, and text goes by code point "
        "('Z' before 'a'), which a database's collation may not."
    )
