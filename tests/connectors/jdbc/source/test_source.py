"""Splits, snapshots and patterns."""

import probes
import pytest

from seatunnel_core import SeaTunnelError
from seatunnel_core.api import TableId
from seatunnel_core.plan.plan import datasets_of
from seatunnel_core.runtime.subtask.loop import Subtask
from tests.connectors.jdbc.databases import values
from tests.support.project import parquet_sink

KEYS = {
    "nulls": ("BIGINT", [1, 2, None, None]),
    "boundary": ("BIGINT", list(range(1, 11))),
    "one value": ("BIGINT", [7] * 5),
    "neighbours beyond a double": ("DECIMAL(30, 0)", [9 * 10**18 + n for n in range(8)]),
    "text": ("VARCHAR(9)", ["a1", "B2", "f3", "A1", "", "é", "Z", "o'k", None]),
    "empty": ("BIGINT", []),
}


def splits(project, source, env="parallelism = 4"):
    return project.plan(source, "Calling {}", env=env).sources[0].plugin.list_splits()


@pytest.mark.parametrize("case", KEYS)
def test_every_row_is_in_one_split(db, rows, case):
    declared, keys = KEYS[case]
    db.sql(
        f"CREATE TABLE t (n INTEGER, k {declared})"
        + (f"; INSERT INTO t VALUES {values(enumerate(keys))}" if keys else "")
    )
    read = rows(db.jdbc("table_path = t, partition_column = k, partition_num = 4"), env="parallelism = 2")
    assert sorted((row["n"], row["k"]) for row in read) == list(enumerate(keys))


def test_a_skewed_key_gives_even_splits_and_no_key_gives_one(project, db):
    keys = values((n,) for n in [*range(999), 9 * 10**18])
    db.sql(
        f"CREATE TABLE t (k BIGINT PRIMARY KEY); INSERT INTO t VALUES {keys}; CREATE TABLE keyless AS SELECT k FROM t"
    )
    conditions = [
        split.spec["where"][0] for split in splits(project, db.jdbc("table_path = t, split.size = 10"))
    ]
    assert [db.sql(f"SELECT count(*) FROM t WHERE {where}") for where in conditions] == [[(250,)]] * 4
    assert len(splits(project, db.jdbc("table_path = t"))) == 1
    assert len(splits(project, db.jdbc("table_path = keyless, split.size = 10"))) == 1


def test_a_row_that_moves_between_splits_is_seen_once(project, served, monkeypatch):
    served.sql(
        f"CREATE TABLE t (k INTEGER PRIMARY KEY); INSERT INTO t VALUES {values((n,) for n in range(40))}"
    )
    seen = []

    def move(batch):
        seen.extend(batch.data["k"].to_pylist())
        served.sql("UPDATE t SET k = k + 100 WHERE k < 100")

    monkeypatch.setattr(probes.Calling, "on_batch", move)
    readers = 2 if served.kind == "postgres" else 1
    project.run(
        served.jdbc("table_path = t, partition_num = 20"), "Calling {}", env=f"parallelism = {readers}"
    )
    assert sorted(seen) == list(range(40))


