"""The results as Markdown tables."""

from tests.benchmarks.loading.contenders import ENTRIES
from tests.benchmarks.loading.goals import judge
from tunelab.units import MB, format_size

_HEADINGS = ("Contender", "Seconds", "Range", "Runs", "Client CPU", "Peak MB", "Time / tunelab's")


def cell_table(cell):
    title = f"{cell.target}, {cell.rows:,} {cell.shape} ({format_size(cell.file_bytes)} of CSV)"
    rows = [(entry.label, *_figures(cell.results[entry.name], cell.ours)) for entry in cell.entries]
    notes = [f"{entry.label} is not available: {why}." for entry, why in cell.unavailable.items()]
    if absent := [entry.label for entry in ENTRIES[cell.target] if entry not in cell.invited]:
        notes.append(f"Not run: {'; '.join(absent)}.")
    return "\n".join(["", title, "", markdown(_HEADINGS, rows), *notes])


def goals_table(cells):
    return markdown(("Target", "Goal", "Rows", "Measured", "Verdict"), list(judge(cells)))


def _figures(result, ours):
    peak = result.peak_bytes // MB or ""  # a very short run ends before the first sample
    if limit := result.stopped_after:
        return f"over {limit} s", "", "stopped", "", peak, f"over {limit / ours.median:.2f}"
    runs = len(result.seconds)
    spread = f"{min(result.seconds):.2f}-{max(result.seconds):.2f}" if runs > 1 else ""
    ratio = result.median / ours.median
    return f"{result.median:.2f}", spread, runs, f"{result.median_cpu:.2f}", peak, f"{ratio:.2f}"


def markdown(headings, rows):
    widths = [
        max(len(str(text)) for text in column) for column in zip(headings, *rows, strict=True)
    ]
    lines = [headings, ["-" * width for width in widths], *rows]
    return "\n".join(
        "| "
        + " | ".join(f"{text!s:{width}}" for text, width in zip(line, widths, strict=True))
        + " |"
        for line in lines
    )
