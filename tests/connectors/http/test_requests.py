"""What the source asks for, and how it takes a reply."""

import gzip
import json
from decimal import Decimal
from urllib.parse import parse_qsl

import pytest

from tests.connectors.http.apis import BY_CURSOR, DATA, http, numbers, serve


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
