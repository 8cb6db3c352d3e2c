from dataclasses import asdict
from typing import Any

import click

from tunelab import api
from tunelab.cli import options
from tunelab.cli.output import print_json
from tunelab.units import counted


@click.command
@click.argument("batch_key", type=int, metavar="BATCH", help="The batch's key.")
@click.option("--target", required=True, metavar="URL", help="The audit table's database.")
@click.option("--audit-table", metavar="NAME", help="Unless it is tunelab_audit.")
@options.named_values("--connection", "connections", "Another database that it wrote.", "NAME=URL")
@click.option("--force", is_flag=True, help="Even if other loads seem to share its key.")
@options.as_json
def undo(batch_key: int, as_json: bool, **how: Any) -> None:
    """Remove the rows that one audited load or package run added."""
    result = api.undo(batch_key, **how)
    if as_json:
        return print_json(asdict(result))
    for table, rows in result.rows_removed.items():
        print(f"Removed {counted(rows, 'row')} from {table}.")
    for table in result.not_stamped:
        print(f"{table} has no column for the batch key, so the rows loaded there stay.")
    print(f"Batch {batch_key} is undone.")
