"""Rows: the seam between the snapshot and the log, keys, large values and transactions."""

import probes
import pytest

from tests.connectors.cdc.mirror import ALL, TABLE
from tests.connectors.jdbc.databases import values
from tests.support.project import FAILING_ASSERT, wait_until

pytestmark = pytest.mark.server

BODY = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 32768) n)"


@pytest.mark.differs_on_mysql
def test_keys_change_rows_go_and_a_truncate_keeps_its_place(mirror):
    mirror.sql(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v VARCHAR(9) NOT NULL UNIQUE); INSERT INTO t VALUES (3, 'c'), (2, 'b'), (1, 'a')"
    )
    assert (mirror.sync(), mirror.sync()) == (3, 0)
    mirror.sql(f"UPDATE t SET id = id + 1{'' if mirror.is_postgres else ' ORDER BY id DESC'}")
    mirror.sql("INSERT INTO t VALUES (7, 'x'); DELETE FROM t WHERE id = 7")
    mirror.sql(
        "UPDATE t SET v = '' WHERE id = 2; UPDATE t SET v = 'a' WHERE id = 3; UPDATE t SET v = 'b' WHERE id = 2"
    )
    mirror.error(sink=f"{mirror.target.jdbc('generate_sink_sql = true')}, {FAILING_ASSERT}")
    assert mirror.sync(env="parallelism = 2") == 14
    assert mirror.target.rows() == [(2, "b"), (3, "a"), (4, "c")]
    mirror.sql("INSERT INTO t VALUES (8, 'gone'); TRUNCATE t; INSERT INTO t VALUES (9, 'kept')")
    assert (mirror.sync(), mirror.target.rows()) == (2, [(9, "kept")])


@pytest.mark.parametrize("readers", [1, 3])
@pytest.mark.differs_on_mysql
def test_writes_during_the_snapshot_arrive_once(mirror, monkeypatch, readers):
    mirror.sql(f"{TABLE}; INSERT INTO t VALUES {values((n, 'old') for n in range(90))}")
    mirror.sql("CREATE TABLE u AS SELECT * FROM t")
    mirror.log_whole_rows("t")
    mirror.log_whole_rows("u")
    batches = []

    def write(batch):
        batches.append(batch)
        if batch.kinds is None:
            mirror.sql("UPDATE t SET id = id + 1000 WHERE id < 45; INSERT INTO u VALUES (0, 'new')")

    monkeypatch.setattr(probes.Calling, "on_batch", write)
    job = {"tables": ALL, "sink": f"{mirror.target.jdbc('generate_sink_sql = true')}, Calling {{}}"}
    read = [mirror.sync("snapshot.split.size = 10", env=f"parallelism = {readers}", **job) for _ in range(2)]
    parts = sum(batch.kinds is None for batch in batches)
    assert parts > readers and sum(read) == 180 + 2 * 45 + parts
    mirror.assert_equal("t", "u")


@pytest.mark.parametrize("readers", [1, 2])
def test_an_interrupted_snapshot_starts_again(pg, monkeypatch, caplog, readers):
    pg.sql(f"CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES {values((n,) for n in range(40))}")

    def fail_once(batch):
        if pg.sql("DELETE FROM t WHERE id = 0 RETURNING id"):
            raise ConnectionResetError("the sink is away")

    monkeypatch.setattr(probes.Calling, "on_batch", fail_once)
    sink = f"{pg.target.jdbc('table = t, primary_keys = []')}, Calling {{}}"
    env = f"parallelism = {readers}, job.retry.interval.seconds = 0"
    assert [pg.sync("snapshot.split.size = 10", sink=sink, env=env) for _ in range(2)] == [39, 0]
    assert "the sink is away" in caplog.text
    pg.assert_equal()


def test_a_table_with_no_key_keeps_its_repeats(mirror):
    mirror.sql("CREATE TABLE t (n INTEGER, f FLOAT, d DECIMAL(5, 2))")
    mirror.log_whole_rows()
    mirror.sql("INSERT INTO t VALUES (1, 0.1, 1), (1, 0.1, 1), (1, 0.1, 1), (2, NULL, NULL), (3, 0, 0)")
    mirror.sync()
    one = "WHERE ctid = '(0,1)'" if mirror.is_postgres else "WHERE n = 1 LIMIT 1"
    mirror.sql(f"DELETE FROM t {one}; UPDATE t SET n = 3, f = 0, d = 0 WHERE n = 2")
    mirror.sync()
    assert len(mirror.target.rows()) == 4
    mirror.assert_equal()


def test_a_deferrable_key_may_repeat_within_a_statement(pg):
    pg.sql(
        "CREATE TABLE t (id int PRIMARY KEY DEFERRABLE); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1), (2), (3)"
    )
    pg.sync()
    pg.sql("UPDATE t SET id = id + 1")
    assert (pg.sync(), pg.target.rows()) == (6, [(2,), (3,), (4,)])


def test_a_key_from_the_job_file_finds_its_table_by_the_ending_of_its_id(pg, caplog):
    pg.sql(
        "CREATE SCHEMA audit; CREATE TABLE audit.t (id INTEGER); ALTER TABLE audit.t REPLICA IDENTITY FULL"
    )
    pg.sql("INSERT INTO audit.t VALUES (1)")
    keyed = "table-names-config = [{ table = t, primaryKeys = [id] }, { table = tt, primaryKeys = [id] }]"
    pg.sync(keyed, tables=ALL)
    keys = "SELECT column_name FROM information_schema.key_column_usage WHERE table_name = 't'"
    assert pg.target.sql(keys) == [("id",)]
    assert (
        f"'tt' in table-names-config matches no table. The tables are: {pg.origin.name}.audit.t."
        in caplog.text
    )


