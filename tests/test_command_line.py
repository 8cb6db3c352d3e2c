"""What every command has in common: help, mistakes in typing it, and missing extras."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import tunelab, tunelab_json

URL = "postgresql://ann:hunter2@127.0.0.1:1/shop"


def test_help_shows_each_commands_whole_summary():
    summaries = tunelab("--help").stdout.partition("Commands:")[2]
    assert "sweep" in summaries and "..." not in summaries


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["sweep"], "Missing argument 'SCENARIO'"),
        (["swep"], "Did you mean 'sweep'"),
        (["load", "a.csv", URL, "--target", "x", "--table", "a"], "unexpected extra argument"),
        (["sweep", "quickstart", "--repeats", URL], "not a valid integer"),
        ([f"--target={URL}", "knobs"], "No such option"),
    ],
)
def test_a_mistyped_command_gives_its_error_as_json_and_no_password(words, cause):
    done = tunelab(*words, "--json", status=2)
    assert done.stdout.startswith('{\n  "error"') and cause in done.stdout
    assert "Usage: tunelab" in done.stderr and cause in done.stderr
    assert "hunter2" not in done.stdout + done.stderr


def test_choices_take_any_letter_case(sqlite_url):
    Path("a.csv").write_text("day\n01/02/2024\n")
    choices = ["--on-error", "Redirect", "--date-order", "DMY"]
    loaded = tunelab_json("load", "a.csv", "--target", sqlite_url, "--table", "a", *choices)
    assert loaded["rows_loaded"] == 1


@pytest.mark.parametrize(
    ("words", "package"),
    [
        (["--target", URL], "psycopg[binary]"),
        (["--target", "mariadb://127.0.0.1:1/shop"], "pymysql"),
        (["--target", "mssql+mssqlpython://127.0.0.1:1/shop"], "mssql-python"),
        (["--target", "mssql+mssqlpython://ann:x@127.0.0.1:1/shop"], "python-tds"),
        (["--target", "mssql+pyodbc://ann:x@127.0.0.1:1/shop", "--set", "method=insert"], "pyodbc"),
    ],
)
def test_a_missing_driver_is_named_with_the_command_that_installs_it(words, package):
    Path("a.csv").write_text("id\n1\n")
    drivers = ["psycopg", "pymysql", "mssql_python", "pyodbc", "pytds"]
    hidden = f"import sys; sys.modules.update(dict.fromkeys({drivers}))"
    program = [sys.executable, "-c", f"{hidden}; from tunelab.cli import main; main()"]
    done = subprocess.run(
        [*program, "load", "a.csv", "--table", "a", *words], capture_output=True, text=True
    )
    assert done.returncode == 2, done.stderr
    assert f'"{package}' in done.stderr.partition("Run: pip install")[2]
