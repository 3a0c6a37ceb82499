import threading
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seatunnel_core.plan.lineage import column_origins
from seatunnel_core.transforms.sql import database
from tests.support.project import FAILING_ASSERT, fixed_rows, parquet_sink, watched

ORDERS = fixed_rows(
    'id = int, customer = int, total = "decimal(8, 2)"',
    *("1, 10, 5.25", "2, 10, 7", "3, 20, 1", "4, null, 2"),
    options="plugin_output = orders",
)
CUSTOMERS = fixed_rows(
    "customer = bigint, name = string", "10, Ann", "20, Bob", "30, Cy", options="plugin_output = customers"
)
SHOP = f"{ORDERS}, {CUSTOMERS}"


def sql(query, options=""):
    inputs = ", ".join(name for name in ("orders", "customers") if name in query)
    return f'Sql {{ query = """{query}""", plugin_input = [{inputs}], plugin_output = result, {options} }}'


@pytest.fixture
def answer(rows):
    def run(query, options=""):
        source = ", ".join(
            block for name, block in (("orders", ORDERS), ("customers", CUSTOMERS)) if name in query
        )
        return [tuple(row.values()) for row in rows(source, sql(query, options))]

    return run


@pytest.mark.parametrize("engine", ["zeta", "duckdb"])
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (
            "select name, sum(total), count(*) as n from orders o join customers c on o.customer = c.customer group by name order by n desc",
            [("Ann", Decimal("12.25"), 2), ("Bob", 1, 1)],
        ),
        (
            "select customer, id, name from orders full join customers using (customer) order by 1, 2 limit 3 offset 2",
            [(20, 3, "Bob"), (30, None, "Cy"), (None, 4, None)],
        ),
        ("select distinct customer from orders order by customer desc nulls first", [(None,), (20,), (10,)]),
        (
            "select id, sum(total) over (partition by customer order by id rows between 1 preceding and current row) from orders where id < 3 order by id",
            [(1, Decimal("5.25")), (2, Decimal("12.25"))],
        ),
        ("select id from orders qualify row_number() over (order by total desc) = 1", [(2,)]),
        (
            "select name from customers c where exists (select 1 from orders where customer = c.customer) and customer in (select max(customer) from orders)",
            [("Bob",)],
        ),
        (
            "with big as (select id from orders where total > (select avg(total) from orders)) select count(*) from (select * from big) b",
            [(2,)],
        ),
        (
            "select id from orders where id = 1 union all select customer from customers where name = 'Cy' order by id",
            [(1,), (30,)],
        ),
        (
            "select customer, count(distinct id) filter (where id > 1) from orders group by 1 having min(id) < 4 order by 1",
            [(10, 1), (20, 1)],
        ),
        ("select string_agg(name, '+' order by name desc) from customers", [("Cy+Bob+Ann",)]),
        ("select count(*), max(id) from orders where id > 9", [(0, None)]),
    ],
)
def test_queries_of_the_whole_input(answer, query, expected, engine):
    assert answer(query, f"engine = {engine}") == expected


def test_scalars_mean_what_they_do_in_a_plain_query(answer):
    query = "select id / 2 as half, sum(id) / 2, 'x' || max(customer) from orders where customer <> 20 group by id / 2 order by half"
    assert answer(query) == [(0, 0, "x10"), (1, 1, "x10"), (2, 2, "x")]
    nested = "substring(substring(substring(name, 1), 1), 1, 1)"
    assert answer(
        f"select {nested} as first, count(*) from customers group by {nested} order by first limit 1"
    ) == [("A", 1)]


def test_all_subtasks_feed_one_answer_and_nothing_is_left(project, rows):
    twice = 'Sql { query = "select n % 2 as odd, count(*) as n from t group by odd" }, Sql { query = "select sum(n) as n, max(n) as most from t" }'
    assert rows("Numbers { rows = 125, splits = 8 }", twice, env="parallelism = 3") == [
        {"n": 1000, "most": 500}
    ]
    assert not list((project / ".seatunnel").rglob("*.arrows"))


@pytest.mark.exhaustive
def test_a_sort_larger_than_memory_spills(project, monkeypatch):
    monkeypatch.setattr(database, "_LEAST_MEMORY", 0)  # 600,000 rows still fit
    wide = """Sql { query = "select n, lpad(n, 400, '0') as text from t" }, Sql { query = "select * from t order by text desc" }"""
    pq.write_table(pa.table({"n": range(900000)}), project / "in.parquet")
    result = project.run(
        'LocalFile { path = "in.parquet", file_format_type = parquet }', parquet_sink(), wide
    )
    assert [*result.read.values(), *result.written.values()] == [900000, 900000]
    assert pq.read_table(project / "out", columns=["n"])["n"].to_pylist() == list(reversed(range(900000)))


def test_a_failure_after_a_blocking_operator_publishes_nothing(project):
    project.error(
        "Numbers {}", f"{parquet_sink()}, {FAILING_ASSERT}", 'Sql { query = "select count(*) as n from t" }'
    )
    assert project.parquet() == []
    assert not list((project / ".seatunnel").rglob("*.arrows"))


