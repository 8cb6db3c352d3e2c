"""The lab sweeps the number of workers as it does any knob."""

import json
from pathlib import Path

import pytest

from tunelab import api
from tunelab.errors import UsageError

pytestmark = pytest.mark.timeout(90)


def scenario(**settings):
    defaults = {"data": {"generate": "wide", "rows": 2500}, "repeats": 1}
    Path("scenario.yaml").write_text(json.dumps(defaults | settings))
    return "scenario.yaml"


def test_each_number_of_workers_is_read_back_and_verified(cluster, postgres_url):
    swept = {"workers": [0, 1, 2, 3], "key_order": ["sorted"]}
    file = scenario(sweep=swept, design="one_at_a_time")
    results = api.sweep(file, target=postgres_url, scheduler=cluster.address)
    trials = [trial for trial in results.stored.trials if trial.purpose == "sweep"]
    assert {(trial.status, trial.rows) for trial in trials} == {("ok", 2500)}
    assert {t.applied["workers"].state for t in trials} == {"confirmed"}
    assert {(t.applied["workers"].value, t.commits) for t in trials} == {(0, 1), (1, 1), (2, 2)}
    assert results.unavailable == {"workers": f"3: the cluster at {cluster.address} has 2."}
    assert "all rows in one place" in results.stored.info.skipped[0].reason
    assert "workers=1" in results.report.read_text(encoding="utf-8")


def test_workers_share_the_first_rows_of_a_file(cluster, mariadb_url):
    api.generate("narrow", 3000, "rows.csv")
    file = scenario(data={"file": "rows.csv", "rows": 700}, scheduler=cluster.address)
    trials = api.sweep(file, target=mariadb_url, reports=None).stored.trials
    assert {(t.status, t.rows, t.applied["workers"].value) for t in trials} == {("ok", 700, 2)}


def test_without_a_scheduler_the_knob_is_unavailable(postgres_url):
    file = scenario(data={"generate": "narrow", "rows": 10}, sweep={"workers": [1, 2]})
    results = api.sweep(file, target=postgres_url, reports=None)
    assert "--scheduler" in results.unavailable["workers"]


def test_rows_cannot_be_replayed_on_a_cluster(cluster):
    with pytest.raises(UsageError, match="timed end to end"):
        api.sweep(scenario(timing="database"), scheduler=cluster.address)
