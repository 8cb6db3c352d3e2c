import click

from tunelab import api
from tunelab.cli import options
from tunelab.cli.output import console, print_json
from tunelab.knobs import format_value


@click.command
@options.target
@options.as_json
def knobs(target: str, as_json: bool) -> None:
    """List the knobs, and what each is on a target."""
    found = api.knobs(target)
    if as_json:
        return print_json(
            {
                one.knob.name: {
                    "values": one.knob.values.text,
                    "default": one.default,
                    "meaning": one.knob.meaning,
                    "available": one.available,
                    "native": one.native,
                    "lacking": one.lacking,
                }
                for one in found
            }
        )
    from rich.padding import Padding

    screen = console()
    for one in found:
        default = "" if one.default is None else f"; default {format_value(one.default)}"
        screen.print(
            f"{one.knob.name} ({one.knob.values.text}{default})",
            style="bold" if one.available else "dim",
        )
        lines = [one.knob.meaning]
        if one.available:
            lines += [f"{value}: {native}" for value, native in one.native.items()]
            lines += [f"{value} is not available: {why}" for value, why in one.lacking.items()]
        else:
            lines += [f"Not available: {why}" for why in dict.fromkeys(one.lacking.values())]
        screen.print(
            Padding("\n".join(lines), (0, 0, 0, 4), expand=False),
            style=None if one.available else "dim",
        )
