from decimal import Decimal

import pyarrow as pa
import pytest

from seatunnel_core.api import BadValueError, Batch, RowKind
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
        'upper("full name")': "ANN",
        "city": "Oslo",
        "big": Decimal("9" * 49 + ".5"),
    }


def test_a_call_is_named_as_it_was_written_and_a_functions_name_is_free_for_a_column(rows):
    source = fixed_rows("if = int, abs = int, session_user = int", "1, -2, 3")
    query = "select if, Abs(abs), session_user, cast(if as text), cast(abs as char(2)), 'if' from t where (if) = 1"
    assert rows(source, sql(query)) == [
        {
            "if": 1,
            "Abs(abs)": 2,
            "session_user": 3,
            "CAST(if AS STRING)": "1",
            "CAST(abs AS CHAR(2))": "-2",
            "'if'": "if",
        }
    ]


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
        project.plan(source, "Console {}", sql("select a % 2 as half from t")).steps[1].output_tables[0].key()
        == ()
    )


def test_a_failing_expression_names_its_row_and_column(project):
    message = project.error("Numbers {}", "Console {}", sql("select n, 1 / (n - 42) as ratio from t"))
    assert (
        "job.conf:3: transform Sql: table numbers, column 'ratio', row 43 of those that reached transform Sql: "
        in message
    )


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select n, n from t", "2 columns named 'n'"),
        ("select nosuch(n) from t", "no function NOSUCH"),
        ("select n from t where", "syntax error"),
        ("select * from read_csv('private.csv')", "FROM its input"),
        ("select (select content from read_text('private.csv')) from t", "not supported"),
        ("select n from t; copy t to 'leak.csv'", "must be one SELECT"),
        ("install httpfs", "must be one SELECT"),
    ],
)
def test_a_bad_query_is_refused(project, query, message):
    assert message in project.error("Numbers {}", "Console {}", sql(query))


def test_a_file_name_after_from_means_the_input(project, rows):
    secret = project.write("private.csv", "n\n99\n")
    assert rows("Numbers { rows = 1 }", sql(f"select n + 0 as n from '{secret}'")) == [{"n": 0}]


def test_the_database_itself_can_reach_no_file(project):
    import duckdb

    from seatunnel_core.transforms.sql.database import shared_cursor

    with pytest.raises(duckdb.PermissionException):
        shared_cursor("").execute("select * from read_csv(?)", [str(project.write("private.csv", "n\n1\n"))])


def test_the_hosts_time_zone_does_not_show(project, monkeypatch):
    query = "select cast(cast(at_utc as timestamp) as string) as wall from t"
    project.job(fixed_rows("at_utc = timestamp_tz", '"2024-03-10T02:30:00Z"'), "Console {}", sql(query))
    monkeypatch.setenv("TZ", "Asia/Shanghai")
    assert project.cli("run", "-c", "job.conf").stdout.endswith(": 2024-03-10T02:30\n")


def test_epoch_times_are_in_the_hosts_zone_as_in_seatunnel(project, monkeypatch):
    project.job("Numbers { rows = 1 }", "Console {}", sql("select from_unixtime(n, 'HH:mm') from t"))
    monkeypatch.setenv("TZ", "Asia/Shanghai")
    assert project.cli("run", "-c", "job.conf").stdout.endswith(": 08:00\n")


def changes(received):
    kinds = [kind for batch in received for kind in batch.kinds.to_pylist()]
    rows = [tuple(row.values()) for batch in received for row in batch.data.to_pylist()]
    return [(RowKind(kind).name, *row) for kind, row in zip(kinds, rows, strict=True)]


def test_an_update_that_crosses_a_filter_is_a_delete_or_an_insert(rows, received):
    updates = [(1, "true", "false"), (2, "false", "true"), (3, "true", "true"), (4, "false", "false")]
    pairs = [
        row
        for n, old, new in updates
        for row in (("UPDATE_BEFORE", f"{n}, {old}"), ("UPDATE_AFTER", f"{n}, {new}"))
    ]
    source = fixed_rows(
        "id = int, open = boolean",
        *pairs,
        ("UPDATE_AFTER", "5, false"),
        options="schema.primaryKey { columnNames = [id] }",
    )
    rows(source, sql("select id, 10 / id as part from t where open"))
    assert changes(received) == [
        ("DELETE", 1, 10),
        ("INSERT", 2, 5),
        ("UPDATE_BEFORE", 3, 3),
        ("UPDATE_AFTER", 3, 3),
        ("DELETE", 5, 2),
    ]


