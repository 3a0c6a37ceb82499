"""Commits that are cut short, repeated or raced."""

import itertools
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from seatunnel_core import SeaTunnelError, run_job
from tests.connectors.clickhouse.databases import ONCE, RETRIED, TREE, named
from tests.support.project import FAILING_ASSERT
from tests.support.proxy import proxy_to

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("clickhouse")]


WINDOW = "SETTINGS non_replicated_deduplication_window = 100"
VIEW = f"CREATE MATERIALIZED VIEW $.seen {TREE} {WINDOW} AS SELECT id FROM $.t"


def once(server, is_due, instead):
    """A proxy that answers the first request that `is_due` with `instead`."""
    pending = [instead]
    return server.behind(lambda r: pending.pop()(r) if pending and is_due(r.body) else server.send(r))


@contextmanager
def copy_cut_short(db, project, *, is_copied, sink=""):
    """Leaves a commit that ended just before or just after its insert. Yields the job."""
    window = "SETTINGS non_replicated_deduplication_window = 2"
    db.sql(f"CREATE TABLE $.t (id Int64, name String) {TREE} {window}", VIEW)
    insert = f"INSERT INTO `{db.name}`.`t`".encode()
    with once(
        db.server, lambda body: body.startswith(insert), lambda r: is_copied and db.server.send(r) and None
    ) as url:
        job = project.job(named("1, a"), db.block(f"table = t, {sink}", host=url), env=ONCE)
        with pytest.raises(SeaTunnelError, match="cannot reach"):
            run_job(job)
        yield job


@pytest.mark.parametrize("views", [[], [VIEW]], ids=["moved", "copied"])
def test_rows_that_look_alike_are_all_kept(db, project, views):
    db.sql(f"CREATE TABLE $.t (id Int64, name String) {TREE} {WINDOW}", *views)
    for _ in range(2):
        project.run(named("1, a", "1, a"), db.block("table = t, bulk_size = 1"), env="parallelism = 2")
    assert len(db.rows()) == 8


@pytest.mark.parametrize(
    ("views", "options", "expected"),
    [
        ([], "", [(1, "new"), (1, "old"), (2, "new"), (3, "old")]),
        ([VIEW], "", [(1, "new"), (1, "old"), (2, "new"), (3, "old")]),
        ([], "data_save_mode = DROP_DATA", [(1, "new"), (2, "new")]),
        ([VIEW], "data_save_mode = DROP_DATA", [(1, "new"), (2, "new")]),
        ([VIEW], "primary_key = id, support_upsert = true", [(1, "new"), (2, "new"), (3, "old")]),
    ],
)
def test_a_commit_survives_the_loss_of_each_reply(db, server, project, views, options, expected):
    db.sql(
        f"CREATE TABLE $.t (id Int64, name String) {TREE} PARTITION BY id {WINDOW}",
        "INSERT INTO $.t VALUES (1, 'old'), (3, 'old')",
        *views,
    )
    lost = []

    def lose_each_once(request):
        reply, statement = server.send(request), request.body
        is_commit = (
            f"`{db.name}`.`t`".encode() in statement
            or b"COMMENT" in statement
            or b"DROP PARTITION" in statement
        )
        if (
            is_commit
            and not statement.startswith((b"CREATE", b"DESCRIBE", b"SELECT"))
            and statement not in lost
        ):
            lost.append(statement)
            return None
        return reply

    with server.behind(lose_each_once) as url:
        project.run(
            named("1, new", "2, new"),
            db.block(f"table = t, {options}", host=url),
            env="job.retry.times = 9, job.retry.interval.seconds = 0",
        )
    assert lost
    assert db.rows() == expected
    assert not views or sorted(db.sql("SELECT toInt32(id) FROM $.seen")) == [(1,), (2,)]
    assert not [name for name in db.tables() if name.startswith("_")]


@pytest.mark.parametrize("views", [[], [VIEW]], ids=["moved", "copied"])
@pytest.mark.parametrize("stale", range(4))
def test_a_stale_answer_about_the_stage_loses_no_row(db, server, project, views, stale):
    db.sql(f"CREATE TABLE $.t (id Int64, name String) {TREE} {WINDOW}", *views)
    listings = itertools.count()
    with once(
        server,
        lambda body: b"_partition_id" in body and next(listings) == stale,
        lambda _: (200, b"", {}),
    ) as url:
        sink = db.block(host=url)
        result = project.cli("run", "-c", project.job(named("1, a", "2, b"), sink, env=ONCE))
        assert project.cli("state", "recover", "-c", project / "job.conf").returncode == 0
    assert db.ids() == [1, 2] or (db.ids() == [] and "rows were staged" in result.stderr)


