"""The sort, and what it shares with the other components that order rows."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tunelab.engine import sorting
from tunelab.engine.batch import Batch
from tunelab.engine.flow.channel import Cancelled
from tunelab.engine.flow.components import Sort
from tunelab.engine.flow.names import Columns, Needs, at, find_column, needing
from tunelab.engine.flow.operators import MAIN, Outputs, Spec, Stage
from tunelab.engine.flow.transforms.key_index import first_of_each_key
from tunelab.engine.sorting import SortKey


def key_name(written: str) -> str:
    return re.sub(r"(?i)\s+(asc|desc)$", "", written.strip())


def sort_keys(written: Sequence[str], columns: Columns) -> list[SortKey]:
    """From keys such as `day desc`."""
    return [
        SortKey(
            columns.index(find_column(key_name(key), columns)),
            key.lower().split()[1:][-1:] == ["desc"],
        )
        for key in written
    ]


class Sorting(Stage[Spec]):
    _is_cancelled = False

    def cancel(self) -> None:
        self._is_cancelled = True

    def in_order(
        self, batches: Iterable[Batch], keys: Sequence[SortKey], unique: bool = False
    ) -> Iterator[Batch]:
        result = sorting.in_order(
            batches,
            keys,
            self.context.memory_limit,
            marked=unique,
            check=self._check,
            for_few=lambda: self.context.evaluator.cursor,
        )
        return self._first_of_each_mark(result) if unique else result

    def _check(self) -> None:
        if self._is_cancelled:
            raise Cancelled

    def _first_of_each_mark(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        last = pa.array([b""])
        for batch in batches:
            marks = pa.concat_arrays([last, batch.origin[sorting.MARK]])
            last, first = marks[-1:], np.asarray(pc.not_equal(marks[1:], marks[:-1]))
            yield self.only(sorting.without_marks(batch), first)

    def only(self, batch: Batch, kept: NDArray[np.bool_]) -> Batch:
        self.result.count("dropped", int(np.count_nonzero(~kept)))
        return self.row_errors(batch).kept(batch.rows, kept)


class Sorter(Sorting[Sort]):
    def needs(self, position: int) -> Needs:
        return needing(self.wanted, map(key_name, self.spec.sort))

    def bind(self, *inputs: Columns) -> Columns:
        with at("sort"):
            self._keys = sort_keys(self.spec.sort, inputs[0])
        return inputs[0]

    def apply(self, batch: Batch) -> Outputs:
        if self.spec.unique:  # what a buffer repeats need not be sorted
            batch = self.only(
                batch, first_of_each_key([batch.rows[k.position] for k in self._keys])
            )
        return super().apply(batch)

    def run(self, *inputs: Iterator[Batch]) -> Outputs:
        for batch in self.in_order(inputs[0], self._keys, self.spec.unique):
            yield MAIN, batch
