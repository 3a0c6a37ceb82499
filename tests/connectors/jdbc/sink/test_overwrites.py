"""A large overwrite swaps in a successor, and nobody can tell that from a delete and an insert."""

import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from seatunnel_core import SeaTunnelError, run_job
from tests.connectors.jdbc.databases import Database
from tests.servers.mysql import MariaDb, MySql, serve_mysql
from tests.support.project import wait_until

pytestmark = pytest.mark.server

ROWS = 6000
SUMMARY = "SELECT count(*), min(note), max(note) FROM {}"
NEW, OLD = [(ROWS, "new", "new")], [(2, "old", "old")]


def overwrite(project, db, lines=None, options="", env=""):
    lines = lines or (f"{n},new,{n % 7}" for n in range(ROWS))
    (project / "in.csv").write_text("".join(f"{line}\n" for line in lines))
    source = "LocalFile { path = in.csv, file_format_type = csv, schema.fields { id = int, note = string, kind = int } }"
    sink = db.jdbc(f"table = t, primary_keys = [id], data_save_mode = DROP_DATA, {options}")
    return run_job(project.job(source, sink, env=f"job.retry.times = 0, {env}"))


def create(db, more=""):
    db.sql(f"CREATE TABLE t (kind INT, id INT PRIMARY KEY, note VARCHAR(9) NOT NULL{more})")
    db.sql("INSERT INTO t (id, note) VALUES (-1, 'old'), (-2, 'old')")


def storage(db):
    """It differs after a swap."""
    if db.kind == "postgres":
        return db.sql("SELECT 't'::regclass::oid")
    view = "innodb_sys_tables" if db.kind == "mariadb" else "innodb_tables"
    return db.sql(f"SELECT table_id FROM information_schema.{view} WHERE name = '{db.name}/t'")


def definition(db):
    if db.kind != "postgres":
        return db.sql("SHOW CREATE TABLE t")
    command = [
        db.server.programs / "pg_dump",
        "--schema-only",
        "--exclude-table=_seatunnel*",
        db.server.url(db.name),
    ]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [line for line in lines if "restrict" not in line]


@pytest.fixture(scope="session")
def mariadb_with_no_log():
    yield from serve_mysql(MariaDb, "MariaDB", capture=False)


@pytest.fixture(scope="session")
def mysql_with_no_log():
    for server in serve_mysql(MySql, "MySQL", capture=False):
        # As by default. Otherwise only an altered table names its tablespace, so a successor looks unlike it.
        server.sql("SET GLOBAL innodb_file_per_table = ON")
        yield server


@pytest.fixture(params=["postgres", "mariadb", pytest.param("mysql", marks=pytest.mark.exhaustive)])
def swapping(request):
    kind = request.param
    return Database(kind, request.getfixturevalue(kind if kind == "postgres" else f"{kind}_with_no_log"))


def test_all_that_stands_on_the_table_stays(project, swapping):
    db = swapping
    create(db, ", origin VARCHAR(9) DEFAULT 'job'")
    db.sql("CREATE INDEX by_kind ON t (kind, note); CREATE VIEW v AS SELECT id, note FROM t")
    before, place = definition(db), storage(db)
    overwrite(project, db)
    assert storage(db) != place and definition(db) == before
    assert db.sql(SUMMARY.format("v")) == NEW and db.tables() == {"t", "v"}
    assert db.sql("SELECT * FROM t WHERE id = 10") == [(3, 10, "new", "job")]


def test_a_table_of_the_same_server_is_swapped_in_too(project, swapping):
    """The sink goes by the size of the first batch, so the source must not begin with a small one."""
    db = swapping
    create(db)
    overwrite(project, db)
    db.sql("CREATE TABLE s AS SELECT * FROM t; UPDATE t SET note = 'old'")
    place = storage(db)
    project.run(db.jdbc("table_path = s"), db.jdbc("table = t, data_save_mode = DROP_DATA"))
    assert storage(db) != place and db.sql(SUMMARY.format("t")) == NEW


