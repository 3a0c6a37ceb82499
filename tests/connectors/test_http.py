import gzip
import json
import logging
import socket
from decimal import Decimal
from typing import ClassVar
from urllib.parse import parse_qsl

import pytest

from seatunnel_connectors.http.source import HttpSource
from seatunnel_core.kit.http import attempts, client
from seatunnel_core.kit.http.headers import next_link
from seatunnel_core.testing import ConformanceSuite, Subject
from tests.support.certificates import write_certificates
from tests.support.project import parquet_sink, sqlite_sink, wait_until
from tests.support.web_server import WebServer

NUMBERS = "format = json, schema { fields { n = int } }"
DATA = f'{NUMBERS}, content_field = "$.data"'
BY_CURSOR = "pageing { page_type = Cursor, cursor_response_field = next }"


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


@pytest.fixture
def pauses(monkeypatch):
    class Clock:
        taken: ClassVar = []
        sleep = taken.append

    monkeypatch.setattr(attempts, "time", Clock)
    return Clock.taken


def http(server, options=NUMBERS, path="/items"):
    return f'Http {{ url = "{server.url}{path}", {options} }}'


def numbers(rows):
    return [row["n"] for row in rows]


class Inbox(Subject):
    secret = "Bearer s3cret-token"

    def __init__(self, server):
        self.server = server
        server.answer = lambda request: b"" if request.method == "POST" else b"\n".join(self.bodies())

    def bodies(self):
        return [request.body for request in self.server.requests if request.method == "POST"]

    def sink(self, table):
        return {"plugin_name": "Http", "url": self.server.url, "headers": {"Authorization": self.secret}}

    def source(self, table):
        return self.sink(table) | {"format": "json", "enable_multi_lines": True, "schema": self.schema(table)}

    def ids(self):
        return [json.loads(body)["id"] for body in self.bodies()]


class TestConformance(ConformanceSuite):
    @pytest.fixture
    def subject(self, web):
        return Inbox(web)


def test_rows_by_path(web, rows):
    web.answer = lambda _: b'{"data": [{"a": 1, "b": 0.12345678901234567891}, {"a": 3}]}'
    schema = 'format = json, schema { fields { a = int, b = "decimal(21, 20)" } }'
    expected = [{"a": 1, "b": Decimal("0.12345678901234567891")}, {"a": 3, "b": None}]
    for way in (
        'content_field = "$.data"',
        'content_field = "$.data.*"',
        'json_field { a = "$.data[*].a", b = "$.data[*].b" }',
    ):
        assert rows(http(web, f"{schema}, {way}")) == expected
    assert rows(http(web, "")) == [{"content": web.answer(None).decode()}]


def test_what_a_request_carries(web, rows):
    web.answer = lambda _: (
        200,
        {"Content-Type": "text/plain; charset=gbk", "Content-Encoding": "gzip"},
        gzip.compress("中".encode("gbk")),
    )
    params = 'params { q = "a&b=c d" }, username = "é", password = p'
    assert rows(http(web, params)) == [{"content": "中"}]
    rows(http(web, f"{params}, method = post"))
    rows(http(web, f'{params}, method = post, body = """{{"id": 1}}"""'))
    sent = [(r.method, r.params, r.body, r.headers.get("Content-Type")) for r in web.requests]
    assert sent == [
        ("GET", {"q": "a&b=c d"}, b"", None),
        ("POST", {}, b"q=a%26b%3Dc+d", "application/x-www-form-urlencoded"),
        ("POST", {"q": "a&b=c d"}, b'{"id": 1}', "application/json"),
    ]
    assert web.requests[0].headers["Authorization"] == "Basic w6k6cA=="


def three_pages(request):
    page = int(request.params.get("page") or request.params.get("cursor") or 1)
    following = {"next": page + 1, "link": f"?page={page + 1}"} if page < 3 else {"next": None}
    headers = {"Link": f'</items?page={page + 1}>; rel="next"'} if page < 3 else {}
    return 200, headers, {"data": [{"n": n} for n in range(5)][page * 2 - 2 : page * 2], **following}


