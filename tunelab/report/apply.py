"""How to put a recommendation into force: SQL with its undo, and the `tunelab load` command."""

from dataclasses import dataclass, field, fields
from typing import Any

from tunelab.analysis.findings import Recommendation
from tunelab.file_options import FileOptions
from tunelab.knobs import KNOBS, Configuration, format_settings
from tunelab.report import shell, stored, words
from tunelab.results.model import RunInfo

_ESCAPES = str.maketrans({"\t": r"\t", "\r": r"\r", "\n": r"\n"})
# A lookup belongs to a package, and shuffling only stands in for a source that is out of order.
_NOT_FOR_LOAD = ("lookup_cache=", "key_order=shuffled")


@dataclass(frozen=True)
class Snippet:
    title: str
    language: str
    text: str
    notes: list[str] = field(default_factory=list)


def sql_snippets(info: RunInfo, best: Recommendation) -> list[Snippet]:
    """The SQL and its undo, or nothing where every change is a setting of the load itself."""
    knobs = [knob for knob in best.changes if _statements(info, knob, best.knobs)]
    knobs += [
        knob
        for knob in best.changes
        if knob not in knobs and _statements(info, knob, info.baseline)
    ]
    if not knobs:
        return []
    where = ["Run it in the database that you load, and check its names first."]
    lasting = _not_undone(info, best)
    return [
        Snippet("Before the load", "sql", _script(info, knobs, best.knobs), where),
        Snippet("To undo it", "sql", _script(info, knobs[::-1], info.baseline), lasting),
    ]


def _not_undone(info: RunInfo, best: Recommendation) -> list[str]:
    notes = []
    recovery = stored.native(info, "recovery", best.knobs.get("recovery"))
    if "recovery" in best.changes and recovery and recovery.price:
        notes.append(f"Mind the price: {recovery.price}")
    if info.server.target == "sqlserver" and best.changes.keys() & {"data_size", "log_size"}:
        notes.append("It does not shrink a file.")
    return notes


def load_snippet(info: RunInfo, best: Recommendation) -> Snippet:
    data = info.scenario.get("data") or {}
    table = info.scenario.get("table") or {}
    file = str(data.get("file") or "FILE")
    arguments = ["tunelab", "load", f"./{file}" if file.startswith("-") else file]
    arguments += ["--target", "URL", "--table", table.get("like") or info.data.table]
    arguments += _file_flags(data) if data.get("file") else []
    arguments += ["--key", ",".join(table["key"])] if table.get("key") else []
    for setting in words.settings(_load_knobs(info, best)):
        arguments += [] if setting.startswith(_NOT_FOR_LOAD) else ["--set", setting]
    arguments += ["--scheduler", info.scenario["scheduler"]] if best.knobs.get("workers") else []
    arguments += ["--drop-indexes"] if best.knobs.get("indexes") == "rebuild" else []

    placeholders = f"Replace {'URL' if data.get('file') else 'FILE and URL'} with your own."
    command = shell.command_line(arguments, info.host)
    return Snippet("Load with tunelab", "sh", command, [placeholders, *_differences(info, best)])


def _differences(info: RunInfo, best: Recommendation) -> list[str]:
    """Where the command alone does not do what the trials did."""
    storage = {k: value for k, value in best.changes.items() if _scope(k) in ("database", "table")}
    notes = []
    if storage:
        settings = format_settings(storage)
        notes.append(f"It never alters an existing database or table, so apply {settings} first.")
    notes += [
        f"It never truncates a table either: for the gain of {format_settings({knob: value})}, "
        "run the TRUNCATE and the load in one transaction of your own."
        for knob, value in storage.items()
        if "TRUNCATE" in stored.meaning(info, knob, value)
    ]
    if best.knobs.get("key_order") == "sorted" and info.timing == "database":
        notes.append("It sorts the rows, which the trials did not time.")
    return notes


def _file_flags(data: dict[str, Any]) -> list[str]:
    flags = []
    for option in fields(FileOptions):
        value, name = data.get(option.name, option.default), option.name.replace("_", "-")
        if value is False and option.default:
            flags.append(f"--no-{name}")
        elif value != option.default:
            # A tab or a line break would not survive being copied.
            text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
            flags += [f"--{name}", text.translate(_ESCAPES)]
    return flags


def _scope(knob: str) -> str | None:
    return KNOBS[knob].scope if knob in KNOBS else None


def _load_knobs(info: RunInfo, best: Recommendation) -> Configuration:
    # A swept knob is spelt out even at its default, which a target may have changed.
    return {
        knob: value
        for knob, value in best.knobs.items()
        if _scope(knob) in ("load", "client")
        and value is not None
        and (knob in info.swept or value != KNOBS[knob].default)
    }


def _statements(info: RunInfo, knob: str, knobs: Configuration) -> tuple[str, ...]:
    native = stored.native(info, knob, knobs.get(knob))
    return native.sql if native else ()


def _script(info: RunInfo, knobs: list[str], values: Configuration) -> str:
    lines = []
    for knob in knobs:
        value, statements = values.get(knob), _statements(info, knob, values)
        lines.append(f"-- {format_settings({knob: value})}")
        lines += [sql if sql.startswith("--") else sql.rstrip(";") + ";" for sql in statements]
        if not statements and value is None:
            lines.append(
                "-- This was left as the server had it. Note its value before changing it."
            )
        elif not statements:
            meaning = words.printable(stored.meaning(info, knob, value))
            lines.append(f"-- No statement sets this. It is: {meaning}")
    return "\n".join(lines)
