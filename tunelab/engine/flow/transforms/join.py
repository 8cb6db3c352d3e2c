"""Joining two inputs: in any order, or sorted and as their rows arrive."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from tunelab.columns import arrow_schema
from tunelab.engine.batch import Batch
from tunelab.engine.flow.components import Join, Joining, MergeJoin
from tunelab.engine.flow.names import (
    Columns,
    Needs,
    at,
    keys,
    name_key,
    names_of,
    needing,
    picked,
    renamed,
    require_distinct,
)
from tunelab.engine.flow.operators import MAIN, Outputs
from tunelab.engine.flow.transforms.matching import Match
from tunelab.engine.flow.transforms.pairing import Pairing
from tunelab.engine.flow.transforms.sorted_inputs import unsorted, verified, windows
from tunelab.engine.flow.transforms.spilling import Pile, Spilling, with_origin
from tunelab.engine.sorting import BUFFER_BYTES, MOST_HELD_BYTES, SortKey

JoinSpec = TypeVar("JoinSpec", bound=Joining)
# Of the memory limit, for the right input. Its copy in one piece and its index take the rest.
_HELD_SHARE = 1 / 4
_NO_LEFT_ROW = 2**62  # sorts after the number of any


class _Joiner(Spilling[JoinSpec]):
    """The output has the left input's columns, and then those that the right one adds."""

    def input_names(self) -> Sequence[str]:
        names: Sequence[str] = getattr(self.spec, self.result.kind)
        return names

    def needs(self, position: int) -> Needs:
        on, add = self.spec.on, self.spec.add
        if position == 0:
            return needing(self.wanted, on)
        return needing(self.wanted if add is None else keys(add.values()), on.values())

    def passes(self, name: str, position: int) -> str | None:
        if position == 1 and name_key(name) in keys(self.spec.on.values()):
            return renamed(name, self.spec.on)
        return renamed(name, self.spec.add) if position and self.spec.add is not None else name

    def bind(self, *inputs: Columns) -> Columns:
        left, right = inputs
        self._match = match = Match.bind(self.spec.on, left, right)
        others = {name: name for name in names_of(right) if name not in match.right}
        with at("add"):
            self._added, added = picked(others if self.spec.add is None else self.spec.add, right)
        if self.spec.type == "full":  # a key may then come from either side
            common = dict(zip(match.left, match.columns, strict=True))
            left = tuple(common.get(column.name, column) for column in left)
        columns = tuple(replace(column, nullable=True) for column in (*left, *added))
        require_distinct(names_of(columns), "Choose the right input's columns with 'add'.")
        return columns

    def keyed(self, position: int, batches: Iterator[Batch]) -> Iterator[Batch]:
        """One input's rows with their keys in front."""
        names = self._match.right if position else self._match.left
        for batch in batches:
            arrays = [*self._match.keys(batch, names), *batch.rows.columns]
            yield batch.with_rows(pa.record_batch(arrays, names=list(map(str, range(len(arrays))))))

    def joined(self, left: Iterable[Batch], right: Pile, by_key: bool) -> Outputs:
        if right.is_in_memory and self.spec.type != "full" and not self.spec.nulls_match:
            return self._paired(left, right)
        return self._by_query(
            left if isinstance(left, Pile) else Pile(self.folder, left), right, by_key
        )

    def _paired(self, left: Iterable[Batch], right: Pile) -> Outputs:
        """The left rows keep their order, so nothing has to be sorted or to wait."""
        count, offered = len(self._match.columns), self.inputs[1].columns
        columns = [*self._match.columns, *offered]
        empty = arrow_schema([replace(c, name=str(n)) for n, c in enumerate(columns)])
        held = pa.concat_batches([b.rows for b in right] or [pa.RecordBatch.from_pylist([], empty)])
        pairing = Pairing(held.columns[:count], keeps_all=self.spec.type == "left")
        added = held.select([count + names_of(offered).index(name) for name in self._added])
        schema, lefts = arrow_schema(self.columns), 0
        for batch in left:
            lefts += len(batch)
            keys, own = (
                batch.rows.columns[:count],
                batch.rows.select(range(count, batch.rows.num_columns)),
            )
            row_bytes = own.nbytes // len(batch) + added.nbytes // max(right.rows, 1) + 1
            for ones, others in pairing.of(keys, 2 * BUFFER_BYTES // row_bytes + 1):
                paired = batch.with_rows(own)
                if not np.array_equal(ones, np.arange(len(batch))):
                    paired = paired.take(ones)
                theirs = added.take(pa.array(others, mask=others < 0))
                rows = pa.record_batch([*paired.rows.columns, *theirs.columns], schema=schema)
                yield MAIN, paired.with_rows(rows)
        self._count(
            dropped=(lefts - pairing.lefts_matched) * (self.spec.type == "inner")
            + right.rows
            - pairing.rights_matched,
            combined=pairing.rights_matched,
            added=pairing.pairs - pairing.lefts_matched,
        )

    def _count(self, dropped: int, combined: int, added: int) -> None:
        self.result.count("dropped", dropped)
        self.result.count("combined", combined)
        self.result.count("added", added)

    def _by_query(self, left: Pile, right: Pile, by_key: bool) -> Outputs:
        for name, pile, edge in zip("lr", (left, right), self.inputs, strict=True):
            types = [column.arrow_type for column in (*self._match.columns, *edge.columns)]
            self.register_rows(name, types, pile)
        # For each row of either side: 0 if it was dropped, 1 if it came out alone, 2 if matched.
        lefts, rights = np.zeros(left.rows, np.int8), np.zeros(right.rows, np.int8)
        pairs = 0
        schema = arrow_schema(self.columns)
        for batch in self._in_order(by_key):
            one, other = (batch.rows[name].fill_null(-1).to_numpy() for name in ("one", "other"))
            one = np.where(one == _NO_LEFT_ROW, -1, one)
            matched = (one >= 0) & (other >= 0)
            lefts[one[one >= 0]] = 1 + matched[one >= 0]
            rights[other[other >= 0]] = 1 + matched[other >= 0]
            pairs += int(matched.sum())
            rows = batch.rows.select(range(len(schema))).rename_columns(schema.names)
            yield MAIN, batch.with_rows(rows.cast(schema))
        self._count(
            dropped=int((lefts == 0).sum() + (rights == 0).sum()),
            combined=int((rights == 2).sum()),
            added=pairs - int((lefts == 2).sum()),
        )

    def _in_order(self, by_key: bool) -> Iterator[Batch]:
        """The rows, followed by the numbers of the left and the right row, and perhaps the key."""
        width, count = len(self.columns), len(self.spec.on) * by_key
        order = [*range(width + 2, width + 2 + count), width, width + 1]
        return self.in_order(
            map(with_origin, self.query(self._sql(by_key))), [*map(SortKey, order)]
        )

    def _sql(self, by_key: bool) -> str:
        count = len(self._match.columns)
        left, right = (names_of(edge.columns) for edge in self.inputs)
        either = [f"coalesce(l.c{key}, r.c{key})" for key in range(count)]
        items = [
            either[self._match.left.index(name)]
            if self.spec.type == "full" and name in self._match.left
            else f"l.c{count + number}"
            for number, name in enumerate(left)
        ]
        items += [f"r.c{count + right.index(name)}" for name in self._added]
        items = [f"{item} AS out{number}" for number, item in enumerate(items)]
        origin = "if(l.place IS NULL, r.{0}, l.{0})" if self.spec.type == "full" else "l.{0}"
        items += [f"{origin.format(name)} AS {name}" for name in ("source", "line", "raw")]
        equals = "IS NOT DISTINCT FROM" if self.spec.nulls_match else "="
        condition = " AND ".join(f"l.c{key} {equals} r.c{key}" for key in range(count))
        items += [f"coalesce(l.place, {_NO_LEFT_ROW}) AS one", "r.place AS other"]
        items += [f"{key} AS key{number}" for number, key in enumerate(either) if by_key]
        return f"SELECT {', '.join(items)} FROM l {self.spec.type} JOIN r ON {condition}"


class HashJoiner(_Joiner[Join]):
    def run(self, *inputs: Iterator[Batch]) -> Outputs:
        room = min(int(self.context.memory_limit * _HELD_SHARE), MOST_HELD_BYTES)
        right = Pile(self.folder, self.keyed(1, inputs[1]), room)
        with self.database():
            yield from self.joined(self.keyed(0, inputs[0]), right, by_key=False)


class MergeJoiner(_Joiner[MergeJoin]):
    threads = 1  # a window is too small to share out

    def run(self, *inputs: Iterator[Batch]) -> Outputs:
        order = [SortKey(position) for position in range(len(self.spec.on))]
        sides = [
            verified(
                self.keyed(position, inputs[position]),
                order,
                self.context.evaluator,
                unsorted(self.name, self.spec.merge_join[position], names),
            )
            for position, names in enumerate((self._match.left, self._match.right))
        ]
        with self.database():
            for left, right in windows(sides, self.folder):
                yield from self.joined(left, right, by_key=True)
