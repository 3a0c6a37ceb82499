"""A first snapshot that is killed goes on, and the mirror ends equal to a source that has changed meanwhile."""

import signal

import pytest

from seatunnel_core.plan.building.planner import plan_job
from seatunnel_core.service import read_state
from tests.connectors.cdc.mirror import ALL
from tests.support.project import wait_until

ROUNDS = "checkpoint.interval = 1, job.retry.times = 0"
AGAIN = "starts again"
DIGITS = " UNION ALL ".join(f"SELECT {n} AS n" for n in range(10))
NUMBERS = f"""(SELECT a.n + 10 * b.n + 100 * c.n + 1000 * d.n AS n
    FROM ({DIGITS}) a, ({DIGITS}) b, ({DIGITS}) c, ({DIGITS}) d) numbers"""
exhaustive = pytest.mark.exhaustive


def fill(mirror):
    """The snapshot is killed in `t`. It has copied `a`, which has no key, and has not begun `z`."""
    mirror.sql(f"""CREATE TABLE a (id INTEGER, v INTEGER); INSERT INTO a VALUES (1, 0), (1, 0), (2, 0);
        CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER); INSERT INTO t SELECT 2 * n, 0 FROM {NUMBERS};
        CREATE TABLE z (id INTEGER PRIMARY KEY, v INTEGER); INSERT INTO z VALUES (1, 0), (2, 0)""")
    mirror.log_whole_rows("a")


def change(mirror, n=1):
    """Of every kind, on both sides of where the copy stands, and across it."""
    mirror.sql(f"""UPDATE a SET v = {n} WHERE id = 2; INSERT INTO a VALUES (3, {n}); DELETE FROM z WHERE id = {n};
        INSERT INTO z VALUES ({n + 2}, 0); UPDATE t SET v = {n} WHERE id % 100 = 0;
        DELETE FROM t WHERE id IN ({10 * n}, {19_000 + 10 * n}); INSERT INTO t VALUES ({-n}, 0), ({30_000 + n}, 0);
        UPDATE t SET id = {40_000 + n} WHERE id = {100 + 2 * n}; UPDATE t SET id = {-10 - n} WHERE id = {19_900 + 2 * n}""")


def kill(mirror, point="before:savepoint:3", env="", options="stop.mode = latest", **named):
    """Returns how many rows are saved."""
    job = mirror.job(options, env=f"{ROUNDS}, {env}", tables=ALL, **named)
    killed = mirror.cli("run", fault=(point, "kill"))
    assert killed.returncode == -signal.SIGKILL and AGAIN not in killed.stderr, killed.stderr
    return read_state(plan_job(job)).savepoint.rows


@pytest.fixture
def finish(caplog):
    """Runs the job to its end, and returns whether it could go on from the savepoint."""

    def run(mirror, env="", **named):
        with caplog.at_level("INFO"):
            mirror.sync(tables=ALL, env=f"job.retry.times = 0, {env}", **named)
        return "resuming the load" in caplog.text and AGAIN not in caplog.text

    return run


def test_the_mirror_is_equal_after_two_kills_and_then_follows_the_log(mirror, finish):
    fill(mirror)
    first = kill(mirror)
    change(mirror)
    assert 3 < first < kill(mirror) < 10_000 and not mirror.target.tables() & {"a", "t", "z"}
    change(mirror, 2)
    assert finish(mirror)
    mirror.assert_equal("a", "t", "z")
    assert mirror.target.tables() == {"a", "t", "z"}
    mirror.sql("UPDATE t SET v = 9 WHERE id = 4")
    assert mirror.sync(tables=ALL) == 2
    mirror.assert_equal("a", "t", "z")


@pytest.mark.parametrize("parallelism", [1, pytest.param(3, marks=exhaustive)])
def test_a_log_of_changes_gets_each_row_once(pg, finish, project, parallelism):
    fill(pg)
    pg.log_whole_rows("t")
    pg.log_whole_rows("z")
    sink = 'LocalFile { path = "out/${table_name}", file_format_type = parquet }'
    named = {"sink": sink, "transform": "RowKindExtractor {}", "env": f"parallelism = {parallelism}"}
    size = "snapshot.split.size = 100"
    assert (
        kill(
            pg,
            "before:savepoint:2" if parallelism > 1 else "before:savepoint:3",
            options=f"stop.mode = latest, {size}",
            **named,
        )
        < 10_000
    )
    change(pg)
    assert finish(pg, options=size, **named)
    for table in "atz":
        net = {}
        for *row, kind in project.parquet(f"out/{table}", "id, v, row_kind"):
            net[tuple(row)] = net.get(tuple(row), 0) + (1 if kind.startswith("+") else -1)
        assert {row: count for row, count in net.items() if count} == pg.both(table)[0][1]


@exhaustive
def test_several_readers_go_on(mirror, finish):
    fill(mirror)
    mirror.sql(f"CREATE TABLE s (id VARCHAR(9) PRIMARY KEY); INSERT INTO s SELECT n FROM {NUMBERS}")
    size = "snapshot.split.size = 100"
    assert kill(mirror, "before:savepoint:2", "parallelism = 2", f"stop.mode = latest, {size}") < 20_000
    change(mirror)
    mirror.sql("DELETE FROM s WHERE id LIKE '%77'; INSERT INTO s VALUES ('new')")
    assert finish(mirror, "parallelism = 2", options=size)
    mirror.assert_equal("a", "s", "t", "z")


