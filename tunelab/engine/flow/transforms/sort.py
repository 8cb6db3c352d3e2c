"""Sorting, and the order of keys that sorts and merges share.

NULL is lower than any value, and text goes by its characters' code points.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tunelab.columns import arrow_schema
from tunelab.engine.batch import Batch
from tunelab.engine.flow.components import Sort
from tunelab.engine.flow.names import Columns, Needs, at, find_column, needing
from tunelab.engine.flow.operators import MAIN, Outputs, Spec
from tunelab.engine.flow.transforms.key_index import first_of_each_key
from tunelab.engine.flow.transforms.spilling import Spilling, restored


@dataclass(frozen=True)
class SortKey:
    position: int  # of its column
    descending: bool = False

    @property
    def direction(self) -> str:
        return "DESC NULLS LAST" if self.descending else "ASC NULLS FIRST"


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


def comparable(keys: Sequence[SortKey]) -> str:
    """SQL for bytes that compare as the keys do."""
    arguments = ", ".join(f"c{key.position}, '{key.direction}'" for key in keys)
    # A key of under eight bytes would come back as a number. An empty last part prevents that.
    return f"create_sort_key({arguments}, ''::BLOB, 'ASC NULLS FIRST')"


class Sorting(Spilling[Spec]):
    def in_order(self, batches: Iterable[Batch], keys: Sequence[SortKey], unique: bool) -> Outputs:
        """Rows with equal keys stay in the order in which they came."""
        schema = arrow_schema(self.columns)
        self.register_rows("incoming", schema.types, batches)
        order = ", ".join(f"c{key.position} {key.direction}" for key in keys)
        mark = f", {comparable(keys)} AS mark" if unique else ""
        last = pa.array([b""])
        for flat in self.query(f"SELECT *{mark} FROM incoming ORDER BY {order}, place"):
            if unique:
                marks = pa.concat_arrays([last, flat["mark"]])
                last, first_of_key = marks[-1:], pc.not_equal(marks[1:], marks[:-1])
                self.result.count("dropped", int(np.count_nonzero(~np.asarray(first_of_key))))
                flat = flat.filter(first_of_key)
            yield MAIN, restored(flat, schema)


class Sorter(Sorting[Sort]):
    def needs(self, position: int) -> Needs:
        return needing(self.wanted, map(key_name, self.spec.sort))

    def bind(self, *inputs: Columns) -> Columns:
        with at("sort"):
            self._keys = sort_keys(self.spec.sort, inputs[0])
        return inputs[0]

    def apply(self, batch: Batch) -> Outputs:
        if self.spec.unique:  # what a buffer repeats need not be sorted
            first = first_of_each_key([batch.rows[key.position] for key in self._keys])
            self.result.count("dropped", int(np.count_nonzero(~first)))
            batch = self.row_errors(batch).kept(batch.rows, first)
        return super().apply(batch)

    def run(self, *inputs: Iterator[Batch]) -> Outputs:
        with self.database():
            yield from self.in_order(inputs[0], self._keys, self.spec.unique)
