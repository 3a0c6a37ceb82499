import pyarrow as pa
import pytest

from seatunnel_core.api import parse_type, type_name


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("LONG", pa.int64()),
        ("decimal(38,18)", pa.decimal128(38, 18)),
        ("decimal(39, 0)", pa.decimal256(39, 0)),
        ("array<array<byte>>", pa.list_(pa.list_(pa.int8()))),
        (
            "map<date, {a=int\nb=decimal(3,1)}>",
            pa.map_(pa.date32(), pa.struct({"a": "int32", "b": pa.decimal128(3, 1)})),
        ),
        ('{"a": "map<string, time>"}', pa.struct({"a": pa.map_(pa.string(), pa.time64("us"))})),
        ({"a": {"b": "null"}}, pa.struct({"a": pa.struct({"b": pa.null()})})),
    ],
)
def test_a_type_parses_and_its_name_parses_back(spec, expected):
    assert parse_type(spec) == expected
    assert parse_type(type_name(expected)) == expected


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("varchar", "Did you mean 'string'"),
        ("decimal", "needs a precision and a scale"),
        ("decimal(99, 2)", "from 1 to 76"),
        ("map<string", "incomplete"),
        ("int int", "unexpected"),
        ("array<" * 5000, "nests more than"),
    ],
)
def test_a_bad_type_says_what_to_write(spec, message):
    with pytest.raises(ValueError, match=message):
        parse_type(spec)
