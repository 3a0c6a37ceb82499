import json
from decimal import Decimal

import pytest

from seatunnel_core.api import RowKind
from seatunnel_core.plan.lineage import feeding_columns
from tests.support.project import fixed_rows, parquet_sink

KEY = "schema.primaryKey { columnNames = [id] }"
PEOPLE = fixed_rows(
    "id = int, name = string",
    '1, "Joy Ding Jr"',
    ("DELETE", "2, null"),
    ("UPDATE_AFTER", "3, May"),
    options=KEY,
)


def tables(*names):
    blocks = (
        f'{{ rows = [{{ fields = [{n}] }}], schema {{ table = "{name}", fields {{ id = int }} }} }}'
        for n, name in enumerate(names)
    )
    return f"FakeSource {{ tables_configs = [{', '.join(blocks)}] }}"


def by_table(received):
    found = {}
    for batch in received:
        found.setdefault(str(batch.table.id), []).extend(batch.data.to_pylist())
    return found


IDS, NAMES = [1, 2, 3], ["Joy Ding Jr", None, "May"]


@pytest.mark.parametrize(
    ("transform", "columns", "key", "lineage"),
    [
        (
            "Copy { fields { n2 = name, id2 = id } }",
            {"id": IDS, "name": NAMES, "n2": NAMES, "id2": IDS},
            ("id",),
            {"n2": ["name"], "id2": ["id"]},
        ),
        ("Copy { src_field = id, dest_field = name }", {"id": IDS, "name": IDS}, ("id",), {"name": ["id"]}),
        (
            "FieldMapper { field_mapper { name = who, id = nr } }",
            {"who": NAMES, "nr": IDS},
            ("nr",),
            {"who": ["name"], "nr": ["id"]},
        ),
        ("Filter { fields = [name, id] }", {"name": NAMES, "id": IDS}, ("id",), {}),
        ("Filter { exclude_fields = [id] }", {"name": NAMES}, (), {}),
        (
            'Replace { replace_field = name, pattern = " ", replacement = "$" }',
            {"id": IDS, "name": ["Joy$Ding$Jr", None, "May"]},
            ("id",),
            {},
        ),
        (
            'Replace { replace_field = name, pattern = "(.) ", replacement = "$1$1", is_regex = true, replace_first = true }',
            {"id": IDS, "name": ["JoyyDing Jr", None, "May"]},
            ("id",),
            {},
        ),
        (
            'Split { split_field = name, separator = "\\\\s", output_fields = [a, name] }',
            {"id": IDS, "name": ["Ding Jr", None, None], "a": ["Joy", None, "May"]},
            ("id",),
            {"a": ["name"]},
        ),
        (
            'RegexExtract { source_field = name, regex_pattern = "(D.)(x)?", output_fields = [a, b], default_values = [p, q] }',
            {"id": IDS, "name": NAMES, "a": ["Di", "p", "p"], "b": [None, "q", "q"]},
            ("id",),
            {"a": ["name"], "b": ["name"]},
        ),
        (
            'FieldRename { convert_case = UPPER, prefix = "f_", replacements_with_regex = [{ replace_from = "a.", replace_to = x }], specific = [{ field_name = id, target_name = nr }] }',
            {"nr": IDS, "f_NxE": NAMES},
            ("nr",),
            {"nr": ["id"], "f_NxE": ["name"]},
        ),
        (
            "Metadata { metadata_fields { Table = t, RowKind = k, EventTime = e } }",
            {"id": IDS, "name": NAMES, "t": ["default"] * 3, "k": ["+I", "-D", "+U"], "e": [None] * 3},
            ("id",),
            {"t": [], "k": [], "e": []},
        ),
        (
            'DefineSinkType { columns = [{ column = name, type = "varchar(9)" }] }',
            {"id": IDS, "name": NAMES},
            ("id",),
            {},
        ),
    ],
)
def test_columns_kinds_keys_and_lineage(project, rows, received, transform, columns, key, lineage):
    rows(PEOPLE, transform)
    [batch] = received
    assert list(batch.data.to_pydict().items()) == list(columns.items())
    assert batch.kinds.to_pylist() == [RowKind.INSERT, RowKind.DELETE, RowKind.UPDATE_AFTER]
    assert batch.table.key() == key
    step = project.plan(PEOPLE, "Console {}", transform).steps[1]
    assert {name: of for name, of in feeding_columns(step, batch.table.id).items() if of != [name]} == lineage