@pytest.mark.parametrize(
    ("paging", "expected"),
    [
        ("batch_size = 2", range(5)),
        ("page_field = page", range(5)),
        ("batch_size = 3", range(5)),
        ("batch_size = 3, stop_at_short_page = true", range(2)),
        ("start_page_number = 2, total_page_size = 2", [2, 3]),
        ('page_type = Cursor, cursor_response_field = "$.next"', range(5)),
        ("page_type = NextLink", range(5)),
        ('page_type = NextLink, next_link_field = "$.link"', range(5)),
    ],
)
def test_paging(web, rows, paging, expected):
    web.answer = three_pages
    assert numbers(rows(http(web, f'{NUMBERS}, content_field = "$.data", pageing {{ {paging} }}'))) == list(
        expected
    )


@pytest.mark.parametrize(
    ("paging", "message"),
    [
        ("batch_size = 2, page_field = p", "page 2 repeats an earlier one"),
        ('page_type = Cursor, cursor_field = c, cursor_response_field = "$.next"', "Check cursor_field"),
        ("page_type = NextLink, max_pages = 2", "over 2 pages"),
    ],
)
def test_paging_that_would_never_end(project, web, paging, message):
    web.answer = three_pages
    assert message in project.error(
        http(web, f'{NUMBERS}, content_field = "$.data", pageing {{ {paging} }}'), parquet_sink()
    )
    assert project.parquet() == []


@pytest.mark.parametrize("last", [2, 5])
def test_a_server_that_ignores_the_page_number_repeats_no_row(project, web, last):
    web.answer = lambda _: {"request": len(web.requests), "data": [{"n": 1}]}
    source = http(web, f'{NUMBERS}, content_field = "$.data", pageing.total_page_size = {last}')
    assert "page 2 repeats an earlier one" in project.error(source, "Console {}")


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ("pageing.page_field = page", "batch_size"),
        ("pageing { page_type = Cursor, cursor_response_field = nxt }", "cursor_resp"),
        ("", "page_type = NextLink"),
    ],
)
def test_paging_that_may_end_too_soon_is_warned_of(web, rows, caplog, options, key):
    web.answer = three_pages
    assert len(rows(http(web, options))) == 1
    assert f"If there are more, set pageing.{key}" in caplog.text


@pytest.mark.parametrize(
    ("count", "past_the_end", "is_doubted"),
    [
        (5, {"data": []}, False),
        (4, (404, {}, b""), False),
        (5, (400, {}, b""), False),
        (4, (422, {}, b""), True),
        (5, {"data": [{"n": 4}]}, False),
        (2, {"data": [{"n": 0}, {"n": 1}]}, True),
        (5, {"data": None}, False),
        (5, (204, {}, b""), False),
    ],
)
def test_a_server_that_caps_its_pages_is_read_to_its_end(web, rows, caplog, count, past_the_end, is_doubted):
    def capped(request):
        page = [{"n": n} for n in range(count)][2 * int(request.params["page"]) - 2 :][:2]
        return {"data": page} if page else past_the_end

    web.answer = capped
    source = http(web, f'{NUMBERS}, content_field = "$.data[*]", pageing.batch_size = 100')
    assert numbers(rows(source)) == list(range(count))
    assert ("is taken as the last" in caplog.text) == is_doubted


def serve(web, *replies):
    """Answer with each in turn. A number stands for a page of that many rows, with a cursor and a link."""

    def answer(_):
        reply = replies[len(web.requests) - 1]
        if not isinstance(reply, int):
            return reply
        turn = len(web.requests)
        page = {"data": [{"n": 10 * turn + n} for n in range(reply)], "next": turn}
        return 200, {"Link": f"<?after={turn}>; rel=next"}, page

    web.answer = answer


def test_a_first_page_with_no_link_header_is_warned_of(web, rows, caplog):
    serve(web, {"data": [{"n": 1}], "next": "?page=2"})
    assert numbers(rows(http(web, f"{DATA}, pageing.page_type = NextLink"))) == [1]
    assert "If there are more, set pageing.next_link_field" in caplog.text


