"""The message formats that are JSON or text."""

import datetime as dt
import json
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given

from seatunnel_connectors.formats.messages import json as json_messages
from seatunnel_core.api import BadValueError, Batch, Column, ConfigError, RowKind, Table, TableId
from tests.connectors.formats.messages import decode, encode, form, refused
from tests.support.values import FLAT, NESTED, tables

I, BEFORE, AFTER, D = RowKind  # noqa: E741
CHANGES = ["debezium_json", "canal_json", "maxwell_json", "ogg_json"]
PAIR = {"id": "int", "s": "string"}


@pytest.mark.parametrize("name", ["json", "debezium_json"])
@given(tables(FLAT | NESTED))
def test_every_type_survives_json(name, drawn):
    data = drawn[0].to_batches()[0]
    table = Table(TableId("t"), tuple(Column(field.name, field.type) for field in data.schema))
    json_form = form(name, table)
    assert json_form.decode(json_form.encode(Batch(table, data)).to_pylist()).data.equals(data)


@given(tables({name: values for name, values in FLAT.items() if name != "string"}))
def test_every_type_survives_text(drawn):
    data = drawn[0].to_batches()[0]
    table = Table(TableId("t"), tuple(Column(field.name, field.type) for field in data.schema))
    text = form("text", table)
    assert text.decode(text.encode(Batch(table, data)).to_pylist()).data.equals(data)


def test_ordinary_json_is_parsed_by_arrow(monkeypatch):
    monkeypatch.setattr(json_messages, "parse_message", None)
    messages = [b'{"id":1,"other":[]}', b' {\n  "s": "}\\n{"\n}\n', b"{}"]
    assert decode(form("json", PAIR), *messages) == [(1, None), (None, "}\n{"), (None, None)]


def test_json_follows_seatunnels_rules():
    assert decode(form("json", PAIR), b'{"id":"7","s":{"a":1}}', b'[8,"x"]') == [(7, '{"a":1}'), (8, "x")]


@pytest.mark.parametrize(
    "messages",
    [
        [b'{"id":1}{"id":2}'],
        [b'{"id":1}\n{"id":2}', b" "],
        [b'{"id":', b'1}{"id":2}'],
        [b'{"s":"}', b'{"}', b"{}{}"],
        [b'{"id":1,"id":2}'],
        [b'{"s":"\xff"}'],
        [b"null"],
        [b'{"id":2147483648}'],
        [b"[" * 100_000],
        [b'{"s":%s}' % (b"[" * 400 + b"]" * 400)],
        [b'{"s":%s}' % (b"[" * 100_000 + b"]" * 100_000)],
    ],
    ids=range(11),
)
def test_one_json_message_is_one_row_or_an_error(messages):
    assert refused(form("json", PAIR), b"{}", *messages).index == 1


def test_text_nests_with_control_characters():
    text = form(
        "text",
        {
            "a": "array<int>",
            "m": "map<string, array<int>>",
            "r": "{x = int, y = array<string>}",
            "b": "bytes",
        },
    )
    line = b"1\x022,k\x031\x032\x02l\x03,5\x02p\x03q,raw"
    row = ([1, 2], [("k", [1, 2]), ("l", None)], {"x": 5, "y": ["p", "q"]}, b"raw")
    assert decode(text, line, b" ,") == [row, (None,) * 4]
    assert encode(text, row, (None,) * 4) == [line, b",,,"]


@pytest.mark.parametrize(
    ("delimiter", "line"), [("|", b"1|a"), (r"\|", b"1|a"), (r"\s+", b"1 \ta"), ("|.|", b"1|.|a|.|")]
)
def test_text_delimiters(delimiter, line):
    assert decode(form("text", PAIR, field_delimiter=delimiter), line) == [(1, "a")]


def test_a_pattern_that_splits_everywhere_is_refused():
    with pytest.raises(ConfigError, match="regular expression"):
        form("text", PAIR, field_delimiter=r"\s*")


@pytest.mark.parametrize(("line", "column"), [(b"x,a", "id"), (b"1,a,b", None), (b"1,\xff", None)])
def test_bad_text_is_found(line, column):
    error = refused(form("text", PAIR), b"1,a", line, b"2,b")
    assert (error.index, error.column) == (1, column)


@pytest.mark.parametrize(
    ("kind", "value", "delimiter"),
    [
        ("string", "a,b", ","),
        ("string", "a|", "||"),
        ("array<string>", ["a\2"], ","),
        ("map<string, int>", {"\3": 1}, ","),
    ],
)
def test_text_refuses_a_value_that_would_be_split(kind, value, delimiter):
    with pytest.raises(BadValueError) as raised:
        encode(form("text", {"v": kind, "id": "int"}, field_delimiter=delimiter), (None, 1), (value, 2))
    assert (raised.value.index, raised.value.column) == (1, "v")


OLD, NEW = {"id": 1, "s": "old"}, {"id": 1, "s": "new"}
HISTORIES = {
    "debezium_json": [
        {"schema": None, "payload": {"op": "r", "after": OLD}},
        {"op": "u", "before": OLD, "after": NEW},
        {"schema": None, "payload": None},
        {"op": "d", "before": NEW, "after": None},
    ],
    "canal_json": [
        {"type": "INSERT", "data": [{"id": "1", "s": "old"}]},
        {"type": "UPDATE", "data": [NEW], "old": [{"s": "old"}]},
        {"type": "ALTER", "isDdl": True, "data": None},
        {"type": "DELETE", "data": [NEW]},
    ],
    "maxwell_json": [
        {"type": "bootstrap-start", "data": {}},
        {"type": "bootstrap-insert", "data": OLD},
        {"type": "update", "data": NEW, "old": {"s": "old"}},
        {"type": "delete", "data": NEW},
    ],
    "ogg_json": [
        {"op_type": "I", "after": OLD},
        {"op_type": "U", "before": OLD, "after": {"s": "new"}},
        {"op_type": "D", "before": NEW},
    ],
}