def test_row_kinds(rows, received):
    assert [row["id"] for row in rows(PEOPLE, "FilterRowKind { exclude_kinds = [DELETE] }")] == [1, 3]
    assert [row["id"] for row in rows(PEOPLE, "FilterRowKind { include_kinds = [INSERT] }")] == [1]
    assert [row["row_kind"] for row in rows(PEOPLE, "RowKindExtractor {}")] == ["+I", "-D", "+U"]
    assert received[0].kinds is None
    counted = 'RowKindExtractor { transform_type = FULL, custom_field_name = k }, Sql { query = "select max(k) as k from t" }'
    assert rows(PEOPLE, counted) == [{"k": "UPDATE_AFTER"}]


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (
            "TableRename { convert_case = UPPER, suffix = _x }",
            {"DB.A_1_x": [0], "DB.A_2_x": [1], "DB.B_x": [2]},
        ),
        (
            'TableMerge { table_match_regex = "db.a_.*", database = all, table = a }',
            {"all.a": [0, 1], "db.b": [2]},
        ),
        ('TableFilter { database_pattern = db, table_pattern = "a_\\\\d" }', {"db.a_1": [0], "db.a_2": [1]}),
        ('TableFilter { table_pattern = "a.*", pattern_mode = EXCLUDE }', {"db.b": [2]}),
        (
            'Sql { query = "select id + 10 as id from t", table_match_regex = ".*_.*", table_transform = [{ table_path = db.a_2, query = "select -id as id from t" }] }',
            {"db.a_1": [10], "db.a_2": [-1], "db.b": [2]},
        ),
        (
            'Sql { table_transform = [{ table_path = db.b, query = "select -id as id from t" }] }',
            {"db.a_1": [0], "db.a_2": [1], "db.b": [-2]},
        ),
    ],
)
def test_many_tables(project, transform, expected):
    project.run(tables("db.a_1", "db.a_2", "db.b"), parquet_sink("out/${table_full_name}"), transform)
    assert {
        path.name: [n for (n,) in project.parquet(f"out/{path.name}")] for path in (project / "out").iterdir()
    } == expected


def json_path(*columns, options=""):
    blocks = (
        f'{{ src_field = j, path = "{path}", dest_field = c{n}, {more} }}'
        for n, (path, more) in enumerate(columns)
    )
    return f"JsonPath {{ columns = [{', '.join(blocks)}], {options} }}"


def documents(*texts):
    return fixed_rows("j = string", *(f'"""{text}"""' if text else "null" for text in texts))


def test_json_paths(rows):
    text = '{"a": {"b c": [1, 2]}, "p": 0.12345678901234567891, "items": [{"n": "x", "v": 1}, {"n": "y", "v": 5}], "no": null}'
    columns = {
        ("$.a['b c'][1]", "dest_type = int"): 2,
        ("$.a", ""): '{"b c":[1,2]}',
        ("$.a['b c']", 'dest_type = "array<bigint>"'): [1, 2],
        ("$.p", 'dest_type = "decimal(21, 20)"'): Decimal("0.12345678901234567891"),
        ("$.items[*].n", 'dest_type = "array<string>"'): ["x", "y"],
        ("$.items[?(@.v > 1)].n", ""): '["y"]',
        ("$.items.length()", "dest_type = int"): 2,
        ("$.items[-1].n", ""): "y",
        ("$.no", ""): None,
    }
    for document, expected in (
        (text, list(columns.values())),
        (text.replace("0.12345678901234567891", "0"), None),
    ):
        first, second = rows(documents(document, None), json_path(*columns))
        assert list(first.values())[1:] == (
            expected or [0 if isinstance(v, Decimal) else v for v in columns.values()]
        )
        assert set(second.values()) == {None}


def test_json_paths_see_a_row_as_a_list_and_a_map_as_an_object(rows):
    source = fixed_rows('j = { n = int, m = "map<string, string>" }', "[1, { k = v }]")
    [row] = rows(source, json_path(("$[0]", "dest_type = int"), ("$[1].k", "")))
    assert (row["c0"], row["c1"]) == (1, "v")


