"""Kinds of table and of load, and what is refused."""

import signal

import pytest

from seatunnel_core import run_job
from tests.connectors.clickhouse.databases import ONCE, RETRIED, TREE, named
from tests.core.verify import verifying
from tests.support.certificates import write_certificates
from tests.support.project import fixed_rows
from tests.support.stores import copy_on_workers

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("clickhouse")]


def test_each_entry_of_table_list_is_a_table(project, db, rows):
    db.sql(f"CREATE TABLE $.t (id Int64) {TREE}", "INSERT INTO $.t VALUES (1), (2), (3)")
    entries = "{ table_path = t, filter_query = \"id = 2\" }, { table_path = q, sql = \"SELECT count() > 2 ? 'y' : 'n' AS n FROM t\" }"
    read = rows(db.block(f"table_list = [{entries}]"), env="parallelism = 2")
    assert sorted(read, key=str) == [{"id": 2}, {"n": "y"}]
    for options, message in [
        ("table_list = [{ table_path = t }, { table_path = t }]", "two tables"),
        ('table_list = [{ table_path = t }], filter_query = "id = 2"', "belongs in an entry"),
        ("table_list = [{ table_path = t, partition_list = [1] }]", "not supported"),
    ]:
        assert message in project.error(db.block(options), "Console {}")


@pytest.mark.parametrize(
    "engine",
    ["", pytest.param('table_engine = "ReplacingMergeTree ORDER BY id"', marks=pytest.mark.exhaustive)],
)
def test_verify_reads_it_back_and_repairs_it(db, project, engine):
    sink = db.block(f"table = t, primary_key = [id], fields = [id, name], {engine}")
    project.run(fixed_rows("id = bigint, name = string, more = int", "1, a, 0", "2, b, 0"), sink)
    db.sql("TRUNCATE TABLE $.t", "INSERT INTO $.t VALUES (2, 'B'), (9, 'x')")
    assert verifying.found(project) == verifying.spoiled("unknown")
    assert verifying.found(project, repair=True) == {}
    assert db.rows() == [(1, "a"), (2, "b")]


def test_subtasks_may_run_in_other_processes(db, project, on_workers):
    copy_on_workers(project, on_workers, db.block("table = t, primary_key = id"), db.block("table_path = t"))


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("point", "is_resumed"),
    [("before:savepoint:3", True), ("after:gate", False)],
)
def test_a_killed_load_ends_with_the_last_row_of_each_key(db, project, caplog, point, is_resumed):
    keyed = 'Sql { query = "select n % 30 as id, n from numbers" }'
    env = f"job.resume = true, checkpoint.interval = 10, {ONCE}"
    job = project.job("Numbers { pause = 0.004 }", db.block("table = t, primary_key = id"), keyed, env)
    assert project.cli("run", "-c", "job.conf", fault=(point, "kill")).returncode == -signal.SIGKILL
    with caplog.at_level("INFO"):
        run_job(job)
    assert ("resuming the load" in caplog.text) == is_resumed and "starts again" not in caplog.text
    assert [int(n) for (n,) in db.sql("SELECT n FROM $.t ORDER BY n")] == list(range(70, 100))
    assert db.tables() == ["t"]


def test_a_lightweight_delete_is_a_mutation_where_there_is_a_projection(db, project):
    db.sql(
        f"CREATE TABLE $.t (id Int64, name String, PROJECTION p (SELECT * ORDER BY name)) {TREE}",
        "INSERT INTO $.t VALUES (1, 'a'), (2, 'b')",
    )
    sink = db.block("table = t, primary_key = id, allow_experimental_lightweight_delete = true")
    project.run(named(("DELETE", "1, a")), sink)
    assert db.ids() == [2]


def test_the_last_row_of_a_key_wins(db, project):
    db.sql("CREATE TABLE $.t (id Int64, name String) ENGINE = ReplacingMergeTree ORDER BY id")
    project.run(named(*(f"1, v{n}" for n in range(11))), db.block("table = t, bulk_size = 1"))
    assert db.sql("SELECT name FROM $.t FINAL") == [("v10",)]
    project.run(
        named("1, a", "2, a", "2, b"),
        db.block("table = t, primary_key = id, support_upsert = true"),
        env="parallelism = 2",
    )
    assert db.rows() == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("delete", ["true", "false"])
