"""The quick ways to parse JSON give what the parser in Python gives, or leave the block to it."""

import json
import random
import struct

import pyarrow as pa
import pytest

from seatunnel_connectors.formats import json_parsing
from seatunnel_connectors.formats.inference.json_types import find_misfit
from seatunnel_connectors.formats.json_parsing import parse_objects, parse_value
from seatunnel_core.api import BadValueError, Column, Table, TableId, from_json_values
from seatunnel_core.api.values.types import parse_type

USUAL = {
    "int": ["0", "-7", "2147483647"],
    "bigint": ["10", "-9223372036854775808"],
    "double": ["0.5", "-1e-05", "3", "0.30000000000000004", "1.5E+20"],
    "boolean": ["true", "false"],
    "string": ['""', '"null"', '"a, b: {c}"', '"é😀"'],
    "float": ["0.5", "0.1"],
    "decimal(9, 2)": ["0.0", "-12.34", "7"],
    "date": ['"2024-02-29"'],
    "timestamp": ['"2024-02-29 01:02:03.456789"'],
    "array<int>": ["[1, 2]", "[]"],
}
GUESSED = ("bigint", "double", "boolean", "string")
ODD = [
    *b"""null nul nulL nulll NULL true True truE ttrue fals talse frue 1 01 -01 00 +1 - --1 1-2 1. .5 -.5 1.5
    1.0 1.5.5 1.e2 1e2 1e 1e+ 1e2e2 1e400 1e-400 1.23456789e-320 0x1F 1_0 NaN Infinity -Infinity nan 0.125
    2147483648 9223372036854775808 9007199254740993 12345678.9 0.10000000000000001 0.10000000000000002345
    "1" "1.5" "true" "" " "a a" "a"b" "a\\"b" "a\\":b" ":" "a\\" "\\\\" "\\u00e9" "\\x" "\\ud800" "\xff"
    "\xed\xa0\x80" "2024-02-30" "2024-02-29" [1] [1 [01] [null] {} {"a":1} 1,"x":2 1} 1}{ 1,""".split(),
    *(b"", b" 1", b"1 ", b"1 2", b'"a\tb"', b'"a\nb"', b'"a\0"', b"1}\n{", b'1,"v" :2', b'1} {"v" :2'),
]


@pytest.fixture(autouse=True)
def any_block_is_long_enough(monkeypatch):
    monkeypatch.setattr(json_parsing, "_LEAST_LINES", 1)


def table_of(**kinds):
    return Table(TableId("t"), tuple(Column(name, parse_type(kind)) for name, kind in kinds.items()))


def in_python(block, table, declared):
    try:
        rows = [parse_value(line.decode()) for line in block.splitlines()]
        if not declared and any(find_misfit(row, pa.struct(table.arrow_schema)) for row in rows):
            return None
        arrays = [from_json_values([row.get(c.name) for row in rows], c) for c in table.columns]
    except (ValueError, BadValueError):
        return None
    return pa.RecordBatch.from_arrays(arrays, schema=table.arrow_schema)


def by_layout(block, table, declared=True):
    return json_parsing._parse_by_layout(block, table, declared=declared, ignores_others=declared)


def block_of(rows, chance):
    comma, colon = chance.choice([(b",", b":"), (b", ", b": ")])
    end = chance.choice([b"\n", b"\r\n"])
    lines = (comma.join(b'"%s"%s%s' % (k.encode(), colon, v) for k, v in row.items()) for row in rows)
    return end.join(b"{%s}" % line for line in lines) + chance.choice([end, b""])


def is_same(rows, expected):
    """Compared as text, since NaN is not equal to itself."""
    return expected is not None and str(rows.to_pylist()) == str(expected.to_pylist())


@pytest.mark.parametrize(
    ("kind", "declared"), [*((kind, True) for kind in USUAL), *((kind, False) for kind in GUESSED)]
)
def test_an_odd_value_is_read_as_python_reads_it_or_not_at_all(kind, declared):
    chance = random.Random(kind)
    table, usual = table_of(n="bigint", v=kind), [text.encode() for text in USUAL[kind]]
    for value in (*usual, *ODD):
        values = [*chance.choices(usual, k=2), chance.choice([b"null", *usual])]
        values.insert(chance.randint(1, 3), value)
        order = chance.choice(["nv", "vn"])
        block = block_of([{name: v if name == "v" else b"1" for name in order} for v in values], chance)
        rows = by_layout(block, table, declared)
        assert rows is not None or value not in usual, block
        assert rows is None or is_same(rows, in_python(block, table, declared)), block


@pytest.mark.parametrize("usual", [b"1", b'"a"', b"true"])
def test_a_field_that_is_not_read_must_be_json_too(usual):
    chance, table = random.Random(1), table_of(n="int", absent="date")
    for value in (usual, *ODD):
        block = block_of([{"n": b"1", "v": v} for v in (usual, value)], chance)
        rows = by_layout(block, table)
        assert rows is not None or value != usual
        assert rows is None or is_same(rows, in_python(block, table, True)), block


def test_a_block_with_a_spoiled_byte_is_read_as_python_reads_it_or_not_at_all():
    chance, table = random.Random(2), table_of(id="int", né="string", ok="boolean")
    for _ in range(1500):
        block = bytearray(block_of([{"id": b"10", "né": b'"ab"', "ok": b"true"}] * 3, chance))
        at = chance.randrange(len(block))
        block[at : at + chance.randint(0, 2)] = chance.choices(b'":,{}\\\n\r 0n', k=chance.randint(0, 2))
        rows = by_layout(bytes(block), table)
        assert rows is None or is_same(rows, in_python(bytes(block), table, True)), block


@pytest.mark.parametrize("escapes", [True, False])
def test_escapes_and_nulls_do_not_spoil_the_layout(escapes):
    rows = [{"né": text, "n": None} for text in (None, 'a "b": \\', "é\n", "")]
    block = "".join(json.dumps(row, ensure_ascii=escapes) + "\n" for row in rows).encode()
    assert by_layout(block, table_of(né="string", n="int")).to_pylist() == rows


@pytest.mark.parametrize(("kind", "shape"), [("double", "%s"), ("{ l = array<double> }", '{"l":[%s]}')])
def test_guessed_doubles_of_full_precision_are_parsed_at_once(kind, shape):
    chance, table = random.Random(3), table_of(v=kind, id="bigint")
    doubles = [chance.uniform(-1, 1) * 10 ** chance.randint(-9, 14) for _ in range(300)]
    doubles += [struct.unpack("f", struct.pack("f", double))[0] for double in doubles]
    texts = [*map(repr, doubles), *map("{:.17g}".format, doubles[:50]), "1234567890123456"]

    def block(*more):
        lines = (f'{{"v":{shape % text},"id":{2**62 + 1}}}\n' for text in (*texts, *more))
        return "".join(lines).encode()

    assert is_same(parse_objects(block(), table, declared=False), in_python(block(), table, False))
    for rounded in ("0.30000000000000005", "9007199254740993", "-1.00000000000000000001e5", "1" + "0" * 20):
        assert parse_objects(block(rounded), table, declared=False) is None
