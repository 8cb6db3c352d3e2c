"""A package whose connections reach one database under different search paths or logins."""

import json

import pytest
from sqlalchemy import make_url

from tests.support.flows import write
from tests.support.servers import run_sql, spelled
from tunelab import api
from tunelab.errors import TunelabError

CHECKPOINTS = "SELECT 1 FROM pg_tables WHERE tablename LIKE 'tunelab%'"


@pytest.fixture
def job(postgres_url):
    for schema in "ab":
        run_sql(postgres_url, f"CREATE SCHEMA {schema} CREATE TABLE t (n int)")
    url = make_url(postgres_url)
    urls = {s: spelled(url.update_query_dict({"options": f"-csearch_path={s}"})) for s in "ab"}
    return lambda *tasks: write("job.yaml", json.dumps({"connections": urls, "tasks": tasks}))


def loading(connection, numbers, **knobs):
    rows = [{"n": n} for n in numbers]
    return {"flow": [{"rows": rows}, {"load": "t", "connection": connection, "knobs": knobs}]}


def test_one_name_means_each_connections_own_table(postgres_url, job):
    api.run(job(*(loading(connection, [n]) for n, connection in enumerate("aabb"))))
    sums = run_sql(postgres_url, "SELECT (SELECT sum(n) FROM a.t), (SELECT sum(n) FROM b.t)")
    assert sums == [(1, 5)]
    assert not run_sql(postgres_url, CHECKPOINTS)


def test_a_resume_finds_the_checkpoint_that_the_second_connection_made(postgres_url, job):
    run_sql(postgres_url, "ALTER TABLE b.t ADD CONSTRAINT small CHECK (n < 3)")
    file = job(loading("b", [1, 2, 3], commit_size=1))
    with pytest.raises(TunelabError, match="small"):
        api.run(file)
    run_sql(postgres_url, "ALTER TABLE b.t DROP CONSTRAINT small")
    with pytest.raises(TunelabError, match="--resume"):
        api.run(file)
    api.run(file, resume=True)
    assert run_sql(postgres_url, "SELECT n FROM b.t ORDER BY n") == [(1,), (2,), (3,)]
    assert not run_sql(postgres_url, CHECKPOINTS)