def test_without_concurrent_reads_a_table_is_one_split(db, rows, received):
    db.sql("CREATE TABLE t (k INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    for is_concurrent, batches in (("true", [1, 1]), ("false", [2])):
        rows(db.jdbc(f"table_path = t, partition_num = 2, enable_concurrent_read = {is_concurrent}"))
        assert [len(batch) for batch in received] == batches


def test_a_large_result_comes_in_bounded_batches(project, served, received):
    served.sql(f"CREATE TABLE t (n INTEGER); INSERT INTO t VALUES {values((n,) for n in range(200))}")
    project.run(served.jdbc("query = \"select a.n, repeat('x', 1000) as body from t a, t b\""), "Calling {}")
    assert sum(map(len, received)) == 40_000 and max(batch.data.nbytes for batch in received) < 12e6


@pytest.mark.parametrize(
    ("query", "answer", "fetched"),
    [
        ("select b from t", [("x",), ("x",)], (None, "x", None)),
        ("select count(*) from t where c > 2", [(1,)], (None, None, 3)),
    ],
)
def test_only_the_needed_columns_are_fetched(db, rows, monkeypatch, query, answer, fetched):
    db.sql("CREATE TABLE t (a INTEGER, b TEXT, c INTEGER); INSERT INTO t VALUES (1, 'x', 2), (1, 'x', 3)")
    emitted, collect = [], Subtask.collect
    monkeypatch.setattr(Subtask, "collect", lambda self, batch: (emitted.append(batch), collect(self, batch)))
    for name, options in [("whole", ""), ("new", "cursor_column = c")][: 1 if "count" in query else 2]:
        read = rows(db.jdbc(f"table_path = t, {options}"), f'Sql {{ query = "{query}" }}', name=name)
        assert [tuple(row.values()) for row in read] == answer
        assert tuple(emitted[-1].data.to_pylist()[-1].values()) == fetched


def test_a_query_keeps_its_order_and_its_text(db, rows):
    db.sql("CREATE TABLE t (n INTEGER); INSERT INTO t VALUES (1), (3), (2)")
    read = rows(db.jdbc("query = \"select n, '%s ?' as x from t order by n desc;\""))
    assert read == [{"n": n, "x": "%s ?"} for n in (3, 2, 1)]


def test_a_pattern_picks_up_new_tables(project, db, new_database):
    target = new_database("sqlite")
    db.sql(
        "CREATE TABLE shop_a (n INTEGER); INSERT INTO shop_a VALUES (1); CREATE TABLE other (n INTEGER); CREATE VIEW shop_v AS SELECT 1 AS n"
    )
    job = (
        db.jdbc(f'table_path = "{db.schema}.shop_.*", use_regex = true'),
        target.jdbc("generate_sink_sql = true, data_save_mode = DROP_DATA"),
    )
    source = project.plan(*job).sources[0]
    assert [table.columns for table in source.output_tables] == [()]
    assert datasets_of(source)[0].key[-1] == ("0" if db.kind == "sqlite" else db.schema)
    project.run(*job)
    db.sql("CREATE TABLE shop_b (n INTEGER); INSERT INTO shop_b VALUES (2)")
    project.run(*job)
    assert {name: target.rows(name) for name in target.tables()} == {"shop_a": [(1,)], "shop_b": [(2,)]}


def test_a_whole_database_leaves_out_our_own_tables(project, db):
    project.run("Numbers { rows = 1 }", db.jdbc("table = t"), name="fill")
    read = project.run(db.jdbc('table_path = ".*", use_regex = true'), "Calling {}").read
    assert [(name.rpartition(".")[2], count) for name, count in read.items()] == [("t", 1)]


def test_partitions_are_read_once(pg, rows):
    pg.sql(
        "CREATE TABLE t (n int) PARTITION BY LIST (n); CREATE TABLE t1 PARTITION OF t DEFAULT; INSERT INTO t VALUES (1)"
    )
    assert rows(pg.jdbc('table_path = "t.*", use_regex = true')) == [{"n": 1}]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("table_path = peeple", "no table 'peeple'. Did you mean 'people'?"),
        ('table_path = peeple, query = "select age from people"', "Correct the query."),
        ('table_path = peeple, query = "delete from people"', "Correct the query."),
    ],
)
def test_an_error_says_whose_it_is(project, db, entry, message):
    db.sql("CREATE TABLE people (n INTEGER); INSERT INTO people VALUES (1)")
    with pytest.raises(SeaTunnelError) as raised:
        project.run(db.jdbc(f"table_list = [{{ table_path = people }}, {{ {entry} }}]"), "Calling {}")
    assert message in str(raised.value) and raised.value.table == TableId("peeple")
    assert db.rows("people") == [(1,)]


def test_a_pattern_that_matches_nothing_is_an_error(project, db):
    db.sql("CREATE TABLE t (n INTEGER)")
    assert "no table matches" in project.error(db.jdbc('table_path = "x.+", use_regex = true'), "Calling {}")


def test_a_fault_in_the_middle_of_a_result_fails_the_job(project, served):
    served.sql(
        f"CREATE TABLE t (n INTEGER PRIMARY KEY); INSERT INTO t VALUES {values((n,) for n in range(900))}"
    )
    query = "select n, (select u.n from t u where u.n < t.n - 800) as m from t"
    assert "more than" in project.error(served.jdbc(f'query = "{query}"'), "Calling {}")


def test_a_sample_leaves_an_endless_result_unread(project, served):
    served.sql(f"CREATE TABLE t (n INTEGER); INSERT INTO t VALUES {values((n,) for n in range(1000))}")
    project.job(served.jdbc('query = "select a.n from t a, t b, t c"'), parquet_sink())
    done = project.cli("check", "--connect", "-c", "job.conf")
    assert (done.returncode, done.stderr) == (0, "") and "first rows of" in done.stdout
