"""Lookups. The engine compares the keys itself, so every cache mode gives the same answer."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from tunelab.columns import Column, arrow_schema
from tunelab.engine.batch import Batch, make_origin
from tunelab.engine.convert import row_text
from tunelab.engine.flow.column_types import loosened, parse_type
from tunelab.engine.flow.components import Lookup
from tunelab.engine.flow.names import (
    Columns,
    Needs,
    at,
    find_column,
    keys,
    maybe_column,
    name_key,
    names_of,
    needing,
    picked,
    with_columns,
)
from tunelab.engine.flow.operators import ERRORS, MAIN, Operator, Outputs, Stage
from tunelab.engine.flow.row_errors import fitted
from tunelab.engine.flow.scope import Connection
from tunelab.engine.flow.transforms.columns import assemble
from tunelab.engine.flow.transforms.key_index import KeyIndex, Numbers, first_of_each_key
from tunelab.engine.flow.transforms.matching import Match
from tunelab.engine.flow.transforms.pairing import in_buffers
from tunelab.engine.flow.transforms.partial_cache import PartialCache
from tunelab.engine.flow.transforms.reference import SEARCHABLE, Reference
from tunelab.knobs import parse_knob

NO_MATCH = "no_match"


class _Looking(Operator[Lookup]):
    _index: KeyIndex

    def outputs(self) -> Sequence[str]:
        return [MAIN, NO_MATCH]

    def needs(self, position: int) -> Needs:
        on, add = self.spec.on, self.spec.add
        if position == 1:
            return self.needs_of_reference()
        # The other outputs have the incoming value of a column that is replaced.
        return needing(self.wanted, on, add if all(not e.output for e in self.edges) else ())

    def needs_of_reference(self) -> frozenset[str]:
        return keys([*self.spec.on.values(), *self.spec.add.values()])

    def passes(self, name: str, position: int) -> str | None:
        return None if position or name_key(name) in keys(self.spec.add) else name

    def bind(self, *inputs: Columns) -> Columns:
        incoming, reference = inputs
        with at("types"):
            types = [
                parse_type(find_column(n, reference).name, t) for n, t in self.spec.types.items()
            ]
        reference = with_columns(reference, types)
        self._match = Match.bind(self.spec.on, incoming, reference)
        with at("add"):
            self._taken, added = picked(self.spec.add, reference)
        self._added = tuple(replace(column.portable(), nullable=True) for column in added)
        self.policy = self.choose_policy(self._match.left)
        return with_columns(incoming, self._added)

    def columns_of(self, output: str) -> Columns:
        return self.inputs[0].columns if output == NO_MATCH else super().columns_of(output)

    def gathered(self, batches: Iterable[Batch]) -> pa.RecordBatch:
        """Reference rows as an index takes them: their keys, and then the columns to add."""
        columns = [*self._match.columns, *self._added]
        columns = [replace(column, name=str(number)) for number, column in enumerate(columns)]
        parts = []
        for batch in batches:
            added = [batch.rows[name] for name in self._taken]
            parts.append(
                fitted(batch, [*self._match.keys(batch, self._match.right), *added], columns)
            )
        return pa.concat_batches(parts or [pa.RecordBatch.from_pylist([], arrow_schema(columns))])

    def indexed(self, rows: pa.RecordBatch) -> KeyIndex:
        index = KeyIndex(rows, len(self.spec.on))
        note = "Some keys have several reference rows; the one with the lowest values was used."
        if index.duplicates and self._added and note not in self.result.notes:
            self.result.notes.append(note)
        return index

    def index_for(self, asked: list[pa.Array]) -> KeyIndex:
        return self._index

    def look_up(self, batch: Batch) -> Outputs:
        asked = self._match.keys(batch, self._match.left)
        index = self.index_for(asked)
        found, added = index.find(asked), index.rows.columns[len(asked) :]
        for some in in_buffers(index.sizes[found]):  # many rows may find one long value
            yield from self._add(
                batch.slice(some.start, some.stop - some.start), added, found[some]
            )

    def _add(self, batch: Batch, added: Sequence[pa.Array], found: Numbers) -> Outputs:
        missed = found < 0
        places = pa.array(found, mask=missed if missed.any() else None)
        values = [column.take(places) for column in added]
        made = dict(zip(names_of(self._added), values, strict=True))
        rows, errors = assemble(self.columns, batch.rows, made), self.row_errors(batch)
        if self.is_connected(NO_MATCH) or self.spec.no_match == "drop":
            yield MAIN, errors.kept(rows, ~missed)
            yield NO_MATCH, errors.kept(self.used_by(NO_MATCH, batch.rows), missed)
            return
        if self.spec.no_match == "error" and len(guilty := np.flatnonzero(missed)):
            shown = row_text(batch.rows.select(self._match.left).take(guilty))
            reason = f"{self.name} finds no row with this {', '.join(self._match.right)}."
            errors.add(guilty, self._match.left[0], shown, reason)
        yield MAIN, errors.kept(rows)
        yield ERRORS, errors.redirected()


class LookupInFlow(_Looking, Stage[Lookup]):
    """The reference is another component's output, which is read whole first."""

    def input_names(self) -> Sequence[str | None]:
        return [self.spec.input, self.spec.lookup]

    def run(self, *inputs: Iterator[Batch]) -> Outputs:
        reference = self.gathered(inputs[1])
        self.result.count("combined", reference.num_rows)
        self._index = self.indexed(reference)
        for batch in inputs[0]:
            yield from self.look_up(batch)


