"""Pairing a join's left rows, as they come, with right rows that are held in memory."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from tunelab.engine.flow.transforms.key_index import KeyIndex, Numbers


class Pairing:
    """A key with a NULL in it matches nothing. With `keeps_all`, a left row then pairs with -1."""

    def __init__(self, right_keys: Sequence[pa.Array], keeps_all: bool) -> None:
        keys = pa.record_batch({str(number): keys for number, keys in enumerate(right_keys)})
        self._index, self._keeps_all = KeyIndex(keys, len(right_keys)), keeps_all
        # Group 0 has the right rows without a key, and each further one those of one key.
        is_plain = self._index.rows.num_rows == keys.num_rows
        groups = (np.arange(keys.num_rows) if is_plain else self._index.find(right_keys)) + 1
        self._sizes = np.bincount(groups, minlength=1)
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._rights = np.append(np.argsort(groups, kind="stable"), -1)
        self._sizes[0], self._starts[0] = 0, len(groups)
        self._is_met = np.zeros(len(self._sizes), bool)
        self.pairs = self.lefts_matched = 0

    @property
    def rights_matched(self) -> int:
        return int(self._sizes[self._is_met].sum())

    def of(self, left_keys: Sequence[pa.Array], most: int) -> Iterator[tuple[Numbers, Numbers]]:
        """The numbers of left and right rows in order, `most` pairs at a time."""
        groups = self._index.find(left_keys) + 1
        self._is_met[groups] = True
        sizes = self._sizes[groups]
        self.pairs += int(sizes.sum())
        self.lefts_matched += int(np.count_nonzero(sizes))
        sizes = np.maximum(sizes, self._keeps_all)
        ends = np.cumsum(sizes)
        for start in range(0, ends[-1], most):
            pairs = np.arange(start, min(start + most, ends[-1]))
            lefts = np.searchsorted(ends, pairs, side="right")
            nth = pairs - (ends[lefts] - sizes[lefts])
            yield lefts, self._rights[self._starts[groups[lefts]] + nth]
