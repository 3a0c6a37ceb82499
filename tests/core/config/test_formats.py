"""Jobs as JSON, as SQL and as mappings."""

import json
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatunnel_core import run_job
from seatunnel_core.api import ConfigError, JobMode
from seatunnel_core.config.job import is_job_file, read_job

TABLES = """CREATE TABLE a WITH ('connector' = 'A', 'type' = 'source');
CREATE TABLE out WITH ('connector' = 'Out', 'type' = 'sink');
"""


def plugins(job):
    return [(plugin.role, plugin.name, plugin.options) for plugin in job.plugins]


def refusal(source):
    with pytest.raises(ConfigError) as raised:
        read_job(source, {})
    return str(raised.value)


texts = st.lists(st.sampled_from([*"ab'\"\\ \n\t;,=:#{}[]é名😀", "/*", "*/", "//", "->", '"""', " --"])).map(
    "".join
)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(0.001, 0.999) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
option_sets = st.dictionaries(st.sampled_from(["a", "a.b", "名", "include", "x y"]), values, max_size=3)
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]


def as_hocon(value, random):
    """In any of the spellings that mean the same."""
    separator = random.choice([", ", "\n", " # note\n", ",\n // note\n"])
    if isinstance(value, dict):
        return "{" + separator.join(as_field(*item, random) for item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + separator.join(as_hocon(item, random) for item in value) + "]"
    if isinstance(value, str) and '"""' not in value and random.random() < 0.5:
        return f'"""{value}"""'
    return value if isinstance(value, str) and value.isalpha() else json.dumps(value, ensure_ascii=False)


def as_field(key, value, random):
    name = key if key.replace(".", "").isalpha() else json.dumps(key)
    signs = [" = ", ":", *([" ", "\n"] if isinstance(value, dict) else [])]
    return name + random.choice(signs) + as_hocon(value, random)


@settings(max_examples=40)
@given(option_sets, option_sets, st.sampled_from(ENCODINGS), st.sampled_from(["\n", "\r\n"]), st.randoms())
def test_a_job_is_read_back_from_every_form(project, source, sink, encoding, newline, random):
    job = {"source": [{"plugin_name": "A", **source}], "sink": [{"plugin_name": "B", **sink}] * 2}
    first, second, third = (as_hocon(options, random) for options in (source, sink, sink))
    forms = {
        "j.json": json.dumps(job, indent=random.choice([None, 1]), ensure_ascii=random.random() < 0.5),
        "j.conf": f"source {{ A {first} }}\nsink {{ B {second}\nB {third} }}",
    }
    files = [
        project.write(name, text.replace("\n", newline).encode(encoding)) for name, text in forms.items()
    ]
    for form in (*files, job):
        assert plugins(read_job(form, {})) == [("source", "A", source), *[("sink", "B", sink)] * 2]


@settings(max_examples=40)
@given(texts.map("x{}".format), st.lists(values, max_size=2), st.sampled_from(ENCODINGS))
def test_sql_options_are_read_back(project, text, listed, encoding):
    quoted = [value.replace("'", "''") for value in (text, json.dumps(listed, indent=1))]
    sql = TABLES.replace("'source'", "'source', 't' = '{}', 'l' = '{}'".format(*quoted))
    saved = (sql + "INSERT INTO out SELECT a;").replace("\n", "\r\n").encode(encoding)
    found = read_job(project.write("j.sql", saved), {}).plugins[0].options
    assert found == {"t": text, "l": listed, "plugin_output": "a"}


@given(st.lists(st.sampled_from([*TABLES.split(), *"(),;'`\n", "INSERT INTO", "SELECT", "FROM", "AS", "/*"])))
def test_any_sql_is_read_or_refused_in_words(project, words):
    try:
        assert read_job(project.write("j.sql", TABLES + " ".join(words)), {}).plugins
    except ConfigError as error:
        assert error.location.line or "writes nothing" in error.message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"env": {},\n"source": [{"a": 1,\n"a": 2}]}', "j.json:3: the key 'a' is already on line 2"),
        ('{"env": {}\n"source": []}', "j.json:2: this is not JSON (Expecting ',' delimiter)"),
        ("{\n\nsource = []}", "j.json:3: this is not JSON"),
        ("[]", "j.json:1: a JSON job is one object"),
        ('{"a":' + "[" * 100_000, "j.json:1: blocks and lists nest more than 32"),
        ('{\n"source": [{}]}', "j.json:2: each source must be a block with a plugin_name"),
    ],
    ids=lambda value: value[:20],
)
def test_json_is_strict(project, text, message):
    assert message in refusal(project.write("j.json", text))


def test_a_sql_job_runs(project):
    sql = """/* A note; it's skipped. */
/* config
env { parallelism = 2 }
*/
CREATE TABLE big AS SELECT n * 10 AS n -- a note; it's skipped
  FROM numbers;
create table numbers with (
  'connector' = 'FakeSource', 'type' = 'source',
  'schema' = '{ fields { n = int } }',
  'rows' = '[
    -- a note
    { fields = [1] }, { fields = [2] }
  ]'
);
CREATE TABLE unused WITH ('connector' = 'Absent', 'type' = 'sink');
CREATE TABLE lake WITH ('connector' = 'LocalFile', 'type' = 'sink', 'path' = '${folder}', 'file_format_type' = 'parquet');
INSERT INTO lake SELECT n FROM big WHERE n > 10 AND ';--' <> '';
INSERT INTO lake SELECT numbers
"""
    run_job(project.write("j.sql", sql), {"folder": "out"})
    assert project.parquet() == [(1,), (1,), (2,), (2,), (20,), (20,)]