@pytest.mark.parametrize(
    ("replies", "ending"),
    [
        ((2, 2, 1, {"error": "slow down"}), "stop_at_short_page = true and pageing.batch_size = 2."),
        ((2, (503, {}, b"")), "set pageing.stop_at_short_page = true."),
        ((2, 1, b"<html>"), "stop_at_short_page = true and pageing.batch_size = 2."),
        ((2, 2, b"<html>"), "set enable_multi_lines."),
        ((3, (422, {}, b"")), "Check the request."),
        (((404, {}, b""),), "Check the url."),
    ],
)
def test_a_faulty_page_is_not_the_end(project, web, replies, ending):
    serve(web, *replies)
    assert project.error(http(web, f"{DATA}, retry = 1, pageing.batch_size = 3"), "Console {}").endswith(
        ending
    )


@pytest.mark.parametrize("last", [{"message": "no more"}, {"error": "no such page"}, b"<html>", b""])
def test_an_unreadable_page_after_the_first_short_one_is_the_end_with_a_warning(web, rows, caplog, last):
    serve(web, 2, 1, last)
    assert numbers(rows(http(web, f"{DATA}, retry = 1, pageing.batch_size = 2"))) == [10, 11, 20]
    assert "is taken" in caplog.text


def test_a_404_that_may_be_a_proxys_is_not_the_end_in_silence(project, web, rows, caplog):
    serve(web, 2, 2, (404, {}, b"<html>nginx</html>"))
    assert len(rows(http(web, f"{DATA}, pageing.batch_size = 2"))) == 4
    assert "since the next is not found" in caplog.text
    web.requests.clear()
    offsets = "pageing.page_type = Offset"
    assert "answered 404" in project.error(http(web, f"{DATA}, {offsets}"), "Console {}")


def test_no_such_page_after_a_full_one_is_the_end(web, rows):
    serve(web, 2, 2, (404, {}, {"detail": "Invalid page."}))
    assert numbers(rows(http(web, f"{DATA}, pageing.batch_size = 2"))) == [10, 11, 20, 21]


@pytest.mark.parametrize(
    ("replies", "options", "message"),
    [
        ([{"data": None, "errors": [{"message": "x"}]}], DATA, "an error in `errors`"),
        ([2, {"data": [], "success": False}], f"{DATA}, pageing.batch_size = 2", "an error in `success`"),
        ([{"error": "x"}], f'{NUMBERS}, content_field = "$..data[*]"', "an error in `error`"),
        ([{"status": "error"}], f'{NUMBERS}, json_field {{ n = "$.data.n" }}', "an error in `status`"),
        ([b'{"n": 1}\n{"error": "x"}'], f"{NUMBERS}, enable_multi_lines = true", "an error in `error`"),
        (
            [{"data": None, "msg": "expired"}],
            f'{NUMBERS}, json_field {{ n = "$.data[*].n" }}',
            "why in `msg`",
        ),
        ([b" "], DATA, "page 1 is empty"),
        ([(202, {}, {})], NUMBERS, "the status 202"),
        ([2, b""], "pageing.page_type = NextLink", "points to, is empty"),
        ([2, {"data": None}], f"{DATA}, {BY_CURSOR}", "points to, has null"),
    ],
)
def test_an_error_with_a_good_status_is_not_an_empty_list(project, web, replies, options, message):
    serve(web, *replies)
    assert message in project.error(http(web, options), "Console {}")


