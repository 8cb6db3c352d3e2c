"""Inputs of several shapes, and each transform and destination with DuckDB's SQL for its work."""

from dataclasses import dataclass

import duckdb

_USUAL = {
    "id": "i",
    "key": "(hash(i) % ({rows} // 2))::BIGINT",
    "amount": "(hash(i, 1) % 100000 / 100)::DECIMAL(9,2)",
    "code": "(hash(i, 2) % 30000)::VARCHAR",
    "day": "DATE '2020-01-01' + (hash(i, 3) % 1500)::INT",
    "note": "'note, ' || hash(i, 4)",
}
_VALUES = ("(hash(i, {n}) % 1000)::BIGINT", "'v' || hash(i, {n}) % 1000", "hash(i, {n}) % 1000 / 8")


def _more_columns(count):
    return {f"c{n}": _VALUES[n % 3].replace("{n}", str(n)) for n in range(count)}


def _mostly_null(columns):
    return {
        name: sql if name == "id" else f"if(hash(i, '{name}') % 10 = 0, {sql}, NULL)"
        for name, sql in columns.items()
    }


# For each shape, its rows at scale 1 and its columns.
SHAPES = {
    "many keys": (500_000, _USUAL),
    "few keys": (500_000, _USUAL | {"key": "'region ' || hash(i) % 8"}),
    "300 columns": (15_000, _USUAL | _more_columns(294)),
    "long text": (10_000, _USUAL | {"note": "repeat(md5(i::VARCHAR) || ', and ', 100)"}),
    "non-ASCII": (
        300_000,
        _USUAL
        | {
            "key": "'Ærø 東京 ' || hash(i) % ({rows} // 2)",
            "note": "'Пётр şarkı 🙂 ' || hash(i, 4)",
        },
    ),
    "mostly NULL": (300_000, _mostly_null(_USUAL | _more_columns(14))),
}


def write_inputs(shape, rows):
    """`rows.parquet`, its odd and even rows, and `labels` for most of its keys. All are sorted."""
    items = ", ".join(f"{sql} AS {name}" for name, sql in SHAPES[shape][1].items())
    files = {
        "rows": f"SELECT {items.format(rows=rows)} FROM range({rows}) AS numbers(i)",
        "odd": "FROM 'rows.parquet' WHERE id % 2 = 1",
        "even": "FROM 'rows.parquet' WHERE id % 2 = 0",
        "labels": "SELECT key, 'label ' || min(id) AS label FROM 'rows.parquet' "
        "WHERE hash(key) % 10 > 0 AND key IS NOT NULL GROUP BY key ORDER BY key",
        "ids": "SELECT id, 'label ' || id AS label FROM 'rows.parquet' WHERE id % 10 > 0",
    }
    with duckdb.connect() as connection:
        for name, query in files.items():
            connection.execute(f"COPY ({query}) TO '{name}.parquet'")


@dataclass(frozen=True)
class Case:
    """A transform's `flow` lacks its destination, and its `sql` is a query for the same rows."""

    flow: str
    sql: str


_READ = "{name: rows, read: rows.parquet}"
_HALVES = "{name: odd, read: odd.parquet}, {name: even, read: even.parquet}"
_LABELS = "{name: labels, read: labels.parquet}"
_ROWS = "FROM 'rows.parquet' AS r"
_BOTH = "FROM 'odd.parquet' UNION ALL FROM 'even.parquet'"
_LOOKED_UP = f"SELECT r.*, label {_ROWS} LEFT JOIN 'labels.parquet' USING (key)"
_LOOKUP = "lookup: labels, on: key, add: label, no_match: keep"
_IN_TABLE = f"SELECT r.*, label {_ROWS} LEFT JOIN reference.labels USING (key)"
_TWO_OUTPUTS = "{count: others, input: b}, {filter: 'true', input: a}"