class LookupInDatabase(_Looking):
    def inspect(self) -> None:
        connection = self.scope.connection(self.spec.connection)
        with at("lookup"):
            self._reference = Reference.describe(self.scope, connection, self.spec.lookup)
        self._columns = self._reference.columns
        with at("cache"):
            written = parse_knob("lookup_cache", self.scope.text(self.spec.cache))
        self.cache = self.context.knobs.lookup_cache or str(written or "full")

    def do_without(self) -> bool:
        self._columns = tuple(parse_type(*declared) for declared in self.spec.types.items())
        self.cache = "full"
        return keys(self.spec.types) >= self.needs_of_reference()

    def wish(self, name: str, position: int) -> Column | None:
        others = [other for own, other in self.spec.on.items() if name_key(own) == name_key(name)]
        column = maybe_column(others[0], self._columns) if others else None
        return column and loosened(column)

    def bind(self, *inputs: Columns) -> Columns:
        reference = self._columns
        columns = super().bind(inputs[0], reference)
        used = dict.fromkeys([*self._match.right, *self._taken])
        self._used = tuple(find_column(name, reference) for name in used)
        stored = [find_column(name, reference).kind for name in self._match.right]
        self._searched = [
            number
            for number, key in enumerate(self._match.columns)
            # One that `types` converts may be stored in any spelling.
            if key.kind in SEARCHABLE and (stored[number] is key.kind or not self.spec.types)
        ]
        why = None
        if not self._searched:
            why = "a database cannot be relied on to find keys of this type"
        elif self.follows_a_writer():
            why = "its rows come only once this flow is writing"
        if why and self.cache != "full":
            self.cache = "full"
            self.result.notes.append(f"The cache is full, because {why}.")
        return columns

    def reads(self, connection: Connection, table: str | None) -> bool:
        return self.cache != "full" and connection.identity == self._reference.connection.identity

    def open(self, stack: ExitStack) -> None:
        database = self._reference.connection.database
        if self.cache == "full":
            with database.connect() as session:
                session.begin()
                self._index = self.indexed(self._rows(self._reference.read(session, self._used)))
            return
        self._session, self._lock = stack.enter_context(database.connect()), Lock()
        self._cache = PartialCache(self._fetch, self.spec.cache_rows * (self.cache == "partial"))

    def apply(self, batch: Batch) -> Outputs:
        return self.look_up(batch)

    def index_for(self, asked: list[pa.Array]) -> KeyIndex:
        if self.cache == "full":
            return self._index
        with self._lock:
            return self._cache.index_for(asked)

    def _fetch(self, new: pa.RecordBatch) -> KeyIndex:
        searched = new.select(self._searched)
        searched = searched.rename_columns([self._match.right[n] for n in self._searched])
        if searched.num_columns < new.num_columns:
            searched = searched.filter(first_of_each_key(searched.columns))
        rows = self._rows(self._reference.search(self._session, self._used, searched))
        # The database may have found more than was asked for, and some of it twice.
        asked = KeyIndex(new, new.num_columns).find(rows.columns[: new.num_columns]) >= 0
        return self.indexed(rows.filter(asked))

    def _rows(self, batches: Iterable[pa.RecordBatch]) -> pa.RecordBatch:
        label = f"the reference of {self.name}"
        return self.gathered(
            Batch(rows, make_origin(label, np.arange(1, rows.num_rows + 1))) for rows in batches
        )


def as_lookup_in_flow(operator: Operator[Any], others: Sequence[Operator[Any]]) -> Operator[Any]:
    """A lookup that names no connection refers to a component before a table of that name."""
    spec = operator.spec
    if isinstance(spec, Lookup) and spec.connection is None:
        named = [o.spec.name for o in others if o is not operator and o.outputs()]
        if spec.lookup.partition(".")[0] in named:
            return LookupInFlow(spec, operator.name, operator.context)
    return operator
