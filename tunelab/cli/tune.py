from typing import Any

import click

from tunelab.cli import options
from tunelab.cli.experiment import experiment


@click.command
@click.option(
    "--budget", required=True, metavar="N|TIME", help="40 loads, or a time for it all, such as 10m."
)
@options.experimenting
def tune(**given: Any) -> None:
    """Search for a scenario's best configuration, within a budget."""
    experiment(**given)
