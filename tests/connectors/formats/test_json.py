import json
from decimal import Decimal

import pytest

from seatunnel_connectors.formats import json as json_format
from tests.support.project import fixed_rows

TYPED = 'schema { fields { a = int, d = "decimal(30, 2)", s = string } }'


def source(options=""):
    return f"LocalFile {{ path = in.json, file_format_type = json, {options} }}"


def test_missing_is_null_extra_is_ignored_and_numbers_are_exact(project, rows):
    project.write("in.json", '{"a":"1","d":1234567890123456789012.10,"s":{"k":1.10}}\n\n{"a":3,"x":0}')
    assert rows(source(TYPED)) == [
        {"a": 1, "d": Decimal("1234567890123456789012.10"), "s": '{"k":1.10}'},
        {"a": 3, "d": None, "s": None},
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a":1.5}', "column 'a'"),
        ('{"d":1.005}', "column 'd'"),
        ('{"d":1e29}', "column 'd'"),
        ('{"f":1E-400}', "column 'f'"),
        (f'{{"d":{2**256 + 1}}}', "column 'd'"),
        ('{"a":1,"a":2}', "a field is repeated"),
        ('{"a":', "not one JSON object"),
        ("[1]", "not a JSON object"),
        ("null", "not a JSON object"),
        ('{"s":' + "[" * 100_000, "too deep"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_line_is_named(project, line, message):
    project.write("in.json", f'{{"a":1}}\n\n{line}\n')
    error = project.error(source(TYPED.replace("s = string", "s = string, f = double")), "Calling {}")
    assert message in error and "in.json line 3" in error


def test_types_are_inferred_without_a_schema(project, rows):
    project.write("in.json", '{"n":1,"f":1,"mix":1,"o":{"l":[true]}}\n{"f":0.5,"mix":"a","late":"007"}\n')
    assert rows(source()) == [
        {"n": 1, "f": 1.0, "mix": "1", "o": {"l": [True]}, "late": None},
        {"n": None, "f": 0.5, "mix": "a", "o": None, "late": "007"},
    ]


@pytest.mark.parametrize(
    ("late", "message"),
    [
        ('{"b":1}', "field 'b' is not in the first rows"),
        ('{"a":"007"}', "made 'a' a bigint"),
        ('{"f":0.12345678901234567890123}', "made 'f' a double"),
        (f'{{"f":{2**53 + 1}}}', "made 'f' a double"),
    ],
)
def test_what_the_sample_missed_is_reported(project, monkeypatch, late, message):
    monkeypatch.setattr(json_format, "_SAMPLE_BYTES", 20)
    project.write("in.json", '{"a":1,"f":0.5}\n' * 10 + late)
    error = project.error(source(), "Calling {}")
    assert "in.json line 11" in error and message in error


def test_output_is_plain_json(project):
    fields = 'f = double, b = bytes, t = timestamp, m = "map<int, string>", d = "decimal(20, 8)", z = int'
    data = fixed_rows(fields, r'NaN, "aGk=", "2024-01-02 03:04:05", { 1 = "\"\u0001" }, 0, null')
    project.run(data, "LocalFile { path = out, file_format_type = json }")
    [file] = (project / "out").iterdir()
    assert '"d":0.00000000,' in file.read_text()
    assert json.loads(file.read_text()) == {
        "f": "NaN",
        "b": "aGk=",
        "t": "2024-01-02T03:04:05",
        "m": {"1": '"\x01'},
        "d": 0,
        "z": None,
    }