def test_either_kind_of_delete_applies_changes_to_an_existing_table(db, project, delete):
    sink = db.block(f"table = t, primary_key = id, allow_experimental_lightweight_delete = {delete}")
    db.sql(
        f"CREATE TABLE $.t (id Int64, name String) {TREE}",
        "INSERT INTO $.t VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd')",
    )
    changes = [
        ("UPDATE_BEFORE", "1, a"),
        ("UPDATE_AFTER", "1, A"),
        ("DELETE", "2, null"),
        ("UPDATE_BEFORE", "3, c"),
        ("UPDATE_AFTER", "5, c"),
    ]
    project.run(named(*changes, "7, x", ("DELETE", "7, x"), "8, x", "8, y"), sink)
    assert db.rows() == [(1, "A"), (4, "d"), (5, "c"), (8, "y")]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (f"(id Int64, nam String) {TREE}", "", "Did you mean 'nam'?"),
        ("(id Int64, name String) ENGINE = Memory", "", "Set is_exactly_once = false"),
        ("(id Int64, name String) ENGINE = Memory", "primary_key = id", "cannot be changed by key"),
        (None, "sharding_key = id", "not supported"),
    ],
)
def test_a_target_that_does_not_fit_is_refused(db, project, table, options, message):
    db.sql(f"CREATE TABLE $.t {table}" if table else "SELECT 1")
    assert message in project.error(named("1, a"), db.block(f"table = t, {options}"))


def test_other_engines_are_written_at_least_once(db, project):
    db.sql("CREATE TABLE $.t (id Int64, name String DEFAULT 'unset') ENGINE = Memory")
    project.run(named("1, a"), db.block("table = t, fields = [id], is_exactly_once = false"))
    assert db.rows() == [(1, "unset")]


@pytest.mark.parametrize("ending", [b"", b"Code: 241. DB::Exception: Memory limit exceeded"])
def test_an_answer_that_breaks_off_is_read_again_then_an_error(db, server, project, ending):
    cut = []

    def break_off(request):
        status, body, headers = server.send(request)
        if b"ArrowStream" in request.body:
            cut.append(body := body[:-8] + ending)
        return status, body, headers

    with server.behind(break_off) as url:
        error = project.error(db.block('sql = "SELECT 1 AS id"', host=url), db.block(), env=RETRIED)
    assert "broke off" in error
    assert (len(cut), db.tables()) == (2, [])


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_connection_faults_say_what_to_change(db, server, project, rows):
    query, (authority, certificate) = 'sql = "SELECT 1 AS n"', write_certificates(project.folder)
    assert "refuses the login" in project.error(db.block(query, password="wrong"), "Console {}")
    assert "Check the names" in project.error(db.block("table_path = nowhere"), "Console {}")
    with server.behind(certificate=certificate) as url:
        assert "tls_ca_path" in project.error(db.block(query, host=url), "Console {}")
        assert rows(db.block(query, host=url, tls_ca_path=str(authority))) == [{"n": 1}]
        assert rows(db.block(query, host=url, tls_verify_certificate=False)) == [{"n": 1}]
    with server.behind(lambda request: None) as url:
        assert "cannot reach" in project.error(db.block(query, host=url), "Console {}", env=RETRIED)
        assert rows(db.block(query, host=f"{url},{server.url}")) == [{"n": 1}]


def test_a_1x_job_writes_its_fields(db, project):
    output = db.block(
        "table = t, fields = [raw_message], retry = 3, retry_codes = [209], clickhouse.socket_timeout = 50000"
    )
    run_job(
        project.write(
            "old.conf",
            f"spark {{}}\ninput {{ fake {{}} }}\nfilter {{}}\noutput {{ {output.replace('Click', 'click')} }}",
        )
    )
    assert len(db.sql("SELECT raw_message FROM $.t")) == 3


def test_a_query_names_the_tables_that_it_reads(db, project):
    plan = project.plan(db.block('sql = "WITH w AS (SELECT 1) SELECT * FROM a, other.b, w"'), "Console {}")
    source = plan.sources[0]
    assert [d.key for d in source.plugin.get_datasets(source.output_tables[0])] == [
        (db.name, "a"),
        ("other", "b"),
    ]
