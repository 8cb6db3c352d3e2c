"""A file's bytes, whether it is plain, compressed or arrives through a pipe."""

import codecs
import io
import lzma
import os
import re
import shutil
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import IO

import pyarrow as pa

from tunelab.errors import TunelabError, UsageError
from tunelab.file_options import refuse_url

_COMPRESSIONS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d(1AY&SY|\x17rE8P)",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
    "xz": rb"\xfd7zXZ\x00",
    "zip": rb"PK\x03\x04",
}
_SUFFIXES = {
    **dict.fromkeys((".csv", ".tsv"), "delimited"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    ".xml": "xml",
}
_BINARY_FORMATS = {"parquet": rb"PAR1\x15", "excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0"}
_TEXT_FORMATS = {"json": r'\s*(\{\s*"|\[\s*[{\]])', "xml": r"\s*<(\?xml|\w[^>]*>\s*<)"}
# Web sites save these under Excel's suffixes. As XML, they would load a row's cells into one field.
_MARKED_UP_SHEETS = {
    "a web page": r"(?i)\s*(<[?!][^>]*>\s*)*<(html|head|meta|style|body|div|table)\b",
    "an XML Spreadsheet 2003": r"(?s)\s*<.*urn:schemas-microsoft-com:office:spreadsheet",
}
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_ESTIMATE_BYTES = 2**18
_FIRST_BLOCK_BYTES = 2**20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


def temporary_file(owner: object) -> Path:
    """A private file that is removed with its owner, or at exit."""
    descriptor, name = tempfile.mkstemp(prefix="tunelab-input-")
    os.close(descriptor)
    weakref.finalize(owner, Path(name).unlink, missing_ok=True)
    return Path(name)


def _growing(size: int) -> Iterator[int]:
    """Small blocks come first, so that the database soon has work."""
    step = _FIRST_BLOCK_BYTES
    while True:
        yield min(step, size)
        step = min(2 * step, size)


def _read_lines(file: IO[bytes], size: int) -> bytes:
    """About `size` bytes. Ending with a line saves joining its start to the next block."""
    start = file.tell()
    file.seek(start + size - 1)
    rest = file.readline(size // 16 + 1)
    file.seek(start)
    return file.read(size - 1 + max(len(rest), 1))


class InputFile:
    """Can be opened any number of times: what comes from a pipe is kept in a temporary file."""

    def __init__(self, path: str | os.PathLike[str], label: str | None = None) -> None:
        refuse_url(path)
        from_stdin = os.fspath(path) == "-"
        self.label = label or ("standard input" if from_stdin else os.fspath(path))
        self.path = Path(path).absolute()
        self.suffixes = [suffix.lower() for suffix in self.path.suffixes]
        try:
            if from_stdin:
                self._keep(sys.stdin.buffer)
            elif not self.path.is_file():
                with self.path.open("rb") as pipe:
                    self._keep(pipe)
            with self.path.open("rb") as file:
                start = file.read(16)
        except OSError as error:
            raise UsageError(f"Cannot read {self.label}: {error.strerror}.") from None
        found = (name for name, magic in _COMPRESSIONS.items() if re.match(magic, start))
        self.compression = next(found, None)
        self._member = self._only_member() if self.compression == "zip" else None

    def _keep(self, stream: IO[bytes]) -> None:
        path = temporary_file(self)
        with path.open("wb") as copy:
            shutil.copyfileobj(stream, copy, 2**20)
        self.path = path

    def _only_member(self) -> str | None:
        with self._explaining_damage(), zipfile.ZipFile(self.path) as archive:
            names = archive.namelist()
        if _WORKBOOK_PARTS & set(names):
            self.compression = None
            return None
        names = [name for name in names if not re.search(r"/$|^__MACOSX/|\.DS_Store$", name)]
        if len(names) != 1:
            raise UsageError(
                f"{self.label} holds {len(names)} files. Unpack it, and load one at a time."
            )
        self.suffixes = [Path(names[0]).suffix.lower()]
        return names[0]

    @contextmanager
    def _explaining_damage(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
            raise TunelabError(
                f"Cannot read {self.label}: {error}. It may be damaged or incomplete."
            ) from None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The bytes, decompressed."""
        with self._explaining_damage(), ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(self.path.open("rb"))
            if self._member:
                archive = stack.enter_context(zipfile.ZipFile(stream))
                try:
                    stream = archive.open(self._member)
                except RuntimeError:
                    raise UsageError(
                        f"{self.label} is encrypted, or packed in an unusual way. Unpack it first."
                    ) from None
            elif self.compression == "xz":
                stream = stack.enter_context(lzma.LZMAFile(stream))
            elif self.compression:
                stream = pa.CompressedInputStream(stream, self.compression)
            yield stack.enter_context(stream)

    def start(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def estimate_count(self, count: Callable[[bytes], int]) -> int:
        """How often something occurs in the file, from how often `count` finds it at the start."""
        start = self.start(_ESTIMATE_BYTES)
        if len(start) < _ESTIMATE_BYTES:
            return count(start)
        # Other compressions do about as well as zlib.
        stored = len(zlib.compress(start)) if self.compression else len(start)
        return count(start) * self.path.stat().st_size // stored

    def seekable_path(self) -> Path:
        """For formats that are not read from front to back."""
        if self.compression:
            with self.open() as stream:
                self._keep(stream)
            self.compression = self._member = None
        return self.path

    def format(self) -> str:
        start = self.start(1024)
        for name, magic in _BINARY_FORMATS.items():
            if re.match(magic, start):
                return name
        if ".parquet" in self.suffixes:
            return "parquet"
        named = [_SUFFIXES[suffix] for suffix in self.suffixes if suffix in _SUFFIXES]
        text = start.decode(self.encoding(None), "replace").lstrip("\ufeff")
        if not named and {".xls", ".xlsx", ".htm", ".html"} & set(self.suffixes):
            self._refuse_marked_up_sheet(text)
        shown = [name for name, pattern in _TEXT_FORMATS.items() if re.match(pattern, text)]
        return (named or shown or ["delimited"])[-1]

    def _refuse_marked_up_sheet(self, start: str) -> None:
        for kind, pattern in _MARKED_UP_SHEETS.items():
            if re.match(pattern, start):
                raise UsageError(
                    f"{self.label} is {kind}, and not a workbook. Open it in Excel, and save it "
                    "as .xlsx or CSV."
                )

    def encoding(self, given: str | None) -> str:
        """A byte-order mark is the file's own word on the matter, and so comes first."""
        start = self.start(4)
        marked = (name for mark, name in _MARKS.items() if start.startswith(mark))
        return codecs.lookup(next(marked, given or "utf-8")).name.removesuffix("-sig")

    def utf8_blocks(self, given: str | None, size: int) -> Iterator[bytes]:
        """The text, without its byte-order mark. Bytes that cannot be decoded stay invalid."""
        encoding, sizes = self.encoding(given), _growing(size)
        with self.open() as stream:
            if encoding == "utf-8":
                read = stream.read if self.compression else partial(_read_lines, stream)
                yield read(max(next(sizes), 4)).removeprefix(codecs.BOM_UTF8)
                yield from takewhile(len, map(read, sizes))
                return
            text = io.TextIOWrapper(stream, encoding, "surrogateescape", newline="")
            try:
                while block := text.read(next(sizes)):
                    yield block.encode(errors="surrogatepass")
            except UnicodeError as error:
                raise TunelabError(
                    f"{self.label} is not {encoding} text throughout ({error}). "
                    "Name its encoding with --encoding."
                ) from None