def changes(name, *messages, fields=PAIR):
    batch = form(name, fields).decode([json.dumps(message).encode() for message in messages])
    return list(zip(batch.kinds.to_pylist(), batch.data.to_pylist(), strict=True))


@pytest.mark.parametrize("name", CHANGES)
def test_changes_are_read_and_written(name):
    assert changes(name, *HISTORIES[name]) == [(I, OLD), (BEFORE, OLD), (AFTER, NEW), (D, NEW)]
    change_form = form(name, PAIR)
    written = change_form.encode(change_form.decode([json.dumps(m).encode() for m in HISTORIES[name]]))
    assert changes(name, *map(json.loads, written.to_pylist())) == [(I, OLD), (D, OLD), (I, NEW), (D, NEW)]


@pytest.mark.parametrize("name", CHANGES)
def test_a_bad_change_is_placed_by_its_message_and_not_its_row(name):
    good = [json.dumps(message).encode() for message in HISTORIES[name]]
    for bad in (
        b"{",
        b"[]",
        b"{}",
        b'{"op":"c","type":"INSERT","op_type":"I"}',
        good[-1].replace(b"1", b'"x"'),
    ):
        assert refused(form(name, PAIR), *good, *good, bad).index == 2 * len(good)


@pytest.mark.parametrize("name", ["debezium_json", "canal_json", "ogg_json"])
def test_a_truncate_is_not_ignored(name):
    assert (
        "truncated"
        in refused(form(name, PAIR), b'{"op":"t","type":"TRUNCATE","isDdl":true,"op_type":"T"}').message
    )


def test_a_value_that_debezium_left_out_is_unchanged_and_not_text():
    batch = form("debezium_json", PAIR).decode(
        [b'{"op":"u","after":{"id":1,"s":"__debezium_unavailable_value"}}']
    )
    assert (batch.kinds.to_pylist(), batch.data["s"].to_pylist()) == ([AFTER], [None])
    assert batch.unchanged == {"s": pa.array([True])}


def test_a_column_that_a_goldengate_update_leaves_out_is_unchanged_and_not_null():
    updates = [b'{"op_type":"U","before":{"id":1},"after":{"id":1%s}}' % s for s in (b"", b',"s":null')]
    batch = form("ogg_json", PAIR).decode(updates)
    assert batch.data["s"].to_pylist() == [None] * 4
    assert batch.unchanged == {"s": pa.array([False, True, False, False])}


@pytest.mark.parametrize(
    ("kind", "logical", "value", "expected"),
    [
        ("date", "io.debezium.time.Date", -1, dt.date(1969, 12, 31)),
        ("time", "io.debezium.time.MicroTime", 5, dt.time(microsecond=5)),
        (
            "timestamp",
            "org.apache.kafka.connect.data.Timestamp",
            -1,
            dt.datetime(1969, 12, 31, 23, 59, 59, 999000),
        ),
        ("timestamp_tz", "io.debezium.time.NanoTimestamp", 1000, dt.datetime(1970, 1, 1, 0, 0, 0, 1, dt.UTC)),
        (
            "timestamp",
            "io.debezium.time.ZonedTimestamp",
            "2024-01-02T03:04:05Z",
            dt.datetime(2024, 1, 2, 3, 4, 5),
        ),
        ("decimal(5, 2)", "org.apache.kafka.connect.data.Decimal", "z8c=", Decimal("-123.45")),
        (
            "decimal(5, 2)",
            "io.debezium.data.VariableScaleDecimal",
            {"scale": 1, "value": "AQ=="},
            Decimal("0.1"),
        ),
        ("map<int, string>", None, [[1, "a"]], [(1, "a")]),
        ("timestamp", None, 1_700_000_000_000, dt.datetime(2023, 11, 14, 22, 13, 20)),
        ("timestamp", None, 1_700_000_000_000_001, dt.datetime(2023, 11, 14, 22, 13, 20, 1)),
    ],
)
def test_connects_logical_types(kind, logical, value, expected):
    schema = {"type": "struct", "fields": [{"field": "v", "name": logical, "parameters": {"scale": "2"}}]}
    record = json.dumps({"schema": schema, "payload": {"v": value}}).encode()
    assert decode(form("compatible_kafka_connect_json", {"v": kind}), record) == [(expected,)]
    change = {
        "schema": {"fields": [{"field": "after", **schema}]},
        "payload": {"op": "c", "after": {"v": value}},
    }
    assert changes("debezium_json", change, fields={"v": kind}) == [(I, {"v": expected})]


@pytest.mark.parametrize("value", [1_700_000_000, 1_700_000_000_000_000_001], ids=["unit", "nanoseconds"])
def test_a_time_is_neither_guessed_wildly_nor_rounded(value):
    assert (
        refused(form("compatible_kafka_connect_json", {"v": "timestamp"}), b'{"v":%d}' % value).column == "v"
    )
