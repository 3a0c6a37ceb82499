import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.project import fixed_rows


def rules(text):
    return f"Assert {{ rules {{ {text} }} }}"


def value_rule(text):
    return f"field_value = [{{ {text} }}]"


@pytest.mark.parametrize(
    ("kind", "good", "bad", "rule"),
    [
        ("int", "1", "null", value_rule("rule_type = NOT_NULL")),
        ("int", "null", "1", value_rule("rule_type = NULL")),
        ("int", "1", "null", "field_type = int"),
        ("int", "null", "1", 'field_type = "null"'),
        ('"decimal(9, 2)"', "1.5", "1234.5", 'field_type = "decimal(4, 2)"'),
        ("array<int>", "[1]", "[1, null]", 'field_type = "array<int>"'),
        ("array<int>", "[]", "[1]", 'field_type = "array<string>"'),
        ("{ a = int, b = int }", "[1, null]", "[1, 2]", 'field_type = { x = int, y = "null" }'),
        (
            '"map<string, decimal(9, 2)>"',
            "{ k = -99.5 }",
            "{ k = 100 }",
            'field_type = "map<string, decimal(4, 2)>"',
        ),
        ("float_vector", '"AAAAAA=="', "null", "field_type = float_vector"),
        ("double", "NaN", "1", value_rule("equals_to = NaN")),
        ("double", "1e10", "1234567", value_rule("rule_type = MAX_LENGTH, rule_value = 6")),
        ("double", "0.0001", "0.001", value_rule("rule_type = MIN_LENGTH, rule_value = 6")),
        ("time", '"01:02:00"', '"01:02:03"', value_rule("rule_type = MAX_LENGTH, rule_value = 5")),
        ("time", '"01:02:03.5"', '"01:02:03"', value_rule("rule_type = MIN_LENGTH, rule_value = 12")),
        ("bytes", '"//8="', '"////"', value_rule("rule_type = MAX_LENGTH, rule_value = 2")),
        ("int", "5", "4", value_rule("rule_type = MIN, rule_value = 5")),
        ("double", "5", "null", value_rule("rule_type = MAX, rule_value = 5")),
        ("string", "ab", '"a😀"', value_rule("rule_type = MAX_LENGTH, rule_value = 2")),
        ("string", "a", "null", value_rule("rule_type = MIN_LENGTH, rule_value = 1")),
        ("float", "3.1", "3.2", value_rule("equals_to = 3.1")),
        ('"map<string, int>"', "{ b = 2, a = 1 }", "{ a = 1 }", value_rule("equals_to = { a = 1, b = 2 }")),
    ],
)
def test_a_field_rule_passes_one_value_and_names_the_row_of_another(project, kind, good, bad, rule):
    sink = rules(f"field_rules = [{{ field_name = c, {rule} }}]")
    assert sum(project.run(fixed_rows(f"c = {kind}", good), sink).written.values()) == 1
    message = project.error(fixed_rows(f"c = {kind}", good, bad), sink)
    assert re.search(r"sink Assert: column 'c': 1 row breaks the rule .+: row 2\.\n", message)


def test_row_counts_cover_all_subtasks_and_empty_input(project):
    sink = rules(
        "row_rules = [{ rule_type = MIN_ROW, rule_value = 300 }, { rule_type = MAX_ROW, rule_value = 300 }]"
    )
    project.run("Numbers { splits = 3 }", sink, env="parallelism = 3")
    assert "has 0 rows, which breaks the rule MIN_ROW 300" in project.error("Numbers { splits = 0 }", sink)


@pytest.mark.parametrize(
    ("template", "good", "bad"),
    [
        ("table-names = [%s]", "db.t", "other"),
        ("tables_configs = [{ table_path = %s, row_rules = [] }]", "db.t", "db.u"),
        (
            "tables_configs = [{ table_path = db.t, row_rules = [{ rule_type = MAX_ROW, rule_value = %s }] }]",
            5,
            4,
        ),
        ("field_rules = [{ field_name = %s }]", "a", "A"),
        ("field_rules = [{ field_name = a, field_type = %s }]", "int", "bigint"),
        ("catalog_table_rule { primary_key_rule { primary_key_columns = [%s] } }", "a", "b"),
        ("catalog_table_rule { column_rule = [{ name = a, type = %s }] }", "int", "string"),
        (
            "catalog_table_rule { table_identifier_rule { table = db.t, catalog_name = %s } }",
            "FakeSource",
            "Jdbc",
        ),
    ],
)
def test_table_rules(project, template, good, bad):
    source = "FakeSource { schema { table = db.t, fields { a = int }, primaryKey { columnNames = [a] } } }"
    assert project.run(source, rules(template % good)).written == {"db.t": 5}
    assert "job.conf:4: sink Assert: " in project.error(source, rules(template % bad))


def test_a_time_has_its_type_in_any_unit(project):
    kinds = {
        "timestamp": pa.timestamp("ms"),
        "time": pa.time32("ms"),
        "timestamp_tz": pa.timestamp("ns", "UTC"),
    }
    pq.write_table(
        pa.table({name: pa.array([1], kind) for name, kind in kinds.items()}), project / "in.parquet"
    )
    source = "LocalFile { path = in.parquet, file_format_type = parquet }"
    listed = ", ".join(f"{{ field_name = {name}, field_type = {name} }}" for name in kinds)
    assert sum(project.run(source, rules(f"field_rules = [{listed}]")).written.values()) == 1
    wrong = rules("field_rules = [{ field_name = timestamp_tz, field_type = timestamp }]")
    assert "breaks the rule field_type = timestamp" in project.error(source, wrong)


def test_a_constraints_columns_may_be_in_any_order(project):
    key = "constraintName = k, constraintType = INDEX_KEY, constraintColumns = [{ columnName = a }, { columnName = b, sortType = DESC }]"
    source = f"FakeSource {{ schema {{ fields {{ a = int, b = int }}, constraintKeys = [{{ {key} }}] }} }}"
    rule = """catalog_table_rule { constraint_key_rule = [{ constraint_key_name = k, constraint_key_type = INDEX_KEY
        constraint_key_columns = [{ constraint_key_column_name = b, constraint_key_sort_type = %s }, { constraint_key_column_name = a }] }] }"""
    assert sum(project.run(source, rules(rule % "DESC")).written.values()) == 5
    assert "it has ['INDEX_KEY k (a ASC, b DESC)']" in project.error(source, rules(rule % "ASC"))


def test_a_column_rule_holds_for_a_databases_column(project):
    project.sql("CREATE TABLE t (a BIGINT NOT NULL); INSERT INTO t VALUES (1)")
    source = 'Jdbc { url = "jdbc:sqlite:shop.db", table_path = t }'
    rule = "catalog_table_rule { column_rule = [{ name = a, type = bigint, nullable = %s }] }"
    assert sum(project.run(source, rules(rule % "false")).written.values()) == 1
    assert "breaks column_rule: it has a bigint (length 0, nullable False" in project.error(
        source, rules(rule % "true")
    )


def test_an_assert_that_checks_nothing_is_refused(project):
    assert "it holds no rule" in project.error("Numbers {}", rules("row_ruls = []"))


def test_a_bound_on_text_says_that_the_column_is_no_number(project):
    project.write("in.csv", "qty\n1\nn/a\n")
    rules = "field_rules = [{ field_name = qty, field_value = [{ rule_type = MAX, rule_value = 50 }] }]"
    message = project.error(
        "LocalFile { path = in.csv, file_format_type = csv }", f"Assert {{ rules {{ {rules} }} }}"
    )
    assert "MAX 50 (it needs a number, and the column is string)" in message
