"""Rows and columns that a snapshot or a log does not show by itself."""

import pytest

from seatunnel_connectors.jdbc.dialects.postgres.reading import PostgresReader
from tests.connectors.cdc.mirror import ALL, TABLE, Mirror, advice_in
from tests.connectors.jdbc.databases import Database
from tests.servers.mysql import MariaDb, MySql, MySql80
from tests.support.project import wait_until

pytestmark = pytest.mark.server

PARTITIONED = f"{TABLE} PARTITION BY LIST (id); CREATE TABLE p1 PARTITION OF t FOR VALUES IN (1)"
READER = "SELECT, RELOAD, REPLICATION SLAVE, REPLICATION CLIENT"


def reader_of(my, grants=READER):
    user = f"reader_{my.origin.name}"
    my.sql(f"CREATE USER {user} IDENTIFIED BY 'marker'; GRANT {grants} ON *.* TO {user}")
    return {"user": user, "password": "marker"}


def made(number):
    return f"CREATE TABLE p{number} PARTITION OF t FOR VALUES IN ({number}); INSERT INTO t VALUES ({number}, 'new')"


def attached(number):
    return f"ALTER TABLE t ATTACH PARTITION p{number} FOR VALUES IN ({number})"


def test_partitions_come_and_go(any_pg):
    pg = any_pg
    pg.sql(f"{PARTITIONED}; INSERT INTO t VALUES (1, 'a')")
    pg.sync()
    for script in (
        f"CREATE TABLE p2 (LIKE t INCLUDING ALL); INSERT INTO p2 VALUES (2, 'b'); {attached(2)}",
        f"ALTER TABLE t DETACH PARTITION p2; UPDATE p2 SET v = 'apart'; {attached(2)}",
        "ALTER TABLE t DETACH PARTITION p2",
        f"{made(3)}; DROP TABLE p3",
        f"{made(4)}; TRUNCATE p4",
    ):
        pg.sql(script)
        pg.sync()
        assert pg.is_equal(), script
    pg.sql(f"CREATE TABLE p5 (LIKE t INCLUDING ALL); {attached(5)}; {made(6)}")
    assert pg.sync() == 1  # neither brought rows with it
    pg.sql("INSERT INTO t VALUES (5, 'e')")
    assert pg.sync() == 1
    pg.assert_equal()


def test_a_partition_is_not_captured_beside_its_parent(pg, caplog):
    pg.sql(f"{PARTITIONED}; CREATE TABLE p2 (LIKE t INCLUDING ALL); INSERT INTO p2 VALUES (2, 'b')")
    assert "Capture only the parent" in pg.error(tables="table-names = [t, p1]")
    pg.sync(tables=ALL)
    pg.sql(attached(2))
    pg.sync(tables=ALL)
    assert "p2 is gone" in caplog.text
    pg.assert_equal()


def test_a_table_with_a_foreign_partition_is_refused(pg):
    pg.sql(
        """CREATE TABLE t (id int) PARTITION BY LIST (id); CREATE FOREIGN DATA WRAPPER w;
        CREATE SERVER s FOREIGN DATA WRAPPER w; CREATE FOREIGN TABLE far PARTITION OF t DEFAULT SERVER s"""
    )
    assert "far is a foreign table" in pg.error()


def test_heirs_that_are_not_captured_get_a_warning(pg, caplog):
    pg.sql(TABLE)
    pg.sync(tables='table-pattern = ".*[.]t"')
    pg.sql("CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (t); INSERT INTO heir VALUES (1, 'a')")
    pg.sync("accept_unseen_rows = true", tables='table-pattern = ".*[.]t"')
    assert "inheritance" not in caplog.text
    pg.sync(tables='table-pattern = ".*[.]t"')
    assert caplog.text.count("public.heir, which it shows by inheritance") == 1