@pytest.mark.parametrize("new_id", [1, 2])
@pytest.mark.parametrize(("old", "new"), [(True, False), (False, True), (True, True), (False, False)])
def test_an_update_may_be_cut_between_two_batches(project, old, new, new_id):
    source = (
        "FakeSource { schema { fields { id = int, open = boolean }, primaryKey { columnNames = [id] } } }"
    )
    step = project.plan(source, "Console {}", sql("select id from t where open")).steps[1]
    table, target = step.input_tables[0], {1} if old else set()
    data = pa.RecordBatch.from_pydict({"id": [1, new_id], "open": [old, new]}, table.arrow_schema)
    update = Batch(table, data, pa.array([RowKind.UPDATE_BEFORE, RowKind.UPDATE_AFTER], pa.int8()))
    for kind, key in changes([step.plugin.transform(update.slice(row, 1)) for row in (0, 1)]):
        target = target - {key} if kind in ("UPDATE_BEFORE", "DELETE") else target | {key}
    assert target == ({new_id} if new else set())


def test_a_filter_guards_the_values_of_an_update_that_leaves_it(rows, received):
    updates = [("UPDATE_AFTER", "1, 0"), ("UPDATE_AFTER", "2, 5")]
    source = fixed_rows("id = int, n = int", *updates, options="schema.primaryKey { columnNames = [id] }")
    rows(source, sql("select id * 2 as id, 10 / n as part from t where n <> 0"))
    assert changes(received) == [("DELETE", 2, None), ("UPDATE_AFTER", 4, 2)]


def test_cells_that_a_change_does_not_carry(project):
    source = "FakeSource { schema { fields { id = int, body = string }, primaryKey { columnNames = [id] } } }"

    def apply(query, kind):
        step = project.plan(source, "Console {}", sql(query)).steps[1]
        table = step.input_tables[0]
        data = pa.RecordBatch.from_pydict({"id": [1], "body": [None]}, table.arrow_schema)
        return step.plugin.transform(
            Batch(table, data, pa.array([kind], pa.int8()), {"body": pa.array([True])})
        )

    kept = apply("select id, concat(body, '!') as loud from t", RowKind.UPDATE_AFTER)
    assert (kept.data["loud"].to_pylist(), kept.unchanged["loud"].to_pylist()) == ([None], [True])
    assert len(apply("select id from t where body = 'x'", RowKind.DELETE)) == 1
    for query in ("select concat(body, id) from t", "select id from t where body = 'x'"):
        with pytest.raises(BadValueError, match="does not carry this value"):
            apply(query, RowKind.UPDATE_AFTER)


def test_lateral_view(rows):
    source = fixed_rows(
        'id = int, names = string, ages = "array<int>"', '1, "a,b", [5]', "2, c, []", "3, null, [6]"
    )
    query = "select * from dual lateral view explode(split(names, ',')) as names lateral view outer explode(ages) t as age"
    assert [(r["id"], r["names"], r["age"]) for r in rows(source, sql(query))] == [
        (1, "a", 5),
        (1, "b", 5),
        (2, "c", None),
    ]
    assert rows(source, sql("select id from t lateral view explode(ages) as age")) == [
        {"id": 1, "age": 5},
        {"id": 3, "age": 6},
    ]


def test_duckdbs_dialect(rows):
    query = "select * exclude (big, home) replace (id / 2 as id), list_transform([id], x -> x + 1) as l from t where id = 7"
    assert rows(PEOPLE, f'Sql {{ query = "{query}", engine = duckdb }}') == [
        {"id": 3.5, "full name": "Ann", "l": [8]}
    ]


@pytest.mark.parametrize("engine", ["zeta", "duckdb"])
def test_a_users_function(project, rows, engine):
    project.write(
        "mine.py",
        "import pyarrow.compute as pc\nfrom seatunnel_core.api import sql_function\n"
        "@sql_function(returns='string')\ndef back(text): return pc.utf8_reverse(text)\n"
        "def unmarked(text): return text",
    )
    transform = f"""Sql {{ query = "select BACK(`full name`) as b from t where id = 7", engine = {engine}, functions {{ back = "mine.py:back" }} }}"""
    assert rows(PEOPLE, transform) == [{"b": "nnA"}]
    assert "@sql_function" in project.error(PEOPLE, "Console {}", transform.replace("py:back", "py:unmarked"))


@pytest.mark.parametrize("engine", ["zeta", "duckdb"])
def test_a_name_that_starts_with_a_digit_is_a_column(project, rows, engine):
    names = ["1级地区", "1a", "2nd_col", "1e", "2024_01", "1e3x"]
    source = fixed_rows(", ".join(f'"{name}" = int' for name in names), "5, 6, 7, 8, 9, 10")

    def transform(query):
        return f'Sql {{ query = "{query}", engine = {engine} }}'

    query = f"select {', '.join(names)}, 1e3 + t.1a as x, '1a' as y from t where 1e=8and 2nd_col > 1.5"
    assert rows(source, transform(query)) == [
        dict(zip(names, range(5, 11), strict=True)) | {"x": 1006, "y": "1a"}
    ]
    assert rows(source, transform("select 1a, max(1e) as m from t group by 1a order by 1a")) == [
        {"1a": 6, "m": 8}
    ]
    assert "3rd" in project.error(source, "Calling {}", transform("select 3rd from t"))
