"""What each knob is on PostgreSQL, and how a DBA would set it there."""

from tunelab.columns import Table
from tunelab.knobs import Knobs, KnobValue
from tunelab.measurements import NativeSetting
from tunelab.targets.postgres.launcher import server_settings
from tunelab.targets.postgres.names import qualified, quote_all
from tunelab.targets.postgres.writers import lock_statement

NEVER = {
    "data_size": "PostgreSQL keeps each table in files of its own, which cannot be presized.",
    "data_filegrowth": "PostgreSQL extends a table page by page, with no step to set.",
    "packet_size": "PostgreSQL's protocol has no packet size.",
    "recovery=bulk_logged": "PostgreSQL has no such level. Its nearest is recovery=simple.",
    "compression=row": "PostgreSQL compresses large values, but not rows or pages.",
    "compression=page": "PostgreSQL compresses large values, but not rows or pages.",
    "structure=columnstore": "PostgreSQL stores tables by row.",
    "method=driver_bulk": "it is SQL Server's. PostgreSQL has the methods bulk and insert.",
    "method=array": "it is MariaDB's. PostgreSQL has the methods bulk and insert.",
    "method=server_file": "it is SQL Server's. PostgreSQL has the methods bulk and insert.",
    "order_hint=True": "COPY takes no hint of the rows' order.",
    "keep_nulls=False": "COPY cannot put a column's default in the place of a NULL.",
    "check_constraints=False": "COPY always checks. indexes=rebuild defers the foreign keys.",
}

_LOAD_SETTINGS = {
    "method=bulk": NativeSetting("COPY FROM STDIN"),
    "method=insert": NativeSetting("a prepared INSERT for each row"),
    "table_lock=False": NativeSetting("COPY's own ROW EXCLUSIVE lock"),
    "indexes=rebuild": NativeSetting(
        "DROP INDEX and DROP CONSTRAINT, then CREATE INDEX and ADD CONSTRAINT",
        price="Readers wait for the load, or go without the indexes while it runs.",
        blocks_readers=True,
    ),
    "fire_triggers=False": NativeSetting(
        "ALTER TABLE ... DISABLE TRIGGER, inside the load's transaction",
        price="Other sessions' writes wait for the load.",
    ),
    "strategy=staging": NativeSetting(
        "an UNLOGGED staging table, then INSERT ... SELECT",
        price="The rows take their space twice until the load ends.",
    ),
    "strategy=partition_switch": NativeSetting(
        "a staging table, then ATTACH PARTITION in the place of an empty partition",
        price="The rows must all belong in one empty partition. Readers wait while it is attached.",
        blocks_readers=True,
    ),
}


def native_setting(knob: str, value: KnobValue, table: Table) -> NativeSetting | None:
    alter = f"ALTER TABLE {qualified(table)}"
    match knob, value:
        case "recovery", str(model):
            return _recovery(model, alter)
        case "log_size", str(size):
            price = "The more WAL there is between checkpoints, the longer a crash recovery takes."
            sql = (*_alter_system(Knobs(log_size=size)), "SELECT pg_reload_conf()")
            return NativeSetting(f"max_wal_size = {size}", sql, price)
        case "log_filegrowth", str(size):
            price = "It is set for a whole cluster, by initdb or pg_resetwal --wal-segsize."
            return NativeSetting(f"wal_segment_size = {size}", price=price)
        case "structure", "clustered":
            sql = (f"{alter} ADD PRIMARY KEY ({quote_all(table.key)})",) if table.key else ()
            return NativeSetting("a heap with a primary key", sql)
        case "structure", "heap":
            price = "Nothing keeps the key unique, and a search for one reads the whole table."
            return NativeSetting("a heap without a primary key", price=price)
        case "table_lock", True:
            return NativeSetting(lock_statement(table), blocks_readers=True)
        case "rows_per_batch", int(rows) if rows:
            return NativeSetting(f"{rows:,} rows a COPY")
    return _LOAD_SETTINGS.get(f"{knob}={value}")


def _recovery(model: str, alter: str) -> NativeSetting:
    if model == "unlogged":
        price = "A crash empties the table, and replicas never get it."
        return NativeSetting("an UNLOGGED table", (f"{alter} SET UNLOGGED",), price)
    if model == "full":
        resets = (
            f"ALTER SYSTEM RESET {name}" for name in server_settings(Knobs(recovery="simple"))
        )
        return NativeSetting("wal_level = replica", (*resets, f"{alter} SET LOGGED"))
    return NativeSetting(
        "wal_level = minimal, with a TRUNCATE of the empty table in the loading transaction",
        _alter_system(Knobs(recovery="simple")),
        "It takes a restart, and the whole server loses replication and point-in-time recovery. "
        "It spares the log only with one writer and one commit into an empty table: an append "
        "gains nothing.",
        needs_empty_table=True,
        blocks_readers=True,
    )


def _alter_system(knobs: Knobs) -> tuple[str, ...]:
    settings = server_settings(knobs)
    return tuple(f"ALTER SYSTEM SET {name} = '{value}'" for name, value in settings.items())
