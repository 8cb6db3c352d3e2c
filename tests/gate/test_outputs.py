"""`tunelab compare` and `tunelab report` over stored runs: exit statuses and every format."""

import csv
import json
import random
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from tests.gate.stored import changed, stored, times
from tests.support.browser import PHONE, chromium, find_chromium, opened
from tests.support.needs import missing
from tests.support.runs import START
from tunelab import api
from tunelab.cli import build_app

NASTY = "<script>alert(1)</script> | `x` \x1b[31m & [a](b)"
TWO = {"commit_size": [1000, 0]}


def tunelab(*arguments, status=0):
    result = CliRunner().invoke(build_app(), arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def text_of(name):
    return Path(name).read_text(encoding="utf-8-sig")


@pytest.fixture
def regressed():
    """The baseline logs a tenth more, and the other configuration fails."""

    def load(knobs):
        more, failing = changed(log_bytes=times(1.1)), changed(status="failed", reason=NASTY)
        return (more if knobs["commit_size"] else failing)(knobs)

    return stored("base", swept=TWO, name=NASTY), stored("new", load, swept=TWO, name=NASTY)


def test_the_terminal_ends_with_the_regressions_and_the_verdict(regressed):
    lines = tunelab("compare", *regressed, status=1).stdout.splitlines()
    assert lines[-2] == "worse: baseline, log: 164 MB to 180 MB, +10% (exact)."
    assert lines[-1] == "Failed: 2 regressions in 5 checks."
    assert "\x1b" not in "".join(lines)


def test_json_is_one_object_and_the_file_is_the_same(regressed):
    printed = json.loads(tunelab("compare", *regressed, "--json", "-o", "a.json", status=1).stdout)
    assert printed == json.loads(text_of("a.json"))
    (log,) = [check for check in printed["checks"] if check["metric"] == "log_bytes"]
    assert (log["verdict"], log["tolerance"], printed["passed"]) == ("worse", 0.02, False)
    assert [log["low"], log["change"], log["high"]] == pytest.approx([0.1] * 3)
    assert list(api.compare(*regressed).checks["verdict"]).count("worse") == 2


def test_junit_has_a_test_for_each_check(regressed):
    tunelab("compare", *regressed, "-o", "out/gate.xml", status=1)
    suite = ElementTree.parse("out/gate.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["5", "2", "0"]
    failing = [case.get("name") for case in suite.iterfind("testcase[failure]")]
    assert failing == ["commit_size=0: status", "baseline: log_bytes"]


@pytest.mark.parametrize(("flags", "tag"), [((), "skipped"), (("--strict",), "failure")])
def test_junit_and_the_exit_status_agree_on_inconclusive(flags, tag):
    runs = stored("base", swept=TWO), stored("new", swept=TWO, noise=0.5, repeats=2)
    tunelab("compare", *runs, *flags, "-o", "gate.xml", status=len(flags))
    assert len(ElementTree.parse("gate.xml").findall(f".//{tag}")) == 2


def test_markdown_keeps_users_text_as_text(regressed):
    tunelab("compare", *regressed, "-o", "gate.md", status=1)
    text = text_of("gate.md")
    assert "| **worse** | baseline | log | 164 MB | 180 MB | +10% | exact |" in text
    assert "<script>" not in text
    rows = [line for line in text.splitlines() if line.startswith("|")]
    assert {line.replace("\\|", "").count("|") for line in rows} == {9}


def test_every_format_says_when_timings_were_not_compared():
    runs = stored("base"), stored("new", timing="end_to_end")
    names = ["a.md", "a.xml", "a.json", "a.html"]
    printed = tunelab("compare", *runs, *(f"--output={name}" for name in names)).stdout
    assert all("Timings were not compared" in text for text in [printed, *map(text_of, names)])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("base", "Name two runs"),
        ("base nowhere", "nowhere does not exist"),
        ("base quickstart", "two runs or two scenarios"),
        ("base/run.json base/run.json", "Name its folder"),
        ("base base --rows 5", "--rows is for scenarios"),
        ("base base -o gate.txt", "end the name in"),
        ("base base -o base/run.json", "part of a stored run"),
        ("base base --tolerance seconds=fast", "write a percentage"),
        ("quickstart", "give --base-rev or --base-target"),
        ("quickstart quickstart --max-pairs 1", "from 2 to 1,000"),
    ],
)
def test_a_wrong_command_exits_2_with_the_cause(arguments, message):
    stored("base")
    assert message in tunelab("compare", *arguments.split(), status=2).stderr


def store_history(edit=lambda day, run: None):
    """Twelve nights. The baseline slows on the seventh, and the other logs more on the last."""
    for day in range(12):

        def load(knobs, day=day):
            if knobs["commit_size"]:
                return changed(seconds=times(1.3 if day >= 6 else 1))(knobs)
            return changed(log_bytes=times(1.05 if day == 11 else 1))(knobs)

        when = {"started": START + timedelta(days=day), "commit": f"{day:02}abcdef" * 5}
        folder = f"nights/{day * 5 % 12}"
        stored(folder, load, lambda run, day=day: edit(day, run), swept=TWO, name=NASTY, **when)


def change_points():
    tunelab("report", "nights", "-o", "history.json")
    (history,) = json.loads(text_of("history.json"))["histories"]
    return [(p["metric"], p["commit"][:2], p["verdict"]) for p in history["change_points"]]


def test_history_marks_each_change_point_with_its_commit():
    store_history()
    assert change_points() == [("log_bytes", "11", "worse"), ("seconds", "06", "worse")]
    tunelab("report", "nights", "-o", "history.md")
    assert "| 06abcdef06 | 05abcdef05 |" in text_of("history.md")
    tunelab("report", "nights", "-o", "history.csv")
    rows = list(csv.DictReader(text_of("history.csv").splitlines()))
    assert (len(rows), sum(row["change_point"] == "True" for row in rows)) == (12 * 2 * 4, 2)


def test_a_move_to_another_machine_is_no_change_point():
    def move(day, run):
        run.info.host = replace(run.info.host, fingerprint=str(day >= 6))

    store_history(move)
    assert change_points() == [("log_bytes", "11", "worse")]


def test_a_noisy_counter_has_no_change_point_in_a_short_history():
    chance = random.Random(1)
    noisy = changed(log_bytes=lambda size: int(size * chance.lognormvariate(0, 0.1)))
    for day in range(4):
        stored(f"nights/{day}", noisy, swept=TWO, started=START + timedelta(days=day))
    assert change_points() == []


def test_a_folder_of_runs_stands_for_its_latest():
    store_history()
    assert api.compare("nights/0", "nights").new.info.commit.startswith("11")


def test_the_pages_show_their_verdicts_and_fit_a_phone(regressed):
    if not find_chromium():
        missing("Chromium")
    tunelab("compare", *regressed, "-o", "gate.html", status=1)
    store_history()
    tunelab("report", "nights")
    with chromium() as browser:
        for name, headline, selector, count in (
            ("gate.html", "Failed: 2 regressions", ".checks tr.worse", 2),
            ("reports/nights-history.html", "2 change points", "svg:has-text('06abcde +')", 1),
        ):
            with opened(browser, Path(name), PHONE) as page:
                assert page.locator("h1").inner_text().startswith(headline)
                assert page.locator(selector).count() == count
                assert page.locator("script").count() == 0
                assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