TRANSFORMS = {
    "derive": Case(
        f"{_READ}, {{derive: {{total: amount * 3, loud: upper(note), year: year(day)}}}}",
        f"SELECT *, amount * 3 AS total, upper(note) AS loud, year(day) AS year {_ROWS}",
    ),
    "convert": Case(
        f"{_READ}, {{convert: {{code: smallint, amount: float}}}}",
        f"SELECT * REPLACE (code::SMALLINT AS code, amount::DOUBLE AS amount) {_ROWS}",
    ),
    "select": Case(
        f"{_READ}, {{select: [note, {{number: id}}]}}", f"SELECT note, id AS number {_ROWS}"
    ),
    "filter": Case(f"{_READ}, {{filter: amount > 500}}", f"{_ROWS} WHERE amount > 500"),
    "split": Case(
        f"{_READ}, {{split: {{b: id % 3 = 0, a: id % 3 = 1}}}}, {_TWO_OUTPUTS}",
        f"{_ROWS} WHERE id % 3 = 1",
    ),
    "multicast": Case(f"{_READ}, {{multicast: [a, b]}}, {_TWO_OUTPUTS}", _ROWS),
    "distribute": Case(f"{_READ}, {{distribute: [a, b]}}, {{union_all: [a, b]}}", _ROWS),
    "count": Case(f"{_READ}, {{count: seen}}", _ROWS),
    "lookup in the flow": Case(f"{_LABELS}, {_READ}, {{{_LOOKUP}}}", _LOOKED_UP),
    **{
        f"lookup, cache {cache}": Case(
            f"{_READ}, {{{_LOOKUP}, connection: reference, cache: {cache}}}", _IN_TABLE
        )
        for cache in ("full", "partial", "none")
    },
    "sort": Case(f"{_READ}, {{sort: [key, day desc]}}", f"{_ROWS} ORDER BY key, day DESC, id"),
    "sort, unique": Case(
        f"{_READ}, {{sort: [key], unique: true}}",
        f"{_ROWS} QUALIFY row_number() OVER (PARTITION BY key ORDER BY id) = 1 ORDER BY key",
    ),
    "aggregate": Case(
        f"{_READ}, {{aggregate: {{n: count(*), total: sum(amount), last: max(note)}}, "
        "group_by: key}",
        f"SELECT key, count(*) AS n, sum(amount) AS total, max(note) AS last {_ROWS} "
        "GROUP BY key ORDER BY key",
    ),
    "union_all": Case(f"{_HALVES}, {{union_all: [odd, even]}}", _BOTH),
    "union": Case(
        f"{_HALVES}, {{union: [odd, even, odd]}}",
        f"SELECT DISTINCT * FROM ({_BOTH} UNION ALL FROM 'odd.parquet') ORDER BY ALL",
    ),
    "merge": Case(f"{_HALVES}, {{merge: [odd, even], by: id}}", f"{_BOTH} ORDER BY id"),
    "join": Case(
        f"{_LABELS}, {_READ}, {{join: [rows, labels], on: key, type: left}}",
        f"{_LOOKED_UP} ORDER BY id",
    ),
    "merge_join": Case(
        f"{{name: ids, read: ids.parquet}}, {_READ}, {{merge_join: [rows, ids], on: id}}",
        f"{_ROWS} JOIN 'ids.parquet' USING (id) ORDER BY id",
    ),
    "python": Case(
        f"{_READ}, {{python: 'tests.benchmarks.transform_cases:with_length'}}",
        f"SELECT *, length(note)::INT AS length {_ROWS}",
    ),
}

# Each leaves its rows in `out.ENDING`, or in the table `t` of the database `out`.
DESTINATIONS = {
    **{
        f"write {ending}": Case(
            f"{_READ}, {{write: out.{ending}}}", f"COPY ({_ROWS}) TO 'out.{ending}'"
        )
        for ending in ("csv", "csv.gz", "csv.zst", "parquet")
    },
    "load": Case(f"{_READ}, {{load: t, connection: out}}", f"CREATE TABLE t AS {_ROWS}"),
}
# A statement for each row. DuckDB is given the same statement and the same rows.
COMMAND_ROWS = 2000
COMMAND = Case(
    f"{_READ}, {{filter: id < {COMMAND_ROWS}}}, "
    "{command: 'INSERT INTO t VALUES ($id, $note)', connection: out}",
    f"SELECT id, note {_ROWS} WHERE id < {COMMAND_ROWS}",
)


def with_length(rows):
    import pyarrow.compute as pc

    return rows.append_column("length", pc.utf8_length(rows["note"]))