@pytest.mark.parametrize(
    ("query", "inputs"),
    [
        ("SELECT extract(year FROM b), b, x IS DISTINCT FROM b FROM `A` ORDER BY x, b", ["a"]),
        ("SELECT * FROM b x LEFT JOIN (SELECT * FROM a) y USING (p, q)", ["b", "a"]),
        ("WITH w AS (SELECT * FROM a) SELECT * FROM w, b, unnest(l)", ["a", "b"]),
    ],
)
def test_a_query_is_wired_to_the_tables_that_it_reads(project, query, inputs):
    sql = f"{TABLES}CREATE TABLE b WITH ('connector' = 'B', 'type' = 'source'); INSERT INTO out {query};"
    output = f"{inputs[0]}__temp1"
    assert plugins(read_job(project.write("j.sql", sql), {}))[2:] == [
        ("transform", "Sql", {"query": query, "plugin_output": output, "plugin_input": inputs}),
        ("sink", "Out", {"plugin_input": [output]}),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("INSERT INTO out (x) SELECT x FROM a;", ":3: INSERT takes no list of columns"),
        ("INSERT INTO out\nSELECT * FROM aa;", ":4: there is no table 'aa'."),
        ("INSERT INTO a SELECT a;", ":3: the table 'a' is a source, and cannot be written"),
        ("INSERT INTO out SELECT * FROM out;", ":3: the table 'out' is a sink, and cannot be read"),
        ("INSERT INTO out SELECT 1 + 1;", ":3: this query reads no table"),
        ("CREATE TABLE a AS SELECT * FROM a;", ":3: the table 'a' is also on line 1"),
        ("\nDROP TABLE a;", ":4: a job cannot hold this statement"),
        ("CREATE TABLE c (x int) WITH ();", ":3: a table takes no list of columns"),
        ("CREATE TABLE c WITH ('type' = 'sink');", ":3: the table 'c' names no connector"),
        ("CREATE TABLE c WITH ('connector' = 'C',\n'type' = 'x');", ":4: the table 'c' needs 'type'"),
        ("CREATE TABLE c WITH ('k' = '1',\n'k' = '2');", ":4: the option 'k' is given twice"),
        ("CREATE TABLE c WITH (\n'password' 'hunter');", ":4: write the options as"),
        ("CREATE TABLE c WITH ('k' = 'v')\nINSERT INTO out SELECT a;", ":3: the statement should have ended"),
        ("CREATE TABLE c WITH ('password' = 'hunter);", ":3: this ' is never closed"),
        (
            "CREATE TABLE c WITH ('connector'='C', 'type'='sink', 'k'='{\n\na = ?}');",
            ":5: a special character",
        ),
        ("/* config\nenv {\na = ?\n}\n*/", ":5: a special character"),
        ("/* config\nenv {} */", ":3: this /* is never closed"),
        ("/* config\nsink { Console {} }\n*/", ":4: a SQL job declares each sink with a statement"),
        ("", "j.sql: the job writes nothing"),
    ],
    ids=lambda value: value[:25],
)
def test_sql_errors_give_the_line(project, text, message):
    said = refusal(project.write("j.sql", TABLES + text))
    assert message in said and "hunter" not in said


def test_a_mapping_may_name_its_plugins_and_hold_pythons_values():
    options = {"p": Path("a"), "d": date(2024, 1, 2), "n": (Decimal("1.10"), "${v:x}"), "m": JobMode.BATCH}
    job = read_job({"source": {"A": options}, "sink": [{"plugin_name": "B"}]}, {"v": "y"})
    expected = {"p": "a", "d": "2024-01-02", "n": ["1.10", "y"], "m": "BATCH"}
    assert plugins(job) == [("source", "A", expected), ("sink", "B", {})]
    assert str(job.plugins[0].options.locate(["d"])) == "job['source']['A']['d']"


def test_a_mapping_is_refused_at_the_place_of_its_fault():
    assert "job['sink'][0]['x']: a set cannot be in a job" in refusal({"sink": [{"x": {1}}]})
    endless = {}
    endless["env"] = endless
    assert "nested 32 levels deep" in refusal(endless)


@pytest.mark.parametrize(
    ("name", "text", "is_job"),
    [
        ("a.conf", "", True),
        ("a.json", '{"source": [{"plugin_name": "A",}', True),
        ("a.SQL", TABLES, True),
        ("a.json", '{"source": ["web"], "sink": ["db"]}\n' * 3, False),
        ("a.json", '[{"plugin_name": "A"}]', False),
        ("a.sql", "CREATE TABLE t WITH (fillfactor = 70); INSERT INTO t SELECT 1;", False),
        ("a.sql", "CREATE TABLE t (x INT) WITH ('connector' = 'kafka');", False),
        ("a.txt", TABLES, False),
    ],
)
def test_jobs_are_told_from_data_and_scripts(project, name, text, is_job):
    for encoding in ("utf-8", "utf-16"):
        assert is_job_file(project.write(name, text.encode(encoding))) is is_job
