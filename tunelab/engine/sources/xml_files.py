"""XML files, read as a stream. No entity is ever declared, expanded or fetched.

expat says whether the text is well-formed, and what is wrong if not. It is given no handler for
elements, since a call for each would take ten times as long as the parsing.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NoReturn
from xml.parsers import expat

import numpy as np

from tunelab.engine.convert.arrays import Integers
from tunelab.engine.parallel import ordered_map
from tunelab.engine.sources import limits
from tunelab.engine.sources.documents import (
    DocumentSource,
    Records,
    Steps,
    path_steps,
    several_lists,
)
from tunelab.engine.sources.files import InputFile
from tunelab.engine.sources.xml_records import xml_records
from tunelab.engine.sources.xml_tags import Tags, local
from tunelab.errors import BadRow, UsageError, suggest
from tunelab.file_options import FileOptions

_BLOCK_BYTES = 2 * 2**20
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")


class _Checker:
    def __init__(self, source: str) -> None:
        self.source = source
        self.defaults: dict[tuple[str, str], str] = {}
        self._parser = expat.ParserCreate("utf-8")
        self._parser.EntityDeclHandler = self._parser.SkippedEntityHandler = self._refuse_entity
        self._parser.AttlistDeclHandler = self._note_default

    def check(self, block: bytes) -> bytes:
        """An empty block ends the document."""
        try:
            self._parser.Parse(block, not block)
        except expat.ExpatError as error:
            reason = (
                f"not valid XML at character {error.offset + 1}: {expat.ErrorString(error.code)}"
            )
            if "invalid token" in reason:
                reason += ". Write & as &amp; and < as &lt;, and check the file's --encoding"
            raise BadRow(self.source, error.lineno, None, None, reason) from None
        return block

    def _refuse_entity(self, name: str, *details: object) -> NoReturn:
        reason = "entities of a document's own are not read. Put their text in their place"
        raise BadRow(self.source, self._parser.CurrentLineNumber, None, f"&{name};", reason)

    def _note_default(self, element: str, name: str, kind: str, value: str | None, _: int) -> None:
        if value is not None:
            self.defaults.setdefault((element, name), value)


def _tags_of(
    blocks: Iterable[bytes], source: str, unfinished: Callable[[Tags], Integers]
) -> Iterator[tuple[Tags, int]]:
    """A block at a time, with the number of its first tags that only open again what was open.

    An empty block ends the document. The next text starts with any element that is `unfinished`.
    """
    line, waiting, size, enough, reopened = 1, [], 0, 0, 0
    for block in blocks:
        waiting.append(block or b"<")  # so that the document's last tag is not the text's
        size += len(block)
        if block and size < enough:
            continue
        tags = Tags(b"".join(waiting), line, source)
        yield tags, reopened
        first = int(unfinished(tags).min(initial=len(tags.starts)))
        cut = int(tags.starts[first]) if first < len(tags.starts) else tags.rest
        reopening = tags.reopening(first)
        line, reopened = int(tags.lines(np.array([cut]))[0]), reopening.count(b"<")
        waiting = [reopening + tags.data[cut:]]
        if (size := len(waiting[0])) > limits.RECORD_BYTES:
            raise limits.record_too_long(source, line)
        # Doubling keeps the work on one very long record in proportion to its length.
        enough = min(2 * size, limits.RECORD_BYTES + 1)


class XmlSource(DocumentSource):
    def __init__(self, file: InputFile, options: FileOptions) -> None:
        super().__init__(file.label, options)
        self._file = file
        declared = _DECLARED_ENCODING.match(file.start(200))
        # A declaration that can be read as ASCII is wrong about UTF-16, as .NET's often are.
        if declared and not options.encoding and not declared[1].lower().startswith(b"utf"):
            self.options = replace(options, encoding=declared[1].decode())

    def _blocks(self) -> Iterator[bytes]:
        yield from filter(None, self._file.utf8_blocks(self.options.encoding, _BLOCK_BYTES))
        yield b""

    def parse(self, keep_raw: bool) -> Iterator[Records]:
        wanted = self._paths

        def depths(tags: Tags) -> list[int]:
            """For each path, the length of the outermost wanted one that leads to it, or 0."""
            return [
                next((size for size in range(len(path) + 1) if path[:size] in wanted), 0)
                for path in tags.paths[0]
            ]

        def records(tags: Tags, whole: bool) -> Integers:
            paths, numbers = tags.paths
            is_record = np.array(
                [0 < n == len(p) for n, p in zip(depths(tags), paths, strict=True)]
            )
            found = np.flatnonzero(is_record[numbers])
            return np.compress((tags.last_tags[found] < len(tags.starts)) == whole, found)

        def read(tags: Tags) -> Records:
            return xml_records(tags, records(tags, True), depths(tags), self._defaults, keep_raw)

        texts = _tags_of(self._blocks(), self.label, lambda tags: records(tags, False))
        return ordered_map(read, (tags for tags, _ in texts if len(records(tags, True))))

    def _survey_paths(self) -> tuple[Counter[Steps], set[Steps]]:
        """How many elements each path has, and the paths whose elements have fields."""
        counts: Counter[Steps] = Counter()
        with_fields: set[Steps] = set()
        checker = _Checker(self.label)
        blocks = map(checker.check, self._blocks())
        for tags, reopened in _tags_of(blocks, self.label, lambda tags: tags.elements[:0]):
            paths, numbers = tags.paths
            found = np.bincount(numbers[reopened:], minlength=len(paths)).tolist()
            counts.update(dict(zip(paths[1:], found[1:], strict=True)))
            limits.check_columns(self.label, len(counts))
            with_fields.update(
                paths[at] for at in np.flatnonzero(np.bincount(numbers[tags.owners]))
            )
        self._defaults = checker.defaults
        with_defaults = {local(element) for element, _ in self._defaults}
        with_fields.update(path for path in counts if path[-1] in with_defaults)
        return counts, with_fields | {path[:-1] for path in counts}

    @cached_property
    def _paths(self) -> set[Steps]:
        counts, with_fields = self._survey_paths()
        if self.options.record_path:
            steps = tuple(map(local, path_steps(self.options.record_path)))
            if paths := {path for path in counts if path[-len(steps) :] == steps}:
                return paths
            advice = suggest(".".join(steps), {".".join(path[-len(steps) :]) for path in counts})
            raise UsageError(f"{self.label} has no element '{self.options.record_path}'. {advice}")
        # The records are the outermost elements that repeat, or else the only one with fields.
        rich = [path for path in counts if path in with_fields and len(path) > 1]
        candidates = [path for path in rich if counts[path] > 1] or rich or list(counts)[1:]
        depth = min(map(len, candidates), default=0)
        outermost = [path for path in candidates if len(path) == depth]
        if not rich and len(outermost) > 1:
            return {outermost[0][:1]}
        if len(outermost) > 1:
            raise several_lists(self.label, [".".join(path[1:]) for path in outermost])
        return set(outermost)
