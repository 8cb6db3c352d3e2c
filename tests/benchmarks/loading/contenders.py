"""Who loads into each database, and with which command."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tests.benchmarks.loading.data import Data, settle
from tests.benchmarks.loading.places import Place
from tests.benchmarks.timing import keeping_bytecode
from tests.support.commands import COMMAND
from tunelab.columns import Kind

PEERS = Path(__file__).with_name("peers.py")


@dataclass(frozen=True)
class Job:
    place: Place
    data: Data
    duckdb_python: str

    @property
    def address(self):
        """The URL without its password, which the environment has."""
        return self.place.url._replace(password=None).render_as_string()

    @property
    def environment(self):
        password = dict.fromkeys(("PGPASSWORD", "MYSQL_PWD"), self.place.url.password or "")
        return keeping_bytecode(self.place.folder, {**os.environ, **password})

    @property
    def encoded(self):
        count = 1 if self.place.target == "sqlite" else 2
        return [self.place.folder / f"encoded-{number}" for number in range(count)]

    def encode(self):
        """Keep the rows that the table now has, in the database's own format."""
        if self.place.target == "sqlite":
            Path(self.place.url.database).replace(self.encoded[0])
        else:
            key, middle = self.data.columns[0].name, self.data.rows // 2
            for comparison, path in zip(("<=", ">"), self.encoded, strict=True):
                half = f"SELECT * FROM {self.data.shape} WHERE {key} {comparison} {middle}"
                command = _psql(self, f"\\copy ({half}) TO '{path}' (FORMAT binary)")
                subprocess.run(command, env=self.environment, check=True)
        for path in self.encoded:
            settle(path)


@dataclass(frozen=True)
class Entry:
    name: str  # in --contenders
    label: str
    role: str  # ours, peer, or limit: a load of rows that were encoded beforehand
    commands: Callable[[Job], list[list[str]]]  # they run at the same time
    needs: tuple[str, ...] = ()  # programs and modules

    def unavailable(self, job):
        """Why it cannot run here, if it cannot."""
        if self.name == "duckdb":
            return _duckdb_failure(job.duckdb_python, job.place.target)
        lacking = [name for name in self.needs if not (shutil.which(name) or _is_module(name))]
        return f"{lacking[0]} is not installed" if lacking else None


def _is_module(name):
    return name not in sys.stdlib_module_names and find_spec(name)


@cache
def _duckdb_failure(python, extension):
    code = f"import duckdb; duckdb.execute('INSTALL {extension}; LOAD {extension}')"
    failed = subprocess.run([python, "-c", code], capture_output=True).returncode
    return f"its {extension} extension cannot be installed; see --duckdb-python" if failed else None


def _tunelab(*settings):
    def commands(job):
        place = ["--target", job.address, "--table", job.data.shape]
        return [[*COMMAND, "load", str(job.data.path), *place, *settings]]

    return commands


def _python(function):
    def commands(job):
        described = {
            "target": job.place.target,
            "url": job.address,
            "file": str(job.encoded[0] if function == "encoded" else job.data.path),
            "table": job.data.shape,
            "columns": {column.name: _type_name(column) for column in job.data.columns},
        }
        python = job.duckdb_python if function == "duckdb" else sys.executable
        return [[python, str(PEERS), function, json.dumps(described)]]

    return commands


def _type_name(column):
    sized = {Kind.INTEGER: f"int{column.bits}", Kind.FLOAT: f"float{column.bits}"}
    return sized.get(column.kind, column.kind.value)


def _dot_import(job):
    """It stores an empty field as empty text, and `true` as a word. The check lets both pass."""
    dot_import = f".import --csv --skip 1 '{job.data.path}' {job.data.shape}"
    return [["sqlite3", "-bail", job.place.url.database, dot_import]]


def _psql(job, *statements):
    commands = [f"--command={statement}" for statement in statements]
    options = ["--no-psqlrc", "--quiet", "--single-transaction", "--set=ON_ERROR_STOP=1"]
    return ["psql", *options, *commands, job.address]


