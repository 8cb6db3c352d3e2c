from typing import Literal

import click

from tunelab import api
from tunelab.cli import options
from tunelab.cli.output import print_json


@click.command
@click.argument("kind", type=options.one_of("scenario", "package"))
def schema(kind: Literal["scenario", "package"]) -> None:
    """Print the JSON Schema of scenario or package files."""
    print_json(api.schema(kind))
