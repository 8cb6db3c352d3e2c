"""The docs' examples run, and their tables match the code."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import tunelab
from tests.support.needs import PROJECT
from tunelab.cli import build_app
from tunelab.knobs import KNOBS, format_value

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def text_of(name):
    return (PROJECT / name).read_text(encoding="utf-8")


def examples(page):
    blocks = BLOCK.findall(text_of(page))
    return [block for block in blocks if block[1] or block[0] in ("console", "python")]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_examples_run(page):
    """A block with a title is a file. Commands and Python run in order, in one folder."""
    program = ""
    for language, title, body in examples(page):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(body, encoding="utf-8")
        elif language == "python":
            program += body
        else:
            for line in re.findall(r"^\$ tunelab (.*)", body.replace("\\\n", " "), re.MULTILINE):
                words = shlex.split(line, comments=True)
                tunelab(*(path for word in words for path in expanded(word)))
    if program:
        subprocess.run([sys.executable, "-c", program], check=True)


def expanded(word):
    return sorted(Path().glob(word)) if "*" in word and "/" in word else [word]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)", text_of(page)):
        name, _, anchor = link.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(linked).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], link


def test_readme_lists_every_page():
    assert [
        page.name for page in PAGES[1:] if f"docs/{page.name}" not in text_of("README.md")
    ] == []


def test_every_command_and_option_is_documented():
    manual = "".join(map(text_of, PAGES))
    for name, command in build_app().commands.items():
        assert f"tunelab {name}" in text_of("docs/commands.md")
        for option in command.params:
            flags = [flag for flag in option.opts + option.secondary_opts if flag.startswith("--")]
            assert not flags or any(flag in manual for flag in flags), (name, flags)


def test_bundled_scenarios_are_listed_with_their_questions():
    for path in (PROJECT / "scenarios").glob("*.yaml"):
        question = re.search("^question: (.*)", text_of(path), re.MULTILINE)[1]
        assert f"| `{path.stem}` | {question} |" in text_of("docs/scenarios.md")


def test_knob_table_is_the_declared_one():
    table = "".join(
        f"| `{knob.name}` | {knob.values.text} | {format_value(knob.default)} | {knob.meaning} |\n"
        for knob in KNOBS.values()
    )
    assert table in text_of("docs/knobs.md"), f"docs/knobs.md should have:\n{table}"