@pytest.mark.parametrize("env", ["", "bad_rows.path = rejected"], ids=["renamed", "copied"])
def test_so_does_all_that_postgres_has_besides(project, pg, env):
    role = f"analyst_{pg.name}"
    pg.sql(f"""
        CREATE ROLE {role}; CREATE SCHEMA stages; CREATE DOMAIN short AS text CHECK (length(VALUE) < 9);
        CREATE TABLE t (id serial CONSTRAINT "the key" PRIMARY KEY, gone int, note short COLLATE "POSIX" NOT NULL,
            kind int CONSTRAINT small CHECK (kind < 7), twice int GENERATED ALWAYS AS (id * 2) STORED,
            CONSTRAINT pair UNIQUE (id, kind)) WITH (fillfactor = 80);
        ALTER TABLE t DROP gone, ALTER kind SET STATISTICS 7, ALTER kind SET (n_distinct = 7), CLUSTER ON pair,
            REPLICA IDENTITY USING INDEX "the key";
        CREATE INDEX lowered ON t (lower(note) DESC) INCLUDE (kind) WITH (fillfactor = 70) WHERE kind > 1;
        COMMENT ON TABLE t IS 'it''s; t'; COMMENT ON COLUMN t.note IS 'n'; COMMENT ON INDEX lowered IS 'i';
        COMMENT ON CONSTRAINT small ON t IS 'c';
        CREATE VIEW v WITH (security_barrier) AS SELECT id, note FROM t GROUP BY id; CREATE VIEW w AS TABLE v;
        GRANT SELECT ON t, v TO {role} WITH GRANT OPTION; GRANT UPDATE (note) ON t TO PUBLIC;
        ALTER DEFAULT PRIVILEGES GRANT DELETE ON TABLES TO {role}""")
    before, place = definition(pg), storage(pg)
    overwrite(project, pg, options="staging_schema = stages" if env else "", env=env)
    pg.sql("DROP TABLE IF EXISTS stages._seatunnel_commits")
    assert storage(pg) != place and definition(pg) == before
    assert pg.sql(SUMMARY.format("w")) == NEW
    assert pg.sql("INSERT INTO t (note) VALUES ('x') RETURNING id, twice") == [(ROWS, 2 * ROWS)]
    assert pg.sql("SELECT count(*) FROM pg_stats WHERE tablename = 't'") == [(4,)]


def test_a_snapshot_from_before_the_swap_never_finds_the_table_empty(project, swapping):
    db = swapping
    create(db)
    db.sql("CREATE TABLE other (n INT)")
    with db.server.connect(db.name) as reader:
        cursor = reader.cursor()
        cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ" if db.kind == "postgres" else "BEGIN")
        cursor.execute("SELECT * FROM other")
        overwrite(project, db)
        cursor.execute(SUMMARY.format("t"))
        assert list(cursor.fetchall()) == (NEW if db.kind == "postgres" else OLD)
    assert db.sql(SUMMARY.format("t")) == NEW and db.tables() == {"t", "other"}


def test_a_long_reader_keeps_its_rows_and_does_not_hold_the_load_up(project, swapping):
    db = swapping
    create(db)
    place = storage(db)
    with db.server.connect(db.name) as reader:
        cursor = reader.cursor()
        cursor.execute(
            "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            if db.kind == "postgres"
            else "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"
        )
        cursor.execute("BEGIN")
        cursor.execute(SUMMARY.format("t"))
        overwrite(project, db)
        cursor.execute(SUMMARY.format("t"))
        assert list(cursor.fetchall()) == (OLD if db.kind == "postgres" else NEW)
    assert (db.sql(SUMMARY.format("t")), storage(db), db.tables()) == (NEW, place, {"t"})


def test_busy_readers_of_a_view_see_the_old_rows_or_the_new(project, swapping):
    db = swapping
    create(db)
    db.sql("CREATE VIEW v AS SELECT * FROM t")
    seen, stop, place = set(), threading.Event(), storage(db)

    def read():
        with db.server.connect(db.name) as reader:
            cursor = reader.cursor()
            while not stop.wait(0.001):
                try:
                    cursor.execute(SUMMARY.format("v"))
                    seen.add(cursor.fetchone())
                except Exception as error:
                    seen.add(repr(error))

    reader = threading.Thread(target=read)
    reader.start()
    try:
        overwrite(project, db)
        time.sleep(0.1)
    finally:
        stop.set()
        reader.join()
    assert seen == {*OLD, *NEW} and storage(db) != place


