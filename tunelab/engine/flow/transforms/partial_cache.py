"""The reference rows that a lookup has asked its database for so far."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from tunelab.engine.flow.transforms.key_index import KeyIndex, complete, first_of_each_key


class PartialCache:
    """`fetch` gives an index that has at least the reference's rows for some distinct keys.

    Adding to one index would mean building it anew for each buffer. So there are several, each
    less than half the size of the one before. They hold every key that was asked for, with a last
    column that says whether it was found.
    """

    def __init__(self, fetch: Callable[[pa.RecordBatch], KeyIndex], most_keys: int) -> None:
        self._fetch, self._most_keys = fetch, most_keys
        self._tiers: list[KeyIndex] = []

    def index_for(self, keys: Sequence[pa.Array]) -> KeyIndex:
        """One with the reference's rows for these keys."""
        new = pa.record_batch({str(number): values for number, values in enumerate(keys)})
        new = new.filter(first_of_each_key(keys) & complete(keys))
        if not self._most_keys:
            return self._fetch(new)
        if sum(tier.rows.num_rows for tier in self._tiers) >= self._most_keys:
            self._tiers = []
        parts = []
        for tier in self._tiers:
            places = tier.find(new.columns)
            parts.append(tier.rows.take(places[places >= 0]))
            new = new.filter(places < 0)
        if new.num_rows or not parts:
            parts.append(self._answers(new))
            self._add(parts[-1], len(keys))
        rows = pa.concat_batches(parts)
        return KeyIndex(rows.filter(rows["found"]).drop_columns("found"), len(keys))

    def _answers(self, keys: pa.RecordBatch) -> pa.RecordBatch:
        fetched = self._fetch(keys)
        places = fetched.find(keys.columns)
        rows = fetched.rows.take(pa.array(places, mask=places < 0))
        arrays = [*keys.columns, *rows.columns[keys.num_columns :], np.asarray(places >= 0)]
        return pa.record_batch(arrays, names=[*rows.schema.names, "found"])

    def _add(self, rows: pa.RecordBatch, key_count: int) -> None:
        while self._tiers and self._tiers[-1].rows.num_rows <= 2 * rows.num_rows:
            rows = pa.concat_batches([self._tiers.pop().rows, rows])
        self._tiers.append(KeyIndex(rows, key_count))
