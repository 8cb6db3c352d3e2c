from dataclasses import asdict
from pathlib import Path

import click

from tunelab import api
from tunelab.cli import options
from tunelab.cli.output import print_json


@click.command
@options.scratch_place
@options.as_json
def clean(target: str, folder: Path | None, database: str | None, as_json: bool) -> None:
    """Remove the scratch space that your killed runs left behind."""
    cleaned = api.clean(target, folder=folder, database=database)
    if as_json:
        return print_json(asdict(cleaned))
    for name in cleaned.removed:
        print(f"Removed {name}")
    for name, reason in cleaned.kept.items():
        print(f"Kept {name}: {reason}")
    if not cleaned.removed:
        print("Nothing to remove.")
