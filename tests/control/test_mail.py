"""The email task, against a server on the loopback interface."""

import email
import email.policy
import re
import socket
import socketserver
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.commands import tunelab
from tests.support.flows import write
from tests.support.packages import failed_run, package, run
from tests.support.tds import Certificates
from tunelab.engine.package import check_package
from tunelab.errors import UsageError

SILENCE, HANG_UP = "silence", "hang up"
ANSWERS = {
    "greeting": "220 ready",
    "EHLO": "250-hi\r\n250-STARTTLS\r\n250 AUTH PLAIN",
    "STARTTLS": "220 go on",
    "AUTH": "235 in",
    "DATA": "354 go on",
    "message": "250 taken",
}


class Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError):
            self.converse()

    def converse(self):
        self.answer("greeting")
        while line := self.rfile.readline().decode("latin-1").strip():
            self.server.heard.append(line)
            verb = line.split()[0].upper()
            said = self.say("550 unknown") if "nobody@" in line else self.answer(verb)
            if verb == "STARTTLS":
                self.request = self.server.tls.wrap_socket(self.request, server_side=True)
                self.setup()
            elif said == ANSWERS["DATA"]:
                data = b"".join(iter(self.rfile.readline, b".\r\n")).replace(b"\n..", b"\n.")
                self.server.mail.append(email.message_from_bytes(data, policy=email.policy.SMTP))
                self.answer("message")

    def answer(self, step):
        return self.say(self.server.answers.get(step, "250 ok"))

    def say(self, text):
        if text == HANG_UP:
            self.request.shutdown(socket.SHUT_RDWR)
        elif text != SILENCE:
            self.wfile.write(f"{text}\r\n".encode())
        return text


@pytest.fixture
def smtp(monkeypatch):
    monkeypatch.setenv("MAIL_PASSWORD", "mail-Pa55word")
    certificates = Certificates()
    Path("authority.pem").write_bytes(certificates.authority_pem)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Smtp) as server:
        server.heard, server.mail, server.daemon_threads = [], [], True
        server.tls, server.answers = certificates.context(), ANSWERS
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def mail(smtp, trust="ca_file: authority.pem"):
    return f"""
        parameters: {{to: "ops@example.com; Night Shift <night@example.com>", topic: done}}
        secrets: {{password: {{env: MAIL_PASSWORD}}}}
        tasks:
          - email: $to
            bcc: boss@example.com
            sender: etl@example.com
            server: 127.0.0.1:{smtp.server_address[1]}
            user: etl
            password: $password
            subject: Load $topic
            body: "Größe\\n.\\nend"
            attachments: authority.pem
            {trust}
    """


def test_email_goes_over_tls_and_a_value_adds_no_header(smtp):
    run(mail(smtp), parameters={"topic": "done\r\nX-Extra: 1 =?utf-8?q?=0AX-More:_1?="})
    (message,) = smtp.mail
    assert message["Subject"].startswith("Load done X-Extra: 1")
    assert not {"X-Extra", "X-More", "Bcc"} & set(message.keys())
    assert message.get_body().get_content().split() == ["Größe", ".", "end"]
    assert [part.get_filename() for part in message.iter_attachments()] == ["authority.pem"]
    verbs = [line.split()[0].upper() for line in smtp.heard]
    assert verbs.index("STARTTLS") < verbs.index("AUTH") and verbs.count("RCPT") == 3


@pytest.mark.parametrize(
    ("trust", "to", "message"),
    [
        ("", "ops@example.com", "certificate is not trusted"),
        ("security: none", "ops@example.com", "in the clear"),
        ("", "ops@example.com\nBcc: spy@example.com", "not a list of email addresses"),
    ],
)
def test_unsafe_email_is_not_sent(smtp, trust, to, message):
    assert message in str(failed_run(mail(smtp, trust), parameters={"to": to})[0])
    assert not smtp.mail and not any("AUTH" in line for line in smtp.heard)


def test_refused_addressee_fails_the_task(smtp):
    failure, _ = failed_run(mail(smtp), parameters={"to": "nobody@example.com"})
    assert "refused nobody@example.com (550 unknown). The others got the message" in str(failure)


def notice(smtp, **settings):
    task = {
        "email": "ops@example.com",
        "sender": "etl@example.com",
        "server": f"127.0.0.1:{smtp.server_address[1]}",
        "ca_file": "authority.pem",
    }
    return f"variables: {{empty: '', unset: null}}\ntasks: [{task | settings}]"


LOGIN = {"user": "etl", "password": "wrong-Pa55word"}


