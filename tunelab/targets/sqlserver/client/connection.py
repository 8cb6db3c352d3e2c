"""One connection, whichever driver carries it."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from tunelab.columns import Table
from tunelab.targets.session import SqlConnection
from tunelab.targets.sqlserver.client.address import Address
from tunelab.targets.sqlserver.client.names import quote_table
from tunelab.targets.sqlserver.client.results import conform, exact_expression
from tunelab.targets.sqlserver.types import as_stored, type_name

Row = tuple[Any, ...]


class Connection(SqlConnection):
    """Never pooled. Outside `begin`, each statement commits. Parameters are written `?`."""

    def __init__(self, address: Address) -> None:
        self.address = address

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        """The rows of the last result set. The whole reply is read, so no error is missed."""
        results = self.results(sql, parameters)
        return results[-1].rows if results else []

    def read(self, table: Table) -> Iterator[pa.RecordBatch]:
        """Every row of `table.columns`, as `as_stored` predicts them."""
        expressions = ", ".join(map(exact_expression, table.columns))
        for batch in self.query(f"SELECT {expressions} FROM {quote_table(table)}").batches:
            batch = conform(batch, table.columns)
            for index, column in enumerate(table.columns):
                if type_name(column) == "xml":
                    batch = batch.set_column(index, column.name, as_stored(column, batch[index]))
            yield batch

    def begin(self) -> None:
        self.execute("BEGIN TRANSACTION")

    def commit(self) -> None:
        self.execute("COMMIT TRANSACTION")

    def rollback(self) -> None:
        # Many errors end the transaction themselves.
        self.execute("IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION")
