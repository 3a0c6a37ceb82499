import datetime as dt
import random
from decimal import Decimal

import pyarrow as pa
import pytest

from seatunnel_core.api import BadValueError, Column, convert, from_json_values, parse_type


def converted(array, kind):
    return convert(array, Column("c", parse_type(kind))).to_pylist()


@pytest.mark.parametrize(
    ("text", "kind", "value"),
    [
        (" +7 ", "int", 7),
        ("7.00", "int", 7),
        ("", "int", None),
        ("1.5e3", "decimal(10, 2)", Decimal("1500")),
        ("9" * 38, "decimal(38, 0)", Decimal("9" * 38)),
        ("-Infinity", "double", float("-inf")),
        ("2024/01/02", "date", dt.date(2024, 1, 2)),
        ("2024年01月02日 03时04分05秒", "timestamp", dt.datetime(2024, 1, 2, 3, 4, 5)),
        ("20240102030405", "timestamp", dt.datetime(2024, 1, 2, 3, 4, 5)),
        ("2024-03-10 02:30:00.123456000", "timestamp", dt.datetime(2024, 3, 10, 2, 30, 0, 123456)),
        ("2024-01-02T03:00:00+02:00", "timestamp_tz", dt.datetime(2024, 1, 2, 1, tzinfo=dt.UTC)),
        ("23:59:59.5", "time", dt.time(23, 59, 59, 500000)),
    ],
)
def test_text_is_read_exactly(text, kind, value):
    assert converted(pa.array([text]), kind) == [value]


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ("0xFFFFFFFF", "int"),
        ("128", "tinyint"),
        ("1.5", "bigint"),
        ("1e50", "float"),
        ("1e-999", "double"),
        ("1.234", "decimal(10, 2)"),
        ("123456789.1", "decimal(10, 2)"),
        (str(2**128 + 1), "decimal(38, 0)"),
        (str(2**256 + 1), "decimal(38, 0)"),
        ("NaN", "decimal(38, 0)"),
        ("yes", "boolean"),
        ("2024-02-30", "date"),
        ("2024-01-02 03:04:05.123456789", "timestamp"),
        ("2024-01-02 03:04:05Z", "timestamp"),
        (2, "boolean"),
        (2**53 + 1, "double"),
        (1.234, "decimal(10, 2)"),
        (0.1234567891, "float"),
        (Decimal("0.12345678901234567890"), "double"),
        (dt.datetime(2024, 1, 2, 3), "date"),
        (dt.datetime(2024, 1, 2, tzinfo=dt.UTC), "timestamp"),
        (5, "timestamp"),
        (b"\xff", "string"),
        ({"a": 1, "b": 2}, "{a = int}"),
        ([300], "array<tinyint>"),
    ],
)
def test_a_value_that_would_change_is_refused_by_its_index(value, kind):
    with pytest.raises(BadValueError) as raised:
        converted(pa.array([None] * 6 + [value, value, None]), kind)
    assert (raised.value.index, raised.value.column) == (6, "c")


def test_small_decimals_are_written_without_an_exponent():
    array = pa.array([Decimal(0), Decimal("-1E-10"), None, Decimal(12)], pa.decimal128(20, 10))
    assert converted(array[1:], "string") == ["-0.0000000001", None, "12.0000000000"]


def test_json_values_follow_seatunnels_rules():
    column = Column("c", parse_type("{n = int, raw = bytes, text = string, by_day = map<date, int>}"))
    values = [["5", "aGk=", {"x": Decimal("1.10")}, {"2024-01-02": 1}], {"extra": 1}, None]
    assert from_json_values(values, column).to_pylist() == [
        {"n": 5, "raw": b"hi", "text": '{"x":1.10}', "by_day": [(dt.date(2024, 1, 2), 1)]},
        {"n": None, "raw": None, "text": None, "by_day": None},
        None,
    ]


def test_a_decimal_is_narrowed_only_if_it_fits():
    wide = pa.array([10**13 - 1, 2**128 + 5], pa.decimal256(76, 2))
    assert convert(wide[:1], Column("c", pa.decimal128(15, 2))).to_pylist() == [10**13 - 1]
    with pytest.raises(BadValueError):
        convert(wide, Column("c", pa.decimal128(15, 2)))


@pytest.mark.parametrize("kind", ["decimal(15, 2)", "decimal(5, 0)", "decimal(38, 9)", "decimal(15, 15)"])
def test_many_decimals_are_read_as_few_are(kind, monkeypatch):
    def outcome(text, many):
        monkeypatch.setattr("seatunnel_core.api.values.text._MANY_VALUES", many)
        try:
            return converted(pa.array(["x", None, text, "0"])[1:], kind)
        except BadValueError as error:
            return error.index

    chance = random.Random(kind)
    texts = [
        "nan",
        "inf",
        "-Infinity",
        "",
        ".",
        "-",
        "+",
        "+-1",
        "-0",
        "5.",
        ".5",
        "+.5",
        "0x1p3",
        "1,5",
        " 1",
    ]
    texts += ["9" * 15, "9" * 13, "99999", "100000", "0.005", "1.005", "0.0000000000001", "1.10000"]
    for _ in range(150):
        whole, fraction = ("".join(chance.choices("0123456789", k=chance.randint(0, n))) for n in (13, 4))
        texts.append(f"{chance.choice(['', '-'])}{whole}.{fraction}")
    assert [outcome(text, 1) for text in texts] == [outcome(text, 1000) for text in texts]