@pytest.mark.parametrize(
    ("replies", "options", "expected"),
    [
        ([(204, {}, b"")], DATA, []),
        ([{"data": None, "error": {"code": 0}, "message": "OK", "total": 0}], DATA, []),
        ([{"data": [], "message": "nothing found"}], DATA, []),
        ([{"errors": {"of": "today", "data": []}}], f'{NUMBERS}, content_field = "$.errors.data"', []),
        ([{"n": 1, "error": "a column of the server's"}], NUMBERS, [1]),
        ([1, {"data": None, "next": "on"}, 1, {"data": []}], f"{DATA}, {BY_CURSOR}", [10, 30]),
        ([1, {"data": None}], f'{NUMBERS}, content_field = "$..data[*]", {BY_CURSOR}', [10]),
        ([1, (204, {}, b"")], f"{DATA}, {BY_CURSOR}", [10]),
    ],
)
def test_fair_ways_to_send_no_rows(web, rows, replies, options, expected):
    serve(web, *replies)
    assert numbers(rows(http(web, options))) == expected


def test_rows_that_come_with_an_error_are_warned_of(web, rows, caplog):
    serve(web, {"data": [{"n": 1}], "errors": ["a field timed out"]})
    assert numbers(rows(http(web, DATA))) == [1]
    assert "its rows may be incomplete" in caplog.text


@pytest.mark.parametrize(
    ("header", "link"),
    [
        ('</b>; rel="next last"', "/b"),
        ("</b>;REL = Next", "/b"),
        ('</b>; title="page=2"; rel="next"', "/b"),
        ('</a>; rel=prev, </b;c?d=1,2>; rel="next"', "/b;c?d=1,2"),
        (r'</a>; title="\", </c>; rel=next"; rel=prev,</b>; hidden; rel=next', "/b"),
        ('</a>; rel=next; anchor="/other", </b>; rel=next', "/b"),
        ("/b; rel='next'", "/b"),
        ("</a>; rel=prev; rel=next, </c>; rel=next-archive", None),
    ],
)
def test_link_headers(header, link):
    assert next_link({"Link": header}) == link


def test_an_empty_page_is_no_error(web, rows):
    for reply, path in (({"data": []}, "$.data[*]"), ({"data": None}, "data.*"), ({"a": 1}, "$..data[*]")):
        web.answer = lambda _, reply=reply: reply
        assert rows(http(web, f'{NUMBERS}, content_field = "{path}"')) == []
        assert rows(http(web, f'{NUMBERS}, json_field {{ n = "{path}.n" }}')) == []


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


@pytest.mark.parametrize("refusal", [(400, {}, b""), (302, {"Location": "/login"}, b"")])
def test_a_failed_post_fails_the_job_and_names_its_row(project, web, refusal):
    web.answer = lambda request: refusal if b"3" in request.body else b""
    assert "table numbers, row 4 of those that reached sink Http: " in project.error(
        "Numbers {}", http(web, ""), env="bad_rows.path = bad"
    )
    assert [json.loads(request.body)["n"] for request in web.requests] == [0, 1, 2, 3]


def test_posts_of_several_rows(project, web):
    project.run("Numbers { rows = 5 }", http(web, "array_mode = true, batch_size = 3", "/${table_name}"))
    assert [(r.path, numbers(json.loads(r.body))) for r in web.requests] == [
        ("/numbers", [0, 1, 2]),
        ("/numbers", [3, 4]),
    ]


def test_a_reader_can_be_closed_while_it_is_stuck_in_a_request(project, web, monkeypatch):
    readers, create_reader = [], HttpSource.create_reader

    def remember(source, context):
        readers.append(create_reader(source, context))
        return readers[-1]

    def close_the_reader_meanwhile(_):
        readers[0].close()
        return [{"n": 1}]

    monkeypatch.setattr(HttpSource, "create_reader", remember)
    web.answer = close_the_reader_meanwhile
    project.run(http(web, f"{NUMBERS}, retry = 1"), parquet_sink())
    assert project.parquet() == [(1,)]


# Offsets


def by_offset(count, past_the_end=None):
    """A server of that many rows, which gives two at most."""

    def answer(request):
        page = [{"n": n} for n in range(count)][int(request.params["offset"]) :][:2]
        return {"data": page} if page or not past_the_end else past_the_end

    return answer