def test_a_cancelled_blocking_operator_stops_its_query(project):
    step = project.plan(
        "Numbers {}",
        "Console {}",
        'Sql { query = "select sum(hash(range)) from t, range(1000000000000)", engine = duckdb }',
    ).steps[1]
    stop, table = threading.Event(), step.input_tables[0]
    stop.set()
    rows = [pa.RecordBatch.from_pylist([{"n": 1}], table.arrow_schema)]
    with pytest.raises(Exception, match=r"(?i)interrupt"):
        list(step.blocking.run(step.blocking_inputs(), lambda _: rows, project / "scratch", stop))


def test_the_tables_of_one_input_are_joined_or_each_answered(rows, received):
    tables = ", ".join(
        f'{{ row.num = {n}, schema {{ table = "shop.{name}", fields {{ x = int }} }} }}'
        for name, n in (("a", 2), ("b", 3))
    )
    source = f"FakeSource {{ tables_configs = [{tables}] }}"
    assert rows(source, 'Sql { query = "select count(*) as n from a cross join shop.b" }') == [{"n": 6}]
    assert rows(source, 'Sql { query = "select count(*) as n from dual" }') == [{"n": 2}, {"n": 3}]
    assert [str(batch.table.id) for batch in received] == ["shop.a", "shop.b"]


@pytest.mark.parametrize("engine", ["zeta", "duckdb"])
def test_lineage_through_a_join(project, engine):
    query = "select upper(name) as who, sum(t) as spent from (select customer, total as t from orders) o join customers using (customer) group by 1"
    sink = project.plan(SHOP, "Console {}", sql(query, f"engine = {engine}")).sinks[0]
    table = sink.input_tables[0]
    found = {name: {(str(t), c) for _, t, c in column_origins(sink, table.id, name)} for name in table.names}
    assert found == {"who": {("customers", "name")}, "spent": {("orders", "total")}}


@pytest.mark.parametrize(
    ("source", "env", "why"),
    [
        ("Numbers {}", "job.mode = STREAMING", "a stream has no end"),
        (watched("incremental = true"), "", "source LocalFile reads only what is new"),
        (fixed_rows("n = int", ("DELETE", "1")), "", "its input is change data"),
    ],
)
@pytest.mark.parametrize(
    ("query", "what"),
    [
        ("select sum(n) from t", "an aggregate"),
        ("select n from t limit 1", "LIMIT"),
        ("select distinct n from t", "DISTINCT"),
    ],
)
def test_check_refuses_an_answer_that_would_be_wrong(project, source, env, why, query, what):
    with pytest.raises(
        Exception, match=f"job.conf:3: transform Sql: {what} needs the whole input, but {why}"
    ):
        project.plan(source, "Console {}", f'Sql {{ query = "{query}" }}', env=env)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select * from orders join customer using (customer) -- customers", "Did you mean 'customers'"),
        ("select count(*) from orders -- customers", "does not read its input 'customers'"),
        ("select customer from orders, customers", "fits several columns"),
        ("select name, count(*) from orders, customers", "must appear in the GROUP BY"),
        ("select 1 / (id - 1) from orders, customers", "table result: Division by zero."),
    ],
)
def test_errors(project, query, message):
    assert message in project.error(SHOP, "Console {}", sql(query))


def test_duckdbs_dialect_reaches_no_file(project):
    private = project.write("private.csv", "n\n1\n")
    query = f"select * from t, read_csv('{private}')"
    assert "disabled" in project.error(
        "Numbers {}", "Console {}", f'Sql {{ query = "{query}", engine = duckdb }}'
    )


def test_a_constant_column_is_not_taken_for_a_position(answer):
    assert answer("select 2 as k, id, 'a' as t from orders order by k, t, id desc limit 1") == [(2, 4, "a")]
    assert answer("select 5 as k, count(*) from orders group by 1") == [(5, 4)]


def test_the_default_of_lag_is_not_rounded(project):
    query = sql("select lag(id, 1, 1.5) over (order by id) from orders")
    assert "not a valid int" in project.error(ORDERS, parquet_sink(), query)


def test_a_decimal_past_38_digits_is_named_by_its_column(project):
    source = fixed_rows('id = int, wide = "decimal(50, 0)"', f'1, "{"9" * 50}"')
    error = project.error(source, parquet_sink(), 'Sql { query = "select * from t order by id" }')
    assert "column 'wide': the query needs the value as a decimal(38, 0)" in error


def test_nanoseconds_with_a_zone_survive_an_aggregate(project):
    moments = pa.array([1_600_000_000_123_456_789], pa.timestamp("ns", "UTC"))
    pq.write_table(pa.table({"x": moments}), project / "in.parquet")
    source = "LocalFile { path = in.parquet, file_format_type = parquet }"
    project.run(source, parquet_sink(), 'Sql { query = "select max(x) as x from t" }')
    assert pq.read_table(project / "out")["x"].combine_chunks() == moments