@pytest.mark.parametrize(
    ("answers", "settings", "message"),
    [
        ({"AUTH": "535-5.7.8 Bad\r\n535 login"}, LOGIN, "535 5.7.8 Bad login. Check 'user'"),
        ({"MAIL": "530 Log in first."}, {}, "answered 530 Log in first. Give a 'user'"),
        ({"MAIL": "530 TLS first"}, {"security": "none"}, "Set 'security: starttls'"),
        ({"MAIL": "553 Not yours"}, {}, "553 Not yours. Check 'sender'"),
        ({"RCPT": "550 No relay"}, {}, "refused ops@example.com (550 No relay)."),
        ({"DATA": "554 Too large"}, {}, "took no message: it answered 554 Too large."),
        ({"greeting": "554 Go away"}, {}, "it answered 554 Go away."),
        ({"greeting": "* OK IMAP"}, {}, "not SMTP. Check the port"),
        ({"EHLO": "250 hi"}, {}, "set 'security: none'"),
        ({"EHLO": "250-hi\r\n250 STARTTLS"}, LOGIN, "Leave out 'user' and 'password'"),
        ({}, {"security": "tls"}, "Try 'security: starttls'"),
        ({}, {"ca_file": ""}, "PEM file in 'ca_file'"),
        ({}, {"attachments": "nope.csv"}, "nope.csv does not exist"),
        ({}, {"attachments": "."}, "is not a file"),
    ],
)
def test_failure_names_its_cause_and_leaves_nothing_to_resume(smtp, answers, settings, message):
    smtp.answers = ANSWERS | answers
    said = str(failed_run(notice(smtp, **settings))[0])
    assert message in said and "b'" not in said and "_ssl.c" not in said
    smtp.answers = ANSWERS
    run(notice(smtp))
    assert len(smtp.mail) == 1


def test_certificate_of_another_host_points_to_the_server_setting(smtp):
    certificates = Certificates()
    Path("authority.pem").write_bytes(certificates.authority_pem)
    smtp.tls = certificates.context("mail.example.com")
    assert "Give 'server' the name" in str(failed_run(notice(smtp))[0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ca_file": "nope.pem"}, "nope.pem does not exist"),
        ({"ca_file": "words.txt"}, "words.txt holds no certificate"),
        ({"cc": "jörg@example.com"}, "jörg@example.com has a letter outside ASCII"),
        ({"sender": "etl@münchen.example"}, "xn--"),
        ({"email": "$empty"}, "'email' is empty"),
        ({"sender": ""}, "'sender' is empty"),
        *(
            ({"server": server}, "a host, or host:port")
            for server in ("host:x", "host:99999", "host:0", "smtp://host", "[::1", "a..b", "a b")
        ),
    ],
)
def test_dry_run_finds_a_wrong_setting(smtp, settings, message):
    write("words.txt", "no certificate")
    with pytest.raises(UsageError, match=re.escape(message)):
        check_package(package(notice(smtp, **settings)))


@pytest.mark.parametrize("nothing", ["", "$empty", "$unset"])
def test_optional_setting_that_is_empty_is_left_out(smtp, nothing):
    copies = ["Jörg <joerg@example.com>", nothing, "b@example.com"]
    empty = dict.fromkeys(["bcc", "attachments", "user", "password"], nothing)
    run(notice(smtp, cc=copies, **empty))
    run(notice(smtp, cc=nothing, ca_file=nothing, security="none"))
    first, second = smtp.mail
    assert first["Cc"] == "Jörg <joerg@example.com>, b@example.com"
    assert "Cc" not in second and not first.is_multipart()
    assert not any("AUTH" in line for line in smtp.heard)


@pytest.mark.parametrize("silent_at", ["greeting", "EHLO"])
def test_timeout_before_the_message_needs_no_resume(smtp, silent_at):
    smtp.answers = ANSWERS | {silent_at: SILENCE}
    file = package(notice(smtp, timeout="1s"))
    assert "--resume" not in tunelab("run", file, status=1).stderr
    smtp.answers = ANSWERS
    run(notice(smtp))
    assert len(smtp.mail) == 1


@pytest.mark.parametrize(
    ("answer", "settings", "message"),
    [(SILENCE, {"timeout": "2s"}, "--resume"), (HANG_UP, {"retries": 1}, "may or may not")],
)
def test_message_that_was_not_confirmed_is_not_sent_twice(smtp, answer, settings, message):
    smtp.answers = ANSWERS | {"message": answer}
    file = package(notice(smtp, **settings))
    assert message in tunelab("run", file, status=1).stderr
    assert "outcome is unknown" in tunelab("run", file, "--resume", status=1).stderr
    assert len(smtp.mail) == 1