def test_what_postgres_changes_with_no_entry_in_the_log_is_copied_again(pg):
    pg.sql(
        "CREATE TABLE t (id int PRIMARY KEY, v int, g int GENERATED ALWAYS AS (id) STORED); INSERT INTO t VALUES (1, 1)"
    )
    pg.sync()
    publish = f"ALTER PUBLICATION {pg.slot} SET (publish = 'insert"
    for script in (
        "ALTER TABLE t ALTER g DROP EXPRESSION",
        "ALTER TABLE t ALTER v TYPE int USING v * 100",
        f"{publish}'); UPDATE t SET v = 3; {publish}, update, delete, truncate')",
    ):
        pg.sql(script)
        pg.sync()
        assert pg.is_equal(), script
    pg.sql("VACUUM FULL t")
    assert pg.sync() == 0


def test_a_mirror_with_heirs_keeps_their_rows(pg):
    schema = f"""{TABLE}; CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (t);
        CREATE TABLE heap (id int); CREATE TABLE heap_heir () INHERITS (heap)"""
    pg.target.sql(schema)
    pg.sql(f"{schema}; ALTER TABLE heap REPLICA IDENTITY FULL; ALTER TABLE heap_heir REPLICA IDENTITY FULL")
    pg.sql("; ".join(f"INSERT INTO {name} VALUES (1), (2)" for name in ("t", "heir", "heap", "heap_heir")))
    pg.sync(tables=ALL)
    for script in ("DELETE FROM ONLY t WHERE id = 1; DELETE FROM ONLY heap WHERE id = 1", "TRUNCATE ONLY t"):
        pg.sql(script)
        pg.sync(tables=ALL)
        pg.assert_equal("t", "heir", "heap", "heap_heir")


def test_a_table_that_left_its_published_schema_for_a_while_is_copied_again(pg):
    given = "debezium.publication.name = theirs"
    pg.sql(f"{TABLE}; CREATE SCHEMA away; CREATE PUBLICATION theirs FOR TABLES IN SCHEMA public")
    pg.sql("INSERT INTO t VALUES (1, 'a')")
    pg.sync(given)
    pg.sql("ALTER TABLE t SET SCHEMA away")
    pg.sql("UPDATE away.t SET v = 'unseen'")
    pg.sql("ALTER TABLE away.t SET SCHEMA public")
    pg.sync(given)
    pg.assert_equal()
    assert pg.sync(given) == 0


@pytest.mark.differs_on_mysql
def test_what_mysql_changes_with_no_entry_in_the_log_is_copied_again(my, request):
    my.sql("SET GLOBAL innodb_file_per_table = ON")  # without it, MySQL rebuilds no partitioned table
    request.addfinalizer(lambda: my.sql("SET GLOBAL innodb_file_per_table = OFF"))
    my.sql(
        """CREATE TABLE t (id INT PRIMARY KEY, v INT, d DECIMAL(5, 2))
            PARTITION BY LIST (id) (PARTITION p VALUES IN (1, 2));
        INSERT INTO t VALUES (1, NULL, 1.25), (2, 2, 2)"""
    )
    my.sync()
    for script in (
        "SET sql_mode = ''; ALTER TABLE t MODIFY v INT NOT NULL",
        "ALTER TABLE t MODIFY d DECIMAL(5, 1); ALTER TABLE t MODIFY d DECIMAL(5, 2)",
        "ALTER TABLE t REORGANIZE PARTITION p INTO (PARTITION q VALUES IN (1))",
    ):
        my.sql(script)
        my.sync()
        assert my.is_equal(), script
    my.sql("SET sql_mode = STRICT_ALL_TABLES; ALTER TABLE t MODIFY d DECIMAL(5, 2) NOT NULL")
    assert my.sync() == 0


@pytest.mark.parametrize(
    "script",
    ["TRUNCATE t; INSERT INTO t VALUES (2, 'b')", "ALTER TABLE t ALTER v TYPE varchar(9) USING v || 'x'"],
)
def test_a_table_that_is_rewritten_as_its_snapshot_begins_is_not_taken_for_empty(pg, monkeypatch, script):
    pg.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'a')")
    join, scripts = PostgresReader.join_snapshot, [script]

    def join_late(*arguments):
        if scripts:
            pg.sql(scripts.pop())
        return join(*arguments)

    monkeypatch.setattr(PostgresReader, "join_snapshot", join_late)
    assert pg.sync(env="job.retry.interval.seconds = 0") == 1 and not scripts
    pg.assert_equal()


