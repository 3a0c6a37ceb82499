import datetime as dt

import pytest

from tests.support.project import fixed_rows

NESTED = 'm = "map<string, int>", l = "array<int>", r { s = string, l = "array<int>" }'


def source(options=""):
    return f"LocalFile {{ path = in.txt, file_format_type = text, {options} }}"


def written(project, data, options):
    project.run(data, f"LocalFile {{ path = out, data_save_mode = DROP_DATA, {options} }}")
    [file] = (project / "out").iterdir()
    return file.read_bytes().decode()


def test_without_a_schema_each_line_is_a_row(project, rows):
    project.write("in.txt", "title\r\na\1b\r\n\r\n 007")
    assert rows(source("skip_header_row_number = 1")) == [{"content": c} for c in ("a\1b", "", " 007")]


def test_blank_and_missing_fields_are_null(project, rows):
    project.write("in.txt", '1|"x"|2024/01/02;;2| ;;;;3')
    options = r'delimiter = "\\|", row_delimiter = ";;", schema.fields { n = int, s = string, d = date }'
    assert rows(source(options)) == [
        {"n": 1, "s": '"x"', "d": dt.date(2024, 1, 2)},
        {"n": 2, "s": None, "d": None},
        {"n": 3, "s": None, "d": None},
    ]


@pytest.mark.parametrize(("last", "message"), [("x\1y", "column 'n'"), ("1\1y\1z", "more than 2 fields")])
def test_a_bad_line_is_named(project, last, message):
    project.write("in.txt", f"1\1a\n\n{last}\n")
    error = project.error(source("schema.fields { n = int, s = string }"), "Calling {}")
    assert message in error and "in.txt line 3" in error


def test_a_schema_may_cover_only_the_first_columns(project, rows, caplog):
    project.write("in.txt", "1\1a\n2\1b\n")
    assert rows(source("schema.fields { n = int }")) == [{"n": 1}, {"n": 2}]
    assert "has 2 fields, and only the 1 in `schema` are read" in caplog.text


def test_a_column_that_is_not_read_is_not_judged(project, rows):
    project.write("in.txt", "x\1y")
    assert rows(source("schema.fields { n = int, s = string }, read_columns = [s]")) == [{"s": "y"}]


@pytest.mark.parametrize(("kind", "mark"), [("text", "\1"), ("csv", ",")])
def test_nested_values_use_the_level_separators(project, rows, kind, mark):
    data = fixed_rows(NESTED, "{ a = 1, b = 2 }, [3, 4], [x, [5, 6]]")
    assert written(
        project, data, f"file_format_type = {kind}"
    ) == "a\x031\x02b\x032,3\x024,x\x025\x036\n".replace(",", mark)
    assert rows(f"LocalFile {{ path = out, file_format_type = {kind}, schema.fields {{ {NESTED} }} }}") == [
        {"m": [("a", 1), ("b", 2)], "l": [3, 4], "r": {"s": "x", "l": [5, 6]}}
    ]


@pytest.mark.parametrize("value", [r'"a\nb"', '"a;b"'])
def test_a_value_that_would_break_its_row_is_refused(project, value):
    sink = 'LocalFile { path = out, file_format_type = text, field_delimiter = ";" }'
    assert "column 's', row 2" in project.error(
        fixed_rows("n = int, s = string", "1, a", f"2, {value}"), sink
    )


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("yyyyMMddHHmmss", "20240102150405"),
        ("yyyy.MM.dd HH:mm:ss", "2024.01.02 15:04:05"),
        ("yyyy-MM-dd'T'HH:mm:ss.SSSSSSSSS", "2024-01-02T15:04:05.120000000"),
        ("d MMM yy h:mm a", "2 Jan 24 3:04 PM"),
    ],
)
def test_dates_are_spelled_as_asked(project, pattern, text):
    data = fixed_rows(
        'at = timestamp, d = "map<int, date>", t = time',
        '"2024-01-02 15:04:05.12", { 1 = "2024-01-02" }, "01:02:03"',
    )
    options = f'datetime_format = "{pattern}", date_format = "yyyy/MM/dd", time_format = "HH:mm:ss.SSS"'
    layout = 'file_format_type = text, field_delimiter = "||", enable_header_write = true'
    assert (
        written(project, data, f"{options}, {layout}") == f"at||d||t\n{text}||1\x032024/01/02||01:02:03.000\n"
    )