@pytest.mark.parametrize(
    ("column", "row", "expected"),
    [
        ("column_error_handle_way = SKIP", "", [1, None, None, None]),
        ("column_error_handle_way = SKIP_ROW", "", [1]),
        ("", "row_error_handle_way = SKIP", [1]),
    ],
)
def test_json_that_lacks_the_value(project, rows, column, row, expected):
    source = documents('{"n": 1}', "{}", '{"n": "x"}', "not json")
    assert [
        r["c0"] for r in rows(source, json_path(("$.n", f"dest_type = int, {column}"), options=row))
    ] == expected
    assert "column 'c0', row 2: 'j' is not JSON with a int at $.n" in project.error(
        source, "Console {}", json_path(("$.n", "dest_type = int"))
    )


RULES = """field_rules = [
  { field_name = name, rules = [{ rule_type = NOT_NULL }, { rule_type = LENGTH, max_length = 3, custom_message = "too long" }, { rule_type = REGEX, pattern = "[jm].*", case_sensitive = false }] }
  { field_name = id, rule_type = RANGE, min_value = 1, min_inclusive = false, max_value = 3.5 }
]"""


def test_data_validator(project, rows, received):
    assert "column 'name', row 1: too long." in project.error(
        PEOPLE, "Console {}", f"DataValidator {{ {RULES} }}"
    )
    assert rows(PEOPLE, f"DataValidator {{ {RULES}, error_handle_way = SKIP }}") == [{"id": 3, "name": "May"}]
    rows(PEOPLE, f"DataValidator {{ {RULES}, error_handle_way = ROUTE_TO_TABLE, error_table = bad }}")
    good, bad = by_table(received).values()
    assert good == [{"id": 3, "name": "May"}]
    assert [row["original_data"] for row in bad] == ['{"id":1,"name":"Joy Ding Jr"}', '{"id":2,"name":null}']
    assert (
        bad[0]["validation_errors"]
        == '[{"fieldName":"name","errorMessage":"too long"},{"fieldName":"id","errorMessage":"the value breaks the rule RANGE"}]'
    )


CODE = """
import pyarrow as pa, pyarrow.compute as pc
def loud(batch): return batch.append_column("loud", pc.utf8_upper(batch["name"]))
def odd(batch): return batch.filter(pc.equal(pc.bit_wise_and(batch[0], 1), 1))
def twice(batch): return pa.Table.from_batches([batch, batch])
def lists(batch): return {"m": [n + 1 for n in batch[0].to_pylist()]}
def broken(batch): return 1 / 0
"""


def test_python(project, rows, received):
    project.write("mine.py", CODE)
    assert [row["loud"] for row in rows(PEOPLE, 'Python { function = "mine.py:loud" }')] == [
        "JOY DING JR",
        None,
        "MAY",
    ]
    assert (received[0].kinds[1].as_py(), received[0].table.key()) == (RowKind.DELETE, ("id",))
    assert rows("Numbers { rows = 4 }", 'Python { function = "mine.py:odd" }') == [{"n": 1}, {"n": 3}]
    assert rows(
        "Numbers { rows = 1 }", 'Python { function = "mine.py:lists", schema { fields { m = int } } }'
    ) == [{"m": 1}]
    keyed = fixed_rows("id = int", "1", options=KEY)
    for source, name, message in [
        (PEOPLE, "odd", "one row for each row"),
        (keyed, "twice", "key cannot hold"),
        (keyed, "lists", "Give it a `schema`"),
        (keyed, "broken", "job.conf:3: transform Python: ZeroDivisionError"),
        (keyed, "lowd", "Did you mean 'loud'"),
    ]:
        assert message in project.error(source, "Console {}", f'Python {{ function = "mine.py:{name}" }}')


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ("Copy { fields { a = nmae } }", "Did you mean 'name'"),
        ("Copy {}", "nothing to copy"),
        ("FieldMapper { field_mapper { id = a, name = a } }", "2 columns named 'a'"),
        ("Filter { fields = [id], exclude_fields = [name] }", "either"),
        ("FilterRowKind {}", "either"),
        ("RowKindExtractor { custom_field_name = name }", "already has a column"),
        ('Split { split_field = name, separator = "(", output_fields = [a] }', "not a regular expression"),
        (
            'Replace { replace_field = name, pattern = a, replacement = "$1", is_regex = true }',
            "group that the pattern lacks",
        ),
        ("RegexExtract { source_field = name, regex_pattern = a, output_fields = [a] }", "0 groups"),
        ("Metadata { metadata_fields { Tabel = t } }", "Did you mean 'Table'"),
        ('JsonPath { columns = [{ src_field = id, path = "$.a", dest_field = a }] }', "holds no JSON"),
        ('JsonPath { columns = [{ src_field = name, path = "$[", dest_field = a }] }', "not a JSON path"),
        (
            "DataValidator { field_rules = [{ field_name = id, rule_type = RANGE, min_value = x }] }",
            "is not a int",
        ),
        ("Copy { table_transform = [{ fields { a = id } }] }", "needs a table_path"),
    ],
)
def test_bad_options_are_refused_by_check(project, transform, message):
    with pytest.raises(Exception, match=r"job\.conf:3: ") as raised:
        project.plan(PEOPLE, "Console {}", transform)
    assert message in str(raised.value)