@pytest.mark.parametrize(
    ("paging", "past_the_end", "offsets", "expected"),
    [
        ("batch_size = 100", None, [0, 2, 4, 5], range(5)),
        ("batch_size = 2, stop_at_short_page = true", None, [0, 2, 4], range(5)),
        ("start_page_number = 1", (416, {}, b""), [1, 3, 5], range(1, 5)),
        ("total_page_size = 2", None, [0, 2], range(4)),
        ("total_page_size = 9", (400, {}, b""), [0, 2, 4, 5], range(5)),
    ],
)
def test_an_offset_advances_by_the_rows_that_came(web, rows, caplog, paging, past_the_end, offsets, expected):
    web.answer = by_offset(5, past_the_end)
    assert numbers(rows(http(web, f"{DATA}, pageing {{ page_type = Offset, {paging} }}"))) == list(expected)
    assert [int(request.params["offset"]) for request in web.requests] == offsets
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"data": [{"n": 0}, {"n": 1}]}, "page 2 repeats an earlier one"),
        ((400, {}, b""), "answered 400"),
        ({"error": "expired"}, "has nothing at $.data"),
        ((200, {}, b""), "page 2 is empty"),
        ({"data": {"n": 2}}, "is not a list of them"),
    ],
)
def test_an_offset_does_not_take_a_fault_for_the_end(project, web, second, message):
    web.answer = by_offset(2, second)
    assert message in project.error(http(web, f"{DATA}, pageing.page_type = Offset"), parquet_sink())
    assert project.parquet() == []


# Where a page's value is sent

PAGES = "pageing { total_page_size = 2 }"
PLACEHOLDERS = "pageing { total_page_size = 2, use_placeholder_replacement = true }"
ONLY_THERE = "keep_page_param_as_http_param = false"


def posting(body):
    return f'method = POST, body = """{body}"""'


@pytest.mark.parametrize(
    ("options", "body", "sent", "params"),
    [
        (PAGES, '{"page": 1, "x": 1.10}', '{"page": 2, "x": 1.10}', {"page": "2"}),
        (f"{PAGES}, {ONLY_THERE}", '{"page": {"page":"1"}}', '{"page": {"page":"2"}}', {}),
        (f"{PAGES}, keep_page_param_as_http_param = true", '{"page": 1}', '{"page": 1}', {"page": "2"}),
        (f"{PAGES}, {ONLY_THERE}", '{"page": "home"}', '{"page": "home"}', {"page": "2"}),
        (PAGES, r'{"q": "\"page\": 1"}', r'{"q": "\"page\": 1"}', {"page": "2"}),
        (PAGES, '{"page": "${page}"}', '{"page": 2}', {}),
        (
            PLACEHOLDERS,
            '{"page": 7, "a": {"b": ${page}}, "c": "${page}", "d": "p-${page}"}',
            '{"page": 7, "a": {"b": 2}, "c": "2", "d": "p-2"}',
            {},
        ),
        (PLACEHOLDERS, '<page n="${page}"/>', '<page n="2"/>', {}),
    ],
)
def test_a_page_number_in_a_body(web, rows, options, body, sent, params):
    serve(web, 1, 1)
    assert numbers(rows(http(web, f"{DATA}, {posting(body)}, {options}"), env="strict = true")) == [10, 20]
    assert (web.requests[1].body.decode(), web.requests[1].params) == (sent, params)


def test_a_page_number_in_headers_and_params(web, rows):
    serve(web, 1, 1, 1, 1)
    places = 'headers { X-Page = "10${no}" }, params { p = "${no}", no = 7 }'
    paging = "pageing { page_field = no, total_page_size = 2, use_placeholder_replacement = true }"
    rows(http(web, f"{DATA}, {places}, {paging}"), env="strict = true")
    rows(http(web, f"{DATA}, headers {{ page = 1 }}, {PAGES}, {ONLY_THERE}"))
    assert (web.requests[1].headers["X-Page"], web.requests[1].params) == ("102", {"p": "2", "no": "7"})
    assert (web.requests[3].headers["page"], web.requests[3].params) == ("2", {})


