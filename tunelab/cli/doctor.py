from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.exceptions import Exit

from tunelab import api
from tunelab.cli import options
from tunelab.cli.output import console, print_json

if TYPE_CHECKING:
    from tunelab.lab.doctor import Check

_STYLES = {"works": "green", "adjusted": "yellow", "not available": "dim", "failed": "bold red"}


@click.command
@options.scratch_place
@options.as_json
def doctor(target: str, folder: Path | None, database: str | None, as_json: bool) -> None:
    """Try each permission, knob, method and counter on a tiny load."""
    screen = console(stderr=as_json)

    def show(check: "Check") -> None:
        screen.print(f"{check.outcome:<14}", style=_STYLES[check.outcome], end="")
        detail = f" - {check.detail}" if check.detail else ""
        screen.print(f"{check.kind} {check.name}{detail}", soft_wrap=True)

    diagnosis = api.doctor(target, folder=folder, database=database, on_check=show)
    server = diagnosis.server
    screen.print(
        f"\n{server.product} {server.version} ({server.location})", style="bold", soft_wrap=True
    )
    for note in server.notes:
        screen.print(note)
    if diagnosis.grants:
        screen.print("\nAn administrator can grant the rest with:\n")
        screen.print("\n".join(f"{grant};" for grant in diagnosis.grants), soft_wrap=True)
    if as_json:
        print_json(asdict(diagnosis))
    raise Exit(0 if diagnosis.healthy else 1)
