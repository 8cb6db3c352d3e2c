"""Works out from the start of a file what separates its fields."""

import csv
import io
import re
from contextlib import suppress
from functools import cache
from itertools import islice

from tunelab.engine.sources.header import find_header, is_used, usual_width
from tunelab.engine.sources.lines import SAMPLE_RECORDS


def choose_delimiter(sample: str, quote: str, has_header: bool) -> str:
    """The usual separator with which the csv module reads the most regular table.

    csv.Sniffer and DuckDB's sniffer both miss it in small files with a title or one bad row.
    """

    @cache
    def regularity(delimiter: str) -> tuple[float, bool, int]:
        if delimiter not in sample:
            return 0, delimiter == ",", 0
        rows: list[list[str]] = []
        reader = csv.reader(
            io.StringIO(sample, newline=""),
            delimiter=delimiter,
            quotechar=quote or None,
            skipinitialspace=True,
        )
        with suppress(csv.Error):  # a field that is longer than the module allows
            rows.extend(islice(reader, SAMPLE_RECORDS))
        width, used = usual_width(rows), [row for row in rows if is_used(row)]
        share = sum(len(row) == width for row in used) / max(len(used), 1)
        if width == 1 or (len(rows[find_header(rows)]) == 1 if has_header else share <= 0.5):
            return 0, delimiter == ",", 0
        # In `1,5;2,5` the commas are as regular as the semicolons.
        return share, delimiter != "," or bool(re.search(r"\D,|,\D", sample)), width

    delimiter = max("\t;|,", key=regularity)
    if has_header and not regularity(delimiter)[0]:
        delimiter = max(",^~\x01", key=regularity)
    # The header of `id|~|name` has no field named `~`.
    marks: set[str] = set(re.findall(r"[|~^]+", sample.partition("\n")[0])) if has_header else set()
    is_longer = len(marks) == 1 and delimiter in min(marks)
    if is_longer and delimiter not in sample[: sample.rfind("\n")].replace(min(marks), ""):
        return min(marks)
    return delimiter


def is_spaced(sample: str, delimiter: str) -> bool:
    """Whether a space follows every delimiter, as in `id, name`, but for those before a quote."""
    bare = re.sub(r'"[^"]*"', '"', sample[: sample.rfind("\n")])
    spaces = bare.count(f"{delimiter} ")
    unquoted = bare.count(delimiter) - bare.count(f'{delimiter}"')
    return spaces == unquoted and f"{delimiter} " in bare.partition("\n")[0]