AWKWARD = 'a"b\\1 ${cursor}\né'


@pytest.mark.parametrize(
    ("body", "cursor", "first", "second"),
    [
        ('{"v": {"cursor": null}}', AWKWARD, {"v": {"cursor": None}}, {"v": {"cursor": AWKWARD}}),
        ('{"cursor": "*"}', 7, {"cursor": "*"}, {"cursor": "7"}),
        ('{"cursor": 0}', "7", {"cursor": 0}, {"cursor": 7}),
        ('{"cursor": []}', [7, "x"], {"cursor": []}, {"cursor": [7, "x"]}),
        ('{"cursor": "id:${cursor}"}', 7, {"cursor": "id:"}, {"cursor": "id:7"}),
        (
            '{"a": ${cursor}, "b": "${cursor}", "c": "<${cursor}>"}',
            AWKWARD,
            {"a": None, "b": None, "c": "<>"},
            {"a": AWKWARD, "b": AWKWARD, "c": f"<{AWKWARD}>"},
        ),
    ],
)
def test_a_cursor_in_a_body_stays_a_value(web, rows, body, cursor, first, second):
    serve(web, {"data": [{"n": 1}], "next": cursor}, {"data": [{"n": 2}]})
    assert numbers(rows(http(web, f"{DATA}, {posting(body)}, {BY_CURSOR}"))) == [1, 2]
    assert [json.loads(request.body) for request in web.requests] == [first, second]


def test_a_cursor_in_a_header_is_left_out_at_first_and_must_be_one_line(project, web):
    serve(web, {"data": [], "next": "a&b"}, {"data": [], "next": "private\r\nX: y"})
    places = 'headers { After = "${cursor}" }, params { after = "${cursor}" }'
    error = project.error(http(web, f"{DATA}, {places}, {BY_CURSOR}"), "Console {}")
    assert "not one line of ASCII" in error and "private" not in error
    assert [(r.headers.get("After"), r.params) for r in web.requests] == [
        (None, {}),
        ("a&b", {"after": "a&b"}),
    ]


@pytest.mark.parametrize(
    ("options", "address", "sent"),
    [
        ("keep_params_as_form = true, " + posting('{"a": 1}'), {}, {"a": "1", "q": "x", "page": "2"}),
        ("keep_params_as_form = false, method = POST", {"q": "x", "page": "2"}, {}),
        (
            'headers { Content-Type = "application/x-www-form-urlencoded" }, ' + posting('{"a": 1}'),
            {"q": "x", "page": "2"},
            {"a": "1"},
        ),
    ],
)
def test_forms(web, rows, options, address, sent):
    serve(web, 1, 1)
    rows(http(web, f"{DATA}, params {{ q = x }}, {PAGES}, {options}"))
    last = web.requests[1]
    is_form = last.headers["Content-Type"] == "application/x-www-form-urlencoded"
    assert last.params == address
    assert (dict(parse_qsl(last.body.decode())) if is_form else json.loads(last.body)) == sent


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        (f"params {{ page = 0 }}, {PAGES}", "has page = 0, but the paging starts at 1"),
        (f'params {{ day = "${{day}}" }}, headers {{ p = "${{page}}" }}, {PAGES}', "${day} has no value"),
        (f'params {{ p = "${{page}}-${{day}}" }}, {PAGES}', "${day} has no value"),
        ('params { p = "${page}" }', "${page} has no value"),
        ("auth { type = oauth2 }", "For OAuth2 and other logins, use the source Dlt"),
        ("incremental { cursor_path = day }", "For reading only what is new, use the source Dlt"),
    ],
)
def test_doubtful_options_are_warned_of(project, web, options, warning):
    [only] = project.plan(http(web, options), "Console {}").warnings
    assert warning in only