def test_tables_are_not_merged_by_accident(project):
    assert "db.a and db.A would both become db.a" in project.error(
        tables("db.a", "db.A"), "Console {}", "TableRename { convert_case = LOWER }"
    )


def at_path(document, path, kind="string"):
    column = f'src_field = doc, path = "{path}", dest_field = found, dest_type = {kind}'
    return fixed_rows("doc = string", json.dumps(document)), f"JsonPath {{ columns = [{{ {column} }}] }}"


@pytest.mark.parametrize(
    ("document", "path", "kind", "expected"),
    [
        ("{trip: {to: Le Mans , by: rail}}", "$.trip.to", "string", "Le Mans"),
        ("{at: 10:30, n: 4}", "$.at", "string", "10:30"),
        ("{at: 10:30, 7: 4}", "$['7']", "int", 4),
        ("{zip: 007}", "$.zip", "string", "007"),
        ("{gone: null}", "$.gone", "string", None),
        ("""{'say': 'it\\'s "a, b"', "x": "{y: z}"}""", "$.say", "string", 'it\'s "a, b"'),
        ("{tags: [red, 'blue', 1.5, true]}", "$.tags", "string", '["red","blue",1.5,true]'),
        ('{"a": [{"b": 3}]}', "$.a.[0].b", "int", 3),
        ('{"a": 1, "b": 2, "c": 3}', "$['c', 'a', 'z']", "string", '{"c":3,"a":1}'),
    ],
)
def test_json_path_is_as_lenient_as_seatunnels(rows, document, path, kind, expected):
    assert rows(*at_path(document, path, kind))[0]["found"] == expected


@pytest.mark.parametrize("document", ["{a: 1", "{a: 'b}", "a", '{"a": 1} {"a": 2}'])
def test_json_path_refuses_a_broken_document(project, document):
    source, transform = at_path(document, "$.a")
    assert "is not JSON with a string at $.a" in project.error(source, parquet_sink(), transform)


MAPS = fixed_rows('m = "map<string, int>"', "{ a = 1 }", "{ a = 1, b = 2 }")


@pytest.mark.parametrize(
    "transform",
    [
        "Replace { replace_field = m, pattern = a, replacement = b }",
        "DataValidator { field_rules = [{ field_name = m, rule_type = RANGE, min_value = 1 }] }",
    ],
)
def test_a_nested_column_is_refused_where_text_is_needed(project, transform):
    assert "'m' is a map<string, int>. CAST it" in project.error(MAPS, parquet_sink(), transform)


def test_the_length_of_a_map_is_its_entries(rows):
    rule = "field_rules = [{ field_name = m, rule_type = LENGTH, max_length = 1 }]"
    assert rows(MAPS, f"DataValidator {{ error_handle_way = SKIP, {rule} }}") == [{"m": [("a", 1)]}]


def test_a_float_has_javas_text(rows):
    assert rows(
        fixed_rows("x = double", "1e10"), "Replace { replace_field = x, pattern = E, replacement = e }"
    ) == [{"x": "1.0e10"}]
