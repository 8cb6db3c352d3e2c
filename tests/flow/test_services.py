"""The `http` source's settings, against a server on the loopback interface, and URLs as paths."""

import datetime as dt
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from tests.support.commands import tunelab
from tests.support.flows import SHOP, write
from tests.support.packages import failed_run, package, run


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *message):
        pass


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Page) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/items"
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def reading(service, settings, keep="out"):
    return f"{{flow: [{{http: '{service.url}', {settings}}}, {{keep: {keep}}}]}}"


def values(result, table="out"):
    return result.tables[table]["v"].to_pylist()


@pytest.mark.parametrize(
    ("text", "type_", "key", "setting", "value"),
    [
        ("Köln", "text", "encoding", "latin-1", "Köln"),
        ("NA", "int", "null", "NA", None),
        ("1,234", "'decimal(9,3)'", "decimal", "','", Decimal("1.234")),
        ("01/02/2024", "date", "date_order", "dmy", dt.date(2024, 2, 1)),
        (
            "2024-02-01 01:00",
            "timestamptz",
            "time_zone",
            "Europe/Berlin",
            dt.datetime(2024, 2, 1, tzinfo=dt.UTC),
        ),
    ],
)
def test_service_takes_the_setting_that_its_error_advises(
    service, text, type_, key, setting, value
):
    service.body = f'[{{"v": "{text}"}}]'.encode("latin-1")
    types = f"types: {{v: {type_}}}"
    said = tunelab("run", package(f"tasks: [{reading(service, types)}]"), status=1).stderr
    assert f"is '{key}: ...' on the source" in said
    assert values(run(f"tasks: [{reading(service, f'{types}, {key}: {setting}')}]")) == [value]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("encoding: klingon", "'klingon' is not known"),
        ("time_zone: Mars", "'Mars' is not known"),
        ("encoding: utf-32", "page 1 is not utf-32 text"),
    ],
)
def test_wrong_setting_of_a_service_is_named(service, setting, message):
    service.body = b'[{"v": 1}]'
    assert message in str(failed_run(f"tasks: [{reading(service, setting)}]")[0])


def test_two_tasks_read_one_service_each_in_its_own_way(service):
    service.body = b'[{"v": "NA", "w": "01/02/2024"}]'
    first, second = (reading(service, f"date_order: {order}", order) for order in ("dmy", "mdy"))
    result = run(f"tasks: [{{parallel: [{first}, {second}]}}]")
    days = [result.tables[order]["w"][0].as_py() for order in ("dmy", "mdy")]
    assert days == [dt.date(2024, 2, 1), dt.date(2024, 1, 2)]


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "read.yaml"],
        ["run", "write.yaml"],
        ["run", "copy.yaml"],
        ["sweep", "scenario.yaml"],
        ["load", "URL", "--target", SHOP, "--table", "t"],
        ["init", "URL"],
    ],
)
def test_url_in_place_of_a_path_is_called_so_and_not_shown(service, arguments):
    url = f"{service.url}.csv?key=hush"
    write("read.yaml", f"tasks: [{{flow: [{{read: '{url}'}}, {{keep: out}}]}}]")
    write("write.yaml", f"tasks: [{{flow: [{{rows: [{{v: 1}}]}}, {{write: '{url}'}}]}}]")
    write("copy.yaml", f"tasks: [{{copy: '{url}', to: here.csv}}]")
    write("scenario.yaml", f"target: sqlite\ndata: {{file: '{url}'}}")
    said = tunelab(*(url if word == "URL" else word for word in arguments), status=2).stderr
    assert "is a URL" in said and "'http: URL'" in said and "hush" not in said