def _copy_csv(job):
    options = "FORMAT csv, HEADER, ENCODING 'UTF8'"
    return [_psql(job, f"\\copy {job.data.shape} FROM '{job.data.path}' ({options})")]


def _binary_copies(job):
    return [f"\\copy {job.data.shape} FROM '{path}' (FORMAT binary)" for path in job.encoded]


def _load_data(job):
    """Only the fields that the server would otherwise misread go through a variable."""
    fields, assignments = [], []
    for column in job.data.columns:
        value = "@{} = 'true'" if column.kind is Kind.BOOLEAN else "NULLIF(@{}, '')"
        is_plain = column.kind is not Kind.BOOLEAN and not column.nullable
        fields.append(column.name if is_plain else f"@{column.name}")
        assignments += [] if is_plain else [f"{column.name} = {value.format(column.name)}"]
    statement = (
        f"LOAD DATA LOCAL INFILE '{job.data.path.as_posix()}' INTO TABLE {job.data.shape} "
        "CHARACTER SET utf8mb4 FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' ESCAPED BY '' "
        f"IGNORE 1 LINES ({', '.join(fields)}) {'SET' * bool(assignments)} {', '.join(assignments)}"
    )
    url = job.place.url
    socket = url.query.get("unix_socket")
    place = [f"--socket={socket}"] if socket else [f"--host={url.host}", f"--port={url.port}"]
    options = ["--no-defaults", "--local-infile", "--net-buffer-length=128K", *place]
    return [["mariadb", *options, f"--user={url.username}", "--execute", statement, url.database]]


TUNELAB = Entry("tunelab", "tunelab", "ours", _tunelab())
_API = Entry("api", "tunelab, Python API", "ours", _python("api"))
_WRITERS = Entry("writers", "tunelab, writers=2", "ours", _tunelab("--set", "writers=2"))
_DUCKDB = Entry("duckdb", "DuckDB", "peer", _python("duckdb"))
_PANDAS = Entry("pandas", "pandas", "peer", _python("pandas"))


def _through_adbc(driver):
    return [
        Entry("polars", "polars with ADBC", "peer", _python("polars"), ("polars", driver)),
        Entry("adbc", "adbc_ingest", "peer", _python("adbc"), (driver,)),
    ]


# tunelab comes first: its time sets the others' limit, and its table is what gets encoded.
ENTRIES = {
    "sqlite": [
        TUNELAB,
        _API,
        Entry("encoded", "rows encoded beforehand", "limit", _python("encoded")),
        *_through_adbc("adbc_driver_sqlite"),
        _DUCKDB,
        Entry("import", "sqlite3 .import", "peer", _dot_import, ("sqlite3",)),
        _PANDAS,
    ],
    "postgres": [
        TUNELAB,
        _WRITERS,
        _API,
        Entry(
            "encoded",
            "a stream encoded beforehand",
            "limit",
            lambda job: [_psql(job, *_binary_copies(job))],
            ("psql",),
        ),
        Entry(
            "streams",
            "two streams encoded beforehand",
            "limit",
            lambda job: [_psql(job, copy) for copy in _binary_copies(job)],
            ("psql",),
        ),
        *_through_adbc("adbc_driver_postgresql"),
        _DUCKDB,
        Entry("psql", "psql \\copy", "peer", _copy_csv, ("psql",)),
    ],
    "mariadb": [
        TUNELAB,
        _WRITERS,
        _API,
        Entry("array", "tunelab, method=array", "ours", _tunelab("--set", "method=array")),
        Entry(
            "arrays",
            "tunelab, method=array, writers=2",
            "ours",
            _tunelab("--set", "method=array", "--set", "writers=2"),
        ),
        Entry("client", "the client's LOAD DATA", "peer", _load_data, ("mariadb",)),
        _PANDAS,
    ],
}
