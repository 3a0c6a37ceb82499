import datetime as dt
import json
from decimal import Decimal
from importlib.util import find_spec

import pytest

from seatunnel_core.api import BadValueError, ConfigError
from tests.connectors.formats.messages import decode, encode, form, refused
from tests.servers.base import need

need(find_spec("fastavro"), "fastavro", "make setup")


def record(**fields):
    return json.dumps(
        {"type": "record", "name": "R", "fields": [{"name": n, "type": t} for n, t in fields.items()]}
    )


def test_the_example_in_avros_specification():
    avro = form("avro", {"a": "bigint", "b": "string"})
    assert encode(avro, (27, "foo")) == [bytes.fromhex("36 06 66 6f 6f")]
    assert decode(avro, bytes.fromhex("36 06 66 6f 6f")) == [(27, "foo")]


def test_every_type_survives():
    values = {
        "tinyint": -128,
        "bigint": 2**63 - 1,
        "float": 0.5,
        "double": 0.1,
        "boolean": False,
        "bytes": b"\xff",
        "null": None,
        "decimal(38, 18)": Decimal("-99999999999999999999.999999999999999999"),
        "date": dt.date(1, 1, 1),
        "time": dt.time(1, 2, 3, 4),
        "timestamp": dt.datetime(1969, 12, 31, 23, 59, 59, 999000),
        "timestamp_tz": dt.datetime(9999, 1, 1, tzinfo=dt.UTC),
        "map<int, array<date>>": [(1, [dt.date(2024, 1, 2)]), (2, [])],
        "{a = {b = smallint}, c = array<string>}": {"a": {"b": 1}, "c": [""]},
    }
    avro = form("avro", {f"c{n}": kind for n, kind in enumerate(values)})
    assert decode(avro, *encode(avro, values.values())) == [tuple(values.values())]


def test_a_given_schema_brings_nulls_microseconds_and_other_fields():
    micros = {"type": "long", "logicalType": "local-timestamp-micros"}
    schema = record(
        other="int", at=["null", micros], color={"type": "enum", "name": "C", "symbols": ["RED"]}, again="C"
    )
    whole = form(
        "avro",
        {"at": "timestamp", "color": "string", "again": "string", "other": "bigint"},
        avro_schema=schema,
    )
    messages = encode(
        whole, (dt.datetime(2024, 1, 1, microsecond=1), "RED", "RED", 1), (None, "RED", "RED", 2)
    )
    part = form("avro", {"at": "timestamp", "again": "string"}, avro_schema=schema)
    assert decode(part, *messages) == [(dt.datetime(2024, 1, 1, microsecond=1), "RED"), (None, "RED")]
    with pytest.raises(ConfigError, match="has no column 'other'"):
        part.check_writable()


@pytest.mark.parametrize(
    ("kind", "good", "bad", "schema"),
    [
        ("boolean", True, None, None),
        ("array<boolean>", [], [None], None),
        ("timestamp", dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, microsecond=1), None),
        ("bigint", 1, 2**31, record(v="int")),
        ("double", 0.5, 0.123456789012, record(v="float")),
    ],
)
def test_a_value_that_would_change_is_refused(kind, good, bad, schema):
    with pytest.raises(BadValueError) as raised:
        encode(form("avro", {"v": kind}, avro_schema=schema), (good,), (bad,))
    assert (raised.value.index, raised.value.column) == (1, "v")


@pytest.mark.parametrize(
    "message", [b"", b"\x02\x06f", b"\x02\x00more", b"\x80\x04\x00", b"\x80\x80\x80\x80\x80\x01\x00"]
)
def test_a_bad_message_is_found(message):
    assert refused(form("avro", {"a": "tinyint", "b": "string"}), b"\x02\x00", message).index == 1


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ("{", "not that of a record"),
        ('"int"', "not that of a record"),
        (record(w="int"), "no field 'v'"),
        (record(v=["int", "string"]), "union"),
    ],
)
def test_a_schema_that_does_not_fit_is_refused(schema, said):
    with pytest.raises(ConfigError, match=said):
        form("avro", {"v": "int"}, avro_schema=schema)


def test_a_time_past_midnight_is_a_bad_message():
    messages = encode(form("avro", {"v": "bigint"}), (0,), (86_400_000_000,))
    assert refused(form("avro", {"v": "time"}), *messages).index == 1