@pytest.mark.parametrize(
    ("status", "options", "path", "message"),
    [
        (401, "", "/items", "renews a token that expires, use the source Dlt"),
        (404, "", "/items/{id}/parts", "from the rows of another, use the source Dlt"),
        (200, "pageing.page_type = Token", "/items", "For other paging, use the source Dlt"),
        (400, f"headers {{ page = 1 }}, {PAGES}", "/items", f"set {ONLY_THERE}."),
        (200, f"{posting('after=${cursor}')}, {BY_CURSOR}", "/items", "a body that is JSON"),
        (200, f"{posting('[1]')}, keep_params_as_form = true", "/items", "Make `body` one"),
        (200, "format = binary", "/items", "must be 'text' or 'json'"),
    ],
)
def test_errors_point_to_what_would_work(project, web, status, options, path, message):
    web.answer = lambda _: (status, {}, b"")
    assert message in project.error(http(web, options, path), "Console {}")


# Echoes and broken pages


def pointing(*pages):
    """Replies with these rows and these cursors, which are links too."""
    return [{"data": [{"n": n} for n in values], "next": f"?after={cursor}"} for values, cursor in pages]


@pytest.mark.parametrize("paging", [BY_CURSOR, "pageing { page_type = NextLink, next_link_field = next }"])
@pytest.mark.parametrize(
    ("pages", "expected"),
    [
        ([([1], "a"), ([2], "b"), ([3], "b")], [1, 2, 3]),
        ([([1], "a"), ([2], "b"), ([2], "b")], [1, 2]),
        ([([1], "a"), ([], "a")], [1]),
        ([([1], "a"), ([2], "a"), ([2], "a")], [1, 2]),
    ],
)
def test_a_page_that_points_to_itself_is_the_last(web, rows, paging, pages, expected):
    serve(web, *pointing(*pages))
    assert numbers(rows(http(web, f"{DATA}, {paging}"))) == expected
    assert len(web.requests) == len(pages)


@pytest.mark.parametrize(
    ("pages", "message"),
    [
        ([([1], "a"), ([2], "b"), ([3], "a")], "page 3 repeats an earlier one"),
        ([([1], "a"), ([2], "b"), ([1], "b")], "page 3 repeats an earlier one"),
        ([([1], "a"), ([2], "a"), ([3], "a")], "other rows for the same cursor"),
    ],
)
def test_a_loop_of_cursors_is_not_an_end(project, web, pages, message):
    serve(web, *pointing(*pages))
    assert message in project.error(http(web, f"{DATA}, {BY_CURSOR}"), parquet_sink())
    assert project.parquet() == []


def test_a_broken_page_is_asked_for_again_and_is_never_the_end(project, web, rows, pauses):
    cut = b'{"data": [{"n"'
    serve(web, 1, cut, b"<html>", 1, 0, 1, cut, cut, cut)
    source = http(web, f"{DATA}, pageing.page_field = page")
    assert (numbers(rows(source)), pauses) == ([10, 40], [0.1, 0.2])
    assert "page 2 is not JSON" in project.error(source, parquet_sink())
    assert project.parquet() == []


# Inferred columns

INFERRED = 'format = json, content_field = "$.data", pageing.batch_size = 1'


def serve_rows(web, *pages):
    serve(web, *({"data": page} for page in (*pages, [])))


def test_columns_come_from_all_pages_which_are_asked_for_once(web, rows):
    serve_rows(
        web,
        [{"id": 1, "price": 1, "to": {"zip": 5}, "mixed": {"a": 1}, "tags": []}],
        [{"id": 2, "price": 1.5, "to": {"city": "York"}, "mixed": "x", "tags": [{"k": True}], "late": 7}],
    )
    assert rows(http(web, INFERRED)) == [
        {"id": 1, "price": 1, "to": {"zip": 5, "city": None}, "mixed": '{"a":1}', "tags": [], "late": None},
        {
            "id": 2,
            "price": 1.5,
            "to": {"zip": None, "city": "York"},
            "mixed": "x",
            "tags": [{"k": True}],
            "late": 7,
        },
    ]
    assert len(web.requests) == 3


