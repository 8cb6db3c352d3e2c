"""A bad row is named, nothing is lost or left behind, and nothing hangs."""

import csv
from pathlib import Path

import pytest

from tunelab.errors import BadRow, TunelabError

ROWS, BAD = 600, 450  # the bad row's id; its line is one more, after the header
PARENTS = "CREATE TABLE parents (id INT PRIMARY KEY)", "INSERT INTO parents VALUES (1)"
TABLE = """CREATE TABLE t (
    id INT NOT NULL PRIMARY KEY, amount DECIMAL(6,2) NOT NULL CHECK (amount >= 0), code VARCHAR(5),
    parent INT, FOREIGN KEY (parent) REFERENCES parents (id))"""
# By kind: the bad row, and its guilty column and value.
BAD_VALUES = {
    "not a number": (f"{BAD},lots,ok,1", "amount", "lots"),
    "too large": (f"{BAD},10000.00,ok,1", "amount", "10000.00"),
    "too long": (f"{BAD},1.00,longer,1", "code", "longer"),
}
REFUSED = {
    "duplicate key": "7,1.00,ok,1",
    "check": f"{BAD},-1.00,ok,1",
    "foreign key": f"{BAD},1.00,ok,2",
}
# A hang is a failure, and should not take five minutes to become one.
pytestmark = pytest.mark.timeout(60)


def write_file(bad_rows):
    lines = [bad_rows.get(n, f"{n},1.00,ok,1") for n in range(1, ROWS + 1)]
    Path("rows.csv").write_text("\n".join(["id,amount,code,parent", *lines, ""]), encoding="utf-8")
    return "rows.csv"


@pytest.fixture(autouse=True)
def tables(site):
    site.sql(*PARENTS, TABLE)


@pytest.mark.parametrize("knobs", [{}, {"method": "insert"}, {"writers": 3}], ids=str)
def test_a_bad_value_is_named_and_leaves_nothing(site, knobs):
    for row, column, value in BAD_VALUES.values():
        with pytest.raises(BadRow) as failure:
            site.load(write_file({BAD: row}), knobs | {"buffer_rows": 50})
        found = failure.value
        assert Path(found.source).name == "rows.csv"
        assert (found.line, found.column, found.value) == (BAD + 1, column, value)
        assert site.count() == 0


@pytest.mark.parametrize("knobs", [{}, {"method": "insert"}, {"writers": 3}], ids=str)
def test_a_row_that_the_database_refuses_leaves_nothing(site, knobs):
    for row in REFUSED.values():
        with pytest.raises(TunelabError, match=r"rows\.csv.* line ") as failure:
            site.load(write_file({BAD: row}), knobs | {"buffer_rows": 50})
        if isinstance(failure.value, BadRow):  # else the database names no row, only the statement
            # Of two rows with one key, either may be the later among several writers.
            assert failure.value.line in ((BAD + 1, 8) if "writers" in knobs else (BAD + 1,))
        assert site.count() == 0


def test_redirect_rejects_only_the_guilty_rows(site, method):
    guilty = [*(row for row, _, _ in BAD_VALUES.values()), *REFUSED.values()]
    bad_rows = dict(zip((1, 200, BAD, 201, 202, ROWS), guilty, strict=True))
    site.sql("INSERT INTO t VALUES (0, 0, NULL, NULL)")
    bad_rows = {n: row.replace(f"{BAD},", f"{n},") for n, row in bad_rows.items()}
    result = site.load(write_file(bad_rows), {"method": method}, on_error="redirect")
    assert (result.rows_read, result.rows_loaded, result.rows_rejected) == (ROWS, ROWS - 6, 6)
    assert site.column("SELECT id FROM t ORDER BY id") == sorted(
        set(range(ROWS + 1)) - set(bad_rows)
    )
    with Path("t.rejects.csv").open(encoding="utf-8-sig", newline="") as rejects:
        rejected = {int(row["line"]) - 1: row["raw"] for row in csv.DictReader(rejects)}
    assert rejected == bad_rows


def test_rows_committed_before_a_failure_stay_and_are_reported(site):
    with pytest.raises(TunelabError) as failure:
        site.load(write_file({BAD: REFUSED["check"]}), {"commit_size": 100})
    assert site.count() == 400
    assert "400 rows" in "".join(failure.value.__notes__)


@pytest.mark.parametrize("commit_size", [0, 100])
def test_writers_never_hang_on_a_table_lock(site, commit_size):
    knobs = {"writers": 3, "table_lock": True, "commit_size": commit_size, "buffer_rows": 50}
    assert site.load(write_file({}), knobs).rows_loaded == site.count() == ROWS


def test_writers_never_hang_on_keys_that_two_of_them_hold(site):
    # The halves hold the same keys, and `range` by another column gives each writer one half.
    columns = {"id": [*range(300), *range(300)], "amount": list(range(600))}
    with pytest.raises(TunelabError):
        site.load(columns, {"writers": 2, "distribution": "range"}, key="amount")
    assert site.count() == 0


@pytest.mark.parametrize("commit_size", [0, 100])
@pytest.mark.parametrize("fault", ["duplicate key", "foreign key"])
def test_indexes_and_keys_come_back_after_a_failed_rebuild(site, fault, commit_size):
    site.sql("CREATE INDEX by_code ON t (code)")
    indexes = sorted(site.column(site.vendor.index_names))
    knobs = {"indexes": "rebuild", "commit_size": commit_size}
    with pytest.raises(TunelabError):
        site.load(write_file({BAD: REFUSED[fault]}), knobs, drop_indexes=True)
    assert sorted(site.column(site.vendor.index_names)) == indexes
    assert commit_size or site.count() == 0
    with pytest.raises(TunelabError):
        site.sql("INSERT INTO t VALUES (1000, 1, 'x', 2)")


@pytest.mark.parametrize(
    "knobs",
    [{"commit_size": 100}, {"writers": 2}, {"commit_size": 100, "strategy": "staging"}],
    ids=str,
)
def test_a_rebuild_never_commits_a_row_that_breaks_a_foreign_key(site, knobs):
    site.sql("CREATE INDEX by_code ON t (code)")
    source = write_file({BAD: REFUSED["foreign key"]})
    with pytest.raises(TunelabError):
        site.load(source, knobs | {"indexes": "rebuild"}, drop_indexes=True)
    assert site.count() == (BAD // 100 * 100 if knobs == {"commit_size": 100} else 0)


@pytest.mark.parametrize("commit_size", [0, 100])
@pytest.mark.parametrize("row", [BAD_VALUES["too long"][0], REFUSED["duplicate key"]])
def test_a_failed_staging_load_leaves_no_row_and_no_table(site, row, commit_size):
    with pytest.raises(TunelabError):
        site.load(write_file({BAD: row}), {"strategy": "staging", "commit_size": commit_size})
    assert site.count() == 0
    assert sorted(site.column(site.vendor.table_names)) == ["parents", "t"]


@pytest.mark.parametrize("fault", ["check", "foreign key"])
def test_unchecked_rows_reach_the_table_and_are_found_afterwards(site, fault):
    knobs = {"check_constraints": False, "commit_size": 100}
    with pytest.raises(TunelabError):
        site.load(write_file({BAD: REFUSED[fault]}), knobs)
    assert site.count() == ROWS
    site.sql("DELETE FROM t")
    assert site.load(write_file({}), knobs).rows_loaded == site.count() == ROWS