def test_the_last_row_of_a_repeated_key_wins(project, swapping):
    create(swapping)
    overwrite(project, swapping, [f"{n},{'new' if n >= 0 else 'x'},1" for n in range(ROWS)] + ["5,last,1"])
    assert swapping.sql("SELECT count(*), max(CASE WHEN id = 5 THEN note END) FROM t") == [(ROWS, "last")]
    assert swapping.tables() == {"t"}


def test_a_refused_row_is_named_and_the_old_rows_stay(project, swapping):
    create(swapping)
    swapping.sql("CREATE UNIQUE INDEX kinds ON t (kind)")
    with pytest.raises(SeaTunnelError, match="row 5501: "):
        overwrite(project, swapping, [f"{n},new,{n % 5500}" for n in range(ROWS)])
    assert (swapping.sql(SUMMARY.format("t")), swapping.tables()) == (OLD, {"t"})


def test_a_value_that_the_frozen_stage_refuses_is_named(project, pg):
    pg.sql(
        "CREATE DOMAIN short AS text CHECK (VALUE <> 'x'); CREATE TABLE t (id int PRIMARY KEY, note short, kind int)"
    )
    with pytest.raises(SeaTunnelError, match=r"column 'note', .*in.csv line 5001"):
        overwrite(project, pg, [f"{n},{'x' if n == 5000 else 'new'},1" for n in range(ROWS)])
    assert (pg.rows(), pg.tables()) == ([], {"t"})


IN_THE_WAY = [
    "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'; CREATE TRIGGER g AFTER INSERT ON t EXECUTE FUNCTION f()",
    "CREATE TABLE child (id int REFERENCES t)",
    "CREATE POLICY p ON t USING (true)",
    "CREATE PUBLICATION p FOR TABLE t",
    "CREATE PUBLICATION p FOR ALL TABLES",
    "CREATE MATERIALIZED VIEW m AS TABLE t",
    "CREATE FUNCTION f() RETURNS SETOF t LANGUAGE sql AS 'TABLE t'",
    "CREATE INDEX i ON t (lower(note)); ALTER INDEX i ALTER 1 SET STATISTICS 7",
    "CREATE STATISTICS s ON id, kind FROM t",
    "ALTER TABLE t ALTER id ADD GENERATED BY DEFAULT AS IDENTITY",
]


@pytest.mark.parametrize("statement", IN_THE_WAY)
def test_what_cannot_be_handed_over_keeps_the_table_in_its_place(project, pg, statement):
    create(pg)
    pg.sql(statement)
    place = storage(pg)
    overwrite(project, pg)
    assert (pg.sql(SUMMARY.format("t")), storage(pg)) == (NEW, place)


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW SET NEW.kind = 1",
        "CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES t (id))",
        None,
    ],
)
@pytest.mark.server("mariadb")
def test_so_it_does_in_mariadb_as_does_a_binary_log(project, request, statement):
    db = Database("mariadb", request.getfixturevalue("mariadb_with_no_log" if statement else "mariadb"))
    create(db)
    db.sql(statement or "SELECT 1")
    place = storage(db)
    overwrite(project, db)
    assert (db.sql(SUMMARY.format("t")), storage(db)) == (NEW, place)


def decide_an_overwrite(project, db):
    create(db)
    overwrite(project, db)
    db.sql("UPDATE t SET note = 'old'")
    project.cli("run", "-c", "job.conf", fault=("after:decide", "kill"))
    assert db.sql(SUMMARY.format("t")) == [(ROWS, "old", "old")]


@pytest.mark.parametrize("change", ["", "CREATE INDEX late ON t (note)"])
def test_a_decided_swap_is_finished_by_the_next_run_and_loses_no_later_change(project, swapping, change):
    db = swapping
    decide_an_overwrite(project, db)
    db.sql(change or "SELECT 1")
    before = definition(db)
    assert project.cli("state", "recover", "-c", "job.conf").returncode == 0
    assert (db.sql(SUMMARY.format("t")), definition(db), db.tables()) == (NEW, before, {"t"})


