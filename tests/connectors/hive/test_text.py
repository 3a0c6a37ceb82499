"""Hive's delimited text and the template, with no metastore."""

import pyarrow as pa
import pytest

from seatunnel_core.api import BadValueError, Column, ConfigError, TableId

pytest.importorskip("hive_metastore")

from seatunnel_connectors.hive.ddl import new_table
from seatunnel_connectors.hive.text import HiveText
from seatunnel_connectors.hive.types import to_column

PLAIN = {"field.delim": ",", "colelction.delim": "|", "mapkey.delim": ":"}
ESCAPED = PLAIN | {"escape.delim": "\\", "serialization.escape.crlf": "true"}


@pytest.mark.parametrize(
    ("settings", "kind", "value", "line"),
    [
        ({}, "array<map<string,int>>", [[("a", 1), ("b", None)], []], "a\x041\x03b\x04\\N\x02"),
        (PLAIN, "map<string,array<int>>", [("a", [1, 2])], "a:1\x042"),
        (PLAIN, "struct<a:int,b:string>", {"a": None, "b": "x:y"}, "\\N|x:y"),
        (PLAIN, "array<string>", None, "\\N"),
        (PLAIN, "binary", b"\x00,", "ACw="),
        (PLAIN, "double", float("-inf"), "-Infinity"),
        (ESCAPED, "array<string>", ["\\N", "a,|\\", "\n\\n"], "\\\\N|a\\,\\|\\\\|\\n\\\\n"),
        ({"serialization.null.format": ""}, "string", None, ""),
    ],
)
def test_a_value_is_spelled_as_hive_does(settings, kind, value, line):
    text, column = HiveText(settings), to_column("c", kind)
    assert text.render(pa.record_batch({"c": pa.array([value], column.type)})).to_pylist() == [f"{line}\n"]
    assert text.parse(pa.array([line.encode()]), {0: column})[0].to_pylist() == [value]


@pytest.mark.parametrize("bad", [[""], [None], ["\\N", "a"], ["a|b"], ["a\rb"]])
def test_a_value_that_hive_would_misread_is_refused_with_its_row(bad):
    with pytest.raises(BadValueError) as raised:
        HiveText(PLAIN).render(pa.record_batch({"c": [["a", "b", "c"], bad]}))
    assert (raised.value.index, raised.value.column) == (1, "c")


def test_a_template_becomes_a_record_or_is_refused():
    columns = [Column("ID", pa.uint8()), Column("day", pa.date32())]
    statement = """CREATE EXTERNAL TABLE IF NOT EXISTS `${database}`.`${table}` (${rowtype_fields}, more DECIMAL(5, 2))
        COMMENT 'a (b)' PARTITIONED BY (day string COMMENT 'x, y') ROW FORMAT DELIMITED FIELDS TERMINATED BY '\\t'
        STORED AS TEXTFILE LOCATION '${table_location}/x' TBLPROPERTIES ('a' = '${table}');"""
    record = new_table(statement, TableId("t", "d"), columns, "file:/w")
    assert [(f.name, f.type) for f in record.sd.cols + record.partitionKeys] == [
        ("id", "smallint"),
        ("more", "decimal(5,2)"),
        ("day", "string"),
    ]
    assert (record.sd.location, record.sd.serdeInfo.parameters["field.delim"]) == ("file:/w/x", "\t")
    assert record.parameters == {"a": "t", "comment": "a (b)", "EXTERNAL": "TRUE"}
    with pytest.raises(ConfigError, match="CLUSTERED BY"):
        new_table("CREATE TABLE t (a int) CLUSTERED BY (a) INTO 2 BUCKETS", TableId("t", "d"), columns, "")
