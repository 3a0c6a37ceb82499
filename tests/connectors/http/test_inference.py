"""Columns that are inferred, for want of a schema."""

import pytest

from tests.connectors.http.apis import http, numbers, serve
from tests.support.project import parquet_sink, sqlite_sink, wait_until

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