@pytest.mark.parametrize(
    ("reply", "options", "expected"),
    [
        (b'{"a": 0.12345678901234567891}', "", [{"a": "0.12345678901234567891"}]),
        (b'["a", [1], null]', "", [{"content": "a"}, {"content": "[1]"}, {"content": None}]),
        (b'{"a": [{"b": 1}]}', 'json_field { c = "$.a[*].b" }', [{"c": 1}]),
        (b'{"a": 1, "error": "x"}\n', "enable_multi_lines = true", [{"a": 1, "error": "x"}]),
        (b"[]", "", []),
    ],
)
def test_shapes_of_reply_with_no_schema(web, rows, reply, options, expected):
    web.answer = lambda _: reply
    assert rows(http(web, f"format = json, {options}")) == expected


def test_what_nests_over_32_levels_is_kept_as_text(web, rows):
    web.answer = lambda _: b'{"a":' * 34 + b"1" + b"}" * 34
    [value] = rows(http(web, "format = json"))
    for _ in range(32):
        value = value["a"]
    assert value == '{"a":{"a":1}}'


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        ([{"error": "expired", "request": 7}], "an error in `error`"),
        ([[{"n": 1}], {"message": "slow down"}], "page 2 is not a list"),
        ([[{"n": 1}], (401, {}, b"")], "answered 401"),
        ([[{f"k{n}": 1 for n in range(10_001)}], []], "over 10,000 columns"),
        ([b"[" * 100_000], "too deep"),
        ([rb'[{"a": "\ud800"}]', []], "page 1 row 1"),
        ([rb'[{"\ud800": 1}]', []], "name is not valid text"),
    ],
)
def test_faults_with_no_schema(project, web, replies, message):
    serve(web, *replies)
    source = http(web, "format = json, retry = 1, pageing.batch_size = 1")
    assert message in project.error(source, parquet_sink())
    assert project.parquet() == []


def test_a_schema_may_give_only_a_name_and_a_key(project, web):
    web.answer = lambda _: [{"id": 1, "v": len(web.requests)}]
    source = http(web, "format = json, schema { table = t, primaryKey { columnNames = [id] } }")
    for _ in range(2):
        project.run(source, sqlite_sink("table_mode = mirror"))
    assert project.sql("select * from t") == [(1, 2)]
    assert "'di'" in project.error(source.replace("[id]", "[di]"), "Console {}")


def test_a_preview_reads_one_page(project, web):
    serve_rows(web, [{"n": 1}], [{"n": 2}])
    done = project.cli("check", "--connect", "-c", str(project.job(http(web, INFERRED), "Console {}")))
    assert "(n bigint)" in done.stdout
    assert len(web.requests) == 1


def test_a_stream_takes_in_a_new_field_and_keeps_it(project, web, received):
    def answer(_):
        turn = len(web.requests)
        return [] if turn == 1 else [{"n": turn} | ({"late": "x"} if turn == 4 else {})]

    web.answer = answer
    source = http(web, "format = json, poll_interval_millis = 50")
    sinks = sqlite_sink("table = t") + ", Calling {}"
    with project.streaming(source, sinks) as stream:
        wait_until(lambda: stream.done() or len(web.requests) >= 5)
    stream.result()
    expected = [(n, "x" if n == 4 else None) for n in range(2, len(web.requests) + 1)]
    assert project.sql("select * from t order by n") == expected
    received.clear()
    with project.streaming(source, sinks) as stream:
        wait_until(lambda: stream.done() or received)
    stream.result()
    assert list(received[0].table.names) == ["n", "late"]


def test_fields_that_a_schema_lacks_get_one_warning(web, rows, caplog):
    serve_rows(web, [{"n": 1, "a": 1}], [{"n": 2, "a": 1, "to": {"zip": 5, "city": "York"}}])
    assert numbers(rows(http(web, f"{INFERRED}, schema {{ fields {{ n = int, to {{ zip = int }} }} }}"))) == [
        1,
        2,
    ]
    assert (
        caplog.text.count("also have") == caplog.text.count("also have a, to.city, which `schema` lacks") == 1
    )