@exhaustive
@pytest.mark.parametrize(
    ("mode", "current"),
    [("mirror", "1 = 1"), ("soft_delete", "_deleted_at IS NULL"), ("history", "_valid_to IS NULL")],
)
def test_a_table_mode_ends_with_the_rows_of_the_source(pg, finish, mode, current):
    fill(pg)
    pg.sql("DROP TABLE a")
    sink = pg.target.jdbc(f"table_mode = {mode}")
    assert kill(pg, sink=sink) < 10_000
    pg.sql(
        "UPDATE t SET v = 1 WHERE id % 100 = 0; DELETE FROM t WHERE id % 70 = 0; UPDATE t SET id = -id WHERE id % 90 = 0"
    )
    assert finish(pg, sink=sink)
    assert pg.target.sql(f"SELECT id, v FROM t WHERE {current} ORDER BY id") == pg.origin.rows()


@exhaustive
def test_a_stream_goes_on_while_its_source_changes(mirror, caplog):
    fill(mirror)
    assert kill(mirror, env="job.mode = STREAMING", options="")
    change(mirror)
    with caplog.at_level("INFO"), mirror.streaming(tables=ALL, env="checkpoint.interval = 20") as stream:
        for n in (2, 3, 4):
            change(mirror, n)
        wait_until(lambda: stream.done() or all(map(mirror.is_equal, "atz")))
    stream.result()
    mirror.assert_equal("a", "t", "z")
    assert "resuming the load" in caplog.text and AGAIN not in caplog.text


@exhaustive
@pytest.mark.parametrize(
    "statement",
    [
        "TRUNCATE TABLE t",
        "ALTER TABLE t ADD w INTEGER DEFAULT 5",
        "ALTER TABLE a DROP v; ALTER TABLE a ADD v INTEGER",
    ],
)
def test_ddl_on_a_copied_table_has_the_snapshot_start_again(mirror, finish, caplog, statement):
    fill(mirror)
    kill(mirror)
    mirror.sql(f"{statement}; INSERT INTO t (id, v) VALUES (1, 1)")
    assert not finish(mirror) and AGAIN in caplog.text
    mirror.assert_equal("a", "t", "z")


@exhaustive
def test_a_table_that_is_not_begun_may_be_truncated(mirror, finish):
    fill(mirror)
    kill(mirror)
    mirror.sql("TRUNCATE TABLE z; INSERT INTO z VALUES (7, 7)")
    assert finish(mirror)
    mirror.assert_equal("a", "t", "z")


@exhaustive
def test_a_uuid_key_is_resumed_within_its_table(pg, finish):
    pg.sql(
        f"CREATE TABLE t (id UUID PRIMARY KEY, v INTEGER); INSERT INTO t SELECT md5(n::text)::uuid, n FROM {NUMBERS}"
    )
    assert kill(pg) < 10_000
    pg.sql("UPDATE t SET id = md5(id::text)::uuid WHERE v % 10 = 0; DELETE FROM t WHERE v % 13 = 0")
    assert finish(pg)
    pg.assert_equal()


@exhaustive
def test_an_unsigned_key_is_resumed_within_its_table(my, finish):
    my.sql(f"""CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, v INTEGER);
        INSERT INTO t SELECT 18446744073709500000 + n, n FROM {NUMBERS}""")
    assert kill(my) < 10_000
    my.sql("UPDATE t SET id = v WHERE v % 10 = 0; DELETE FROM t WHERE v % 13 = 0")
    assert finish(my)
    my.assert_equal()


@exhaustive
@pytest.mark.parametrize(("update", "goes_on"), [("v = 1", True), ("id = -1", False)])
def test_a_large_value_that_the_log_leaves_out_is_never_lost(pg, finish, update, goes_on):
    pg.sql(f"""CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER, large TEXT);
        ALTER TABLE t ALTER large SET STORAGE EXTERNAL;
        INSERT INTO t SELECT n, 0, CASE WHEN n IN (0, 9999) THEN repeat('x', 9000) END FROM {NUMBERS}""")
    kill(pg)
    pg.sql(f"UPDATE t SET v = 1 WHERE id = 0; UPDATE t SET {update} WHERE id = 9999")
    assert finish(pg) == goes_on
    pg.assert_equal()


@exhaustive
def test_a_slot_that_is_gone_has_the_snapshot_start_again(pg, finish):
    fill(pg)
    kill(pg)
    pg.sql(f"SELECT pg_drop_replication_slot('{pg.slot}')")
    change(pg)
    assert not finish(pg)
    pg.assert_equal("a", "t", "z")


@exhaustive
def test_a_masked_key_is_in_no_savepoint(pg, finish):
    fill(pg)
    mask = "Mask { hash = [t.id], salt = pepper-and-more-pepper }"
    assert kill(pg, transform=mask) == 10_003
    savepoint = read_state(plan_job(pg.project / "job.conf")).savepoint
    assert [[*source.enumerator["left"].values()] for source in savepoint.sources.values()] == [[None]]
    change(pg)
    assert finish(pg, transform=mask)
    assert len(pg.target.rows()) == len(pg.origin.rows())


@exhaustive
def test_a_job_can_turn_it_off(pg):
    fill(pg)
    job = pg.job("stop.mode = latest", env=f"{ROUNDS}, job.resume = false")
    assert pg.cli("run", fault=("before:gate", "kill")).returncode == -signal.SIGKILL
    assert read_state(plan_job(job)).savepoint is None
