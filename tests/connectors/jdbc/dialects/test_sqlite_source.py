from decimal import Decimal

import pytest

from tests.support.project import sqlite_sink

PEOPLE = """CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
            INSERT INTO people VALUES (1, 'Ann'), (2, 'Bob'), (3, 'Cy')"""


def source(options):
    return f'Jdbc {{ url = "jdbc:sqlite:shop.db", driver = org.sqlite.JDBC, user = u, password = p, database = d, {options} }}'


def test_declared_types_and_untyped_columns(project, rows):
    project.sql(
        """CREATE TABLE "odd ""t" (i INT, r REAL, d DECIMAL(10, 2), ok BOOLEAN, at DATETIME, b BLOB, n NUMERIC, x);
        INSERT INTO "odd ""t" VALUES (9223372036854775807, 0.1, 19.99, 1, '2024-03-10T02:30Z', x'00ff', 1, 7),
                                     (NULL, NULL, 5, 0, NULL, x'', 2.5, '007')"""
    )
    assert [list(row.values()) for row in rows(source(r'table_path = "odd \"t"'))] == [
        [2**63 - 1, 0.1, Decimal("19.99"), True, "2024-03-10T02:30Z", b"\x00\xff", 1.0, "7"],
        [None, None, Decimal("5.00"), False, None, b"", 2.5, "007"],
    ]


@pytest.mark.parametrize(
    ("declared", "value"),
    [("INTEGER", "'n/a'"), ("INTEGER", "1.5"), ("BOOLEAN", "5"), ("DECIMAL(5, 1)", "0.25")],
)
def test_a_value_that_defies_its_declared_type_is_named(project, declared, value):
    project.sql(f"CREATE TABLE t (c {declared}); INSERT INTO t VALUES {'(1), ' * 20} ({value})")
    assert "table t, column 'c', row 21: " in project.error(source("table_path = t"), "Calling {}")


def test_query_condition_and_bounds(project, rows):
    project.sql(PEOPLE)
    query = 'query = "select id, length(name) as size from people;", where_condition = "where id > 1"'
    assert rows(source(query)) == [{"id": 2, "size": 3}, {"id": 3, "size": 2}]
    assert rows(source(f"{query}, partition_column = id, partition_upper_bound = 2")) == [
        {"id": 2, "size": 3}
    ]


def test_a_copy_within_one_file_keeps_keys_and_nullability(project):
    project.sql(PEOPLE)
    project.run(source("table_list = [{ table_path = people }]"), sqlite_sink('table = "${table_name}_copy"'))
    assert project.sql("SELECT * FROM people_copy") == project.sql("SELECT * FROM people")
    assert project.sql('SELECT name, "notnull", pk FROM pragma_table_info("people_copy")') == [
        ("id", 0, 1),
        ("name", 1, 0),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("table_path = peeple", "no table 'peeple'. Did you mean 'people'?"),
        ('query = "select age from people"', "no such column: age. Correct the query."),
        (r'query = "select \"nmae\" from people"', "no such column: nmae. Correct the query."),
        ('query = "delete from people returning id"', "Correct the query."),
        ("", "one of 'query', 'table_path' and 'table_list' is required"),
    ],
)
def test_refusals(project, options, message):
    project.sql(PEOPLE)
    assert message in project.error(source(options), "Calling {}")
    assert project.sql("SELECT count(*) FROM people") == [(3,)]


def test_an_unknown_dialect_does_not_show_the_url(project):
    message = project.error('Jdbc { url = "jdbc:h2://me:s3cret@db.invalid/x", table_path = t }', "Calling {}")
    assert "no dialect for jdbc:h2:" in message and "s3cret" not in message
    bigquery = 'Jdbc { url = "jdbc:bigquery://acme.invalid", table = t }'
    assert "Dlt { destination = bigquery }" in project.error(
        "FakeSource { schema.fields { a = int } }", bigquery
    )