@pytest.mark.differs_on_mysql
def test_invisible_columns_and_keys_arrive(my):
    hides_keys = "SET GLOBAL show_gipk_in_create_table_and_information_schema"
    is_mysql = my.kind == "mysql"
    my.sql(
        "SET sql_generate_invisible_primary_key = ON; " * is_mysql
        + "CREATE TABLE t (v INT, h INT INVISIBLE); INSERT INTO t (v, h) VALUES (1, 7), (1, 8)"
        + "; CREATE INDEX computed ON t ((v + 1))" * is_mysql
    )
    try:
        my.sql(f"{hides_keys} = OFF" if is_mysql else "DO 0")
        my.sync()
        my.sql("UPDATE t SET h = 9 WHERE h = 8; DELETE FROM t WHERE h = 7")
        assert my.sync() == 3
    finally:
        my.sql(f"{hides_keys} = ON" if is_mysql else "DO 0")
    assert my.target.rows() == [(2, 1, 9) if is_mysql else (1, 9)]
    access = reader_of(my, READER.removeprefix("SELECT, "))
    my.sql(f"GRANT SELECT (v) ON t TO {access['user']}")
    assert "may not read all of" in my.error(**access)


@pytest.mark.differs_on_mysql
def test_a_cascade_arrives_or_gets_a_warning_with_the_documented_grants(my, caplog):
    my.sql("CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1)")
    my.sql("CREATE TABLE t (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE)")
    my.sql("INSERT INTO t VALUES (1)")
    access = reader_of(my)
    my.sync(**access)
    caplog.clear()
    my.sql("DELETE FROM parent")
    my.sync(**access)
    assert ("cascading foreign key" in caplog.text) == (not my.is_equal()) == (my.kind == "mariadb")


@pytest.mark.parametrize(
    ("server", "kind"),
    [
        ("mariadb", MariaDb),
        pytest.param("mysql", MySql, marks=pytest.mark.exhaustive),
        pytest.param("mysql80", MySql80, marks=pytest.mark.exhaustive),
    ],
)
def test_a_server_that_keeps_changes_out_of_its_binlog(project, request, caplog, server, kind):
    primary, replica = request.getfixturevalue(server), kind(capture=True)
    replica.own_flags += ("--server-id=2", "--log-slave-updates=OFF", "--binlog-ignore-db=ignored")
    source, log, role = (
        ("SOURCE", "BINARY LOG", "REPLICA") if kind is MySql else ("MASTER", "MASTER", "SLAVE")
    )
    with replica.running():
        name = "mariadb" if kind is MariaDb else "mysql"
        my = Mirror(project, Database(name, replica), Database(name, replica))
        my.sql(f"{TABLE}; CREATE DATABASE ignored; CREATE TABLE ignored.t (id INT)")
        access = reader_of(my)
        assert "the binlog leaves out" in my.error(tables='table-names = ["ignored.t"]', **access)
        my.sync(**access)
        assert "binlog_ignore_db" in caplog.text
        file, place = primary.sql(f"SHOW {log} STATUS")[0][:2]
        settings = {"HOST": primary.host, "PORT": primary.port, "USER": primary.user}
        settings |= {"PASSWORD": primary.password, "LOG_FILE": file, "LOG_POS": place}
        my.sql(
            f"CHANGE {'REPLICATION SOURCE' if kind is MySql else 'MASTER'} TO "
            f"{', '.join(f'{source}_{key} = {value!r}' for key, value in settings.items())}; START {role}"
        )
        primary.sql("CREATE DATABASE replicated; DROP DATABASE replicated")
        if kind is MariaDb:
            wait_until(lambda: my.sql("SELECT @@gtid_slave_pos")[0][0])
        assert "the server is a replica" in my.error(**access)
        my.sql(f"STOP {role}")
        if kind is MariaDb:
            my.sql(*advice_in(my.error(**access)))
        assert "the server is a replica" in my.error(**access)
        my.sql(f"RESET {role} ALL")
        assert my.sync(**access) == 0