@pytest.mark.parametrize(
    "change", ["COMMENT ON COLUMN t.note IS 'late'", "ALTER TABLE t ALTER note SET STORAGE MAIN"]
)
def test_nor_one_to_a_column_of_postgres(project, pg, change):
    decide_an_overwrite(project, pg)
    pg.sql(change)
    before = definition(pg)
    assert project.cli("state", "recover", "-c", "job.conf").returncode == 0
    assert (pg.sql(SUMMARY.format("t")), definition(pg)) == (NEW, before)


def test_a_number_that_was_given_out_during_the_load_is_not_given_again(project, mariadb_with_no_log):
    db = Database("mariadb", mariadb_with_no_log)
    db.sql("CREATE TABLE t (kind INT, id INT AUTO_INCREMENT PRIMARY KEY, note VARCHAR(9))")
    overwrite(project, db)
    project.cli("run", "-c", "job.conf", fault=("after:decide", "kill"))
    db.sql("INSERT INTO t (id) VALUES (900000)")
    place = storage(db)
    assert project.cli("state", "recover", "-c", "job.conf").returncode == 0
    assert db.sql("INSERT INTO t () VALUES () RETURNING id") == [(900001,)] and storage(db) != place


def test_a_stale_list_of_snapshots_is_not_believed(project, mariadb_with_no_log):
    """The server does not renew it for as long as a monitor keeps reading it."""
    db = Database("mariadb", mariadb_with_no_log)
    create(db)
    db.sql("CREATE TABLE other (n INT)")
    stop = threading.Event()
    with db.server.connect(db.name) as monitor, db.server.connect(db.name) as reader:

        def watch():
            while not stop.wait(0.005):
                monitor.cursor().execute("SELECT * FROM information_schema.innodb_trx")

        watching = threading.Thread(target=watch)
        watching.start()
        try:
            time.sleep(0.05)
            cursor = reader.cursor()
            cursor.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT")
            overwrite(project, db)
        finally:
            stop.set()
            watching.join()
        cursor.execute(SUMMARY.format("t"))
        assert list(cursor.fetchall()) == OLD
    assert db.sql(SUMMARY.format("t")) == NEW


def test_another_job_goes_on_topping_up_a_table_that_was_swapped(project, pg):
    create(pg)
    pg.sql("CREATE TABLE s (LIKE t INCLUDING ALL); INSERT INTO s VALUES (1, 9001, 'top')")
    top_up = project.job(pg.jdbc("table_path = s, cursor_column = id"), pg.jdbc("table = t"), name="top_up")
    run_job(top_up)
    for _ in range(2):
        place = storage(pg)
        overwrite(project, pg)
        assert storage(pg) != place
    pg.sql("INSERT INTO s VALUES (1, 9002, 'top')")
    run_job(top_up)
    assert pg.sql("SELECT max(id) FROM t") == [(9002,)]


@pytest.mark.parametrize(("read", "swaps"), [("t", False), ("v", False), ("other", True)])
def test_a_table_that_another_job_is_still_to_read_is_not_swapped(project, pg, read, swaps):
    create(pg)
    pg.sql("""
        CREATE VIEW v AS TABLE t; CREATE TABLE other AS TABLE t;
        CREATE FUNCTION gate() RETURNS int LANGUAGE sql AS 'SELECT 1 FROM pg_advisory_xact_lock_shared(7)'""")
    tables = f'table_list = [{{ table_path = first, query = "SELECT gate() AS n FROM other" }}, {{ table_path = {read} }}]'
    reading = project.job(pg.jdbc(tables), "Console {}", name="reader", env="job.retry.times = 0")
    place = storage(pg)
    with ThreadPoolExecutor(1) as pool, pg.server.connect(pg.name) as gate:
        gate.execute("SELECT pg_advisory_lock(7)")
        reader = pool.submit(run_job, reading)
        wait_until(lambda: pg.sql("SELECT 1 FROM pg_locks WHERE objid = 7 AND NOT granted"))
        overwrite(project, pg)
    assert sorted(reader.result().read.values()) == [2, 2]
    assert (storage(pg) != place, pg.sql(SUMMARY.format("t"))) == (swaps, NEW)


def test_fast_load_can_be_turned_off(project, swapping):
    create(swapping)
    place = storage(swapping)
    overwrite(project, swapping, options="fast_load = false")
    assert (swapping.sql(SUMMARY.format("t")), storage(swapping)) == (NEW, place)
