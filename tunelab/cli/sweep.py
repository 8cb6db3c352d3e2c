from typing import Any

import click

from tunelab.cli import options
from tunelab.cli.experiment import experiment


@click.command
@options.experimenting
def sweep(**given: Any) -> None:
    """Measure a scenario's configurations, and write the report."""
    experiment(**given)
