"""What each knob is on MariaDB, and how a DBA would set it there."""

from tunelab.columns import Table
from tunelab.knobs import Knobs, KnobValue
from tunelab.measurements import NativeSetting
from tunelab.targets.mariadb.launcher import server_settings
from tunelab.targets.mariadb.names import qualified, quote_all
from tunelab.targets.mariadb.tables import COMPRESSIONS
from tunelab.targets.mariadb.writers import lock_statement

NEVER = {
    "log_filegrowth": "InnoDB's redo log has a fixed size, which is log_size.",
    "recovery=bulk_logged": "MariaDB has no such level: the binlog is on (full) or off (simple).",
    "recovery=unlogged": "InnoDB writes its redo log for every table.",
    "structure=columnstore": "InnoDB stores tables by row.",
    "method=driver_bulk": "it is SQL Server's. MariaDB has the methods bulk, array and insert.",
    "method=server_file": "it is SQL Server's. MariaDB has the methods bulk, array and insert.",
    "order_hint=True": "LOAD DATA takes no hint of the rows' order.",
    "keep_nulls=False": "LOAD DATA has no option to put a column's default in the place of a NULL.",
    "fire_triggers=False": "MariaDB cannot switch a trigger off.",
}

_IN_SYSTEM_TABLESPACE = (
    "The table is then in the system tablespace, which cannot compress it, and keeps its space "
    "when it is dropped."
)
_FIXED_SETTINGS = {
    "recovery=full": NativeSetting("log_bin = ON (in the option file, with a restart)"),
    "recovery=simple": NativeSetting(
        "log_bin = OFF (in the option file, with a restart)",
        price="The whole server loses replication and point-in-time recovery.",
    ),
    "structure=heap": NativeSetting(
        "no primary key: rows in the order of a hidden row id",
        price="Nothing keeps the key unique, and a replica applies changes to the table slowly.",
    ),
    "method=bulk": NativeSetting("LOAD DATA LOCAL INFILE"),
    "method=array": NativeSetting("a prepared INSERT with arrays of parameters"),
    "method=insert": NativeSetting("INSERT statements of many rows"),
    "table_lock=False": NativeSetting("InnoDB's row locks"),
    "check_constraints=False": NativeSetting(
        "foreign_key_checks = 0, check_constraint_checks = 0, then a query for each constraint"
    ),
    "indexes=rebuild": NativeSetting(
        "ALTER TABLE ... DROP KEY and DROP FOREIGN KEY, then ADD them",
        price="Other sessions go without the indexes and foreign keys while the load runs.",
    ),
    "strategy=staging": NativeSetting(
        "a staging table, then INSERT ... SELECT",
        price="The rows take their space twice until the load ends.",
    ),
    "strategy=partition_switch": NativeSetting(
        "a staging table, then EXCHANGE PARTITION with an empty partition",
        price="The rows must all belong in one empty partition. Readers wait for the exchange.",
        blocks_readers=True,
    ),
}


def native_setting(knob: str, value: KnobValue, table: Table) -> NativeSetting | None:
    alter = f"ALTER TABLE {qualified(table)}"
    match knob, value:
        case (("data_size" | "data_filegrowth" | "log_size"), str()):
            return _server_setting(knob, value, alter)
        case "compression", str(kind):
            text = {"row": "ROW_FORMAT=COMPRESSED", "page": "PAGE_COMPRESSED=1"}.get(kind)
            price = text and "Every later read and write of a page costs processor time."
            return NativeSetting(
                text or "ROW_FORMAT=DYNAMIC", (f"{alter} {COMPRESSIONS[kind]}",), price
            )
        case "structure", "clustered":
            sql = (f"{alter} ADD PRIMARY KEY ({quote_all(table.key)})",) if table.key else ()
            return NativeSetting("rows in the order of the primary key", sql)
        case "table_lock", True:
            return NativeSetting(lock_statement(table), blocks_readers=True)
        case "packet_size", int(size):
            return NativeSetting(f"the rows in packets of {size:,} bytes")
        case "rows_per_batch", int(rows) if rows:
            return NativeSetting(f"{rows:,} rows a LOAD DATA, or at most in an array")
    return _FIXED_SETTINGS.get(f"{knob}={value}")


def _server_setting(knob: str, value: KnobValue, alter: str) -> NativeSetting:
    settings = server_settings(Knobs.of({knob: value, "recovery": "simple"}))
    text = ", ".join(f"{name} = {setting}" for name, setting in settings.items())
    # The size of the system tablespace is read from the option file alone.
    sql = [
        f"SET GLOBAL {name} = {setting.replace('M', ' * 1048576')}"
        for name, setting in settings.items()
        if name != "innodb_data_file_path"
    ]
    if knob == "log_size":
        price = "A larger redo log makes a crash recovery longer. Before 10.9 it takes a restart."
        return NativeSetting(text, tuple(sql), price)
    return NativeSetting(text, (*sql, f"{alter} FORCE"), _IN_SYSTEM_TABLESPACE)
