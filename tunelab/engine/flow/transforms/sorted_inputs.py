"""Reading sorted inputs side by side, and making sure that they are sorted."""

from bisect import bisect_right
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
        self._advance()

    @property
    def last_mark(self) -> bytes | None:
        """Of the rows at hand; None at the end of the input."""
        return None if self._batch is None else bytes(self._marks[-1].as_py())

    def through(self, mark: bytes) -> Iterator[Batch]:
        """Every remaining row whose key is no higher."""
        while self._batch is not None:
            count = bisect_right(self._marks, mark, key=lambda other: other.as_py())
            if count:
                yield self._batch.slice(0, count)
            if count < len(self._batch):
                self._batch, self._marks = self._batch.slice(count), self._marks[count:]
                return
            self._advance()

    def _advance(self) -> None:
        self._batch = next(self._batches, None)
        if self._batch is None:
            return
        values = {f"c{key.position}": self._batch.rows[key.position] for key in self._keys}
        (marks,) = self._sql.select([comparable(self._keys)], [], pa.record_batch(values))
        earlier = pa.concat_arrays([self._marks[-1:], marks[:-1]])
        if len(wrong := np.flatnonzero(pc.less(marks, earlier))):
            row = int(wrong[0])
            origin = self._batch.origin.slice(row, 1).to_pylist()[0]
            key = ", ".join(str(array[row].as_py()) for array in values.values())
            raise BadRow(origin["source"], origin["line"], None, key, self._complaint)
        self._marks = marks


def windows(inputs: Sequence[SortedInput], folder: Path) -> Iterator[list[Pile]]:
    """The inputs' rows for one range of keys after another. No key is in two windows."""
    while marks := [side.last_mark for side in inputs if side.last_mark is not None]:
        yield [Pile(folder, side.through(min(marks))) for side in inputs]


def unsorted(component: str, input_name: str, keys: Sequence[str]) -> str:
    return (
        f"{component} needs {input_name} sorted by {', '.join(keys)}, but this row belongs before "
        "the one that precedes it. Add a sort. NULL comes first, and text goes by code point "
        "('Z' before 'a'), which a database's collation may not."
    )
