"""Tasks that reach outside the databases: files, programs and Python functions."""

import errno
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.support.commands import COMMAND
from tests.support.flows import SHOP, write
from tests.support.packages import failed_run, package, run
from tests.support.servers import run_sql


def files():
    found = (path for path in Path().rglob("*.txt") if path.is_file())
    return {path.as_posix(): path.read_text() for path in found}


@pytest.fixture
def two_files():
    Path("old").mkdir()
    for name in ("a.txt", "b.txt", "old/b.txt"):
        write(name, name)
    return files()


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("{move: '*.txt', to: old}", "exists. Add 'if_exists"),
        ("{copy: a.txt, to: b.txt}", "exists. Add 'if_exists"),
        ("{move: a.txt, to: ./, if_exists: replace}", "the same file"),
        ("{move: '**/b.txt', to: new, if_exists: replace}", "Two files would be"),
        ("{move: old, to: old/deeper}", "lies within"),
        ("{move: c.txt, to: old}", "does not exist"),
        ("{delete: old}", "not empty"),
        ("{delete: ., recursive: true}", "holds the package"),
        ("{delete: old/$empty, recursive: true}", "$empty is empty"),
        ("{move: a.txt, to: old/$unset}", "is NULL"),
    ],
)
def test_file_task_that_would_lose_something_touches_nothing(two_files, task, message):
    failure, _ = failed_run(f"variables: {{empty: '', unset: null}}\ntasks: [{task}]")
    assert message in str(failure)
    assert files() == two_files


def test_files_and_folders_are_copied_moved_and_deleted(two_files):
    run("""
        variables: {star: "*.txt"}
        tasks:
          - delete: $star
          - {copy: b.txt, to: old, if_exists: keep_both}
          - {move: a.txt, to: b.txt, if_exists: replace}
          - {move: old, to: archive/2024}
          - {copy: archive, to: spare}
          - delete: spare/**/b-?.txt
    """)
    assert files() == {
        "b.txt": "a.txt",
        "archive/2024/b.txt": "old/b.txt",
        "archive/2024/b-2.txt": "b.txt",
        "spare/2024/b.txt": "old/b.txt",
    }


def test_move_to_another_disk_copies_first(two_files, monkeypatch):
    rename = Path.replace

    def within_a_folder(source, destination):
        if source.parent != destination.parent:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return rename(source, destination)

    monkeypatch.setattr(Path, "replace", within_a_folder)
    run("tasks: [{move: a.txt, to: old}]")
    assert files() == {"b.txt": "b.txt", "old/a.txt": "a.txt", "old/b.txt": "old/b.txt"}


def test_program_gets_its_arguments_as_they_are():
    write("echo.py", "import os, sys; print(sys.argv[1:], os.environ['A'], input()); sys.exit(3)")
    text = """
        parameters: {word: "a b; touch $(x) > y"}
        tasks:
          - program: [PYTHON, echo.py, $word, "*"]
            environment: {A: 1}
            input: typed
            success_codes: [%s]
            output_into: said
            exit_code_into: code
    """
    assert run(text % 3).variables == {"said": "['a b; touch $(x) > y', '*'] 1 typed", "code": 3}
    assert "exit code 3" in str(failed_run(text % 0)[0])


def test_function_gets_typed_arguments_and_gives_its_result():
    write("jobs.py", "def later(day, days):\n    print('hi')\n    return day.day + 10 // days\n")
    text = """
        parameters: {day: 2024-03-05}
        tasks: [{python: "jobs.py:later", arguments: {day: $day, days: %s}, into: answer}]
    """
    assert run(text % 2).variables == {"answer": 10}
    failure = str(failed_run(text % 0)[0])
    assert "ZeroDivisionError" in failure and "jobs.py, line 3" in failure


SLEEPER = """
    import os, pathlib, subprocess, sys, time

    def sleep():
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        pathlib.Path("pids.new").write_text(f"{os.getpid()} {child.pid}")
        os.replace("pids.new", "pids")
        time.sleep(600)

    if __name__ == "__main__":
        sleep()
"""


def sleepers():
    pids = filter(psutil.pid_exists, map(int, Path("pids").read_text().split()))
    return [pid for pid in pids if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize("task", ["program: [PYTHON, sleeper.py]", "python: 'sleeper.py:sleep'"])
def test_timeout_ends_a_process_and_its_children(task):
    write("sleeper.py", SLEEPER)
    failure, _ = failed_run(f"tasks: [{{timeout: 1.5s, {task}}}]")
    assert "timeout" in str(failure) and sleepers() == []


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process")
def test_ctrl_c_stops_the_work_and_rolls_back():
    write("sleeper.py", SLEEPER)
    run_sql(SHOP, "CREATE TABLE t (n)")
    file = package("""
        transaction: true
        tasks:
          - sql: INSERT INTO t VALUES (1)
          - {program: [PYTHON, sleeper.py], may_fail: true, retries: 5}
          - make_folder: reached
    """)
    with subprocess.Popen([*COMMAND, "run", file], stderr=subprocess.PIPE, text=True) as process:
        while not Path("pids").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        said = process.communicate()[1]
    assert process.returncode == 130 and "Traceback" not in said
    assert sleepers() == [] and not Path("reached").exists()
    assert run_sql(SHOP, "SELECT * FROM t") == []