def test_a_copy_from_a_replica_that_lacks_rows_is_not_taken_as_done(db, server, project):
    db.sql(f"CREATE TABLE $.t (id Int64, name String) {TREE} {WINDOW}", VIEW)

    def from_an_empty_stage(request):
        assert "select_sequential_consistency=1" in request.path
        stage = re.search(rb"FROM (\S+)", request.body)[1]
        db.sql(f"CREATE TABLE $.behind AS {stage.decode()}")
        request.body = request.body.replace(stage, f"{db.name}.behind".encode())
        return server.send(request)

    with once(
        server, lambda body: b"ORDER BY _seatunnel_row" in body and b"INSERT" in body, from_an_empty_stage
    ) as url:
        job = project.job(named("1, a"), db.block(host=url), env=ONCE)
        with pytest.raises(SeaTunnelError, match="lacks some of the staged rows"):
            run_job(job)
        assert project.cli("state", "recover", "-c", job).returncode == 0
    assert db.ids() == [1]


@pytest.mark.parametrize(("is_copied", "advice"), [(False, None), (True, 0), (True, 1)])
def test_a_copy_whose_token_is_forgotten_is_not_repeated_unasked(db, project, is_copied, advice):
    with copy_cut_short(db, project, is_copied=is_copied) as job:
        db.sql(*(f"INSERT INTO $.t VALUES ({n}, 'other')" for n in range(2, 7)))
        result = project.cli("state", "recover", "-c", job)
        if is_copied:
            assert "no longer remembers" in result.stderr
            db.sql(re.findall(r"run (ALTER TABLE .*?')\.", result.stderr)[advice])
            result = project.cli("state", "recover", "-c", job)
    assert (result.returncode, db.ids().count(1)) == (0, 2 if advice else 1)


def test_a_replicated_table_forgets_a_token_with_time(db, project, monkeypatch):
    """The embedded engine has no Keeper, so a plain table stands in for one that is replicated."""
    with copy_cut_short(db, project, is_copied=True) as job:
        db.sql("INSERT INTO $.t VALUES (2, 'other')")
        monkeypatch.setattr("seatunnel_connectors.clickhouse.target.TableInfo.is_local_tree", False)
        [(stage, comment)] = db.sql(
            "SELECT name, comment FROM system.tables WHERE database = '$' AND comment != ''"
        )
        earlier = re.sub(r"\d{10}", lambda seconds: str(int(seconds[0]) - 3600), comment)
        db.sql(f"ALTER TABLE $.{stage} MODIFY COMMENT '{earlier}'")
        with pytest.raises(SeaTunnelError, match="no longer remembers"):
            run_job(job)


@pytest.mark.parametrize("kind", ["exchanged", "new", "truncated"])
def test_two_overwrites_at_once_leave_one_load(db, server, project, kind):
    if kind != "new":
        db.sql(f"CREATE TABLE $.t (id Int64, name String) {TREE} {WINDOW}", *[VIEW] * (kind == "truncated"))
    sink, rival = "table = t, data_save_mode = DROP_DATA", []
    has_met = threading.Event()

    def watch(request):
        reply = server.send(request)
        if b"_seatunnel_replacing_" in request.body and reply[1]:
            has_met.set()
        return reply

    def let_the_rival_in(request):
        job = project.job(named("2, b"), db.block(sink, host=watched), name="rival")
        rival.append(pool.submit(run_job, job))
        rival[0].add_done_callback(lambda _: has_met.set())
        has_met.wait(60)
        return server.send(request)

    publishes = re.compile(rf"EXCHANGE|RENAME|INSERT INTO `{db.name}`.`t`".encode()).match
    with (
        ThreadPoolExecutor(1) as pool,
        server.behind(watch) as watched,
        once(server, publishes, let_the_rival_in) as url,
    ):
        project.run(named("1, a"), db.block(sink, host=url), env=ONCE)
        rival[0].result()
    assert db.ids() in ([1], [2]) and not [name for name in db.tables() if name.startswith("_")]


