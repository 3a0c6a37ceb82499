"""Retries, refusals and credentials."""

import gzip
import logging
import socket

import pytest

from seatunnel_core.kit.http import client
from tests.connectors.http.apis import NUMBERS, http, numbers, serve
from tests.support.certificates import write_certificates
from tests.support.project import parquet_sink, wait_until
from tests.support.web_server import WebServer


def test_retries_honour_retry_after_and_then_give_up(project, web, rows, pauses):
    replies = iter([(429, {"Retry-After": 7}, b""), (200, {"Content-Length": 99}, b"[{"), [{"n": 1}]])
    web.answer = lambda _: next(replies)
    assert (numbers(rows(http(web))), pauses) == ([1], [7, 0.2])
    web.answer = lambda _: (503, {}, b"")
    assert "/items answered 503 Service Unavailable, 3 time(s)" in project.error(http(web), "Console {}")
    web.answer = lambda _: (429, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}, b"")
    assert "Run the job later" in project.error(http(web), "Console {}")


@pytest.mark.parametrize(
    "refusal",
    [
        (429, {"Retry-After": "2.0"}, b""),
        (403, {"Retry-After": "2"}, b""),
        (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "2"}, b""),
    ],
)
def test_a_rate_limit_is_waited_out(web, rows, pauses, refusal):
    replies = iter([refusal, [{"n": 1}]])
    web.answer = lambda _: next(replies)
    assert (numbers(rows(http(web))), pauses) == ([1], [2])


@pytest.mark.parametrize(
    ("options", "count", "expected"),
    [
        ("retry = 0", 1, []),
        ("retry = 1", 1, []),
        ("retry = 5, retry_backoff_max_ms = 500", 5, [0.1, 0.2, 0.4, 0.5]),
        ("retry = 3, retry_backoff_multiplier_ms = 900, retry_backoff_max_ms = 300", 3, [0.3, 0.3]),
    ],
)
def test_the_pauses_double_up_to_their_limit(project, web, pauses, options, count, expected):
    web.answer = lambda _: (503, {"Retry-After": "soon"}, b"")
    assert f"{count} time(s)" in project.error(http(web, f"{options}, method = post"), "Console {}")
    assert (len(web.requests), pauses) == (count, expected)


def test_a_caller_that_retries_by_itself_gets_the_same_pauses():
    options = client.ClientOptions(retry_backoff_max_ms=500)
    assert [options.pause_after(attempt) for attempt in (1, 2, 3, 4, 2000)] == [0.1, 0.2, 0.4, 0.5, 0.5]


def test_each_retry_is_warned_of_and_none_logs_the_query(web, rows, pauses, caplog):
    caplog.set_level(logging.DEBUG, "urllib3.util.retry")
    serve(web, (503, {}, b""), (200, {"Content-Length": 99}, b"[{"), [{"n": 1}])
    assert numbers(rows(http(web, NUMBERS, "/items?key=private"))) == [1]
    assert caplog.text.count("Trying again") == 2
    assert "private" not in caplog.text


def test_netrc_serves_only_a_job_that_has_no_credentials(project, web, rows, monkeypatch):
    monkeypatch.setenv("NETRC", str(project.write("netrc", "machine 127.0.0.1 login a password b")))
    rows(http(web, 'headers { authorization = "Bearer ours" }'))
    rows(http(web, "").replace("://", "://c:d@"))
    rows(http(web, ""))
    sent = [{name.lower(): value for name, value in r.headers.items()}["authorization"] for r in web.requests]
    assert sent == ["Bearer ours", "Basic Yzpk", "Basic YTpi"]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_silent_server_is_tried_again_and_then_named(project, pauses, scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"{scheme}://127.0.0.1:{silent.getsockname()[1]}"
        block = f'Http {{ url = "{url}", socket_timeout_ms = 20, connect_timeout_ms = 50 }}'
        assert "(TimeoutError), 3 time(s)" in project.error(block, "Console {}")


@pytest.mark.parametrize(
    ("reply", "options", "message"),
    [
        ((401, {}, b""), NUMBERS, "answered 401 Unauthorized. Check the credentials."),
        (b"<html>", NUMBERS, "page 1 is not JSON"),
        ([{"n": 1}, {"n": "x"}], NUMBERS, "page 1 row 2: the value is not a valid int"),
        ({"error": 1}, f'{NUMBERS}, content_field = "$.data"', "has nothing at $.data"),
        ({"error": 1}, f'{NUMBERS}, content_field = "$.data[*]"', "has nothing at $.data."),
        ({"error": 1}, f'{NUMBERS}, json_field {{ n = "$.data.*.n" }}', "has nothing at $.data."),
        ({"data": [{"n": 1}]}, NUMBERS, "Point content_field at the rows"),
        (b"\xff", "", "is not text in utf-8"),
        ((302, {"Location": "/items"}, b""), "", "redirects over 10 times"),
        (b"", 'headers { x = "a\\r\\nb: c" }', "must be one line"),
        (b"", "schema { fields { n = int } }", "needs format"),
    ],
)
def test_errors_say_what_to_change_and_show_no_query(project, web, pauses, reply, options, message):
    web.answer = lambda _: reply
    error = project.error(http(web, options, "/items?key=private"), "Console {}")
    assert message in error and "private" not in error


def test_a_server_that_has_gone_and_a_reply_past_the_limit(project, web, pauses, monkeypatch):
    with WebServer() as gone:
        pass
    assert f"cannot reach {gone.url}/items (Connection refused)" in project.error(http(gone), "Console {}")
    monkeypatch.setattr(client, "MAX_BODY_BYTES", 1 << 20)
    web.answer = lambda _: (200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(9 << 20)))
    assert "sent over 1 MB at once" in project.error(http(web), "Console {}")


def test_credentials_go_to_no_other_server(project, web):
    with WebServer() as other:
        for headers in ({"Location": other.url}, {"Link": f'<{other.url}>; rel="next"'}):
            web.answer = lambda _, headers=headers: (302 if "Location" in headers else 200, headers, b"[]")
            assert "which is another" in project.error(
                http(web, f"{NUMBERS}, pageing.page_type = NextLink"), "Console {}"
            )
        assert other.requests == []


def test_certificates_are_verified(project, rows):
    authority, certificate = write_certificates(project.folder)
    with WebServer(certificate) as server:
        server.answer = lambda _: [{"n": 1}]
        assert "Check tls_ca_path" in project.error(http(server), "Console {}")
        assert numbers(rows(http(server, f'{NUMBERS}, tls_ca_path = "{authority}"'))) == [1]
        server.url = server.url.replace("127.0.0.1", "localhost")
        assert "mismatch" in project.error(
            http(server, f'{NUMBERS}, tls_ca_path = "{authority}"'), "Console {}"
        )
        assert numbers(
            rows(http(server, f'{NUMBERS}, tls_ca_path = "{authority}", tls_verify_hostname = false'))
        ) == [1]


def test_a_stream_polls(project, web):
    web.answer = lambda _: [{"n": len(web.requests) - 1}] if len(web.requests) > 1 else b""
    with project.streaming(http(web, f"{NUMBERS}, poll_interval_millis = 50"), parquet_sink()) as stream:
        wait_until(lambda: len(project.parquet()) >= 3)
    assert project.parquet() == [(n + 1,) for n in range(stream.result().read["default.default.default"])]
