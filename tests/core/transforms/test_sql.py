from decimal import Decimal

import pytest

from seatunnel_core.api import RowKind
from tests.support.project import fixed_rows

PEOPLE = fixed_rows(
    'id = int, "full name" = string, home = { city = string }, big = "decimal(50, 1)"',
    f'7, Ann, [Oslo], "{"9" * 49}.5"',
    "8, x1, null, null",
    ("DELETE", "9, Bob, [Rome], 1"),
)


def sql(query):
    return f'Sql {{ query = """{query}""" }}'


def test_projection_and_filter(rows):
    query = "select ID / 2 as half, upper(`full name`), p.home.city, big from dual p where id <> 8 -- note"
    assert rows(PEOPLE, sql(query))[0] == {
        "half": 3,
        'UPPER("full name")': "ANN",
        "city": "Oslo",
        "big": Decimal("9" * 49 + ".5"),
    }


@pytest.mark.parametrize(("engine", "expected"), [("zeta", (-3, 1, 3.5)), ("duckdb", (-3.5, 1.25, 3.5))])
def test_division(rows, engine, expected):
    query = f'Sql {{ query = "select -7 / 2, (5 / 2) / (3 / 3 + 1) * 2 / 2 as b, 7.0 / 2 from t", engine = {engine} }}'
    [row] = rows("Numbers { rows = 1 }", query)
    assert tuple(row.values()) == expected
    assert next(iter(row)) == "-7 / 2"


def test_row_kinds_follow_their_rows(rows, received):
    assert rows(PEOPLE, sql("select id from t where id > 7")) == [{"id": 8}, {"id": 9}]
    assert received[0].kinds.to_pylist() == [RowKind.INSERT, RowKind.DELETE]


def test_lineage_and_keys(project):
    source = "FakeSource { schema { fields { a = int, b = int }, primaryKey { columnNames = [a] } } }"
    step = project.plan(source, "Console {}", sql("select a as id, a + b as sum, 1 as one from t")).steps[1]
    assert step.plugin.get_column_lineage(step.input_tables[0]) == {
        "id": ("a",),
        "sum": ("a", "b"),
        "one": (),
    }
    assert step.output_tables[0].key() == ("id",)
    assert (
        project.plan(source, "Console {}", sql("select a % 2 as a from t")).steps[1].output_tables[0].key()
        == ()
    )


def test_a_failing_expression_names_its_row_and_column(project):
    message = project.error("Numbers {}", "Console {}", sql("select n, 1 / (n - 42) as ratio from t"))
    assert "job.conf:3: transform Sql: table numbers, column 'ratio', row 43: " in message


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select n from t limit 1", "Remove LIMIT"),
        ("select distinct n from t", "Remove DISTINCT"),
        ("select sum(n) from t", "Remove SUM(n)"),
        ("select fsum(n) from t", "query"),
        ("select row_number() over () from t", "Remove ROW_NUMBER() OVER ()"),
        ("select n from t join u using (n)", "Remove JOIN"),
        ("select n from t where n in (select 1)", "Remove a subquery"),
        ("select n from t tablesample 10%", "Remove SAMPLE"),
        ("select n, n from t", "2 columns named 'n'"),
        ("select nosuch(n) from t", "does not fit table numbers"),
        ("select n from t where", "syntax error"),
        ("select * from read_csv('private.csv')", "FROM its input"),
        ("select (select content from read_text('private.csv')) from t", "Remove a subquery"),
        ("select n from t; copy t to 'leak.csv'", "must be one SELECT"),
        ("install httpfs", "must be one SELECT"),
    ],
)
def test_what_is_not_row_by_row_is_refused(project, query, message):
    assert message in project.error("Numbers {}", "Console {}", sql(query))


def test_a_file_name_after_from_means_the_input(project, rows):
    secret = project.write("private.csv", "n\n99\n")
    assert rows("Numbers { rows = 1 }", sql(f"select n + 0 as n from '{secret}'")) == [{"n": 0}]


def test_the_database_itself_can_reach_no_file(project):
    import duckdb

    from seatunnel_core.transforms.sql.transform import _database

    with pytest.raises(duckdb.PermissionException):
        _database().cursor().execute(
            "select * from read_csv(?)", [str(project.write("private.csv", "n\n1\n"))]
        )


def test_the_hosts_time_zone_does_not_show(project, monkeypatch):
    query = "select cast(cast(at_utc as timestamp) as string) as wall from t"
    project.job(fixed_rows("at_utc = timestamp_tz", '"2024-03-10T02:30:00Z"'), "Console {}", sql(query))
    monkeypatch.setenv("TZ", "Asia/Shanghai")
    assert project.cli("run", "-c", "job.conf").stdout.endswith(": 2024-03-10 02:30:00\n")
