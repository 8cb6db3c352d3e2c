"""The CI examples, as far as they can be tried without their services."""

import re
import shlex

import pytest
from ruamel.yaml import YAML

from tests.support.needs import PROJECT
from tunelab import api
from tunelab.cli import build_app

EXAMPLES = PROJECT / "examples" / "ci"


@pytest.mark.parametrize("name", ["github-actions.yml", "azure-pipelines.yml"])
def test_the_pipelines_command_and_scenario_are_valid_for_sql_server(name, monkeypatch):
    jobs = YAML(typ="safe").load(EXAMPLES / name)["jobs"]
    (job,) = jobs.values() if isinstance(jobs, dict) else jobs
    script = "\n".join(step.get("run") or step.get("bash") or "" for step in job["steps"])
    words = shlex.split(re.search(r"tunelab compare (.*)", script.replace("\\\n", ""))[1])
    given = build_app().commands["compare"].make_context("compare", words).params
    assert given["base_rev"] == "HEAD^1"

    monkeypatch.setenv("TUNELAB_TARGET", re.search(r'TUNELAB_TARGET="(.*)"', script)[1])
    sql = api.dry_run(EXAMPLES / given["base"], rows=100)
    assert "IX_Orders_customer" in sql
    assert "TABLOCK" in sql