def test_a_key_from_the_job_file(mirror):
    mirror.sql("CREATE TABLE t (id INTEGER, v TEXT); INSERT INTO t VALUES (1, 'a')")
    keyed = "table-names-config = [{ table = t, primaryKeys = [id] }]"
    if mirror.is_postgres:
        assert "REPLICA IDENTITY FULL" in mirror.error(keyed)
        mirror.sql("ALTER TABLE t REPLICA IDENTITY FULL")
    mirror.sync(keyed)
    mirror.target.sql("UPDATE t SET v = 'found only by its key'")
    mirror.sql("UPDATE t SET v = 'b'")
    assert (mirror.sync(keyed), mirror.target.rows()) == (2, [(1, "b")])


@pytest.mark.parametrize("target", ["postgres", "mariadb"])
def test_a_large_value_that_an_update_leaves_out_stays(new_mirror, target):
    pg = new_mirror("postgres", target)
    pg.sql(
        f"CREATE TABLE t (id int PRIMARY KEY, status text, body text); INSERT INTO t VALUES (1, '', {BODY}), (2, '', {BODY} || 'x')"
    )
    pg.sync()
    pg.sql(
        f"UPDATE t SET status = 'a'; UPDATE t SET id = id + 10; INSERT INTO t VALUES (1, '', {BODY} || 'y'); UPDATE t SET id = -id"
    )
    assert "does not carry this value" in pg.error(
        sink=f"{pg.target.jdbc('generate_sink_sql = true')}, Calling {{}}"
    )
    pg.sync()
    assert [len(body) - 2**20 for _, _, body in pg.target.rows()] == [1, 0, 1]
    pg.assert_equal()
    pg.sql("ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET status = 'b'")
    assert pg.sync(sink=f"{pg.target.jdbc('generate_sink_sql = true')}, Calling {{}}") == 6
    pg.assert_equal()


@pytest.mark.differs_on_mysql
def test_a_large_transaction_streams_through_and_commits_whole(mirror, received):
    mirror.sql(
        f"CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT); CREATE TABLE n (n INTEGER); INSERT INTO n VALUES {values((n,) for n in range(150))}"
    )
    sink = f"{mirror.target.jdbc('generate_sink_sql = true')}, Calling {{}}"
    mirror.sync(sink=sink)
    mirror.sql("INSERT INTO t SELECT a.n * 150 + b.n, repeat('x', 1000) FROM n a, n b")
    with mirror.streaming(sink=sink, env="checkpoint.interval = 1"):
        first_seen = wait_until(
            lambda: mirror.target.tables() >= {"t"} and mirror.target.sql("SELECT count(*) FROM t")[0][0]
        )
    assert first_seen == 22_500 and max(batch.data.nbytes for batch in received) < 6e6


def test_a_stream_picks_up_new_tables_and_columns(mirror):
    mirror.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'a')")
    with mirror.streaming(tables=ALL, env="parallelism = 2") as stream:
        wait_until(lambda: stream.done() or mirror.is_equal())
        mirror.sql(
            "CREATE TABLE u (id INTEGER PRIMARY KEY); INSERT INTO u VALUES (1); ALTER TABLE t RENAME COLUMN v TO w"
        )
        wait_until(lambda: stream.done() or mirror.target.all_tables() >= {"u"})
        mirror.sql("INSERT INTO u VALUES (2); INSERT INTO t VALUES (2, 'b')")
        wait_until(
            lambda: (
                stream.done() or (mirror.target.rows("u") == [(1,), (2,)] and len(mirror.target.rows()) == 2)
            )
        )
    assert sum(stream.result().read.values()) == 4
    mirror.assert_equal("t", "u")


def test_a_table_that_is_added_to_the_job_is_copied(mirror):
    mirror.sql(f"{TABLE}; CREATE TABLE u (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1, 'a')")
    mirror.sync()
    mirror.sql("INSERT INTO u VALUES (1); INSERT INTO t VALUES (2, 'b')")
    assert mirror.sync(tables="table-names = [t, u]") == 2
    mirror.assert_equal("t", "u")


def test_a_partitioned_table_is_one_table(pg):
    pg.sql(
        """CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); INSERT INTO t VALUES (1, 'a'), (2, 'b')"""
    )
    pg.sync(tables=ALL)
    pg.sql("CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20); UPDATE t SET id = 11 WHERE id = 1")
    assert (pg.sync(tables=ALL), pg.target.rows()) == (2, [(2, "b"), (11, "a")])
    pg.sql("DROP TABLE low")
    pg.sync(tables=ALL)
    assert (pg.target.rows(), pg.target.tables()) == ([(11, "a")], {"t"})


def test_excluded_tables_are_not_captured(mirror):
    mirror.sql(
        f"{TABLE}; CREATE TABLE tmp_1 (n INTEGER); INSERT INTO t VALUES (1, 'a'); INSERT INTO tmp_1 VALUES (1)"
    )
    assert mirror.sync('exclude_tables = ["tmp_.*"]', tables=ALL) == 1
    mirror.sql("INSERT INTO t VALUES (2, 'b'); DELETE FROM tmp_1")
    assert mirror.sync('exclude_tables = ["tmp_.*"]', tables=ALL) == 1
    assert mirror.target.tables() == {"t"}