@pytest.mark.parametrize("engine", ["MergeTree", "ReplacingMergeTree"])
def test_a_job_that_reads_and_overwrites_a_table_keeps_a_rivals_rows(db, server, project, engine):
    db.sql(f"CREATE TABLE $.t ENGINE = {engine} ORDER BY id AS SELECT toInt64(1) AS id")

    def add_a_row(request):
        db.sql("INSERT INTO $.t VALUES (2)")
        return server.send(request)

    with once(server, lambda body: body.startswith(b"CREATE TABLE"), add_a_row) as url:
        sink = db.block("table = t, data_save_mode = DROP_DATA", host=url)
        project.run(db.block("table_path = t", host=url), sink, env=RETRIED)
    assert sorted(db.ids()) == [1, 2]


def test_an_overwrite_that_died_keeps_its_rivals_out_until_it_is_settled(db, project):
    sink = "data_save_mode = DROP_DATA"
    with copy_cut_short(db, project, is_copied=False, sink=sink) as job:
        rival = named("2, b"), db.block(f"table = t, {sink}, socket_timeout_ms = 1")
        assert "another job is replacing" in project.error(*rival, env=ONCE, name="rival")
        assert project.cli("state", "recover", "--abandon", "-c", job).returncode == 0
    project.run(*rival, name="rival")
    assert db.ids() == [2]


def test_a_slow_query_is_waited_for_and_a_silent_connection_is_not(db, server, project, rows):
    """The embedded engine does not know a request's id, so the proxy says what is running."""
    running, asked = [], threading.Event()

    def slow(request):
        if b"system.processes" in request.body:
            asked.set()
            return 200, b"%d\n" % any(query_id.encode() in request.body for query_id in running), {}
        if b"ArrowStream" in request.body:
            running.append(re.search(r"query_id=([\w-]+)", request.path)[1])
            asked.wait(60)
        return server.send(request)

    query = 'sql = "SELECT 1 AS n", socket_timeout_ms = 1000'
    with server.behind(slow) as url:
        assert rows(db.block(query, host=url), env=ONCE) == [{"n": 1}]
    with proxy_to(server) as proxy:
        proxy.on_request = lambda data: b"ArrowStream" in data and proxy.silence()
        source = db.block(query, host=f"{server.host}:{proxy.port}")
        assert "(TimeoutError)" in project.error(source, "Console {}", env=ONCE)


def test_a_copy_into_more_partitions_than_are_remembered_is_refused(db, project):
    window = "SETTINGS non_replicated_deduplication_window = 2"
    db.sql(f"CREATE TABLE $.t (id Int64, name String) {TREE} PARTITION BY (id % 10, name) {window}", VIEW)
    project.run(named("1, a", "2, a", "12, a"), db.block())
    assert "reach 3 partitions" in project.error(named("3, a", "4, a", "5, a"), db.block())
    assert sorted(db.ids()) == [1, 2, 12]


def test_a_lost_reply_to_a_staging_insert_repeats_no_row(db, server, project):
    inserts = itertools.count()

    def lose_the_first(request):
        reply = server.send(request)
        return None if request.body.startswith(b"INSERT") and not next(inserts) else reply

    with server.behind(lose_the_first) as url:
        project.run(named("1, a"), db.block(host=url), env=RETRIED)
    assert (db.rows(), next(inserts)) == ([(1, "a")], 2)


@pytest.mark.parametrize(
    ("views", "mode"),
    [
        ([], "data_save_mode = DROP_DATA"),
        ([VIEW], "data_save_mode = DROP_DATA"),
        ([], "schema_save_mode = RECREATE_SCHEMA"),
    ],
)
def test_a_failed_overwrite_keeps_the_old_rows(db, project, views, mode):
    db.sql(
        f"CREATE TABLE $.t (id Int64, name String, CONSTRAINT small CHECK id < 9) {TREE} {WINDOW}",
        "INSERT INTO $.t VALUES (1, 'old')",
        *views,
    )
    sink = db.block(f"table = t, {mode}, clickhouse.config {{ max_table_size_to_drop = 1 }}")
    assert "MAX_ROW" in project.error(named("2, new"), f"{sink}\n{FAILING_ASSERT}")
    if "DROP" in mode:
        assert "small" in project.error(named("2, new", "10, private"), sink)
    assert db.rows() == [(1, "old")]
    project.run(db.block("sql = \"SELECT 1 AS id, 'a' AS name WHERE 0\""), sink)
    assert db.rows() == []
    db.sql("INSERT INTO $.t VALUES (3, 'later')")
    (project / "empty").mkdir()
    project.run("LocalFile { path = empty, file_format_type = parquet }", sink)
    assert db.rows() == []
    assert not [name for name in db.tables() if name.startswith("_")]
